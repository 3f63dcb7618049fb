"""Parsers of the pinned files. `load_parsed` caches their results."""

from pathlib import Path

import pandas as pd

from omicskit.data.io.r_data import convert_r_table, read_r_objects


def parse_stage(stages: pd.Series) -> pd.Series:
    """Convert 'Stage IIIA' to 'III'. Anything that names no stage from I to IV is missing."""
    return stages.str.upper().str.extract(r"^STAGE (IV|I{1,3})", expand=False)


def index_by_patient(table: pd.DataFrame) -> pd.DataFrame:
    """Shorten the TCGA barcodes of the index to patient IDs."""
    return table.rename(index=lambda barcode: barcode[:12].replace(".", "-"))


def read_r_tables(file: Path) -> dict[str, pd.DataFrame]:
    """Read an R file whose objects are all tables."""
    return {str(name): convert_r_table(table) for name, table in read_r_objects(file).items()}


def read_clinical_workbook(file: Path) -> pd.DataFrame:
    """Read the first sheet of TCGA's Clinical Data Resource."""
    return pd.read_excel(file, engine="calamine", index_col=1).rename_axis(None)


def read_brca(file: Path) -> dict[str, pd.DataFrame]:
    """Read bayesCC's unnamed list of four matrices."""
    names, matrices = ("mrna", "methylation", "mirna", "protein"), read_r_objects(file)["BRCAData"]
    return {
        name: index_by_patient(convert_r_table(matrix).T)
        for name, matrix in zip(names, matrices, strict=True)
    }


def read_mixomics(file: Path) -> dict[str, dict[str, pd.DataFrame]]:
    """Read the views and the clinical table of mixOmics' training set and test set."""
    splits = {}
    for split, objects in read_r_objects(file)["breast.TCGA"].items():
        names = [name for name in ("mrna", "mirna", "protein") if name in objects]
        tables = {name: convert_r_table(objects[name]) for name in names}
        clinical = pd.DataFrame({"subtype": objects["subtype"]}, tables["mrna"].index)
        splits[str(split)] = {**tables, "clinical": convert_r_table(clinical)}
    return splits


def read_zhang(file: Path) -> dict[str, pd.DataFrame]:
    """Read the real views that are stored beside the parameters of Zhang's simulator."""
    objects = read_r_objects(file)["CORE_intersim_data"]
    keys = {"methylation": "cpgdata", "mrna": "genedata", "protein": "proteindata"}
    return {name: convert_r_table(objects[key]) for name, key in keys.items()}


def read_expression_set(file: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Read CMScaller's counts, its clinical table, and its gene symbols by Entrez ID."""
    expression_set = read_r_objects(file)["crcTCGAsubset"]
    symbols = convert_r_table(expression_set.featureData.data)["symbol"]
    counts = convert_r_table(expression_set.assayData["exprs"]).rename(index=symbols).T
    clinical = convert_r_table(expression_set.phenoData.data)
    return index_by_patient(counts), index_by_patient(clinical), symbols


def read_maftools_calls(file: Path) -> pd.DataFrame:
    """Read the patient and gene of each non-silent call of a maftools object."""
    calls = convert_r_table(read_r_objects(file).data)
    patients = calls["Tumor_Sample_Barcode"].str[:12]
    return pd.DataFrame({"patient": patients, "gene": calls["Hugo_Symbol"]})


def read_cptac_gct(file: Path) -> pd.DataFrame:
    """Read a GCT 1.3 file as samples x features, with (id, geneSymbol) as the feature index."""
    dimensions = pd.read_csv(file, sep="\t", skiprows=1, nrows=1, header=None).iloc[0]
    _, sample_count, _, annotation_row_count = dimensions.dropna().astype(int)
    skipped_rows = [0, 1, *range(3, 3 + annotation_row_count)]
    table = pd.read_csv(file, sep="\t", skiprows=skipped_rows, low_memory=False)
    ids = table["id"].str.replace(" ", "")
    return table.set_index([ids, table["geneSymbol"].fillna(ids)]).iloc[:, -sample_count:].T


def read_transposed_tsv(file: Path) -> pd.DataFrame:
    """Read a tab-separated table with samples in columns."""
    return pd.read_csv(file, sep="\t", index_col=0).T.rename_axis(columns=None)


def read_tara_oceans(file: Path) -> dict[str, pd.DataFrame]:
    """Read the two metagenomic views and the sample descriptions of mixKernel's list."""
    objects = read_r_objects(file)["TARAoceans"]
    samples = objects["sample"]
    clinical = pd.DataFrame(
        {"subtype": samples["depth"], "ocean": samples["ocean"]}, samples["name"]
    )
    return {
        "otu": convert_r_table(objects["pro.phylo"]),
        "gene_family": convert_r_table(objects["pro.NOGs"]),
        "clinical": convert_r_table(clinical),
    }


def read_nutrimouse(file: Path) -> dict[str, pd.DataFrame]:
    """Read the two views and the experimental design of mixOmics' list."""
    objects = read_r_objects(file)["nutrimouse"]
    design = pd.DataFrame({"subtype": objects["genotype"], "diet": objects["diet"]})
    tables = {"mrna": objects["gene"], "lipid": objects["lipid"], "clinical": design}
    return {name: convert_r_table(table) for name, table in tables.items()}


def read_gdsc(file: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Read BayesSUR's three blocks: drug responses, tissue indicators and molecular features."""
    objects = read_r_objects(file)["exampleGDSC"]
    table = convert_r_table(objects["data"])
    drugs, tissues, features = (table.iloc[:, numbers - 1] for numbers in objects["blockList"])
    return drugs, tissues, features
