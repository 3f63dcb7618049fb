"""A paper's methods on one real cohort, with intervals from resampling the patients."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicskit.benchmark.claims import Estimate, estimate_by_bootstrap
from omicskit.benchmark.grid import normalise_methods
from omicskit.benchmark.trial import Scenario, Trial, create_model, fit_labels
from omicskit.numerics.agreement import compute_agreement_indices
from omicskit.numerics.labels import compute_adjusted_rand_index
from omicskit.progress import track_progress


def labellings(scenario: Scenario, methods: Mapping[str, Any]) -> pd.DataFrame:
    """Fit each method to the scenario's cohort, and return samples x methods of labels."""
    columns = {}
    for name, method in track_progress(normalise_methods(methods).items(), "Fitting"):
        cohort = Trial("real", name, 0, scenario, method, 0).draw_cohort()
        columns[name] = fit_labels(create_model(method, cohort, scenario.n_clusters), cohort)[0]
    return pd.DataFrame(columns)


def agreements(labels: pd.DataFrame, known: pd.Series) -> pd.DataFrame:
    """Tabulate each labelling's k and its agreement with `known`, on the samples with a class."""
    expected, codes_by_name = _encode_labels(labels, known)
    rows = {}
    for name, codes in codes_by_name.items():
        _, lower, upper = _bootstrap_ari(expected, codes)
        indices = compute_agreement_indices(expected, codes)
        rows[name] = {"k": labels[name].nunique(), "ari": indices["ari"]}
        rows[name] |= {"lower": lower, "upper": upper}
        rows[name] |= {index.upper(): indices[index] for index in ("ri", "nmi", "f1")}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("labelling")


def estimate_ari(labels: pd.Series, classes: pd.Series) -> Estimate:
    """Estimate the adjusted Rand index of one labelling."""
    expected, codes_by_name = _encode_labels(labels.to_frame("labels"), classes)
    return _bootstrap_ari(expected, codes_by_name["labels"])


def estimate_ari_difference(
    labels: pd.DataFrame,
    classes: pd.Series,
    group: Iterable[Hashable],
    competitors: Iterable[Hashable],
) -> Estimate:
    """Estimate the ARI of the worst column in `group` minus that of the best competitor."""
    expected, codes_by_name = _encode_labels(labels, classes)

    def compute_ari(name: Hashable, rows: np.ndarray | slice = slice(None)) -> float:
        return compute_adjusted_rand_index(expected[rows], codes_by_name[name][rows])

    worst, best = min(group, key=compute_ari), max(competitors, key=compute_ari)
    return estimate_by_bootstrap(
        lambda rows: compute_ari(worst, rows) - compute_ari(best, rows),
        len(expected),
        half_sampling=True,
    )


def _bootstrap_ari(expected: np.ndarray, codes: np.ndarray) -> Estimate:
    return estimate_by_bootstrap(
        lambda rows: compute_adjusted_rand_index(expected[rows], codes[rows]),
        len(expected),
        half_sampling=True,
    )


def _encode_labels(
    labels: pd.DataFrame, classes: pd.Series
) -> tuple[np.ndarray, dict[Hashable, np.ndarray]]:
    """Return integer codes of the classes and of each labelling, for the samples with a class."""
    classes = classes.reindex(labels.index).dropna().sort_index()
    codes = {name: pd.factorize(column)[0] for name, column in labels.loc[classes.index].items()}
    return pd.factorize(classes)[0], codes
