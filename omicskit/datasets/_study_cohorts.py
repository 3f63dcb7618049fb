"""Loaders of the proteogenomic, microbiome, animal, cell-line and single-cell cohorts."""

import numpy as np
import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.downloads import load_parsed, locate
from omicskit.data.notes import Note
from omicskit.datasets import _parsers

SCGEM_STAGES = ("BJ", "d8", "d16T+", "d24T+", "iPSC")


def load_cptac_brca() -> Cohort:
    """Load the prospective breast tumours of Krug et al. (2020)."""
    prefix = "cptac_brca/prosp-brca-v5.4-public"
    files = {
        "protein": ("proteome-ratio-norm-NArm", "geneSymbol"),
        "acetylation": ("acetylome-ratio-norm-NArm", "id"),
        "copy_number": ("gene-level-cnv-gistic2-all_data_by_genes", "geneSymbol"),
    }
    views = {}
    for name, (stem, level) in files.items():
        view = load_parsed(f"{prefix}-{stem}.gct.gz", _parsers.read_cptac_gct)
        views[name] = view.set_axis(view.columns.get_level_values(level).rename(None), axis=1)
    path = locate(f"{prefix}-sample-annotation.csv.gz")
    table = pd.read_csv(path, index_col=0, na_values=["unknown"]).rename_axis(None)
    columns = {
        "subtype": table["PAM50"],
        "age": table["Age.in.Month"] // 12,
        "sex": table["Gender"],
        "stage": _parsers.parse_stage(table["Tumor.Stage"]),
        "plex": table["TMT.Plex"].astype(str),
        "nmf_cluster": table["NMF.Cluster"],
        "er_status": table["ER.Updated.Clinical.Status"],
        "pr_status": table["PR.Clinical.Status"],
        "her2_status": table["ERBB2.Proteogenomic.Status"],
    }
    return Cohort(views, pd.DataFrame(columns))


def load_cptac_coad() -> Cohort:
    """Load the colon tumours of Vasaikar et al. (2019) that have all four views."""
    files = {
        "mrna": "transcriptomics.gz",
        "mirna": "miRNA.cct.gz",
        "protein": "proteomics_tumor.cct.gz",
        "phosphosite": "phosphoproteomics_tumor.gz",
    }
    views = {
        name: load_parsed(f"cptac_coad/{file}", _parsers.read_transposed_tsv)
        for name, file in files.items()
    }
    table = _parsers.read_transposed_tsv(locate("cptac_coad/clinical.tsi.gz"))
    columns = {
        "subtype": table["Transcriptomic_subtype"],
        "age": table["Age"].astype(float) // 12,  # stored in months
        "sex": table["Gender"].str.lower(),
        "stage": _parsers.parse_stage(table["Stage"]),
        "msi": table["Mutation_Phenotype"],
        "integrated_subtype": table["Integrated.Phenotype"],
        "purity": table["TumorPurity"].astype(float),
    }
    return Cohort(views, pd.DataFrame(columns)).complete()


def load_ibd() -> Cohort:
    """Load the PRISM stool samples of Franzosa et al. (2019)."""

    def read_table(suffix: str) -> pd.DataFrame:
        name = f"FranzosaE_2019_Curated{suffix}"
        table = load_parsed(f"ibd/{name}.RData", _parsers.read_r_tables)[name]
        return table.set_index("X").rename_axis(None)

    views = {"species": read_table("SpeciesProfile"), "metabolite": read_table("Metabolome")}
    table = read_table("Metadata")
    clinical = pd.DataFrame({"subtype": table["diseaseCat"], "age": table["Age"].astype(float)})
    return Cohort({name: view.astype(float) for name, view in views.items()}, clinical)


def load_tara_oceans() -> Cohort:
    """Load mixKernel's subset of the seawater metagenomes of Sunagawa et al. (2015)."""
    tables = load_parsed("tara_oceans/TARAoceans.rda", _parsers.read_tara_oceans)
    clinical = tables.pop("clinical")
    return Cohort(tables, clinical)


def load_nutrimouse() -> Cohort:
    """Load the mouse livers of Martin et al. (2007)."""
    tables = load_parsed("nutrimouse/nutrimouse.rda", _parsers.read_nutrimouse)
    clinical = tables.pop("clinical")
    return _build_numbered_cohort("mouse", tables, clinical)


def load_gdsc() -> Cohort:
    """Load BayesSUR's subset of the cancer cell lines of Garnett et al. (2012)."""
    drugs, tissues, features = load_parsed("gdsc/exampleGDSC.rda", _parsers.read_gdsc)
    views = {"mrna": features.loc[:, ~features.columns.str.endswith((".CNV", ".MUT"))]}
    for name, suffix in (("copy_number", ".CNV"), ("mutations", ".MUT")):
        view = features.loc[:, features.columns.str.endswith(suffix)]
        views[name] = view.set_axis(view.columns.str.removesuffix(suffix), axis=1)
    clinical = pd.DataFrame({"subtype": tissues.idxmax(axis=1)})
    return _build_numbered_cohort("cell_line", views | {"drug_response": drugs}, clinical)


def load_scgem() -> Cohort:
    """Load the reprogrammed fibroblasts of Cheow et al. (2016)."""
    views = {}
    # The source misspells the first file name.
    files = {"mrna": ("experssion", "expression"), "methylation": ("methylation", "methylation")}
    for name, (gene_file, value_file) in files.items():
        text = locate(f"scgem/GeneName_{gene_file}.txt").read_text(encoding="utf-8")
        genes = text.replace("\N{MINUS SIGN}", "-").split()
        views[name] = pd.DataFrame(np.loadtxt(locate(f"scgem/{value_file}.txt")), columns=genes)
    codes = np.loadtxt(locate("scgem/expression_type.txt")).astype(int)
    clinical = pd.DataFrame({"subtype": [SCGEM_STAGES[code] for code in codes]})
    return _build_numbered_cohort("cell", views, clinical)


def load_glioma_bredel() -> Cohort:
    """Load the gliomas of Bredel et al. (2005) that have both views."""
    table = load_parsed("glioma_bredel/gene.rda", _parsers.read_r_tables)["gene"]
    clinical = pd.DataFrame({"subtype": table.pop("WHO")})
    table = table.astype(float)
    views = {"copy_number": table.iloc[:, :76], "mrna": table.iloc[:, 76:]}
    return Cohort(views, clinical).complete()


def _build_numbered_cohort(
    prefix: str, views: dict[str, pd.DataFrame], clinical: pd.DataFrame
) -> Cohort:
    """Build a cohort from tables that have no sample IDs, but the same row order."""
    ids = [f"{prefix}_{number:04}" for number in range(1, len(clinical) + 1)]
    cohort = Cohort(
        {name: view.set_axis(ids) for name, view in views.items()}, clinical.set_axis(ids)
    )
    cohort.notes.append(Note("the source gives no IDs; samples are numbered in its row order"))
    return cohort
