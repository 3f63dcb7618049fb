"""Public gene sets, networks and auxiliary tables."""

import pandas as pd

from omicskit.data.downloads import load_parsed, locate, read_manifest
from omicskit.data.io.gene_sets import read_gmt
from omicskit.datasets import _parsers
from omicskit.errors import check_choice
from omicskit.simulate.demo_study import PROGRAMMES

FENG_COHORTS = ("BLCA", "BRCA", "COAD", "KIDNEY", "LIHC", "LUNG", "STAD")
GENE_SET_FILES = {
    "hallmark": "genesets/h.all.v7.0.symbols.gmt",
    "reactome": "genesets/ReactomePathways.gmt",
    "wikipathways": "genesets/wikipathways_human_symbol.gmt",
}


def files() -> pd.DataFrame:
    """List every file that can be downloaded.

    Returns
    -------
    DataFrame
        Indexed by path, with the columns `url`, `sha256`, `bytes`, `terms` and `credit`.

    Examples
    --------
    >>> files().loc["nutrimouse/nutrimouse.rda", "terms"]
    'GPL >= 2 (mixOmics)'
    """
    return pd.DataFrame(read_manifest().values()).set_index("path")


def gene_sets(name: str = "hallmark") -> dict[str, list[str]]:
    """Load a collection of gene sets.

    Parameters
    ----------
    name : {"hallmark", "reactome", "wikipathways", "demo"}, default="hallmark"
        The collection. "demo" holds the demo cohort's programmes, and needs no download.

    Returns
    -------
    dict of str to list of str
        The gene symbols of each set.

    Examples
    --------
    >>> len(gene_sets("demo"))
    15
    """
    name = name.lower()
    check_choice("The collection", name, [*GENE_SET_FILES, "demo"])
    if name == "demo":
        return {programme: list(genes) for programme, genes in PROGRAMMES.items()}
    file = locate(GENE_SET_FILES[name])
    sets = read_gmt(file)
    if name == "wikipathways":  # its first column is an ID, and its second the title
        titles = pd.read_csv(file, sep="\t", header=None, usecols=[0, 1], index_col=0)[1]
        return {f"{titles[key]} ({key})": genes for key, genes in sets.items()}
    return sets


def meta_network(genes_only: bool = True) -> pd.DataFrame:
    """Load the signed prior-knowledge network of COSMOS.

    Parameters
    ----------
    genes_only : bool, default=True
        Whether to omit the nodes that represent metabolites and reactions.

    Returns
    -------
    DataFrame of shape (n_edges, 3)
        The columns `source`, `interaction` (1 activates, -1 inhibits) and `target`.

    Examples
    --------
    >>> len(meta_network())  # doctest: +SKIP
    19830
    """
    edges = load_parsed("pathways/meta_network.RData", _parsers.read_r_tables)["meta_network"]
    if genes_only:
        pattern = r"Metab|Gene\d"
        edges = edges[~(edges["source"].str.match(pattern) | edges["target"].str.match(pattern))]
    return edges.astype({"interaction": int}).reset_index(drop=True)


def tcga_clinical() -> pd.DataFrame:
    """Load cancer types and follow-up from TCGA's Clinical Data Resource (Liu et al. 2018).

    Returns
    -------
    DataFrame of shape (11160, 6)
        Indexed by patient, with `type`, `OS Time` (days), `OS event`, `age`, `sex` and `stage`.

    Examples
    --------
    >>> tcga_clinical().shape  # doctest: +SKIP
    (11160, 6)
    """
    path = "tcga_cdr/TCGA-CDR-SupplementalTableS1_v2.xlsx"
    table = load_parsed(path, _parsers.read_clinical_workbook)
    columns = {
        "type": table["type"],
        "OS Time": table["OS.time"],
        "OS event": table["OS"],
        "age": table["age_at_initial_pathologic_diagnosis"],
        "sex": table["gender"].str.lower(),
        "stage": _parsers.parse_stage(table["ajcc_pathologic_tumor_stage"]),
    }
    return pd.DataFrame(columns)


def feng_clusters(cohort: str) -> pd.DataFrame:
    """Load the clusters that Feng et al. (2021) published for a cohort.

    Parameters
    ----------
    cohort : {"BLCA", "BRCA", "COAD", "KIDNEY", "LIHC", "LUNG", "STAD"}
        The cohort, in either case.

    Returns
    -------
    DataFrame
        Indexed by patient. `cluster` counts from 1. `vital_status` and `days_to_death` are as
        published, with a time of -1 for every living patient. The other columns, including
        the true follow-up, are those of `tcga_clinical`.

    Examples
    --------
    >>> feng_clusters("lung")["cluster"].nunique()  # doctest: +SKIP
    4
    """
    check_choice("cohort", cohort.upper(), FENG_COHORTS)
    table = pd.read_csv(locate(f"feng_results/{cohort.upper()}.csv"), index_col=0)
    clusters = table.pop(table.columns[-1])
    table.insert(0, "cluster", clusters - clusters.min() + 1)
    return table.join(tcga_clinical())


def crc_mutations() -> pd.DataFrame:
    """Load Firehose's mutation calls for TCGA's colon and rectal tumours.

    Returns
    -------
    DataFrame of shape (489, n_genes)
        1 where the patient has a non-silent mutation in the gene, and otherwise 0.

    Examples
    --------
    >>> crc_mutations().mean().idxmax()  # doctest: +SKIP
    'APC'
    """
    calls = pd.concat(
        load_parsed(f"crc_mutations/{site}.RDs", _parsers.read_maftools_calls)
        for site in ("COAD", "READ")
    )
    mutated = calls.drop_duplicates().assign(mutated=1).set_index(["patient", "gene"])["mutated"]
    return mutated.unstack(fill_value=0).rename_axis(index=None, columns=None)


def crc_rppa() -> pd.DataFrame:
    """Load the reverse-phase protein arrays of TCGA's colorectal tumours.

    Returns
    -------
    DataFrame of shape (464, 198)
        Z-scores with missing values. Each column is named `GENE|antibody`.

    Examples
    --------
    >>> crc_rppa().shape  # doctest: +SKIP
    (464, 198)
    """
    table = _parsers.read_transposed_tsv(locate("crc_zhang/data_rppa_zscores.txt"))
    return _parsers.index_by_patient(table[table.index.str.endswith("-01")])


def crc_gene_symbols() -> pd.Series:
    """Load the symbols of the genes of the "crc_counts" cohort.

    Returns
    -------
    Series of shape (16863,)
        Indexed by Entrez ID, as text.

    Examples
    --------
    >>> crc_gene_symbols()["7157"]  # doctest: +SKIP
    'TP53'
    """
    return load_parsed("crc_counts/crcTCGAsubset.rda", _parsers.read_expression_set)[2]


def cms_templates() -> pd.DataFrame:
    """Load CMScaller's markers of the consensus molecular subtypes.

    Returns
    -------
    DataFrame of shape (530, 3)
        The columns `probe` (Entrez ID), `class` (subtype) and `symbol`.

    Examples
    --------
    >>> len(cms_templates())  # doctest: +SKIP
    530
    """
    table = load_parsed("crc_counts/templates.CMS.rda", _parsers.read_r_tables)["templates.CMS"]
    return table.reset_index(drop=True)
