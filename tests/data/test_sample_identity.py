import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.data.notes import Action

PATIENTS = ["P01", "P02", "P03", "P04"]
GENES = ["AAK1", "BOP1", "CDX2", "DLK", "EN2", "FOXA1"]


def make_view(samples, features=GENES):
    """Make a view in which each value of row i is i + 0.5."""
    values = np.arange(len(samples))[:, None] + np.full(len(features), 0.5)
    return pd.DataFrame(values, samples, features)


def format_tsv(*lines):
    return "".join(line.replace("|", "\t") + "\n" for line in lines)


@pytest.mark.parametrize(
    ("heading", "tumour", "normal"),
    [
        ("type", "Tumor", "NAT"),
        ("Group", "Tumor", "NAT"),
        ("origin", "T", "N"),
        ("tissue", "HCC", "para-tumor"),
        ("condition", "cancer", "benign"),
    ],
)
def test_sample_sheet_keeps_tumours(write_file, heading, tumour, normal):
    sheet = pd.DataFrame({"run": ["L1", "L2", "L3", "L4"], "patient": ["A", "A", "B", "B"]})
    path = write_file("x.csv", make_view(sheet["run"].tolist()).to_csv())
    cohort = ok.read(path, sample_sheet=sheet.assign(**{heading: [normal, tumour] * 2}))
    assert cohort.sample_map["x"].tolist() == ["L2", "L4"]
    assert cohort.normals.sample_map["x"].tolist() == ["L1", "L3"]


def test_sample_sheet_prefers_a_tumour_to_unrecognised_tissue(write_file):
    sheet = pd.DataFrame({"run": ["L1", "L2"], "patient": "A", "tissue": ["margin", "tumour"]})
    cohort = ok.read(write_file("x.csv", make_view(["L1", "L2"]).to_csv()), sample_sheet=sheet)
    assert cohort.sample_map["x"].tolist() == ["L2"]


def test_sample_sheet_may_have_a_column_for_each_tissue(write_file):
    sheet = write_file("s.csv", "case,NAT,Tumor\nA,L1,L2\nB,L3,L4\n")
    cohort = ok.read(
        write_file("x.csv", make_view(["L1", "L2", "L3", "L4"]).to_csv()), sample_sheet=sheet
    )
    assert cohort.sample_map["x"].to_dict() == {"A": "L2", "B": "L4"}
    assert cohort.normals.sample_map["x"].to_dict() == {"A": "L1", "B": "L3"}


@pytest.mark.parametrize("source", ["DataFrame", "file", "transposed file", "view"])
def test_clinical_sample_type_sets_normals_aside(write_file, source):
    view = make_view(PATIENTS)
    clinical = pd.DataFrame({"sample_type": ["Primary Tumor", "Normal"] * 2}, PATIENTS)
    if source == "DataFrame":
        cohort = ok.Cohort({"x": view}, clinical)
    elif source == "view":
        cohort = ok.read(write_file("x.csv", view.join(clinical).to_csv()), samples="rows")
    else:
        table = clinical if source == "file" else clinical.assign(age=50).T
        cohort = ok.read(write_file("x.csv", view.to_csv()), write_file("c.csv", table.to_csv()))
    assert list(cohort.samples) == ["P01", "P03"]
    assert cohort.normals.clinical["sample_type"].to_dict() == {"P02": "Normal", "P04": "Normal"}


@pytest.mark.parametrize(
    "clinical", [{"condition": ["colitis", "healthy"]}, {"PAM50": ["LumA", "Normal"]}]
)
def test_controls_and_subtypes_are_not_normal_tissue(clinical):
    assert (
        ok.Cohort({"x": make_view(PATIENTS[:2])}, pd.DataFrame(clinical, PATIENTS[:2])).normals
        is None
    )


def write_tagged_views(write_file, *templates):
    views = [make_view(list(map(template.format, PATIENTS))).T for template in templates]
    return {
        name: write_file(f"{name}.csv", view.to_csv())
        for name, view in zip("xy", views, strict=True)
    }


@pytest.mark.parametrize("templates", [("{}_rna", "{}_prot"), ("RNA-{}", "{}")])
def test_assay_tags_are_joined_and_never_transpose_views(write_file, templates):
    files = write_tagged_views(write_file, *templates)
    with pytest.raises(ok.InputError, match='samples="rows"'):
        ok.read(files)
    for cohort in (
        ok.read(files, samples="columns"),
        ok.read(files, pd.DataFrame({"age": 50}, PATIENTS)),
    ):
        assert list(cohort.views["x"].index) == list(cohort.views["y"].index) == PATIENTS


@pytest.mark.parametrize("templates", [("{}_foo", "{}_bar"), ("A{}", "B{}")])
def test_views_with_unrelated_ids_are_not_joined_on_genes(write_file, templates):
    with pytest.raises(ok.InputError, match='samples="rows"'):
        ok.read(write_tagged_views(write_file, *templates))


def test_leading_zeros_inside_ids_are_ignored():
    cohort = ok.Cohort(
        {"x": make_view(["P01", "P02", "P10"]), "y": make_view(["P10", "p-2", "P1"])}
    )
    assert cohort.sample_map["y"].to_dict() == {"P01": "P1", "P02": "p-2", "P10": "P10"}
    assert (
        len(ok.Cohort({"x": make_view(["P1-1", "Q"]), "y": make_view(["P11", "Q"])}).samples) == 3
    )


def test_views_use_a_shared_tumour_type_or_report_the_mismatch():
    def make_barcodes(*suffixes):
        return make_view([f"TCGA-AB-000{suffix}" for suffix in suffixes])

    cohort = ok.Cohort(
        {"x": make_barcodes("1-01", "1-06", "2-01"), "y": make_barcodes("1-06", "2-06")}
    )
    assert cohort.sample_map.loc["TCGA-AB-0001"].tolist() == ["TCGA-AB-0001-06"] * 2
    assert [note.samples for note in cohort.notes if note.action is Action.WARN] == [
        ("TCGA-AB-0002",)
    ]


@pytest.mark.parametrize("counter", ["", "No", "id", "X", "Sample No"])
def test_sample_ids_are_preferred_to_row_counters(write_file, counter):
    def write_numbered(name, table):
        table = table.reset_index(names="SampleID").set_axis(range(1, 5))
        return write_file(name, table.rename_axis(counter).to_csv())

    view = write_numbered("x.csv", make_view(PATIENTS))
    clinical = write_numbered("c.csv", pd.DataFrame({"age": [54, 53, 52, 51]}, PATIENTS[::-1]))
    assert list(ok.read(view, samples="rows").samples) == PATIENTS
    assert ok.read(view, clinical).clinical["age"].to_dict() == dict(
        zip(PATIENTS, range(51, 55), strict=True)
    )


MAF_HEADER = "Hugo_Symbol|Variant_Classification|Tumor_Sample_Barcode"


def test_gdc_cart_outside_tcga_joins_mafs_and_pooled_specimens(write_file, tmp_path):
    for name in "ab":
        header = "gene_id|unstranded|stranded_first"
        write_file(f"{name}/{name}.star_gene_counts.tsv", format_tsv(header, "f|10|1", "g|25|1"))
    write_file(
        "c/c.maf", format_tsv(MAF_HEADER, "TP53|Missense_Mutation|CPT0001", "KRAS|Silent|CPT0001")
    )
    write_file("d/d.maf", format_tsv(MAF_HEADER))
    sheet = format_tsv(
        "File Name|Data Type|Case ID|Sample ID|Tissue Type",
        "a.star_gene_counts.tsv|Expression|C-1, C-1|C-1-01, C-1-02|Tumor, Tumor",
        "b.star_gene_counts.tsv|Expression|C-2|C-2-01|Tumor",
        "c.maf|Mutation|C-1, C-1|C-1-31, C-1-01|Normal, Tumor",
        "d.maf|Mutation|C-2, C-2|C-2-01, C-2-31|Tumor, Normal",
    )
    write_file("gdc_sample_sheet.tsv", sheet)
    cohort = ok.read(tmp_path)
    assert list(cohort.samples) == list(cohort.views["mrna"].index) == ["C-1", "C-2"]
    assert cohort.views["mutations"]["TP53"].to_dict() == {"C-1": 1, "C-2": 0}
    assert cohort.variants["mutations"].to_numpy().tolist() == [
        ["C-1", "TP53", "Missense_Mutation", True],
        ["C-1", "KRAS", "Silent", False],
    ]


@pytest.mark.parametrize("has_definition", [True, False])
def test_cbioportal_uses_sequenced_cases_and_gene_panels(write_file, tmp_path, has_definition):
    variants = ["TP53|Missense_Mutation|a", "KRAS|Missense_Mutation|c"]
    write_file("data_mutations.txt", format_tsv(MAF_HEADER, *variants))
    write_file(
        "case_lists/cases_sequenced.txt",
        format_tsv("stable_id: s_sequenced", "case_list_ids: a|b|c|d"),
    )
    write_file(
        "data_gene_panel_matrix.txt",
        format_tsv("SAMPLE_ID|mutations", "a|S", "b|S", "c|NA", "d|NA"),
    )
    if has_definition:
        write_file("data_gene_panel_s.txt", format_tsv("stable_id: S", "gene_list: TP53|EGFR"))
    cohort = ok.read(tmp_path)
    view = cohort.views["mutations"].fillna(-1)
    assert view.to_dict("list") == {"KRAS": [-1, -1, 1, 0], "TP53": [1, 0, 0, 0]}
    assert any(note.action is Action.WARN for note in cohort.notes) != has_definition


def test_cbioportal_prefers_more_samples_and_keeps_segments(write_file, tmp_path):
    for name, count in (("methylation_hm450", 2), ("methylation_hm27_hm450_merged", 4), ("cna", 4)):
        table = make_view(PATIENTS[:count]).T.rename_axis("Hugo_Symbol") / 4
        write_file(f"data_{name}.txt", table.to_csv(sep="\t"))
    write_file(
        "data_cna_hg19.seg", format_tsv("ID|chrom|loc.start|loc.end|seg.mean", "P02|1|1|9|0.5")
    )
    cohort = ok.read(tmp_path)
    assert list(cohort.views["methylation"].index) == PATIENTS
    assert cohort.segments["copy_number"].to_numpy().tolist() == [["P02", "1", 1, 9, 0.5]]
