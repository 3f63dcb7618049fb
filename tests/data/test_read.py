import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import omicskit as ok
from omicskit.data.io import limits, table

IDS = ["007", "P-2", "P3", "P4"]
CLEAN = pd.DataFrame(
    [[1.5, -2.25, 3.0, 0.125], [4.5, np.nan, 6.75, 1000.5], [7.0, 8.5, -9.5, 2.5]],
    ["TP53", "NA", "SEPT2"],
    IDS,
)
TEXT = CLEAN.rename_axis("gene").to_csv(lineterminator="\n")
CLINICAL = "id,age,site\n007,50,Zürich\nP-2,61,Leeds\nP3,,Leeds\nP4,72,Oslo\n"

FILE_VARIANTS = {
    "clean": TEXT,
    "semicolons and decimal commas": CLEAN.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": CLEAN.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(decimal=","),
    "thousands": TEXT.replace("1000.5", '"1,000.5"'),
    "byte-order mark and Windows line ends": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "title": "Expression, batch 2\n\n" + TEXT,
    "padded title": "Expression,,,,\n,,,,\n" + TEXT,
    "comments": "# made by a pipeline\n# v2\n" + TEXT + "# end\n",
    "commented header": "#" + TEXT,
    "empty rows": TEXT.replace("\n", "\n,,,,\n\n"),
    "trailing delimiters": TEXT.replace("\n", ",\n"),
    "spaces after commas": TEXT.replace(",", ", "),
    "R's short header": TEXT.removeprefix("gene,").replace(",", "\t"),
    "R's write.table": CLEAN.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "row numbers": CLEAN.reset_index(names="symbol").to_csv(),
    "annotation": CLEAN.assign(about=["a; b", "c, d", ""], length=[10, 20, 30]).to_csv(),
    "numeric annotation": CLEAN.assign(baseMean=[1.5, 2, 3]).to_csv(),
    "title as wide as the table": "Counts, batch one, by me, on Monday, final\n" + TEXT,
    "footnote": TEXT + "\nSource: our lab, second run\n",
    "samples in rows": CLEAN.T.to_csv(),
    "samples in rows, IDs last": CLEAN.T.assign(group="a", who=IDS).to_csv(index=False),
    "spreadsheet date": TEXT.replace("SEPT2", "2-Sep"),
    "totals": TEXT + "Total,13,6.25,0.25,1003.125\n",
    "repeated gene": TEXT + TEXT.splitlines()[1],
    "stray spaces": TEXT.replace("P3", " P3 "),
    **{
        f"missing as {word}": TEXT.replace("4.5,,", f"4.5,{word},")
        for word in ("NA", "NaN", "null", "[Not Available]", "#N/A", ".")
    },
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_read_accepts_view_variants(write_file, variant):
    cohort = ok.read(
        {"x": write_file("x.txt", FILE_VARIANTS[variant])}, write_file("c.csv", CLINICAL)
    )
    assert_frame_equal(cohort.views["x"], CLEAN.T)


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "parquet", "h5ad"])
def test_read_accepts_binary_formats(write_file, tmp_path, suffix):
    from anndata import AnnData

    path = tmp_path / f"x.{suffix}"
    writers = {"csv.gz": CLEAN.to_csv, "xlsx": CLEAN.to_excel, "parquet": CLEAN.to_parquet}
    writers.get(suffix, AnnData(CLEAN.T).write_h5ad)(path)
    assert_frame_equal(ok.read({"x": path}, write_file("c.csv", CLINICAL)).views["x"], CLEAN.T)


@pytest.mark.parametrize(
    "content",
    [
        CLINICAL,
        CLINICAL.encode("cp1252"),
        "Our study\nExported, by hand\n\n" + CLINICAL.replace(",,", ",[Not Available],"),
        CLINICAL.replace("007", "X007").replace("P-2", "p.2").replace(",", ";"),
        CLINICAL.replace("007", "7") + "P4,72,Oslo\nP9,old,Bonn\n",
        CLINICAL.removeprefix("id,"),
        "age,site,id\n72,Oslo,P4\n50,Zürich,007\n61,Leeds,P-2\nNA,Leeds,P3\n",
        "id,007,P-2,P3,P4\nage,50,61,NA,72\nsite,Zürich,Leeds,Leeds,Oslo\n",
    ],
)
def test_read_accepts_clinical_variants(write_file, content):
    expected = {"age": [50, 61, np.nan, 72], "site": ["Zürich", "Leeds", "Leeds", "Oslo"]}
    cohort = ok.read({"x": write_file("x.csv", TEXT)}, write_file("c.csv", content))
    assert_frame_equal(cohort.clinical, pd.DataFrame(expected, IDS))


def test_clinical_columns_are_converted(write_file):
    text = "id;bmi;seen;er;drug;code;ok\n007;21,5;2020-01-31;+;None;01;TRUE\nP3;?;;-;x;02;FALSE\n"
    clinical = ok.read({"x": write_file("x.csv", TEXT)}, write_file("c.csv", text)).clinical
    assert clinical.loc["007"].tolist() == [
        21.5,
        pd.Timestamp("2020-01-31"),
        "+",
        "None",
        "01",
        True,
    ]
    assert clinical.loc["P3", "er"] == "-"


NAMES = st.text("abXY19 _-.,;'\"<>[]=é", min_size=1, max_size=6).map(lambda name: f"g{name}z")


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    features=st.lists(NAMES, min_size=2, max_size=6, unique=True),
    n_samples=st.integers(3, 7),
    seed=st.integers(0, 99),
    marks=st.sampled_from([",.", "\t.", ";,", ";.", "\t,"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "A title\n", "# note\n\n"]),
    is_transposed=st.booleans(),
)
def test_random_tables_round_trip(
    tmp_path_factory,
    features,
    n_samples,
    seed,
    marks,
    quoting,
    encoding,
    line_end,
    title,
    is_transposed,
):
    ids = [f"{number:03}" for number in range(n_samples)]
    values = np.random.default_rng(seed).normal(0, 50, (n_samples, len(features)))
    view = pd.DataFrame(values, ids, features)
    view.iloc[1, 1] = np.nan
    text = (view.T if is_transposed else view).to_csv(
        sep=marks[0], decimal=marks[1], quoting=quoting, lineterminator=line_end
    )
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes((title + text).encode(encoding))
    cohort = ok.read({"x": path}, pd.DataFrame({"age": 50}, ids))
    assert_frame_equal(cohort.views["x"], view, check_exact=True)


def test_decimal_mark_is_inferred_in_later_chunks(write_file, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELL_COUNT", 100)
    rows = [f"g{n};{n};0" for n in range(1200)] + ["last;1,5;n.d."]
    view = ok.read(write_file("x.csv", "\n".join(["id;a;b", *rows])), samples="columns").views["x"]
    assert view.loc["a"].tolist() == [*range(1200), 1.5]
    assert np.isnan(view.loc["b", "last"])


def test_text_values_are_categorical(write_file):
    path = write_file("x.csv", "id,a,b,c\nrs1,AA,AG,NA\nrs2,CC,CC,CT\n")
    cohort = ok.read(path, samples="columns")
    assert cohort.kinds == {"x": "categorical"}
    assert cohort.views["x"]["rs1"].fillna("").tolist() == ["AA", "AG", ""]


def test_march_genes_are_not_guessed_or_merged(write_file):
    path = write_file("x.csv", "id,a,b\n1-Mar,1.5,2\n1-Mar,3,4\n5-Mar,5,6\n")
    assert list(ok.read(path, samples="columns").views["x"]) == ["1-Mar", "1-Mar (2)", "MARCH5"]


def test_orientation_comes_from_shared_ids(write_file):
    other = CLEAN.set_axis(["p1", "p2", "p9"]).T.to_csv().replace("p1", "Akt").replace("p2", "Erk")
    cohort = ok.read({"x": write_file("x.csv", TEXT), "y": write_file("y.csv", other)})
    assert list(cohort.samples) == list(cohort.views["y"].index) == IDS


@pytest.mark.parametrize("n_views", [1, 2])
def test_ambiguous_orientation_is_rejected(write_file, n_views):
    files = dict.fromkeys("xy"[:n_views], write_file("x.csv", TEXT))
    with pytest.raises(ok.InputError, match='samples="rows"'):
        ok.read(files)
    assert list(ok.read(files, samples="columns").samples) == IDS


def test_views_that_share_only_genes_are_not_joined_on_them(write_file):
    other = CLEAN.set_axis(["L1", "L2", "L3", "L4"], axis=1).to_csv()
    with pytest.raises(ok.InputError, match="no sample ID in common.*sample_sheet"):
        ok.read({"x": write_file("x.csv", TEXT), "y": write_file("y.csv", other)})


def test_numbered_samples_are_distinguished_from_numbered_genes(write_file):
    view = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 5)), range(1, 51), range(1, 6))
    clinical = write_file("c.csv", "id,age\n" + "".join(f"{n},{n + 30}\n" for n in range(1, 6)))
    assert ok.read({"x": write_file("x.csv", view.to_csv())}, clinical).views["x"].shape == (5, 50)


def test_numbered_ids_are_preferred_to_row_numbers(write_file):
    clinical = write_file("c.csv", "no,patient,age\n1,3,73\n2,1,71\n3,9,79\n")
    cohort = ok.read({"x": write_file("x.csv", "gene,1,2,3\nf,1.5,2,3\ng,4,5,6\n")}, clinical)
    assert cohort.clinical["age"].dropna().to_dict() == {"1": 71, "3": 73}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", "", "empty"),
        ("x.csv", "gene,a,b\n", "no rows"),
        ("x.csv", TEXT.replace("8.5", "high"), "'high' in row SEPT2, column P-2"),
        ("x.csv", TEXT.replace("8.5", "-Inf"), "infinite.*P-2.*SEPT2"),
        ("x.csv", TEXT[:-10], "middle of a row"),
        ("x.csv", TEXT.replace("8.5", "8,5"), "more cells"),
        ("x.csv", "0.123,0.456\n0.789,0.125\n0.333,0.444\n", "no header"),
        ("x.tsv", "id\ta\tb\nf\t1,234\t5\ng\t7\t2,345\n", "decimal="),
        ("x.csv.gz", gzip.compress(TEXT.encode())[:-12], "cannot be read"),
        *[(f"x.{end}", TEXT, "") for end in ("xlsx", "parquet", "h5ad", "h5mu", "rds", "csv.gz")],
    ],
)
def test_invalid_file_error_names_file_and_cause(write_file, name, content, cause):
    with pytest.raises(ok.InputError, match=f"{name}.*{cause}") as error:
        ok.read({"x": write_file(name, content)}, samples="columns")
    assert "\n" not in str(error.value)


def test_oversized_file_is_rejected_before_parsing(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    monkeypatch.setattr(table.Table, "iterate_chunks", None)
    path = write_file("x.csv", "id,a,b\n" + "".join(f"g{n},1,2\n" for n in range(900)))
    with pytest.raises(ok.InputError, match="500 such rows would fit"):
        ok.read(path, samples="columns")


@pytest.mark.filterwarnings("error:.*load_merged_cells")
def test_worksheet_is_selected_by_name(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        pd.DataFrame({"Read me": ["text"]}).to_excel(book, sheet_name="About", index=False)
        CLEAN.to_excel(book, sheet_name="RNA", startrow=2, startcol=1)
        pd.DataFrame({"age": range(4)}, IDS).to_excel(book, sheet_name="Clinical")
    with pytest.raises(ok.InputError, match="several sheets.*sheet="):
        ok.read({"x": path}, path)
    for cohort in (ok.read({"x": path}, path, sheet={"x": "RNA"}), ok.read({"rna": path}, path)):
        assert_frame_equal(*cohort.views.values(), CLEAN.T)
        assert cohort.clinical["age"].tolist() == [0, 1, 2, 3]


def test_feature_names_map_ids_to_symbols(write_file):
    path = write_file("x.csv", "id,a,b\nENSG01.5,10,20\nENSG02.1,1,2\nENSG03.1,7,90\n")
    for mapping in (
        {"ENSG01": "A", "ENSG02": "A"},
        write_file("m.tsv", "ENSG01\tA\nENSG02.9\tA\n"),
    ):
        view = ok.read(path, samples="columns", feature_names=mapping).views["x"]
        assert view.loc["a"].to_dict() == {"A": 11, "ENSG03.1": 7}
    with pytest.raises(ok.InputError, match="matches no feature"):
        ok.read(path, samples="columns", feature_names={"cg1": "A"})


def test_sample_sheet_separates_normals_and_replicates(write_file):
    path = write_file("x.csv", "gene,L3,L1,L2,L4,L5\nf,3.5,1,2,4,5\ng,1,1,1,1,1\n")
    lines = ["L1,Ann,adjacent normal", "L2,Ann,tumour", "L3,Ann,tumour", "L4,Bob,tumour"]
    sheet = write_file("s.csv", "\n".join(["library,Patient ID,tissue", *lines]))
    cohort = ok.read({"x": path}, sample_sheet=sheet)
    assert cohort.views["x"]["f"].to_dict() == {"Ann": 2, "Bob": 4}
    assert cohort.normals.views["x"]["f"].to_dict() == {"Ann": 1}
    assert sorted(cohort.dropped()["sample"]) == ["L1", "L3", "L5"]
    with pytest.raises(ok.InputError, match="more than one patient for L2"):
        ok.read(
            {"x": path}, sample_sheet=write_file("s.csv", sheet.read_text() + "\nL2,Bob,tumour")
        )


def test_illumina_sample_sheet_maps_sentrix_ids(write_file):
    path = write_file("x.csv", ",X2050_R01C01,X2050_R02C01\ncg1,0.1,0.2\ncg2,0.3,0.4\n")
    top = "[Header],,,\nInvestigator Name,Someone,,\nDate,2020,,\n,,,\n[Data],,,\n"
    rows = (
        "Sample_Name,Sample_Well,Sentrix_ID,Sentrix_Position\nB,A1,2050,R02C01\nA,A2,2050,R01C01\n"
    )
    cohort = ok.read({"x": path}, sample_sheet=write_file("s.csv", top + rows))
    assert cohort.views["x"]["cg1"].to_dict() == {"A": 0.1, "B": 0.2}


PANEL = pd.DataFrame(
    np.random.default_rng(0).normal(8, 1, (12, 6)).round(2),
    [f"g{number}" for number in range(12)],
    [f"S{number}" for number in range(6)],
)


@pytest.mark.parametrize("clinical", [None, pd.DataFrame({"age": 50}, PANEL.columns[:3])])
@pytest.mark.parametrize(
    "extra", [{"log2FC": 2.5, "padj": 0.5}, {"hg38": 1e7}, {"S0.Detection Pval": 0.5}]
)
def test_numeric_annotation_is_excluded(write_file, clinical, extra):
    path = write_file("x.csv", PANEL.assign(**extra).to_csv())
    assert_frame_equal(ok.read({"x": path}, clinical, samples="columns").views["x"], PANEL.T)


def test_irregular_sample_names_are_kept(write_file):
    view = PANEL.rename(columns={"S0": "redo_7b", "S5": "SD"})
    cohort = ok.read(
        {"x": write_file("x.csv", view.to_csv())}, pd.DataFrame({"a": 1}, view.columns[1:])
    )
    assert_frame_equal(cohort.views["x"], view.T)


def test_survival_columns_move_to_clinical(write_file):
    path = write_file("x.csv", PANEL.T.assign(OS_time=range(100, 700, 100), OS=[0, 1] * 3).to_csv())
    cohort = ok.read({"x": path}, samples="rows")
    assert_frame_equal(cohort.views["x"], PANEL.T)
    assert cohort.clinical.loc["S1"].to_dict() == {"OS_time": 200, "OS": 1}


def test_r_row_names_are_not_used_as_ids(write_file):
    view = write_file("x.csv", ",pid,f,g\n1,3,3.5,1\n2,1,1.5,1\n3,2,2.5,1\n")
    cohort = ok.read({"x": view}, write_file("c.csv", "id,age\n1,71\n2,72\n3,73\n"))
    assert cohort.views["x"]["f"].to_dict() == {"1": 1.5, "2": 2.5, "3": 3.5}
    with pytest.raises(ok.InputError, match="'' or 'nr' holds the sample IDs"):
        ok.read(
            {"x": view}, write_file("c.csv", ",nr,age\n1,3,73\n2,1,71\n3,2,72\n"), samples="rows"
        )


def test_mixed_percent_signs_keep_one_scale(write_file):
    clinical = write_file("c.csv", "id,ki67\n007,20%\nP-2,30\nP3,5 %\nP4,1\n")
    assert ok.read({"x": write_file("x.csv", TEXT)}, clinical).clinical["ki67"].tolist() == [
        20,
        30,
        5,
        1,
    ]


def test_decoding_replaces_no_character(write_file, monkeypatch):
    view = write_file("x.csv", TEXT)
    clinical = write_file("c.csv", "id,site\n007,Leeds\nP3,Bogotá".encode("cp1252"))
    assert ok.read({"x": view}, clinical).clinical.loc["P3", "site"] == "Bogotá"
    monkeypatch.setattr("omicskit.data.io.text.ENCODING_SAMPLE_BYTES", 10)
    with pytest.raises(ok.InputError, match="c.csv has characters.*UTF-8"):
        ok.read({"x": view}, clinical)


def test_normal_like_subtype_is_not_normal_tissue(write_file):
    sheet = "patient,library,type\nA,S0,Normal-like\nB,S1,abnormal\nC,S2,LumA\nC,S3,Normal\n"
    cohort = ok.read(
        {"x": write_file("x.csv", PANEL.to_csv())}, sample_sheet=write_file("s.csv", sheet)
    )
    assert (list(cohort.samples), list(cohort.normals.samples)) == (["A", "B", "C"], ["C"])


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_list_of_files_equals_one_file(write_file, axis, is_declared):
    if axis == "rows":
        parts = [part.T.assign(OS_time=[5, 6, 7]) for part in (PANEL.T[:3].T, PANEL.T[3:].T)]
    else:
        with_totals = pd.concat([PANEL, PANEL.sum().to_frame("__no_feature").T])
        parts = [with_totals.iloc[:, :3], with_totals.iloc[:, 3:]]
    files = [write_file(f"{number}.csv", part.to_csv()) for number, part in enumerate(parts)]
    cohort = ok.read({"x": files}, samples=axis if is_declared else None)
    assert_frame_equal(cohort.views["x"], PANEL.T)


def test_declared_axis_does_not_transpose_maf(write_file):
    maf = "Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\n"
    maf += "TP53\tMissense_Mutation\tS0\nKRAS\tMissense_Mutation\tS1\n"
    files = {"x": write_file("x.csv", PANEL.to_csv()), "m": write_file("m.maf", maf)}
    assert list(ok.read(files, samples="columns").views["m"].index) == ["S0", "S1"]


def test_declared_axis_overrides_corner_heading(write_file):
    path = write_file("x.csv", PANEL.T.rename_axis("Hugo_Symbol").to_csv())
    assert_frame_equal(ok.read({"x": path}, samples="rows").views["x"], PANEL.T)


def test_patient_tables_join_through_sample_table(write_file):
    ids = pd.Index([f"P{number}" for number in range(6)], name="PATIENT_ID")
    tables = [{"SAMPLE_ID": PANEL.columns}, {"age": range(50, 56)}, {"self": list("ababab")}]
    files = [
        write_file(f"{n}.csv", pd.DataFrame(one, ids).to_csv()) for n, one in enumerate(tables)
    ]
    clinical = ok.read({"x": write_file("x.csv", PANEL.to_csv())}, files).clinical
    assert clinical.loc["S1", ["age", "self"]].tolist() == [51, "b"]


def test_tab_delimiter_is_preferred_to_spaces_in_sentences(write_file):
    rows = [
        f"{sample}\t60-69\tOne sentence with more spaces than the row has tabs" for sample in IDS
    ]
    clinical = write_file("c.tsv", "\n".join(["id\tage\ttitle", *rows * 11]))
    assert list(ok.read({"x": write_file("x.csv", TEXT)}, clinical).clinical) == ["age", "title"]


@pytest.mark.parametrize(
    ("codec", "name"), [("mac-roman", "Mac Roman"), ("cp1252", "Windows-1252")]
)
def test_legacy_encoding_is_decoded_and_noted(write_file, codec, name):
    clinical = write_file("c.csv", "id,surgeon\n007,Müller\nP3,Smith\n".encode(codec))
    cohort = ok.read({"x": write_file("x.csv", TEXT)}, clinical)
    assert cohort.clinical.loc["007", "surgeon"] == "Müller"
    assert [note.features for note in cohort.notes if name in note] == [("c.csv",)]


def test_file_with_ascii_start_is_decoded_as_utf8(write_file, monkeypatch):
    monkeypatch.setattr("omicskit.data.io.text.ENCODING_SAMPLE_BYTES", 10)
    cohort = ok.read({"x": write_file("x.csv", TEXT)}, write_file("c.csv", CLINICAL))
    assert cohort.clinical.loc["007", "site"] == "Zürich"
    assert not cohort.notes


def test_words_that_resemble_missing_values_are_kept(write_file):
    clinical = write_file("c.csv", "id,margin,gstm1\n007,NAT,Null\nP-2,NaT,NULL\nP3,far,Present\n")
    table = ok.read({"x": write_file("x.csv", TEXT)}, clinical).clinical.fillna("")
    assert table.to_numpy()[:2].tolist() == [["NAT", "Null"], ["", ""]]


@pytest.mark.parametrize("values", [[1.5, 2, 3, 4, 5, 6], [10, 0, 35, 35, 12, 7]])
def test_gene_named_like_an_identifier_is_kept(write_file, values):
    view = PANEL.T.copy()
    view.insert(3, "IDS", np.array(values, float))
    assert_frame_equal(
        ok.read({"x": write_file("x.csv", view.to_csv())}, samples="rows").views["x"], view
    )


def test_declared_decimal_mark_excludes_the_other(write_file):
    path = write_file("x.tsv", "id\ta\tb\nf\t1.5\t1,234\ng\t12,34\t2\n")
    with pytest.raises(ok.InputError, match="'12,34' in row g, column a"):
        ok.read(path, samples="columns", decimal=".")
    clinical = write_file("c.tsv", "id\tdose\tcost\n007\t12,34\t1,234\nP3\t1.5\t7\n")
    table = ok.read({"x": write_file("x.csv", TEXT)}, clinical, decimal=".").clinical
    assert table.loc["007"].tolist() == ["12,34", 1234]


def test_declared_decimal_mark_leaves_numeric_worksheet_cells(tmp_path):
    (PANEL + 0.001).round(3).to_excel(path := tmp_path / "x.xlsx")
    for decimal in (None, ","):
        view = ok.read(path, samples="columns", decimal=decimal).views["x"]
        assert_frame_equal(view, PANEL.T + 0.001)


@pytest.mark.parametrize("suffix", ["tsv", "tsv.gz", "xlsx", "parquet", "h5ad", "h5mu", "rds"])
def test_git_lfs_pointer_is_named(write_file, suffix):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
    with pytest.raises(ok.InputError, match="Git LFS pointer"):
        ok.read(write_file(f"x.{suffix}", pointer))


def test_quoted_cells_may_hold_delimiters_and_line_breaks(write_file):
    clinical = write_file(
        "c.csv", 'id,remark,age\n007,"a, ""b""\nc",50\nP3,5" tall,61\nP4,"x",72\n'
    )
    table = ok.read({"x": write_file("x.csv", TEXT)}, clinical).clinical.dropna()
    assert table.to_numpy().tolist() == [['a, "b"\nc', 50], ['5" tall', 61], ["x", 72]]
    with pytest.raises(ok.InputError, match="never closed on line 2"):
        ok.read({"x": write_file("x.csv", TEXT)}, write_file("c.csv", 'id,remark\n007,"a\nP3,b\n'))


def test_extra_cell_after_the_first_rows_is_rejected(write_file):
    rows = [f"g{number},1.5,2" for number in range(600)] + ["last,1,5,2"]
    with pytest.raises(ok.InputError, match="more cells on line 602"):
        ok.read(write_file("x.csv", "\n".join(["id,a,b", *rows, ""])), samples="columns")


def test_rows_wider_than_a_chunk_are_read(write_file, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELL_COUNT", 5)
    view = PANEL.T.mask(PANEL.T > 9)
    assert_frame_equal(ok.read(write_file("x.csv", view.to_csv()), samples="rows").views["x"], view)
