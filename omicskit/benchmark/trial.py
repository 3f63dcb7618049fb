"""One trial of a benchmark: draw a cohort, fit a method to it, and score the labels."""

import re
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from omicskit.benchmark.checkpoint import Row, Schema
from omicskit.benchmark.claims import compute_auc
from omicskit.data.cohort import Cohort
from omicskit.errors import InputError
from omicskit.numerics.agreement import compute_agreement_indices
from omicskit.results import UNASSIGNED
from omicskit.threads import limit_blas_threads

KEY_COLUMNS = ["scenario", "method", "replicate"]
SCORE_COLUMNS = ["ari", "nmi", "f1", "view_ari", "block_ari", "feature_auc"]
TRIAL_SCHEMA = Schema(
    {
        "scenario": object,
        "method": object,
        "replicate": np.int64,
        "true_k": np.int64,
        "k": float,
        **dict.fromkeys(SCORE_COLUMNS, float),
        "seconds": float,
        "error": object,
        "estimator": object,
        "seed": np.int64,
        "checksum": float,
    },
    KEY_COLUMNS,
)


@dataclass(frozen=True)
class Scenario:
    """Define a source of cohorts, and the number of clusters that the methods are given.

    Parameters
    ----------
    source : callable or Cohort
        A function that takes `random_state` and returns a cohort, or one fixed cohort. The true
        labels are its `clinical["subtype"]`.
    n_clusters : "true", int, sequence of int or None, default="true"
        Given to each method whose `n_clusters` is None: the number of subtypes, a fixed number,
        a list of candidates, or None for the method's default candidates.
    columns : mapping of str to scalar, optional
        Additional columns for this scenario's rows, such as the value that a sweep varies.

    Examples
    --------
    >>> import omicskit as ok
    >>> scenario = ok.benchmark.Scenario(ok.simulate.clusters, n_clusters=2)
    >>> ok.benchmark.run({"too few": scenario}, ["nemo"], 1)["k"].tolist()
    [2.0]
    """

    source: Callable[..., Cohort] | Cohort
    n_clusters: Literal["true"] | int | Sequence[int] | None = "true"
    columns: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One method on one replicate of a scenario. The result depends only on these fields."""

    scenario_name: str
    method_name: str
    replicate: int
    scenario: Scenario
    method: Any
    random_state: int

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario_name, self.method_name, self.replicate

    @property
    def seed(self) -> int:
        """Return a seed that is independent of the method, so that all methods share cohorts."""
        entropy = (self.random_state, zlib.crc32(self.scenario_name.encode()), self.replicate)
        return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)

    def draw_cohort(self) -> Cohort:
        """Return this replicate's cohort, which must have true labels."""
        source = self.scenario.source
        cohort = source if isinstance(source, Cohort) else source(random_state=self.seed)
        if not isinstance(cohort, Cohort) or get_true_labels(cohort).empty:
            raise InputError(
                f"Scenario {self.scenario_name!r} must give a Cohort whose clinical table has "
                "the true labels in a column 'subtype'."
            )
        return cohort

    def run(self, error: Exception | None = None) -> Row:
        """Return the trial's row. If `error` is given, record it instead of fitting."""
        cohort = self.draw_cohort()
        row: Row = dict(zip(KEY_COLUMNS, self.key, strict=True))
        row |= {"seed": self.seed, "checksum": compute_checksum(cohort)}
        row["true_k"] = get_true_labels(cohort).nunique()
        try:
            model = create_model(self.method, cohort, self.scenario.n_clusters)
            row["estimator"] = format_estimator(model)
            if error:
                raise error
            if hasattr(model, "random_state"):
                model.random_state = self.seed
            labels, seconds = fit_labels(model, cohort)
            return row | {"seconds": seconds} | _compute_scores(labels, model, cohort)
        except Exception as failure:
            return row | {"error": format_error(failure)}


def create_model(
    method: Any, cohort: Cohort, n_clusters: Literal["true"] | int | Sequence[int] | None
) -> Any:
    """Return an unfitted estimator from a class, an estimator or a function of the cohort.

    `n_clusters`, as in `Scenario`, applies only if the estimator's is None.
    """
    if isinstance(method, type):
        method = method()
    elif not hasattr(method, "fit"):
        method = method(cohort)
    model = clone(method, safe=False)
    if getattr(model, "n_clusters", 0) is None:
        is_true_k = isinstance(n_clusters, str)
        model.n_clusters = get_true_labels(cohort).nunique() if is_true_k else n_clusters
    return model


def get_true_labels(cohort: Cohort) -> pd.Series:
    """Return `clinical["subtype"]` without unlabelled samples and simulated outliers."""
    subtypes = cohort.clinical.get("subtype", pd.Series()).dropna()
    return subtypes[subtypes != UNASSIGNED]


def compute_checksum(cohort: Cohort) -> float:
    """Sum the absolute values. Unlike a hash, the sum can be compared with a tolerance."""
    arrays = (view.select_dtypes("number").to_numpy(float) for view in cohort.views.values())
    return float(sum(np.nansum(np.abs(values)) for values in arrays))


def format_estimator(model: Any) -> str:
    """Return the estimator's parameters on one line, without memory addresses."""
    text = repr(model) if hasattr(model, "get_params") else f"{type(model).__name__}({vars(model)})"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))


def format_error(error: BaseException) -> str:
    """Return the error's class and message on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def fit_labels(model: Any, cohort: Cohort) -> tuple[pd.Series, float]:
    """Fit on one thread, and return the labels and the CPU seconds.

    The model receives a copy of the views without the clinical table, which has the true labels.
    """
    views = {name: view.copy() for name, view in cohort.views.items()}
    data: Any = Cohort(views, None, cohort.kinds)
    if type(model).__module__.startswith("sklearn."):
        data = np.hstack([view.reindex(cohort.samples) for view in cohort.views.values()])
    with (
        limit_blas_threads(),
        threadpool_limits(1, "openmp"),
        parallel_config(backend="sequential"),
    ):
        start = time.thread_time()
        if hasattr(model, "fit_predict"):
            labels = model.fit_predict(data)
        else:
            model.fit(data)
            labels = model.labels_
        seconds = time.thread_time() - start
    return pd.Series(labels, cohort.samples).fillna(UNASSIGNED), round(seconds, 4)


def count_clusters(labels: pd.Series) -> int:
    """Count the clusters, without the unassigned samples."""
    return labels[labels != UNASSIGNED].nunique()


def compute_agreement(expected: pd.Series, labels: pd.Series) -> dict[str, float]:
    """Compare two labellings. Unassigned samples form a cluster, so omitting any has no benefit."""
    pair = (expected, labels.reindex(expected.index))
    return compute_agreement_indices(
        *(pd.factorize(labelling.to_numpy(), use_na_sentinel=False)[0] for labelling in pair)
    )


def _compute_scores(labels: pd.Series, model: Any, cohort: Cohort) -> Row:
    indices = compute_agreement(get_true_labels(cohort), labels)
    row: Row = {"k": count_clusters(labels)}
    row |= {index: float(indices[index]) for index in ("ari", "nmi", "f1")}
    view_labels = getattr(model, "view_labels_", None)
    for column, attribute in {"view_ari": "view_subtypes", "block_ari": "view_blocks"}.items():
        if view_labels is not None and (expected := getattr(cohort, attribute, None)) is not None:
            scores = [
                compute_agreement(expected[name].reindex(view.index), view_labels[name])["ari"]
                for name, view in cohort.views.items()
            ]
            row[column] = float(np.mean(scores))
    if hasattr(model, "feature_scores_") and hasattr(cohort, "informative"):
        row["feature_auc"] = _compute_feature_auc(model.feature_scores_, cohort.informative)
    return row


def _compute_feature_auc(
    scores: Mapping[str, pd.Series], informative: Mapping[str, pd.Series]
) -> float:
    """Average the AUC over the views that have both informative and irrelevant features."""
    areas = []
    for view, flags in informative.items():
        mask = flags.to_numpy(bool)
        if view in scores and 0 < mask.sum() < len(mask):
            values = np.nan_to_num(scores[view].reindex(flags.index).to_numpy(float))
            areas.append(compute_auc(values, mask))
    return float(np.mean(areas)) if areas else np.nan
