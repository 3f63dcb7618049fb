"""The contract of every method in `ok.METHODS`. Select one with `-k snf`."""

import functools
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import compute_ari, make_cohort

import omicskit as ok
from omicskit import registry
from omicskit.base import ABILITIES, CATEGORIES
from omicskit.data.kinds import KINDS

COHORT = make_cohort()
TRUTH = COHORT.clinical["subtype"]
# The one required argument: a pathway for each block of genes that `make_cohort` shifts.
PATHWAYS = {
    f"block {block}": [
        (f"G{6 * block + gene:04}", 1, f"G{6 * block + gene + 1:04}") for gene in range(5)
    ]
    for block in range(5)
}
REQUIRED = {"paradigm": {"pathways": PATHWAYS, "roles": {"a": "mrna"}}}

pytestmark = pytest.mark.parametrize("name", registry.CLASS_NAME_BY_KEY)


def make_model(name, n_clusters=3, **parameters):
    return registry.method(name)(n_clusters=n_clusters, **REQUIRED.get(name, {}), **parameters)


@functools.cache
def get_fitted_model(name):
    return make_model(name).fit(COHORT)


def replace_views(**views):
    return ok.Cohort({**COHORT.views, **views})


def test_declares_metadata(name):
    method = registry.method(name)
    assert getattr(ok, method.__name__) is method
    assert method.category in CATEGORIES
    assert method.paper and method.criterion and inspect.getdoc(method)
    assert set(method.kinds) <= set(KINDS)
    assert set(method.abilities) <= set(ABILITIES)
    assert set(method.controls) <= set(make_model(name).get_params())
    assert make_model(name).random_state == 0


def test_recovers_simulated_clusters(name):
    model = get_fitted_model(name)
    assert compute_ari(model.labels_, TRUTH) > 0.9
    assert model.n_clusters_ == 3
    assert model.labels_.index.equals(COHORT.samples)
    sizes = model.labels_.value_counts().sort_index()
    assert list(sizes.index) == [1, 2, 3] and sizes.is_monotonic_decreasing


def test_chooses_k(name):
    model = make_model(name, None).fit(COHORT)
    assert model.n_clusters_ == 3
    assert compute_ari(model.labels_, TRUTH) > 0.9


def test_k_is_one_of_the_candidates(name):
    model = make_model(name, [5, 3, 8]).fit(COHORT)
    assert model.n_clusters_ == 3
    assert list(model.criterion_.index) == list(model.candidate_labels_) == [3, 5, 8]
    assert model.candidate_labels_[3].equals(model.labels_)


def test_attributes_match_abilities(name):
    model = get_fitted_model(name)
    assert model.embedding_.index.equals(COHORT.samples)
    assert np.isfinite(model.embedding_.to_numpy()).all()
    assert hasattr(model, "affinity_") == ("affinity" in model.abilities)
    assert hasattr(model, "feature_scores_") == ("feature_selection" in model.abilities)
    assert hasattr(model, "view_labels_") == ("view_labels" in model.abilities)
    if "affinity" in model.abilities:
        affinity = model.affinity_.loc[TRUTH.index, TRUTH.index].to_numpy()
        np.testing.assert_allclose(affinity, affinity.T, atol=1e-5)
        same_cluster = np.equal.outer(TRUTH.to_numpy(), TRUTH.to_numpy())
        assert affinity[same_cluster].mean() > affinity[~same_cluster].mean()
    if "feature_selection" in model.abilities:
        scores = model.feature_scores_["a"]
        assert scores.index.equals(COHORT.views["a"].columns) and (scores >= 0).all()
        assert scores.iloc[:18].mean() > scores.iloc[18:].mean()
    if "view_labels" in model.abilities:
        assert list(model.view_labels_) == list(COHORT.views)
        assert model.view_labels_.index.equals(COHORT.samples)


def test_order_of_samples_features_and_views_does_not_matter(name):
    views = {
        view: table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
        for seed, (view, table) in enumerate(reversed(COHORT.views.items()))
    }
    model = make_model(name).fit(views)
    assert model.labels_.sort_index().equals(get_fitted_model(name).labels_)
    np.testing.assert_array_equal(model.embedding_.sort_index(), get_fitted_model(name).embedding_)


def test_is_a_scikit_learn_estimator(name):
    model = get_fitted_model(name)
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(COHORT)
    assert pickle.loads(pickle.dumps(model)).predict(COHORT).equals(model.predict(COHORT))


def test_does_not_modify_input_or_global_state(name):
    views = {view: table.copy() for view, table in COHORT.views.items()}
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert make_model(name).fit_predict(views).equals(get_fitted_model(name).labels_)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert all(views[view].equals(table) for view, table in COHORT.views.items())


def test_predicts_new_samples_from_any_views(name):
    new = make_cohort(seed=1)
    model = get_fitted_model(name)
    expected = new.clinical["subtype"].map(model.labels_.groupby(TRUTH).agg(lambda x: x.mode()[0]))
    assert (model.predict(new) == expected).mean() > 0.9
    assert (model.predict({"a": new.views["a"].iloc[:, ::-1]}) == expected).mean() > 0.9
    probabilities = model.predict_proba(new)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.idxmax(axis=1) == expected).mean() > 0.9
    single = model.predict({view: table.iloc[:1] for view, table in new.views.items()})
    assert single.equals(model.predict(new).iloc[:1])


def test_accepts_constant_features_and_duplicate_samples(name):
    views = {view: table.assign(flat=1.5) for view, table in COHORT.views.items()}
    for table in views.values():
        table.iloc[1:4] = table.iloc[0].to_numpy()
    model = make_model(name).fit(views)
    assert np.isfinite(model.embedding_.to_numpy()).all()
    assert model.labels_.iloc[:4].nunique() == 1
    assert any("flat" in note.features for note in model.notes_)


def test_accepts_duplicate_views(name):
    model = make_model(name, 5).fit({"a": COHORT.views["a"], "b": COHORT.views["a"]})
    assert sorted(set(model.labels_)) == list(range(1, model.n_clusters_ + 1))
    assert model.n_clusters_ == 5 or any("hold samples" in note for note in model.notes_)


def test_accepts_small_cohort(name):
    small = COHORT.subset(COHORT.samples[:12])
    model = make_model(name, 2).fit(small)
    assert np.isfinite(model.embedding_.to_numpy()).all() and len(model.labels_) == 12
    with pytest.raises(ok.InputError, match=r"from \d to 6"):
        make_model(name, 12).fit(small)


def test_accepts_or_rejects_missing_values(name):
    incomplete = COHORT.views["b"].copy()
    incomplete.loc["S0007", "G0003"] = np.nan
    if "missing_values" in registry.method(name).abilities:
        assert compute_ari(make_model(name).fit_predict(replace_views(b=incomplete)), TRUTH) > 0.9
    else:
        with pytest.raises(ok.InputError, match=r"'b'.*S0007.*G0003.*ok\.prepare"):
            make_model(name).fit(replace_views(b=incomplete))


def test_accepts_or_rejects_absent_views(name):
    partial = replace_views(b=COHORT.views["b"].iloc[20:], c=COHORT.views["c"].iloc[:70])
    if "absent_views" in registry.method(name).abilities:
        labels = make_model(name).fit_predict(partial)
        assert len(labels) == len(TRUTH) and compute_ari(labels, TRUTH) > 0.9
    else:
        with pytest.raises(ok.InputError, match=r"'b'.*NEMO.*complete\(\)"):
            make_model(name).fit(partial)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_accepts_or_rejects_discrete_kinds(name, kind):
    cohort = make_cohort(widths=(60, 100), kinds=(kind, kind))
    if kind in registry.method(name).kinds:
        model = make_model(name).fit(cohort)
        assert compute_ari(model.labels_, TRUTH) > 0.8
        assert compute_ari(model.predict(cohort), TRUTH) > 0.8
    else:
        with pytest.raises(ok.InputError, match=f"{kind} view 'a'.*SNF"):
            make_model(name).fit(cohort)


def test_outliers_are_left_unassigned_on_request(name):
    rng = np.random.default_rng(0)
    views = {view: table.copy() for view, table in COHORT.views.items()}
    for table in views.values():
        table.iloc[:2] = rng.normal(scale=4, size=(2, table.shape[1]))
    labels = make_model(name, outliers=True).fit_predict(views)
    assert labels.index[labels == -1].equals(pd.Index(["S0000", "S0001"]))
    assert compute_ari(labels.iloc[2:], TRUTH) > 0.9
