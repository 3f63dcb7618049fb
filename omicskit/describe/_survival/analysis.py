"""Compare survival between subtypes."""

import warnings
from collections.abc import Hashable
from typing import Any

import pandas as pd

from omicskit.data.notes import Action, Note
from omicskit.describe._survival.columns import is_survival_name
from omicskit.describe._survival.follow_up import apply_horizon, follow_up
from omicskit.describe._survival.logrank import run_log_rank_tests
from omicskit.describe._survival.result import Survival
from omicskit.describe._survival.status import EventValues
from omicskit.describe.result import as_name_list
from omicskit.describe.subtypes import Subtypes, build_exclusion_notes
from omicskit.describe.variables import ClinicalLike, Names, build_design_matrix, get_clinical_table
from omicskit.errors import InputError, check_range, format_count, format_name_list
from omicskit.results import LabelsLike, is_assigned
from omicskit.threads import limit_blas_threads


@limit_blas_threads()
def survival(
    labels: LabelsLike,
    clinical: ClinicalLike,
    time: Names = None,
    event: Hashable | None = None,
    *,
    start: Hashable | None = None,
    covariates: Names = (),
    reference: int | str | None = None,
    event_values: EventValues = None,
    horizon: float | None = None,
    unit: str | None = None,
    permutations: int = 20_000,
    random_state: int = 0,
) -> Survival:
    """Compare the subtypes' survival by a permutation log-rank test and by Cox models.

    Parameters
    ----------
    labels : Series, DataFrame, fitted method, Subtypes or result
        The subtype of each sample. Of several labellings with none selected, the one with the
        smallest p-value is described, and `p_corrected` accounts for that search.
    clinical : Cohort or DataFrame
        A cohort, or a table indexed by sample ID.
    time : str or (str, str), optional
        The column of times, or those of death and of last contact. By default as `find_survival`.
    event : str, optional
        The status column. By default as `find_survival`; optional with two `time` columns.
    start : str, optional
        The column with the date of diagnosis, if `time` holds dates.
    covariates : str or list of str, default ()
        Clinical columns for the adjusted Cox model. The reference level of an ordinal one, such
        as stage, is its lowest; that of a nominal one is its most frequent.
    reference : int or str, optional
        The subtype that hazard ratios are relative to. By default the largest with an event.
    event_values : value, list or dict, optional
        The values of `event` that mean an event, if the coding is not a standard one.
    horizon : float, optional
        Censor follow-up at this time: in `unit` if that is given, else in the unit of `time`.
    unit : {"hours", "days", "weeks", "months", "years"}, optional
        Convert the times to this unit. If the column's unit is unknown, this declares it.
    permutations : int, default 20_000
        The number of permutations of the log-rank test.
    random_state : int, default 0
        The seed of the permutations.

    Returns
    -------
    Survival
        The tests, Kaplan-Meier curves and hazard ratios.

    Examples
    --------
    >>> import omicskit as ok
    >>> table = pd.DataFrame({"os_months": range(1, 21), "os_status": 1})
    >>> result = ok.describe.survival(pd.Series([1] * 10 + [2] * 10), table)
    >>> result.groups["median"].tolist(), result.p_value < 0.001
    ([5.0, 15.0], True)
    """
    check_range("permutations", permutations, 1, 10_000_000)
    permutations = int(permutations)  # 1e5 is a float
    subtypes = Subtypes(labels)
    candidates = subtypes.clustering.candidate_labels.astype(object)
    candidates[subtypes.labelling] = subtypes.labels.astype(object)
    table = get_clinical_table(
        clinical, candidates.index[candidates.apply(is_assigned).any(axis=1)]
    )
    followed = follow_up(table, time, event, start=start, event_values=event_values, unit=unit)
    outcome = apply_horizon(followed.table, horizon, followed.unit)

    testable = [
        name
        for name in candidates
        if (guide := subtypes.guide(name)) is None
        or not (guide in followed.columns or is_survival_name(guide))
    ]
    labellings = candidates.loc[outcome.index, testable]
    tests = run_log_rank_tests(outcome, labellings, permutations, random_state)
    tests = tests.reindex(candidates.columns.rename("labelling"))
    if not subtypes.is_selected:
        best = tests.sort_values(["p_value", "p_asymptotic"]).index[0]
        if best != subtypes.labelling:
            subtypes = Subtypes(subtypes, labelling=best)
    patients = outcome.join(subtypes.compared(outcome.index, "the survival columns"), how="inner")
    if not patients["event"].any():
        raise InputError("No patient had the event, so survival cannot be compared.")

    notes = build_exclusion_notes(subtypes) + followed.notes
    covariate_names = as_name_list(covariates)
    terms = build_design_matrix(table.loc[patients.index], covariate_names, patients["event"])
    if len(incomplete := patients.index.difference(terms.index, sort=False)):
        count = format_count(len(incomplete), "patient")
        summary = f"the adjusted model leaves out {count} lacking a covariate"
        notes.append(Note(summary, samples=incomplete, action=Action.DROP))
    result = Survival(
        subtypes=subtypes,
        table=tests,
        notes=notes,
        patients=patients,
        columns=followed.columns,
        unit=followed.unit,
        horizon=horizon,
        reference=_select_reference(subtypes, patients, reference),
        covariates=covariate_names,
        terms=terms,
        circular=subtypes.labelling not in testable,
        permutations=permutations,
        random_state=random_state,
    )
    if result.circular:
        warnings.warn(result.summary, stacklevel=2)
    return result


def _select_reference(subtypes: Subtypes, patients: pd.DataFrame, requested: object) -> Any:
    eligible = subtypes.list_present(patients["subtype"][patients["event"]])
    if requested is None:
        return max(eligible, key=lambda name: (patients["subtype"] == name).sum())
    if subtypes.find(requested) not in eligible:
        raise InputError(
            f"Subtype {requested} has no event; the reference may be {format_name_list(eligible)}."
        )
    return subtypes.find(requested)
