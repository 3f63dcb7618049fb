"""Small simulated downloads in each source's layout, on which the recipes run by default.

No value comes from a patient, and no tissue source site has the barcodes' code ZZ.
"""

import tarfile
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from omicskit.errors import InputError, check_choice

__all__ = ["write_example"]

_PATIENT_COUNT, _GENE_COUNT = 24, 60
_GENES = [f"GENE{number}" for number in range(1, _GENE_COUNT + 1)]
_ENSEMBL_IDS = [f"ENSG9{number:010}.1" for number in range(1, _GENE_COUNT + 1)]


class _SimulatedStudy:
    """Patients of two subtypes. Measurements are genes x specimens, as the portals have them."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.patients = [f"TCGA-ZZ-{seed}{number:03}" for number in range(_PATIENT_COUNT)]
        self.log_means = np.random.default_rng(0).normal(5, 1.5, (_GENE_COUNT, 1))
        self.is_dead = self.rng.random(_PATIENT_COUNT) < 0.4
        self.days = self.rng.integers(30, 3000, _PATIENT_COUNT)
        self.age = self.rng.integers(35, 85, _PATIENT_COUNT)

    def list_specimens(self, absent_index: int) -> list[str]:
        """List a tumour for all patients but one, a second vial, a metastasis and two normals."""
        tumours = [
            f"{patient}-01A" for patient in self.patients if patient != self.patients[absent_index]
        ]
        extras = ("01B", "06A", "11A", "11A")
        return tumours + [
            f"{patient}-{code}" for patient, code in zip(self.patients, extras, strict=False)
        ]

    def simulate_scores(self, specimens: Sequence[str]) -> pd.DataFrame:
        second_subtype = np.array([int(specimen[11]) % 2 for specimen in specimens])
        is_upregulated = np.outer(np.arange(_GENE_COUNT) < 12, second_subtype)
        return pd.DataFrame(
            self.rng.normal(2 * is_upregulated, 0.5), _GENES, list(specimens)
        ).round(4)

    def simulate_counts(self, specimens: Sequence[str]) -> pd.DataFrame:
        depth = self.rng.lognormal(0, 0.4, len(specimens))
        return (
            (np.exp(self.log_means + self.simulate_scores(specimens)) * depth).round().astype(int)
        )

    def simulate_betas(self, specimens: Sequence[str]) -> pd.DataFrame:
        return (1 / (1 + np.exp(1 - self.simulate_scores(specimens)))).round(4)


def write_example(source: str, folder: str | Path | None = None, **options: Sequence[str]) -> Path:
    """Write a small simulated download in the layout of one source.

    Parameters
    ----------
    source : {"own", "firehose", "cbioportal", "gdc", "cptac"}
        The layout. "own" is a laboratory's tables with a sample sheet.
    folder : str or Path, optional
        A directory that is empty or does not exist. By default, a new temporary directory.
    **options : sequence of str
        For "firehose", `projects` lists the TCGA projects.

    Returns
    -------
    Path
        The directory.

    Examples
    --------
    >>> import omicskit as ok
    >>> from omicskit.data.examples import write_example
    >>> list(ok.read(write_example("gdc", "download")).views)
    ['mrna', 'methylation']
    """
    writers: dict[str, Callable[..., None]] = {
        "own": _write_lab_study,
        "firehose": _write_firehose,
        "cbioportal": _write_cbioportal,
        "gdc": _write_gdc,
        "cptac": _write_cptac,
    }
    check_choice("source", source, writers)
    directory = Path(folder or mkdtemp(prefix="omicskit-example-")).expanduser()
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise InputError(
            f"{directory} is not empty. Simulated files are never written beside others."
        )
    writers[source](directory, **options)
    return directory


def _write_table(
    path: Path, table: pd.DataFrame, preamble: Sequence[str] = (), **options: object
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    body = table.to_csv(**{"sep": "\t", "lineterminator": "\n", "na_rep": "NA"} | options)
    path.write_text("".join(f"{line}\n" for line in preamble) + body, encoding="utf-8")


def _write_lab_study(directory: Path) -> None:
    study = _SimulatedStudy()
    numbers = range(_PATIENT_COUNT)
    tumours = [f"{patient}-01A" for patient in study.patients]
    sheet = pd.DataFrame(
        {
            "patient": [f"P{number + 1:03}" for number in numbers],
            "library": [f"LIB{700 - number}" for number in numbers],
            "Sentrix_ID": [205000000001 + number // 8 for number in numbers],
            "Sentrix_Position": [f"R0{number % 8 + 1}C01" for number in numbers],
            "plate": [f"plate {number // 12 + 1}" for number in numbers],
        }
    )
    _write_table(directory / "samples.csv", sheet, sep=",", index=False)
    counts = (
        study.simulate_counts(tumours).set_axis(_ENSEMBL_IDS).set_axis(sheet["library"], axis=1)
    )
    counts["WATER"] = 0
    _write_table(directory / "counts.tsv", counts.rename_axis("gene_id"))
    _write_table(
        directory / "genes.tsv",
        pd.DataFrame({"gene_id": _ENSEMBL_IDS, "symbol": _GENES}),
        index=False,
    )
    arrays = sheet["Sentrix_ID"].astype(str) + "_" + sheet["Sentrix_Position"]
    betas = study.simulate_betas(tumours).set_axis([f"cg9{n:07}" for n in range(_GENE_COUNT)])
    _write_table(
        directory / "betas.csv", betas.set_axis(arrays, axis=1).iloc[:, :-2], sep=";", decimal=","
    )
    diagnosis_dates = pd.Series(pd.date_range("2012-01-09", periods=_PATIENT_COUNT, freq="23D"))
    end_dates = diagnosis_dates + pd.to_timedelta(study.days, "D")
    clinical = {
        "patient": sheet["patient"],
        "age": study.age,
        "date of diagnosis": diagnosis_dates,
        "date of death": end_dates.where(study.is_dead),
        "date of last contact": end_dates,
    }
    _write_table(directory / "clinical.csv", pd.DataFrame(clinical), sep=",", index=False)


def _write_firehose(directory: Path, projects: Sequence[str] = ("LUAD", "LUSC")) -> None:
    for seed, cancer in enumerate(projects):
        study = _SimulatedStudy(seed)
        aliquots = [f"{specimen}-11R-A000-07" for specimen in study.list_specimens(absent_index=-1)]
        genes = (study.simulate_counts(aliquots) * 0.73).set_axis([f"{g}|{g[4:]}" for g in _GENES])
        isoforms = (study.simulate_counts(aliquots) * 0.41).set_axis(
            [f"uc9{n:02}aaa.1" for n in range(60)]
        )
        methylation = study.simulate_betas(
            [specimen[:15] for specimen in study.list_specimens(-2)[:-4]]
        )
        clinical = pd.DataFrame(
            {
                "years_to_birth": study.age,
                "vital_status": study.is_dead.astype(int),
                "days_to_death": np.where(study.is_dead, study.days.astype(str), "NA"),
                "days_to_last_followup": np.where(study.is_dead, "NA", study.days.astype(str)),
            },
            [patient.lower() for patient in study.patients],
        ).T
        clinical.iloc[2:, 5] = "NA"
        rsem = "rnaseqv2__illuminahiseq_rnaseqv2__unc_edu__Level_3__RSEM_{}_normalized__data"
        packages = {
            f"Merge_{rsem.format('genes')}.Level_3": (f"{rsem.format('genes')}.data", genes),
            f"Merge_{rsem.format('isoforms')}.Level_3": (
                f"{rsem.format('isoforms')}.data",
                isoforms,
            ),
            "Methylation_Preprocess.Level_3": ("meth.by_mean.data", methylation),
            "Clinical_Pick_Tier1.Level_4": ("clin.merged.picked", clinical),
        }
        corners = ["gene_id", "isoform_id", "Composite Element REF", "Composite Element REF"]
        quantities = ["normalized_count", "normalized_count", "Beta_Value", "value"]
        for package, corner, quantity in zip(packages, corners, quantities, strict=True):
            name, table = packages[package]
            package = f"gdac.broadinstitute.org_{cancer}.{package}.2016012800.0.0"
            headers = [["Hybridization REF", *table], [corner, *[quantity] * table.shape[1]]]
            _write_table(
                file := directory / "table", table, [*map("\t".join, headers)], header=False
            )
            with tarfile.open(directory / f"{package}.tar.gz", "w:gz") as archive:
                archive.add(file, f"{package}/{cancer}.{name}.txt")
            file.unlink()


def _write_cbioportal(directory: Path) -> None:
    study, directory = _SimulatedStudy(), directory / "coadread_tcga_pan_can_atlas_2018"
    samples = [f"{patient}-01" for patient in study.patients]

    def index_by_gene(table: pd.DataFrame) -> pd.DataFrame:
        ids = [_GENES, range(1, _GENE_COUNT + 1)]
        return table.set_axis(
            pd.MultiIndex.from_arrays(ids, names=["Hugo_Symbol", "Entrez_Gene_Id"])
        )

    _write_table(
        directory / "data_mrna_seq_v2_rsem.txt",
        index_by_gene(study.simulate_counts(samples) * 0.73),
    )
    _write_table(
        directory / "data_mrna_seq_v2_rsem_zscores_ref_all_samples.txt",
        index_by_gene(study.simulate_scores(samples)),
    )
    _write_table(
        directory / "data_cna.txt",
        index_by_gene(study.simulate_scores(samples).round().clip(-2, 2).astype(int)),
    )
    probes = [[f"cg9{n:07}" for n in range(_GENE_COUNT)], _GENES]
    probes_index = pd.MultiIndex.from_arrays(probes, names=["ENTITY_STABLE_ID", "NAME"])
    methylation = study.simulate_betas(samples[:-1]).set_axis(probes_index)
    _write_table(directory / "data_methylation_hm27_hm450_merged.txt", methylation)
    antibodies = pd.Index(
        [f"{gene}|{gene.title()}" for gene in _GENES], name="Composite.Element.REF"
    )
    _write_table(
        directory / "data_rppa.txt", study.simulate_scores(samples[3:]).set_axis(antibodies)
    )
    _write_table(directory / "data_mutations.txt", _simulate_variants(study, samples), index=False)
    patients = {
        "PATIENT_ID": study.patients,
        "AGE": study.age,
        "OS_STATUS": np.where(study.is_dead, "1:DECEASED", "0:LIVING"),
        "OS_MONTHS": (study.days / 30.44).round(2),
    }
    sample_fields = {"PATIENT_ID": study.patients, "SAMPLE_ID": samples, "SAMPLE_TYPE": "Primary"}
    for name, table in (
        ("patient", pd.DataFrame(patients)),
        ("sample", pd.DataFrame(sample_fields)),
    ):
        types = ["STRING" if dtype.kind == "O" else "NUMBER" for dtype in table.dtypes]
        lines = [table.columns.str.title(), table.columns.str.title(), types, "1" * len(types)]
        comments = ["#" + "\t".join(line) for line in lines]
        _write_table(directory / f"data_clinical_{name}.txt", table, comments, index=False)


def _simulate_variants(study: _SimulatedStudy, samples: Sequence[str]) -> pd.DataFrame:
    size = 6 * len(samples)
    classes = ["Missense_Mutation", "Nonsense_Mutation", "Silent"]
    return pd.DataFrame(
        {
            "Hugo_Symbol": study.rng.choice(_GENES[:20], size),
            "Variant_Classification": study.rng.choice(classes, size),
            "Tumor_Sample_Barcode": np.repeat(samples, 6),
        }
    )


def _write_gdc(directory: Path) -> None:
    study, lines = _SimulatedStudy(), []

    def register_file(specimen: str, suffix: str, category: str, data_type: str) -> Path:
        file_id, stem = (uuid.UUID(bytes=study.rng.bytes(16)) for _ in range(2))
        name, tissue = f"{stem}.{suffix}", "Normal" if "-11" in specimen[12:] else "Tumor"
        lines.append(
            (file_id, name, category, data_type, "TCGA-ZZ", specimen[:12], specimen, tissue)
        )
        return directory / "gdc_download" / str(file_id) / name

    unassigned_rows = [
        f"N_{name}" for name in ("unmapped", "multimapping", "noFeature", "ambiguous")
    ]
    for specimen, counts in study.simulate_counts(study.list_specimens(absent_index=-1)).items():
        table = pd.DataFrame({"gene_name": _GENES, "gene_type": "protein_coding"}, _ENSEMBL_IDS)
        table = table.reindex(pd.Index(unassigned_rows + _ENSEMBL_IDS, name="gene_id"))
        table["unstranded"] = [9000] * 4 + counts.tolist()
        table["stranded_first"] = table["stranded_second"] = table["unstranded"] // 2
        for scaled in ("tpm_unstranded", "fpkm_unstranded", "fpkm_uq_unstranded"):
            table[scaled] = (1e6 * counts / counts.sum()).round(4).set_axis(_ENSEMBL_IDS)
        suffix = "rna_seq.augmented_star_gene_counts.tsv"
        path = register_file(
            specimen, suffix, "Transcriptome Profiling", "Gene Expression Quantification"
        )
        _write_table(path, table, ["# gene-model: GENCODE v36"], na_rep="")
    for specimen, betas in study.simulate_betas(study.list_specimens(absent_index=-2)).items():
        suffix = "methylation_array.sesame.level3betas.txt"
        path = register_file(specimen, suffix, "DNA Methylation", "Methylation Beta Value")
        _write_table(path, betas.set_axis([f"cg9{n:07}" for n in range(_GENE_COUNT)]), header=False)
    headings = "File ID,File Name,Data Category,Data Type,Project ID,Case ID,Sample ID,Tissue Type"
    sheet = pd.DataFrame(lines, columns=headings.split(","))
    _write_table(directory / "gdc_sample_sheet.tsv", sheet, index=False)
    cases = pd.DataFrame(
        {
            "cases.submitter_id": study.patients,
            "demographic.age_at_index": study.age,
            "demographic.vital_status": np.where(study.is_dead, "Dead", "Alive"),
            "demographic.days_to_death": np.where(study.is_dead, study.days.astype(str), "'--"),
            "diagnoses.days_to_last_follow_up": study.days,
        }
    )
    treatments = pd.DataFrame(
        {"treatments.treatment_type": ["Radiation Therapy, NOS", "Surgery, NOS"]}
    )
    _write_table(directory / "clinical.tsv", cases.merge(treatments, "cross"), index=False)


def _write_cptac(directory: Path) -> None:
    """Write LinkedOmics' layout: log-scale matrices and a clinical table, samples in columns."""
    study = _SimulatedStudy()
    samples = [f"99ZZ{number:03}" for number in range(1, _PATIENT_COUNT + 1)]

    def simulate_view(missing_fraction: float) -> pd.DataFrame:
        scores = study.simulate_scores(study.patients).set_axis(samples, axis=1)
        return scores.mask(study.rng.random(scores.shape) < missing_fraction)

    tables = {
        "transcriptomics.cct": (simulate_view(0) + study.log_means + 3).round(4),
        "proteomics_tumor.cct": simulate_view(0.05).iloc[:, 2:],
        "phosphoproteomics_tumor.cct": simulate_view(0.3).iloc[:, 2:].add_suffix("_S15", axis=0),
        "clinical.tsi": pd.DataFrame({"Age": study.age}, samples).T,
    }
    for name, table in tables.items():
        _write_table(directory / name, table.rename_axis("attrib_name"))
