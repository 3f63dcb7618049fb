"""Error rates and accuracy over many simulated and real cohorts."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import adjusted_rand_score
from validate.cohorts import (
    GAP_NULLS,
    SINGLE_POPULATIONS,
    add_noise_view,
    compute_subtype_ari,
    drop_view_samples,
    make_gap_null,
    make_shifted_cohort,
    make_single_population,
)

import omicskit as ok

pytestmark = pytest.mark.slow

LABELLED_DATASETS = ("brca", "brca_mixomics", "crc_zhang", "crc_cms13", "kidney", "lung")


@pytest.mark.parametrize("kind", GAP_NULLS)
def test_gap_test_false_positive_rate(kind):
    p_values = [ok.validate.has_clusters(make_gap_null(kind, seed)).p_value for seed in range(75)]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.08


def test_gap_test_power():
    p_values = [ok.validate.has_clusters(make_shifted_cohort(seed)).p_value for seed in range(40)]
    assert np.mean(np.array(p_values) <= 0.05) >= 0.95


def test_auto_false_positive_rate():
    counts = [
        sum(ok.Auto().fit(make_single_population(kind, seed)).n_clusters_ > 1 for seed in range(40))
        for kind in SINGLE_POPULATIONS
    ]
    assert np.mean(counts) / 40 <= 0.1
    assert binomtest(max(counts), 40, 0.1, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(
    ("case", "k"), [({}, 3), ({"proportions": [0.2] * 5}, 5), ({"gradient": "uniform"}, 3)]
)
def test_auto_selects_true_k(case, k):
    ks = [ok.Auto().fit(make_shifted_cohort(seed, **case)).n_clusters_ for seed in range(20)]
    assert ks.count(k) >= 18


@pytest.mark.parametrize(("case", "min_ari"), [({"fraction": 0.01}, 0.7), ({"shift": 0.5}, 0.95)])
def test_auto_accuracy_with_noise_or_absent_views(case, min_ari):
    aris = []
    for seed in range(50):
        cohort = make_shifted_cohort(seed, **case)
        variants = cohort, add_noise_view(cohort, seed), drop_view_samples(cohort, seed)
        aris.append([compute_subtype_ari(ok.Auto(3).fit_predict(v), cohort) for v in variants])
    complete, noisy, partial = np.mean(aris, axis=0)
    assert complete >= min_ari and complete - noisy < 0.03 and complete - partial < 0.05


@pytest.mark.skipif("OMICSKIT_COHORTS" not in os.environ, reason="OMICSKIT_COHORTS is not set")
def test_auto_accuracy_on_real_cohorts(load):
    cohorts = [(load(name), "subtype") for name in LABELLED_DATASETS]
    for clinical in sorted(Path(os.environ["OMICSKIT_COHORTS"]).glob("*/clinical.csv")):
        files = {path.name.split(".")[0]: path for path in clinical.parent.glob("*.csv.gz")}
        cohorts.append((ok.read(files, clinical=clinical), "label"))
    rows = []
    for cohort, column in cohorts:
        classes = cohort.clinical[column].dropna().astype(str)
        fits = [ok.Auto(k).fit(cohort) for k in (None, classes.nunique())]
        aris = [adjusted_rand_score(classes, fit.labels_[classes.index]) for fit in fits]
        rows.append((*aris, fits[0].n_clusters_ == 1))
    without_k, with_k, single_fraction = np.mean(rows, axis=0)
    assert without_k >= 0.44 and with_k >= 0.48 and single_fraction <= 0.1
