"""Simulate the assignment's cohorts, and score answers against their ground truth."""

import io
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pandas as pd
from nbformat import NotebookNode
from scipy.stats import hypergeom

import omicskit as ok
from omicskit.data.cohort import Cohort
from omicskit.errors import InputError, check_choice, format_name_list
from omicskit.report.exercises import has_tag

FEATURE_COUNTS = {"mrna": 200, "methylation": 150, "protein": 100}
TECHNICAL_VARIABLES = ("plate", "operator", "site")
POINTS = {"batch": 2, "n_clusters": 2, "labels": 3, "idle_view": 1, "worst": 2}
_ARI_THRESHOLDS = (0.4, 0.7, 0.9)  # the labels score a point for each that they reach
_PATIENT_COUNT = 300
# A cluster that is unrelated to the highest-risk subtype is this enriched once in a million.
_ENRICHMENT_P_VALUE = 1e-6
_FIGURE_LABEL = re.compile(r"\s*(?:subtype|cluster)?\s*(.+?)(?:\.0)?\s*(?:\(.*\))?\s*", re.I)

type Answers = dict[str, Any]


def simulate_cohort(seed: int) -> tuple[Cohort, Answers]:
    """Return a cohort that contains no ground truth, and the correct answers for it."""
    rng = np.random.default_rng(seed)
    n_clusters = int(rng.integers(3, 6))
    noise_view = str(rng.choice(list(FEATURE_COUNTS)))
    batch, worst = str(rng.choice(TECHNICAL_VARIABLES)), int(rng.integers(n_clusters))
    simulated = ok.simulate.clusters(
        _PATIENT_COUNT,
        n_clusters,
        FEATURE_COUNTS,
        shift={view: 0.0 if view == noise_view else 1.6 for view in FEATURE_COUNTS},
        random_state=int(rng.integers(2**31)),
    )
    subtypes = pd.factorize(simulated.clinical["subtype"])[0]
    technical = {name: rng.choice(["A", "B"], _PATIENT_COUNT) for name in TECHNICAL_VARIABLES}
    # The batch shifts every view: `Auto` is robust to a batch effect in only one.
    views = {
        name: view + np.outer(technical[batch] == "B", rng.normal(0, 1.5, view.shape[1]))
        for name, view in simulated.views.items()
    }
    death_time = rng.exponential(np.where(subtypes == worst, 700, 2800))
    censoring_time = rng.uniform(700, 3650, _PATIENT_COUNT)
    follow_up = {
        "OS Time": np.ceil(np.minimum(death_time, censoring_time)),
        "OS event": (death_time <= censoring_time).astype(int),
    }
    clinical = pd.DataFrame(technical | follow_up, simulated.clinical.index)
    return Cohort(views, clinical), {
        "batch": batch,
        "n_clusters": n_clusters,
        "labels": dict(zip(clinical.index, subtypes.tolist(), strict=True)),
        "idle_view": noise_view,
        "worst": worst,
    }


def select_solvable_cohort(seeds: Iterator[int], notebook: NotebookNode) -> tuple[Cohort, Answers]:
    """Return the first simulated cohort on which the solved `notebook` scores full marks."""
    for cohort, truth in map(simulate_cohort, seeds):
        if score_answers(run_worked_solution(notebook, cohort), truth) == POINTS:
            return cohort, truth
    raise RuntimeError("The worked solution scored full marks on none of the simulated cohorts.")


def run_worked_solution(notebook: NotebookNode, cohort: Cohort) -> Answers:
    """Execute the solution cells of the assignment on `cohort`, and return their answers."""
    namespace = {"ok": ok, "pd": pd, "cohort": cohort}
    with redirect_stdout(io.StringIO()):
        for cell in notebook.cells:
            if has_tag(cell, "worked") or has_tag(cell, "exercise"):
                exec(cell.source, namespace)
    return serialise_answers({name: namespace[name] for name in POINTS})


def serialise_answers(answers: Mapping[str, Any]) -> Answers:
    """Convert answers to JSON types. Raise `InputError` for one that could never score."""
    serialised = {name: _serialise_answer(name, answer) for name, answer in answers.items()}
    if "worst" in serialised and "labels" in serialised:
        labels = sorted(set(serialised["labels"].values()))
        if _find_label(serialised["worst"], labels) is None:
            raise InputError(
                f"worst is {answers['worst']!r}, but must be one of your labels: "
                f"{format_name_list(labels, 10)}."
            )
    return serialised


def score_answers(answers: Mapping[str, Any], truth: Mapping[str, Any]) -> dict[str, int]:
    """Return the points for each question. An unlabelled patient counts as a cluster of one."""
    subtypes, submitted = pd.Series(truth["labels"]), dict(answers.get("labels", {}))
    labels = pd.Series({name: str(submitted.get(name, name)) for name in subtypes.index})
    worst_label = _find_label(str(answers.get("worst")), set(labels))
    is_correct = {name: answers.get(name) == truth[name] for name in POINTS}
    is_correct["worst"] = _is_enriched(labels == worst_label, subtypes == truth["worst"])
    points = {name: POINTS[name] * int(is_correct[name]) for name in POINTS}
    ari = ok.validate.agreement(subtypes, labels)["ari"]
    return points | {"labels": sum(int(ari >= threshold) for threshold in _ARI_THRESHOLDS)}


def _is_enriched(in_cluster: pd.Series, in_subtype: pd.Series) -> bool:
    """Test whether a cluster has more of a subtype's patients than chance would give it.

    A threshold on their overlap would not do: a cluster that is half of the subtype, or its
    union with another, overlaps it by about 50%, and would pass or fail at random.
    """
    overlap = (in_cluster & in_subtype).sum()
    p_value = hypergeom.sf(overlap - 1, len(in_cluster), in_subtype.sum(), in_cluster.sum())
    return bool(p_value < _ENRICHMENT_P_VALUE)


def _find_label(answer: str, labels: Collection[str]) -> str | None:
    """Return the label that `answer` names, as itself or as a figure does ("Subtype 4")."""
    if answer in labels:
        return answer

    def normalise_label(label: str) -> str:
        match = _FIGURE_LABEL.fullmatch(label)
        return (match[1] if match else label).casefold()

    matches = [label for label in labels if normalise_label(label) == normalise_label(answer)]
    return matches[0] if len(matches) == 1 else None


def _serialise_answer(name: str, answer: Any) -> Any:
    check_choice("A question", name, POINTS)
    if name == "labels":
        if not isinstance(answer, pd.Series) or answer.index.inferred_type != "string":
            raise InputError("labels must be a Series by patient ID, such as model.labels_.")
        return answer.dropna().astype(str).to_dict()
    if name == "worst":
        return str(answer)
    if name == "n_clusters":
        check_choice(name, answer, range(1, 21))
        return int(answer)
    check_choice(name, answer, TECHNICAL_VARIABLES if name == "batch" else list(FEATURE_COUNTS))
    return str(answer)
