"""Cox models of subtype and covariates, fitted by lifelines."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from omicskit.describe.variables import find_collinear_terms

_ESTIMATE_COLUMNS = ["hazard_ratio", "lower", "upper", "p_value", "p_proportional"]
MIN_EVENTS_PER_COEFFICIENT = 10  # Peduzzi et al., 1995


@dataclass
class CoxFit:
    """Hold a row for each term in `table`, and the statistics of the whole model."""

    table: pd.DataFrame
    patient_count: int
    event_count: int
    coefficient_count: int
    log_likelihood_gain: float = 0.0  # over the model with no terms
    c_index: float = 0.5

    @property
    def has_few_events(self) -> bool:
        return self.event_count < MIN_EVENTS_PER_COEFFICIENT * self.coefficient_count


def fit_cox_model(patients: pd.DataFrame, subtypes: list[Any], covariates: pd.DataFrame) -> CoxFit:
    """Fit an indicator for each of `subtypes`, and `covariates`, to the patients that have those.

    The table has 95% confidence intervals and Grambsch and Therneau's test of proportional
    hazards. Terms that cannot be estimated are NaN, and `remark` gives the reason.
    """
    patients = patients[patients.index.isin(covariates.index)]
    names = pd.Index([*subtypes, *covariates.columns], dtype=object, name="term")
    indicators = [patients["subtype"] == name for name in subtypes]
    # Numbered columns keep users' names out of lifelines' formulae.
    terms = pd.concat([*indicators, covariates.loc[patients.index]], axis=1, ignore_index=True)
    terms = terms.astype(float)
    is_counted = (terms == 1) | ~terms.isin([0, 1]).all()
    table = pd.DataFrame(np.nan, terms.columns, _ESTIMATE_COLUMNS)
    table["patients"], table["events"] = is_counted.sum(), is_counted[patients["event"]].sum()
    table["remark"] = ""
    collinear = find_collinear_terms(terms)
    fit = CoxFit(table, len(patients), int(patients["event"].sum()), len(names) - len(collinear))

    # A group with no event has a hazard ratio of 0, and in that limit leaves every risk set.
    eventless = table.index[table["events"] == 0]
    table.loc[eventless, "remark"] = "no events"
    terms = terms[~is_counted[eventless].any(axis=1)].drop(columns=eventless)
    table.loc[find_collinear_terms(terms), "remark"] = "collinear with other terms"
    terms = terms[table.index[table["remark"] == ""]]
    risks = pd.Series(0.0, terms.index)
    if len(terms.columns):
        estimates, risks = _estimate_coefficients(terms, patients.loc[terms.index])
        estimates = estimates.reindex(terms.columns)
        table.loc[terms.columns, _ESTIMATE_COLUMNS] = estimates.to_numpy()
        table.loc[estimates.index[estimates.isna().all(axis=1)], "remark"] = "too few events"
    if risks.isna().any() or not fit.event_count:
        fit.log_likelihood_gain = fit.c_index = np.nan
    elif len(names):
        risks = (risks - risks.max()).reindex(patients.index, fill_value=-np.inf)
        null_likelihood = _compute_log_likelihood(patients, pd.Series(0.0, patients.index))
        fit.log_likelihood_gain = _compute_log_likelihood(patients, risks) - null_likelihood
        fit.c_index = _compute_c_index(patients, risks)
    fit.table = table.set_axis(names)
    return fit


def _estimate_coefficients(
    terms: pd.DataFrame, patients: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the estimates by term, and each patient's log relative hazard."""
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError
    from lifelines.statistics import proportional_hazard_test

    frame = terms.rename(columns=str).join(patients[["time", "event"]]).reset_index(drop=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the conditions it warns of are detected below, by term
        try:
            model = CoxPHFitter().fit(frame, "time", "event", fit_options={"precision": 1e-9})
            proportionality = proportional_hazard_test(model, frame, time_transform="km")
        except ConvergenceError, np.linalg.LinAlgError:
            empty = pd.DataFrame(columns=_ESTIMATE_COLUMNS, dtype=float)
            return empty, pd.Series(np.nan, terms.index)
        summary = model.summary
    estimates = summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]]
    estimates = estimates.assign(p_proportional=proportionality.summary["p"]).rename(index=int)
    # If the likelihood has no maximum, the standard error diverges with the coefficient.
    is_finite = summary["se(coef)"].to_numpy() * np.ptp(terms.to_numpy(), axis=0) < 50
    return estimates[is_finite], terms @ summary["coef"].to_numpy()


def _compute_log_likelihood(patients: pd.DataFrame, risks: pd.Series) -> float:
    """Return Efron's partial log likelihood.

    lifelines' own value omits the groups with no events, so it cannot be compared between models.
    """
    is_event = patients["event"].to_numpy()
    time_codes = np.unique(patients["time"], return_inverse=True)[1]
    hazards = np.exp(risks.to_numpy())
    at_risk = np.bincount(time_codes, hazards)[::-1].cumsum()[::-1]
    tied_hazards = np.bincount(time_codes, hazards * is_event)
    event_codes = np.sort(time_codes[is_event])
    tie_ranks = np.arange(len(event_codes)) - np.searchsorted(event_codes, event_codes)
    fractions = tie_ranks / np.bincount(event_codes)[event_codes]
    denominators = at_risk[event_codes] - fractions * tied_hazards[event_codes]
    return float(risks[is_event].sum() - np.log(denominators).sum())


def _compute_c_index(patients: pd.DataFrame, risks: pd.Series) -> float:
    """Return Harrell's concordance index, or NaN if no pair of patients is comparable."""
    from lifelines.utils import concordance_index

    try:
        return float(concordance_index(patients["time"], -risks.rank(), patients["event"]))
    except ZeroDivisionError:
        return np.nan


def compare_cox_models(full: CoxFit, reduced: CoxFit | None) -> dict[str, Any]:
    """Test subtype by the likelihood ratio of `full` to `reduced`, or to the empty model."""
    from scipy.special import chdtrc

    gain = full.log_likelihood_gain - (reduced.log_likelihood_gain if reduced else 0)
    dof = full.coefficient_count - (reduced.coefficient_count if reduced else 0)
    statistic = 2 * np.maximum(gain, 0) if dof > 0 else np.nan
    remark = "few events for the coefficients" if full.has_few_events else ""
    if np.isnan(statistic):
        remark = "did not converge" if dof > 0 else "subtype is collinear with the covariates"
    return {
        "patients": full.patient_count,
        "events": full.event_count,
        "coefficients": full.coefficient_count,
        "statistic": statistic,
        "df": dof,
        "p_value": chdtrc(dof, statistic),
        "c_index": full.c_index,
        "c_index_without_subtype": reduced.c_index if reduced else np.nan,
        "remark": remark,
    }
