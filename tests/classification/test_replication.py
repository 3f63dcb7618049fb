"""`assess_replication` and its charts, on simulated cohorts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors
from support import make_cohort

import omicskit as ok

TRAINING, NEW = (make_cohort(widths=(100, 60), shift=1.5, seed=seed) for seed in (0, 1))
CHARTS = [
    "subtype_proportions",
    "in_group_proportions",
    "centroid_correlations",
    "subtype_probabilities",
]


@pytest.fixture(scope="module")
def classifier():
    return ok.SubtypeClassifier().fit(TRAINING, "subtype")


def simulate_noise(rng, correlation):
    values = rng.normal(size=(60, 80)) + correlation * rng.normal(size=(60, 1)) * rng.normal(
        size=80
    )
    return pd.DataFrame(values).add_prefix("G")


def test_true_subtypes_replicate_with_agreement_and_survival(classifier):
    subtypes = NEW.clinical["subtype"]
    times = np.random.default_rng(0).exponential(100 * subtypes**2)
    clinical = pd.DataFrame({"os_time": times, "os_event": 1}, NEW.samples)
    result = ok.validate.assess_replication(classifier, ok.Cohort(NEW.views, clinical))
    assert result.table["replicated"].dtype == bool and result.table["replicated"].all()
    assert result.table["n_samples"].tolist() == subtypes.value_counts().sort_index().tolist()
    assert (result.agreement > 0.9).all() and result.survival.p_value < 0.001
    assert (np.diag(result.correlations) > 0.7).all()
    assert "S00" not in result._repr_html_() + repr(result)


def test_in_group_proportion_matches_its_definition():
    training, new = (make_cohort(widths=(60,), shift=1.0, seed=seed) for seed in (0, 1))
    classifier = ok.SubtypeClassifier().fit(training, "subtype")
    result = ok.validate.assess_replication(classifier, new, method=None)
    labels = result.classification.labels.loc[lambda labels: labels != -1]
    table = new.views["a"].loc[labels.index]
    z_scores = ((table - table.mean()) / table.std(ddof=0)).clip(-3, 3)
    search = NearestNeighbors(n_neighbors=1, metric="correlation").fit(z_scores.to_numpy())
    expected = (labels == labels.to_numpy()[search.kneighbors()[1][:, 0]]).groupby(labels).mean()
    np.testing.assert_allclose(result.table["in_group_proportion"], expected)


def test_absent_subtype_does_not_replicate(classifier):
    new = NEW.subset(NEW.samples[NEW.clinical["subtype"] != 2])
    table = ok.validate.assess_replication(classifier, new, method=None).table
    assert table["replicated"].tolist() == [True, False, True]
    assert "fewer than 5 samples" in table["reason"][2]


@pytest.mark.parametrize("correlation", [0, 1], ids=["independent", "cohort-specific factor"])
def test_clusters_of_noise_seldom_replicate(correlation):
    rng, replicated = np.random.default_rng(0), []
    for _ in range(40):
        training, new = (simulate_noise(rng, correlation) for _ in range(2))
        classifier = ok.SubtypeClassifier().fit(training, ok.NEMO(3).fit(training))
        result = ok.validate.assess_replication(classifier, new, method=None, n_permutations=499)
        replicated.append(result.table["replicated"].any())
    assert np.mean(replicated) <= 0.05


def test_random_labels_do_not_replicate_in_structured_data():
    classifier = ok.SubtypeClassifier().fit(TRAINING, np.arange(90) % 3)
    table = ok.validate.assess_replication(classifier, NEW, method=None).table
    assert table["reason"].str.contains("cross-validation").all()


@pytest.mark.parametrize("name", CHARTS)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_charts_are_valid_and_have_no_sample_id(classifier, name, is_shuffled):
    table = NEW.views["a"]
    if is_shuffled:
        table = 5 + table.set_axis(np.random.default_rng(0).permutation(table.columns), axis=1)
    result = ok.validate.assess_replication(classifier, {"a": table}, method=None)
    assert result.table["replicated"].any() != is_shuffled
    assert "S00" not in getattr(ok.plot, name)(result).to_json(validate=True)
