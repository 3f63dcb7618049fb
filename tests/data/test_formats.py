"""Each program's format is written from one known matrix, and must be read back as that matrix."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import omicskit as ok

SAMPLES = ["K1", "K2", "K3", "K4"]
FEATURES = ["P01", "P02", "P03"]
EXPECTED = pd.DataFrame(np.arange(12).reshape(4, 3) * 1000.5 + 50_000, SAMPLES, FEATURES)
WIDE = EXPECTED.T
LONG = EXPECTED.stack().rename_axis(["sample", "feature"]).reset_index(name="value")


def format_tsv(table):
    return table.to_csv(sep="\t", index=False)


def build_wide_table(labels, quantities):
    """Build a row per feature. `quantities` maps a heading's template to a multiplier."""
    columns = {
        template.format(sample): WIDE[sample].to_numpy() * factor
        for template, factor in quantities.items()
        for sample in SAMPLES
    }
    return pd.DataFrame(labels | columns)


def append_rows(table, *changes):
    return pd.concat([table, *(table.tail(1).assign(**change) for change in changes)])


MAXQUANT = append_rows(
    build_wide_table(
        {"Protein IDs": FEATURES, "Gene names": list("ABC"), "Score": 9.5, "Intensity": 1e9},
        {"Peptides {}": 0, "Intensity {}": 3, "iBAQ {}": 2, "LFQ intensity {}": 1},
    ).assign(**{"iBAQ peptides": 7, "Reverse": "", "Potential contaminant": "", "id": range(3)}),
    {"Protein IDs": "REV__P9", "Reverse": "+"},
    {"Protein IDs": "P02768", "Potential contaminant": "+"},
)
DIANN_REPORT = append_rows(
    pd.DataFrame(
        {"Run": LONG["sample"], "Protein.Group": LONG["feature"], "PG.MaxLFQ": LONG["value"]}
    ).assign(**{"Precursor.Id": "AAK2", "Q.Value": 0.001, "Global.PG.Q.Value": 0.001}),
    {"Precursor.Id": "CCK2"},
    {"Protein.Group": "P99", "Global.PG.Q.Value": 0.2},
)
OLINK = append_rows(
    pd.DataFrame(
        {"SampleID": LONG["sample"], "Assay": LONG["feature"], "NPX": LONG["value"]}
    ).assign(
        OlinkID="OID1", LOD=0.5, SampleType="SAMPLE", AssayType="assay", PlateID=["a", "b"] * 6
    ),
    {"SampleID": "PC1", "SampleType": "PLATE_CONTROL"},
    {"SampleID": "CONTROL_SAMPLE_AS 1"},
    {"Assay": "Extension control 1", "AssayType": "ext_ctrl"},
)
MWTAB = "\n".join(
    [
        "#METABOLOMICS WORKBENCH STUDY_ID:ST000000",
        "PR:PROJECT_SUMMARY    \tA sentence, with commas; and more",
        *(f"SUBJECT_SAMPLE_FACTORS  \t-\t{name}\tDiet:{name[1]}x | Sex:F\t" for name in SAMPLES),
        "MS_METABOLITE_DATA:UNITS\tpeak area",
        "MS_METABOLITE_DATA_START",
        "\t".join(["Samples", *SAMPLES]),
        "Factors" + "\tSex:F" * 4,
        WIDE.to_csv(sep="\t", header=False, lineterminator="\n") + "MS_METABOLITE_DATA_END",
        "METABOLITES_START\nmetabolite_name\tri\nP01\t9000\nMETABOLITES_END\n#END\n",
    ]
)
# The text of each format, and its assay.
FORMATS = {
    "MaxQuant": (format_tsv(MAXQUANT), "intensity"),
    "MaxQuant saved by R": (
        MAXQUANT.rename(columns=lambda name: name.replace(" ", ".")).to_csv(index=False),
        "intensity",
    ),
    "FragPipe": (
        format_tsv(
            append_rows(
                build_wide_table(
                    {"Protein": FEATURES, "Protein ID": list("ABC"), "Combined Spectral Count": 9},
                    {"{} Spectral Count": 0, "{} Intensity": 3, "{} MaxLFQ Intensity": 1},
                ),
                {"Protein": "contam_sp|P00761|TRYP_PIG"},
            )
        ),
        "intensity",
    ),
    "TMT-Integrator": (
        format_tsv(
            build_wide_table(
                {"Index": FEATURES, "NumberPSM": 9, "ReferenceIntensity": 5e4}, {"{}": 1}
            )
        ),
        "intensity",
    ),
    "Spectronaut pivot": (
        format_tsv(
            build_wide_table(
                {"PG.ProteinGroups": FEATURES, "PG.Qvalue": 0.001},
                {"[1] {}.raw.PG.NrOfPrecursorsIdentified": 0, "[1] {}.raw.PG.Quantity": 1},
            )
        ),
        "intensity",
    ),
    "Spectronaut long": (
        pd.concat([LONG.assign(ion="y3"), LONG.assign(ion="y4")])
        .set_axis(["R.FileName", "PG.ProteinGroups", "PG.Quantity", "F.FrgIon"], axis=1)
        .to_csv(sep="\t", decimal=","),
        "intensity",
    ),
    "DIA-NN matrix": (
        format_tsv(
            build_wide_table(
                {"Protein.Group": FEATURES, "First.Protein.Description": "x", "N.Sequences": 4},
                {"D:\\runs\\{}.d": 1},
            )
        ),
        "intensity",
    ),
    "DIA-NN report": (format_tsv(DIANN_REPORT), "intensity"),
    "Olink long": (OLINK.to_csv(sep=";", index=False), "normalised"),
    "Olink wide": (
        "Study;v1;;;\nNPX data;;;;\nPanel;X;X;X;X\nAssay;P01;P02;P03;Plate ID\n"
        "Uniprot ID;a;b;c;\nOlinkID;OID1;OID2;OID3;\n;;;;\n"
        + EXPECTED.assign(plate="a").to_csv(sep=";", header=False, lineterminator="\n")
        + ";;;;\nLOD;1;1;1;\nMissing Data freq.;0%;0%;0%;\nNormalization;IPC;IPC;IPC;\n",
        "normalised",
    ),
    "mwTab": (MWTAB, "intensity"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_format_gives_expected_matrix_and_assay(write_file, name):
    text, assay = FORMATS[name]
    cohort = ok.read({"x": write_file("x.txt", text)})
    assert_frame_equal(cohort.views["x"], EXPECTED)
    assert (cohort.assays["x"], cohort.kinds["x"]) == (assay, "continuous")


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
@pytest.mark.parametrize("table", [DIANN_REPORT, MAXQUANT], ids=["long", "wide"])
def test_format_is_recognised_in_binary_files(tmp_path, table, suffix):
    path = tmp_path / f"x.{suffix}"
    (table.to_parquet if suffix == "parquet" else table.to_excel)(path, index=False)
    assert_frame_equal(ok.read(path).views["x"], EXPECTED)


def test_declared_assay_overrides_format(write_file):
    path = write_file("x.txt", FORMATS["MaxQuant"][0])
    assert ok.read(path, assays={"x": "concentration"}).assays == {"x": "concentration"}
    with pytest.raises(ok.InputError, match="view named in assays"):
        ok.read({"x": path}, assays={"y": "intensity"})


def test_layer_selects_quantity(write_file):
    path = write_file("x.txt", FORMATS["MaxQuant"][0])
    assert_frame_equal(ok.read(path, layer="ibaq").views["x"], 2 * EXPECTED)
    with pytest.raises(ok.InputError, match="no layer 'TPM', only LFQ intensity, Intensity, iBAQ"):
        ok.read(path, layer="TPM")
    with pytest.raises(ok.InputError, match="no layer 'TPM'"):
        ok.read(write_file("x.csv", WIDE.to_csv()), samples="columns", layer="TPM")


def test_zero_intensity_is_missing_and_genes_can_name_proteins(write_file):
    path = write_file("x.txt", format_tsv(MAXQUANT.assign(**{"LFQ intensity K2": [0, 5, 6, 1, 1]})))
    view = ok.read(path, feature_names=path).views["x"]
    assert view.loc["K2"].fillna(-1).to_dict() == {"A": -1, "B": 5, "C": 6}


def test_maxquant_tmt_gives_a_sample_per_channel_and_plex(write_file):
    channels = ["1", "2", "1 setA", "2 setA", "1 setB", "2 setB"]
    columns = {
        f"Reporter intensity {variant}{channel}": [value + index, value]
        for variant, value in (("corrected ", 100), ("", 200), ("count ", 3))
        for index, channel in enumerate(channels)
    }
    cohort = ok.read(
        write_file("x.txt", format_tsv(pd.DataFrame({"Protein IDs": ["A", "B"]} | columns)))
    )
    assert cohort.views["x"]["A"].to_dict() == dict(zip(channels[2:], range(102, 106), strict=True))
    assert cohort.clinical["plex"].tolist() == ["setA", "setA", "setB", "setB"]


def test_mwtab_factors_are_clinical_data(write_file):
    path = write_file("x.txt", MWTAB)
    assert ok.read(path).clinical.loc["K2"].to_dict() == {"Diet": "2x", "Sex": "F"}
    assert ok.read(write_file("y.csv", WIDE.to_csv()), path).clinical.loc["K3", "Diet"] == "3x"
    with pytest.raises(ok.InputError, match="ends inside"):
        ok.read(write_file("x.txt", MWTAB.partition("P03")[0]))


@pytest.mark.parametrize("labels", [list("aabb"), [0, 0, 1, 1]])
@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_metaboanalyst_labels_are_clinical_data(write_file, axis, labels):
    table = EXPECTED.assign(Label=labels)[["Label", *FEATURES]].astype(object)
    text = (table if axis == "rows" else table.T).rename_axis("Sample").to_csv()
    cohort = ok.read(write_file("x.csv", text), samples=axis)
    assert_frame_equal(cohort.views["x"], EXPECTED)
    assert cohort.clinical["Label"].tolist() == labels


def test_long_table_is_split_by_view(write_file):
    mutations = LONG.assign(view="mutations", value=[0, 1, 0] * 4)
    path = write_file("x.tsv", format_tsv(pd.concat([LONG.assign(view="rna"), mutations])))
    cohort = ok.read(path)
    assert_frame_equal(cohort.views["rna"], EXPECTED)
    assert cohort.kinds == {"rna": "continuous", "mutations": "binary"}
    assert_frame_equal(ok.read({"rna": path}).views["rna"], EXPECTED)
    assert_frame_equal(ok.read({"x": path}, layer="rna").views["x"], EXPECTED)
    with pytest.raises(ok.InputError, match="holds rna, mutations"):
        ok.read({"x": path})


def test_long_table_with_conflicting_values_is_rejected(write_file):
    table = pd.concat([LONG.assign(week=0), LONG.assign(week=6, value=1)])
    with pytest.raises(ok.InputError, match="several values for sample K1 and feature P01"):
        ok.read(write_file("x.tsv", format_tsv(table)))


@pytest.mark.parametrize(
    "header",
    [
        "ID chrom loc.start loc.end num.mark seg.mean",
        "Sample Chromosome Start.bp End.bp Num.Markers Seg.CN",
        "GDC_Aliquot Chromosome Start End Num_Probes Segment_Mean",
        "sample chr start end probes value",
    ],
)
def test_segments_are_kept_and_averaged_over_bins(write_file, header):
    rows = [
        "a chr1 0 249999 9 1",
        "a chr1 250000 1999999 9 -1",
        "a 23 0 9 9 2",
        "b 1 0 999999 9 0.25",
    ]
    cohort = ok.read(write_file("x.seg", "\n".join([header, *rows, ""]).replace(" ", "\t")))
    expected = pd.DataFrame({"chr1:0-1Mb": [-0.5, 0.25], "chr1:1-2Mb": [-1, np.nan]}, ["a", "b"])
    assert_frame_equal(cohort.views["x"], expected)
    assert cohort.assays["x"] == "copy_number"
    assert cohort.segments["x"].iloc[2].tolist() == ["a", "X", 0, 9, 2]


def test_absolute_copy_numbers_become_log_ratios(write_file):
    text = "sample,chr,start,end,Copy_Number\na,1,1,9,2\na,2,1,9,4\nb,1,1,9,1\nb,2,1,9,0\n"
    assert ok.read(write_file("x.csv", text)).segments["x"]["log2_ratio"].tolist() == [0, 1, -1, -3]


def test_h5ad_layer_is_selected(tmp_path):
    from anndata import AnnData

    path = tmp_path / "x.h5ad"
    data = AnnData(EXPECTED, layers={"double": 2 * EXPECTED, "triple": 3 * EXPECTED})
    data.write_h5ad(path)
    assert_frame_equal(ok.read(path).views["x"], EXPECTED)
    assert_frame_equal(ok.read(path, layer={"x": "double"}).views["x"], 2 * EXPECTED)
    data.X = None
    data.write_h5ad(path)
    with pytest.raises(ok.InputError, match="double, triple.*layer="):
        ok.read(path)
    del data.layers["double"]
    data.write_h5ad(path)
    assert_frame_equal(ok.read(path).views["x"], 3 * EXPECTED)


def test_r_data_frames_give_views_and_clinical_data(tmp_path):
    import rdata

    def use_object_index(table):  # rdata cannot write pandas 3's strings
        return table.set_axis(table.index.astype(object))

    clinical = use_object_index(pd.DataFrame({"age": [54.0, 53, 52, 51]}, SAMPLES[::-1]))
    rdata.write_rda(
        path := tmp_path / "study.RData", {"rna": use_object_index(WIDE), "clinical": clinical}
    )
    cohort = ok.read(path)
    assert_frame_equal(cohort.views["rna"], EXPECTED)
    assert cohort.clinical["age"].tolist() == [51, 52, 53, 54]
    rdata.write_rds(single := tmp_path / "x.rds", use_object_index(EXPECTED))
    assert_frame_equal(ok.read(single, path).views["x"], EXPECTED)


def build_s4_data_frame(rownames, **columns):
    vectors = {name: np.array(values) for name, values in columns.items()}
    return SimpleNamespace(rownames=np.array(rownames), nrows=[len(rownames)], listData=vectors)


def test_multi_assay_experiment_maps_columns_to_patients(write_file, monkeypatch):
    """rdata cannot write S4 objects, so these have the slots that it reads from real files."""
    from xarray import DataArray

    assays = {"counts": WIDE.to_numpy(), "double": 2 * WIDE.to_numpy()}
    experiment = SimpleNamespace(
        assays=SimpleNamespace(data=SimpleNamespace(listData=assays)),
        colData=build_s4_data_frame(SAMPLES, plate=list("aabb")),
        NAMES=np.array(FEATURES),
    )
    runs, patients = ["r4", "r3", "r2", "r1"], ["Ann", "Bob", "Cy", "Di"]
    study = SimpleNamespace(
        ExperimentList=SimpleNamespace(
            listData={"rna": experiment, "protein": DataArray(WIDE.set_axis(runs, axis=1))}
        ),
        colData=build_s4_data_frame(patients, age=[51, 52, 53, 54]),
        sampleMap=build_s4_data_frame(
            list("12345678"), primary=patients * 2, colname=SAMPLES + runs
        ),
    )
    monkeypatch.setattr("omicskit.data.io.r_objects.read_r_objects", lambda path: study)
    cohort = ok.read(write_file("study.rds", ""), layer={"rna": "double"})
    assert_frame_equal(cohort.views["rna"], 2 * EXPECTED.set_axis(patients))
    assert_frame_equal(cohort.views["protein"], EXPECTED.set_axis(patients))
    assert cohort.clinical.loc["Cy"].to_dict() == {"age": 53, "plate": "b"}


def test_real_list_of_r_matrices(locate_file):
    cohort = ok.read(locate_file("brca_bcc/BRCAData.rda"))
    assert [view.shape for view in cohort.views.values()] == [
        (348, n) for n in (645, 574, 423, 171)
    ]


def test_real_expression_set(locate_file):
    cohort = ok.read({"x": locate_file("crc_counts/crcTCGAsubset.rda")})
    assert cohort.views["x"].shape == (92, 16863)
    assert cohort.clinical["CMS.Syn"].notna().sum() == 63
