"""Sparse and degenerate views pass through every step, or raise nothing but InputError."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import omicskit as ok
from omicskit.data.assays import ASSAYS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def generate_values(rng, groups, feature_count):
    """Generate one assay's values, with a group effect and depths that span up to six decades."""
    shape = len(groups), feature_count
    logs = rng.normal(rng.normal(0, 2, feature_count), 0.5, shape)
    logs += rng.normal(0, 1.5, (3, feature_count))[groups]
    depths = 10 ** rng.uniform(0, rng.choice([0.3, 2, 6]), (len(groups), 1))
    counts = rng.poisson(np.exp(logs) * depths).astype(float)
    candidates = [
        counts,
        counts,
        counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) * rng.choice([1, 100, 1e6]),
        np.exp(logs + 14) * depths,
        np.exp(logs) * 10.0 ** rng.integers(-9, 3),
        logs + 22,
        logs,
        (logs > 2).astype(float),
        logs.round().clip(-2, 2),
        1 / (1 + np.exp(-logs)),
    ]
    return candidates[rng.integers(len(candidates))]


def corrupt_values(rng, values):
    """Add zero inflation, missing values, and constant or empty rows and columns."""
    sample_count, feature_count = values.shape
    values[rng.random(values.shape) < rng.choice([0, 0, 0.3, 0.7, 0.95])] = 0
    if rng.random() < 0.3:
        values[values < np.quantile(values, 0.3)] = rng.choice([0, np.nan])
    values[rng.random(values.shape) < rng.choice([0, 0, 0.05, 0.5])] = np.nan
    for constant in (0, 1, np.nan):
        values[rng.random(sample_count) < rng.choice([0, 0.05])] = constant
        values[:, rng.random(feature_count) < rng.choice([0, 0.1])] = constant
    values[rng.integers(sample_count), 1 : rng.choice([0, feature_count])] = 0
    return values


def mix_dtypes(rng, table):
    """Give each column a dtype that can hold its values."""
    dtypes = {}
    for name, column in table.items():
        choices = ["float64", "float32", "Float64", "object"]
        if (column.dropna() % 1 == 0).all():
            choices += ["Int64"] + ["int64"] * bool(column.notna().all())
        dtypes[name] = rng.choice(choices)
    return table.astype(dtypes)


def generate_study(seed):
    rng = np.random.default_rng(seed)
    sample_count = rng.choice([8, 25, 50])
    groups, ids = np.arange(sample_count) % 3, [f"P{index:02}" for index in range(sample_count)]
    views = {}
    for name in rng.choice(
        ["a", "b", "taxa", "protein", "mrna"], rng.integers(1, 4), replace=False
    ):
        values = corrupt_values(rng, generate_values(rng, groups, rng.choice([2, 12, 60, 220])))
        table = pd.DataFrame(values, ids).add_prefix(f"{name}_feature")
        table = table[rng.random(sample_count) > rng.choice([0, 0.15])]
        views[str(name)] = mix_dtypes(rng, table) if rng.random() < 0.3 else table
    clinical = {
        "os_time": rng.integers(1, 2000, sample_count),
        "os_event": rng.integers(0, 2, sample_count),
        "batch": np.array(["x", "y"])[np.arange(sample_count) % 2],
    }
    return views, pd.DataFrame(clinical, ids)


def assert_prepared(prepared):
    """Check that the views are finite, and that the fitted steps reproduce them."""
    repeated = prepared.preparation.apply(prepared.source)
    for name, view in prepared.views.items():
        assert view.to_numpy().dtype.kind == "f"
        assert np.isfinite(view.to_numpy()).all()
        assert_frame_equal(repeated.views[name], view)


def run_analysis(cohort, output_directory):
    """Prepare, save, cluster and describe a cohort. Return the labels."""
    prepared = ok.prepare(cohort)
    assert_prepared(prepared)
    prepared.save(path := output_directory / "cohort.h5mu")
    for name, view in ok.read(path).views.items():
        assert_frame_equal(view, prepared.views[name], check_names=False)
    model = ok.Auto().fit(prepared)
    if model.n_clusters_ == 1:
        model = ok.Auto(2).fit(prepared)
    describe = ok.describe
    for analyse in (describe.markers, describe.clinical, describe.confounders, describe.survival):
        with contextlib.suppress(ok.InputError):
            assert analyse(model, prepared).summary
    return model.labels_


def list_seeds(quick_count, total_count):
    slow = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick_count, total_count)]
    return [*range(quick_count), *slow]


@pytest.mark.parametrize("seed", list_seeds(20, 150))
def test_prepare_accepts_or_rejects_any_view_under_any_assay(seed):
    views, clinical = generate_study(seed)
    rng = np.random.default_rng(seed)
    for assays in (None, {name: str(rng.choice(ASSAYS)) for name in views}):
        with contextlib.suppress(ok.InputError):
            cohort = ok.Cohort(views, clinical, assays=assays)
            assert_prepared(ok.prepare(cohort, batch=rng.choice([None, "batch"])))


@pytest.mark.parametrize("seed", list_seeds(6, 30))
def test_sparse_files_are_analysed_or_rejected(seed, tmp_path):
    views, clinical = generate_study(seed)
    for name, table in (views | {"clinical": clinical}).items():
        table.to_csv(tmp_path / f"{name}.csv", index_label="sample")
    files = {name: tmp_path / f"{name}.csv" for name in views}
    with contextlib.suppress(ok.InputError):
        cohort = ok.read(files, tmp_path / "clinical.csv", samples="rows")
        assert run_analysis(cohort, tmp_path).index.isin(clinical.index).all()


def test_generated_studies_are_mostly_usable():
    """The property tests would pass trivially if every study were rejected."""
    usable_count = 0
    for seed in range(20):
        with contextlib.suppress(ok.InputError):
            usable_count += len(ok.prepare(ok.Cohort(*generate_study(seed))).samples) >= 6
    assert usable_count >= 15


def test_sample_that_is_mostly_zeros_is_prepared():
    counts = np.random.default_rng(0).poisson(np.geomspace(5, 5000, 24), (8, 24))
    counts[3, 2:] = 0
    prepared = ok.prepare({"mrna": counts})
    assert_prepared(prepared)
    assert len(prepared.samples) == 8


def list_cohort_directories():
    root = os.environ.get("OMICSKIT_COHORTS")
    return sorted(path.parent for path in Path(root).glob("*/clinical.csv")) if root else []


@pytest.mark.parametrize("directory", list_cohort_directories(), ids=lambda path: path.name)
def test_real_cohort_is_analysed(directory, tmp_path):
    files = {path.name.removesuffix(".csv.gz"): path for path in directory.glob("*.csv.gz")}
    cohort = ok.read(files, directory / "clinical.csv")
    labels = run_analysis(cohort, tmp_path)
    assert len(labels) == len(pd.read_csv(directory / "clinical.csv"))
    assert labels[labels > 0].nunique() > 1
