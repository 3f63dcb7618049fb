import subprocess
import sys
from pathlib import Path

import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import make_cohort

import omicskit as ok
from omicskit.data.cohort import as_cohort
from omicskit.data.serialization import _estimate_file_size
from omicskit.data.writing import write_table

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*var_names")
NAMES = st.text("aB1 ./:=<'\"é", min_size=1, max_size=5)


def assert_cohorts_equal(expected, actual):
    assert (expected is None) == (actual is None)
    if expected is None:
        return
    assert list(expected.kinds.items()) == list(actual.kinds.items())
    assert expected.assays == actual.assays
    assert [vars(note) for note in expected.notes] == [vars(note) for note in actual.notes]
    for name, view in expected.views.items():
        assert_frame_equal(view, actual.views[name], check_exact=True)
    assert_frame_equal(expected.clinical, actual.clinical, check_column_type=False)
    assert_frame_equal(expected.sample_map, actual.sample_map)
    assert_cohorts_equal(expected.normals, actual.normals)
    assert_cohorts_equal(expected.source, actual.source)


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    names=st.lists(NAMES, min_size=3, max_size=3, unique=True),
    column_names=st.lists(NAMES, min_size=7, max_size=7, unique=True),
    ids=st.sampled_from(["numbers", "text", "barcodes"]),
    prepared=st.booleans(),
    seed=st.integers(0, 99),
)
def test_save_and_read_round_trip(tmp_path_factory, names, column_names, ids, prepared, seed):
    rng = np.random.default_rng(seed)
    samples = {
        "numbers": list(range(12)),
        "text": [f"={n:03}" for n in range(12)],
        "barcodes": [f"TCGA.AB.{n % 10:04}.{'01' if n < 10 else '11'}" for n in range(12)],
    }[ids]
    tables = [
        pd.DataFrame(rng.poisson(np.outer(rng.uniform(1, 9, 12), range(5, 25))), samples),
        pd.DataFrame(rng.normal(size=(12, 7)), samples, column_names, dtype="float32")[::-1][:-2],
        pd.DataFrame(rng.choice(["AA", "AG", None], (12, 7)), samples, column_names),
    ]
    columns = [
        range(12),
        rng.choice([1.0, 2.0, np.nan], 12),
        ["x", "NA", np.nan] * 4,
        [True, False, np.nan] * 4,
        pd.to_datetime(["2020-01-31", None] * 6),
        pd.Categorical(["II", "I"] * 6, ["II", "I", "III"], ordered=True),
        pd.array([1, None] * 6, dtype="Int64"),
    ]
    clinical = pd.DataFrame(dict(zip(column_names, columns, strict=True))).set_axis(samples)
    cohort = ok.Cohort(dict(zip(names, tables, strict=True)), clinical)
    if prepared:
        cohort = ok.prepare(cohort, n_features=5, covariates=column_names[:1], drop_features=[3])
    cohort.save(path := tmp_path_factory.getbasetemp() / "any.h5mu")
    assert path.stat().st_size < _estimate_file_size(cohort.to_mudata())
    assert_cohorts_equal(cohort, restored := ok.read(path))
    if prepared:
        for name, view in restored.preparation.apply(cohort.source).views.items():
            assert_frame_equal(view, cohort.views[name])
        assert ok.prepare(restored, n_features=5) is restored


def test_subset_and_new_column_made_in_mudata_are_preserved(tmp_path):
    cohort = ok.prepare(make_cohort())
    cohort.save(tmp_path / "a.h5mu")
    data = mudata.read_h5mu(tmp_path / "a.h5mu")
    assert_frame_equal(data["b"].to_df(), cohort.views["b"])
    data.obs["extra"] = 1
    subset = as_cohort(data[:10].copy())
    assert subset.clinical[["subtype", "extra"]].shape == (10, 2)
    assert len(subset.source.samples) == 10


def test_foreign_mudata_is_read(tmp_path):
    views = {name: AnnData(view) for name, view in make_cohort().views.items()}
    views["a"].obs["age"] = range(90)
    mudata.MuData(views).write(tmp_path / "a.h5mu")
    for cohort in (ok.read(tmp_path / "a.h5mu"), as_cohort(mudata.MuData(views))):
        assert list(cohort.views) == list("abc")
        assert cohort.clinical.to_dict("list") == {"age": list(range(90))}


def test_newer_format_is_rejected():
    data = make_cohort().to_mudata()
    data.uns["omicskit"]["format"] += 1
    with pytest.raises(ok.InputError, match="Upgrade"):
        as_cohort(data)


def test_interrupted_save_preserves_the_existing_file(tmp_path, monkeypatch):
    def write_partially(self, path):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    make_cohort().save(path := tmp_path / "a.h5mu")
    before = path.read_bytes()
    monkeypatch.setattr(mudata.MuData, "write", write_partially)
    with pytest.raises(KeyboardInterrupt):
        make_cohort(n=30).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_locked_file_raises_input_error(tmp_path, monkeypatch):
    def deny_access(self, target):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", deny_access)
    with pytest.raises(ok.InputError, match=r"^Cannot write .*a.csv.*Excel.*again\.$"):
        write_table(pd.Series([1]), tmp_path / "a.csv")
    assert not list(tmp_path.iterdir())


def test_formulas_are_escaped_and_unescaped(tmp_path):
    table = pd.DataFrame({"=a": [-1.5, 2], "b": ["@x", "-1"]}, pd.Index(["=1+1", "s"], name="+id"))
    write_table(table, path := tmp_path / "a.csv")
    assert path.read_text().splitlines() == ["'+id,'=a,b", "'=1+1,-1.5,'@x", "s,2.0,-1"]
    write_table(table[["=a"]], path)
    assert ok.read(path, samples="rows").views["a"].loc["=1+1", "=a"] == -1.5


def test_single_view_of_saved_cohort_keeps_its_kind(tmp_path):
    scores = np.random.default_rng(0).integers(0, 300, (20, 5))
    ok.Cohort({"h": scores}, kinds={"h": "continuous"}).save(path := tmp_path / "a.h5mu")
    assert ok.read({"staining": path}).kinds == {"staining": "continuous"}


def test_saved_text_view_rejects_numeric_kind(tmp_path):
    ok.Cohort({"snp": pd.DataFrame([["AA", "AG"], ["AG", "GG"]])}).save(path := tmp_path / "a.h5mu")
    for kind in ("continuous", "count"):
        with pytest.raises(ok.InputError, match="has text"):
            ok.read(path, kinds={"snp": kind})


def edit_saved_cohort(cohort, directory, edit):
    cohort.save(path := directory / "edited.h5mu")
    data = mudata.read_h5mu(path)
    edit(data)
    data.write(path)
    return ok.read(path)


@pytest.mark.parametrize("is_prepared", [False, True])
def test_clinical_edits_made_in_mudata_are_preserved(tmp_path, is_prepared):
    clinical = {
        "stage": pd.Categorical(["low", "high"] * 5, ["low", "high"], ordered=True),
        "site": ["a", "b"] * 5,
        "purity": range(50, 60),
        "visits": pd.array([1, None] * 5, dtype="Int64"),
        "dose": np.ones(10, np.float32),
        "smoker": [True, False] * 5,
    }
    cohort = ok.Cohort({"x": np.random.default_rng(0).normal(size=(10, 4))}, pd.DataFrame(clinical))
    edits = {
        "site": [1.5, 2.5] * 5,
        "purity": np.arange(50, 60) / 100,
        "visits": [0.5] * 10,
        "dose": [1e-60] * 10,
        "smoker": [2, 0] * 5,
    }

    def edit_obs(data):
        stages = data.obs["stage"].cat.rename_categories({"low": "early", "high": "late"})
        data.obs = data.obs.assign(stage=stages, **edits)

    restored = edit_saved_cohort(ok.prepare(cohort) if is_prepared else cohort, tmp_path, edit_obs)
    for actual in (restored.clinical, ok.prepare(restored, n_features=2).clinical):
        assert actual["stage"].tolist() == ["early", "late"] * 5
        assert actual["stage"].max() == "late" and actual["stage"].cat.ordered
        assert all(actual[name].tolist() == list(values) for name, values in edits.items())


def test_counts_logged_in_mudata_are_not_logged_again(tmp_path):
    cohort = make_cohort(kinds=["count", "binary"], widths=[30, 30])

    def transform_views(data):
        data["a"].X, data["b"].X = np.log1p(data["a"].X), data["b"].X / 2

    restored = edit_saved_cohort(cohort, tmp_path, transform_views)
    assert restored.kinds == {"a": "continuous", "b": "continuous"}
    assert_frame_equal(ok.prepare(restored).views["a"], np.log1p(cohort.views["a"]))


def test_samples_renamed_in_mudata_are_preserved():
    data = ok.prepare(make_cohort(widths=[20])).to_mudata()
    data["a"].obs_names = data.obs_names = names = "new" + data.obs_names
    assert as_cohort(data).clinical["subtype"].dropna().index.equals(names)


def test_assays_variants_and_segments_survive_prepare_subset_and_save(tmp_path):
    ids = [f"TCGA-AB-{index:04}-01A" for index in range(4)] + ["TCGA-AB-0000-11A"]
    variants = pd.DataFrame({"sample": ids, "gene": "TP53", "variant_class": "Splice_Site"})
    segments = pd.DataFrame(
        {"sample": ids, "chromosome": "X", "start": 1, "end": 99, "log2_ratio": np.arange(5) / 4}
    )
    cohort = ok.Cohort(
        {"x": pd.DataFrame(np.eye(5), ids), "y": pd.DataFrame(np.eye(5) / 3, ids)},
        assays={"y": "copy_number"},
        variants={"x": variants},
        segments={"y": segments},
    )
    samples = list(cohort.samples[:3])
    ok.prepare(cohort).subset(samples).save(path := tmp_path / "a.h5mu")
    restored = ok.read(path)
    assert restored.assays == {"x": "mutation", "y": "copy_number"}
    assert_frame_equal(restored.variants["x"], variants[:3].assign(sample=samples))
    assert_frame_equal(restored.segments["y"], segments[:3].assign(sample=samples))
    assert restored.normals.segments["y"]["log2_ratio"].tolist() == [1]
    assert not restored.subset(views="y").variants


def test_censored_view_round_trips(tmp_path):
    logs = np.random.default_rng(0).normal(np.linspace(20, 28, 60), 1, (30, 60))
    prepared = ok.prepare({"protein": np.exp2(logs) * (logs > 22)})
    prepared.save(path := tmp_path / "a.h5mu")
    preparation = ok.read(path).preparation
    assert preparation.views["protein"].normaliser.dropout is not None
    assert_frame_equal(
        preparation.apply(prepared.source).views["protein"], prepared.views["protein"]
    )


WRITE_PAST_LIMIT = """
import resource, sys
import mudata
import omicskit as ok

cohort = ok.datasets.load("demo")
for limit in (100, 3000, 20_000, 500_000, int(sys.argv[2]) - 1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        cohort.save(sys.argv[1])
    except ok.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_full_disk_raises_input_error_and_preserves_the_existing_file(tmp_path):
    ok.datasets.load("demo").save(path := tmp_path / "a.h5mu")
    command = [sys.executable, "-B", "-c", WRITE_PAST_LIMIT, str(path), str(path.stat().st_size)]
    path.write_bytes(b"existing")
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.stdout.splitlines() == [f"Cannot write {path}: File too large."] * 5
    assert (process.returncode, process.stderr) == (0, "")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"existing"]
