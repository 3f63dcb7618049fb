"""Loaders of the cohorts that come from The Cancer Genome Atlas."""

import pandas as pd

from omicskit.data.cohort import Cohort
from omicskit.data.downloads import load_parsed, locate
from omicskit.data.notes import Action, Note
from omicskit.datasets import _parsers
from omicskit.datasets._tables import feng_clusters, tcga_clinical
from omicskit.errors import format_count

DAYS_PER_MONTH = 365 / 12  # the divisor that the sources of the colorectal tables used
GBM_MIN_MUTATION_RATE = 0.02


def load_brca() -> Cohort:
    """Load the breast tumours of Lock and Dunson (2013)."""
    views = load_parsed("brca_bcc/BRCAData.rda", _parsers.read_brca)
    table = pd.read_csv(
        locate("brca_bcc/Table1Nature.csv"), index_col=0, na_values="[Not Available]"
    ).loc[views["mrna"].index]
    columns = {
        "subtype": table["PAM50 mRNA"],
        "age": table["Age at Initial Pathologic Diagnosis"],
        "sex": table["Gender"].str.lower(),
        "stage": _parsers.parse_stage(table["AJCC Stage"]),
    }
    return Cohort(views, clinical=pd.DataFrame(columns).join(table))


def load_brca_mixomics(split: str) -> Cohort:
    """Load mixOmics' "data.train" or "data.test" breast tumours."""
    tables = load_parsed("brca_mixomics/breast.TCGA.rda", _parsers.read_mixomics)[split]
    clinical = tables.pop("clinical")
    return Cohort(tables, clinical=clinical)


def load_crc_zhang() -> Cohort:
    """Load the colorectal tumours behind the simulator of Zhang et al. (2024)."""
    views = load_parsed("crc_zhang/CORE_intersim_data.Rdata", _parsers.read_zhang)
    patients, tumours = (
        pd.read_csv(locate(f"crc_zhang/Clinical_{level}.txt"), sep="\t", skiprows=4, index_col=0)
        for level in ("patient", "sample")
    )
    cms = pd.read_csv(locate("crc_cms/cms_labels_public_all.txt"), sep="\t", index_col=0)
    final_labels = cms[cms["dataset"] == "tcga"].iloc[:, -1]
    columns = {
        "subtype": final_labels.where(final_labels != "NOLBL"),
        "OS Time": (patients["OS_MONTHS"] * DAYS_PER_MONTH).round(),
        "OS event": patients["OS_STATUS"].map({"0:LIVING": 0, "1:DECEASED": 1}),
        "age": patients["AGE"],
        "sex": patients["SEX"].str.lower(),
        "stage": _parsers.parse_stage(patients["AJCC_PATHOLOGIC_TUMOR_STAGE"]),
        "site": patients["CANCER_TYPE_ACRONYM"],
    }
    biomarkers = ["MSI_SENSOR_SCORE", "MSI_SCORE_MANTIS", "TMB_NONSYNONYMOUS", "ANEUPLOIDY_SCORE"]
    clinical = pd.DataFrame(columns).join(tumours[biomarkers])
    return Cohort(views, clinical=clinical.reindex(views["mrna"].index))


def load_crc_cms13() -> Cohort:
    """Load Akalin's CMS1 and CMS3 colorectal tumours."""

    def read_table(suffix: str) -> pd.DataFrame:
        return pd.read_csv(locate(f"crc_cms13/COREAD_CMS13_{suffix}.csv"), index_col=0)

    suffixes = {"mrna": "gex", "mutations": "muts", "copy_number": "cnv"}
    views = {name: read_table(suffix).T for name, suffix in suffixes.items()}
    table = read_table("subtypes")
    columns = {
        "subtype": table["cms_label"],
        "OS Time": (table["osMo"] * DAYS_PER_MONTH).round(),
        "OS event": table["osStat"],
        "age": table["age"],
        "sex": table["gender"],
        "stage": table["stage"].map({1: "I", 2: "II", 3: "III", 4: "IV"}),
    }
    clinical = pd.DataFrame(columns).join(table[["msi", "cimp", "kras_mut", "braf_mut"]])
    return Cohort(views, clinical=clinical)


def load_crc_counts() -> Cohort:
    """Load CMScaller's read counts of colorectal tumours."""
    counts, table, _ = load_parsed("crc_counts/crcTCGAsubset.rda", _parsers.read_expression_set)
    clinical = table[["CMS.Syn", "MSI"]].rename(columns={"CMS.Syn": "subtype"})
    return Cohort({"mrna": counts}, clinical.join(tcga_clinical()), assays={"mrna": "read_counts"})


def load_feng_components(name: str) -> Cohort:
    """Load the principal components of Feng's "KIDNEY" or "LUNG" cohort."""
    published = feng_clusters(name)
    views = {}
    for view, suffix in {"mrna": "gene", "isoform": "isoform", "methylation": "meth"}.items():
        values = pd.read_csv(locate(f"feng_pca/{name}_{suffix}.csv"), header=None).to_numpy().T
        components = [f"PC{number:02}" for number in range(1, values.shape[1] + 1)]
        views[view] = pd.DataFrame(values, published.index.rename(None), components)
    clinical = published.drop(columns=["cluster", "vital_status", "days_to_death"])
    clinical = clinical.rename(columns={"type": "subtype"})
    cohort = Cohort(views, clinical, assays=dict.fromkeys(views, "normalised"))
    summary = "the source gives no IDs; they are inferred from the order of the authors' results"
    cohort.notes.append(Note(summary))
    return cohort


def load_gbm() -> Cohort:
    """Load iClusterPlus' glioblastomas, with their copy-number segments."""
    tables = load_parsed("gbm_icluster/gbm.rda", _parsers.read_r_tables)
    mutations, mrna = (_parsers.index_by_patient(tables[key]) for key in ("gbm.mut", "gbm.exp"))
    rare = mutations.columns[mutations.mean() <= GBM_MIN_MUTATION_RATE]
    table = tables["gbm.seg"].dropna(subset="seg.mean")
    segments = {
        "sample": table["sample"].str.replace(".", "-"),
        "chromosome": table["chromosome"].astype(int).astype(str).replace({"23": "X", "24": "Y"}),
        "start": table["start"].astype(int),
        "end": table["end"].astype(int),
        "log2_ratio": table["seg.mean"].astype(float),
    }
    cohort = Cohort(
        {"mutations": mutations.drop(columns=rare), "mrna": mrna},
        tcga_clinical().drop(columns=["type", "stage"]).loc[mrna.index],
        segments={"copy_number": pd.DataFrame(segments)},
    )
    summary = (
        f"the data set omits {format_count(len(rare), 'gene')} mutated in "
        f"{GBM_MIN_MUTATION_RATE:.0%} of samples or fewer"
    )
    cohort.notes.append(Note(summary, "mutations", features=rare, action=Action.INFORM))
    return cohort
