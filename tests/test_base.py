"""`Method`, `Views`, `ClusteringResult` and `InputError`."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from support import compute_ari, make_cohort
from threadpoolctl import threadpool_info, threadpool_limits

import omicskit as ok
from omicskit.base import FittedAttributes, Method, Solution, estimator
from omicskit.data.notes import Note
from omicskit.threads import limit_blas_threads
from omicskit.views import Views


def test_the_example_in_contributing_works_as_written():
    text = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(encoding="utf-8")
    namespace = {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0], namespace)
    method, cohort = namespace["SideBySide"], make_cohort()
    for n_clusters in (3, None):
        model = method(n_clusters).fit(cohort)
        assert compute_ari(model.labels_, cohort.clinical["subtype"]) > 0.9
    assert model.predict(cohort).equals(model.labels_)
    with pytest.raises(ok.InputError, match="an integer"):
        method(n_components=2.5).fit(cohort)
    with pytest.raises(ok.InputError, match="at least 1"):
        method(n_components=0).fit(cohort)


@estimator
class Halves(Method):
    """Return two clusters for every k, with a score that rises with k."""

    criterion = "k"

    chosen_k: int | None = None

    def _solve(self, views, candidates):
        labels = np.arange(views.n_samples) % 2
        for k in candidates:
            yield Solution(
                labels, labels[:, None], k, notes=[Note(f"k={k}")], chosen=k == self.chosen_k
            )


@pytest.mark.parametrize(("chosen_k", "expected_k"), [(None, 5), (3, 3)])
def test_chosen_solution_overrides_best_score_and_keeps_its_notes(chosen_k, expected_k):
    solution_note, empty_cluster_note = (
        Halves([3, 4, 5], chosen_k=chosen_k).fit(make_cohort()).notes_
    )
    assert f"k={expected_k}" in solution_note
    assert f"only 2 of the {expected_k} clusters" in empty_cluster_note


def test_overlapping_fits_limit_blas_threads_and_restore_them():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        before = get_thread_counts()
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == before


class TableAttributes(FittedAttributes):
    rank_: pd.Series
    unused_: int | None = None


@estimator
class Truncated(Method):
    """Stop at the iteration limit, use half of one view, and leave one sample unassigned."""

    criterion = "none"

    def _solve(self, views, candidates):
        labels = np.append(-1, np.arange(views.n_samples - 1) % 2)
        yield Solution(
            labels,
            labels[:, None],
            attributes=TableAttributes(rank_=pd.Series(range(views.n_samples), views.samples)),
            features={"a": views[0].features[:30]},
            n_iter=7,
            converged=False,
        )


def test_fit_sets_declared_attributes_and_warns_at_the_caller():
    views = {name: table.iloc[::-1] for name, table in make_cohort().views.items()}
    with pytest.warns(ConvergenceWarning, match="Truncated did not converge in 7") as caught:
        model = Truncated(2).fit(views)
    assert caught[0].filename == __file__
    assert model.rank_.index.equals(views["a"].index) and model.rank_["S0003"] == 3
    assert not hasattr(model, "unused_") and model.n_iter_ == 7
    assert model.labels_["S0000"] == -1 and len(model.features_["a"]) == 30
    assert list(model.predict_proba(views)) == [1, 2]


def test_clustering_result_has_the_parameters_of_the_fit():
    model = ok.NEMO([2, 3]).fit(make_cohort())
    model.n_clusters.append(4)
    result = ok.as_clustering_result(model.set_params(random_state=5))
    assert result.parameters["n_clusters"] == [2, 3] and result.parameters["random_state"] == 0
    assert result.labels.equals(model.labels_) and result.cohort is model.views_.cohort
    assert result.select(2).n_clusters == 2 and result.select(2).criterion_choice == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (ok.NEMO(), "not fitted"),
        (ok.NEMO, "got the class"),
        ("subtype", "got str"),
        ({}, "no labels"),
        (pd.Series([1, 2], ["a", "a"]), "repeat IDs"),
    ],
)
def test_invalid_labels_are_rejected(source, message):
    with pytest.raises(ok.InputError, match=message):
        ok.as_clustering_result(source)


def test_views_subset_equals_conversion_of_the_cohort_subset():
    cohort = make_cohort(kinds=["continuous", "binary", "categorical"])
    cohort = cohort.with_views(cohort.views | {"a": cohort.views["a"].iloc[10:]})
    actual = Views.from_cohort(cohort).subset([40, 3, 11, 70, 12, 13, 2])
    expected = Views.from_cohort(cohort.subset(actual.samples))
    assert actual.notes == expected.notes and actual.cohort.samples.equals(expected.samples)
    for left, right in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(left.rows, right.rows)
        np.testing.assert_array_equal(left.coordinates(), right.coordinates())


def test_refit_on_views_reuses_an_unmodified_gram_matrix():
    first = ok.SNF(3).fit(make_cohort())
    first.views_[0].compute_gram()[:] = 0
    assert ok.SNF(3).fit(first.views_).affinity_.equals(first.affinity_)


def test_input_error_keeps_its_fields_when_prefixed_and_pickled():
    error = ok.InputError("Cause.", "Argument.", "Flag.", view="a").add_prefix("a.tsv")
    error = pickle.loads(pickle.dumps(error))
    assert (str(error), error.view) == ("a.tsv: Cause. Argument.", "a")
    assert error.for_command_line == "a.tsv: Cause. Flag."
