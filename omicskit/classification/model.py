"""A calibrated signature for each view, and the combination of their evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from omicskit.classification.calibration import (
    CalibratedFit,
    assign_folds,
    fit_calibrated_signature,
    fit_weights,
)
from omicskit.classification.features import (
    LINEAR_ASSAYS,
    LogTransform,
    extract_columns,
    fit_log_transform,
    is_unlogged,
    match_features,
)
from omicskit.classification.rules import (
    MIN_FEATURES,
    Calibration,
    Evidence,
    Rule,
    is_in_training_range,
    reject_view,
    score_continuous_view,
    score_discrete_view,
)
from omicskit.classification.signature import Signature
from omicskit.data.cohort import Cohort
from omicskit.data.kinds import DISCRETE_KINDS
from omicskit.data.validation import ABSENT_IS_ZERO
from omicskit.errors import InputError, format_name_list
from omicskit.views import View, Views

DEFAULT_FEATURE_COUNT = 100
_MIN_INFORMATION = 1e-3  # so that views without information still have equal weights


@dataclass
class ViewModel:
    """One view's signature, and what is needed to apply it to a new table."""

    kind: str
    assay: str
    features: list[str]
    levels: list[str | float] | None  # of each feature, if the view is categorical
    log_transform: LogTransform | None
    signature: Signature
    calibration: Calibration
    joint_weight: float = 1.0  # when all views are present; 1 when it is alone

    @property
    def min_feature_count(self) -> int:
        """Return the number of signature features that a sample must have."""
        return min(MIN_FEATURES, -(-len(self.features) // 2))

    def count_matches(self, table: pd.DataFrame) -> int:
        """Count the signature features that `table` has."""
        if self.kind == "binary" and table.attrs.get(ABSENT_IS_ZERO):
            return len(self.features)
        return int((match_features(self.features, table.columns) >= 0).sum())

    def extract_values(self, cohort: Cohort, name: str) -> tuple[np.ndarray, bool]:
        """Return the signature's columns of a view, and whether they are in the training range.

        Values out of that range are logged if they are linear, but not otherwise rescaled.
        """
        table, kind, assay = cohort.views[name], cohort.kinds[name], cohort.assays[name]
        values = extract_columns(table, self.features, self.levels)
        if self.kind in DISCRETE_KINDS:
            self._check_discrete_values(name, values)
            return values, True
        if self.log_transform is None:
            if is_in_training_range(self.signature, self.calibration, values):
                return values, True
        else:
            # A few samples may not show their assay, so it is presumed to be the training one.
            kind = "continuous" if np.nansum(values[:100] % 1) else "count"
            assay = assay if assay in LINEAR_ASSAYS else self.assay
        if not is_unlogged(table, kind, assay):
            return values, False
        # Training data that came logged were most probably log2(x + 1).
        logged = (self.log_transform or LogTransform(1.0, {})).transform_values(table, values)
        if is_in_training_range(self.signature, self.calibration, logged):
            return logged, True
        return fit_log_transform(table, assay).transform_values(table, values), False

    def score_samples(
        self, cohort: Cohort, name: str, proportions: np.ndarray
    ) -> tuple[pd.Index, Evidence]:
        """Score the samples of a view that have enough signature features; return their IDs."""
        samples = cohort.views[name].index
        values, is_in_range = self.extract_values(cohort, name)
        is_observed = ~np.isnan(values)
        # Sorted by ID, so that no subsample depends on the order of the input.
        rows = np.argsort(samples.to_numpy(str), kind="stable")
        rows = rows[is_observed.sum(axis=1)[rows] >= self.min_feature_count]
        if not len(rows):
            reason = f"no sample has values of {self.min_feature_count} signature features"
            return samples[rows], reject_view(0, proportions, reason)._replace(is_in_range=True)
        columns = is_observed[rows].any(axis=0)
        model = self.signature.select_features(columns), self.calibration, proportions
        values = values[rows].compress(columns, axis=1)
        if self.kind in DISCRETE_KINDS:
            return samples[rows], score_discrete_view(*model, values)
        return samples[rows], score_continuous_view(*model, values, is_in_range)

    def _check_discrete_values(self, name: str, values: np.ndarray) -> None:
        if self.kind == "binary" and ((values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise InputError(f"View {name!r} must be binary, as in the training data.", view=name)
        if self.levels is not None and not (values == 1).any():
            levels = format_name_list(dict.fromkeys(self.levels))
            raise InputError(
                f"View {name!r} has none of the training categories ({levels}).", view=name
            )


class Prediction(NamedTuple):
    """The combined result for each sample of a cohort."""

    codes: np.ndarray  # subtype indices; -1 for an unclassified sample
    probabilities: np.ndarray


@dataclass
class SignatureModel:
    """The subtype proportions, the model of each view, and the cross-validated confusion matrix."""

    proportions: np.ndarray
    views: dict[str, ViewModel]
    confusion: np.ndarray  # true x predicted

    def combine_evidence(
        self, samples: pd.Index, scored: Mapping[str, tuple[pd.Index, Evidence]]
    ) -> Prediction:
        """Combine the views' evidence, given by training view name, for each of `samples`.

        A sample is unclassified if the views that accept it have under half of the information of
        its usable views, or under a tenth of that of all its views.
        """
        shape = len(scored), len(samples)
        is_present, is_accepted = np.zeros((2, *shape), bool)
        log_likelihoods = np.zeros((*shape, len(self.proportions)))
        for index, (sample_ids, evidence) in enumerate(scored.values()):
            rows = samples.get_indexer(sample_ids)
            is_present[index, rows], is_accepted[index, rows] = True, evidence.is_accepted
            log_likelihoods[index, rows] = evidence.log_likelihoods
        models = [self.views[name] for name in scored]
        rules = np.array([evidence.rule for _, evidence in scored.values()])
        information = np.array([model.calibration.information for model in models])
        information += _MIN_INFORMATION
        accepted = information @ is_accepted
        usable = (information * (rules != Rule.NOT_USED)) @ is_present
        is_classified = (accepted > 0) & (2 * accepted >= usable)
        is_classified &= 10 * accepted >= information @ is_present

        priors = np.array([evidence.proportions for _, evidence in scored.values()])
        prior_weights = information * (rules == Rule.COHORT_ADJUSTED)
        prior = np.average(priors, 0, prior_weights) if prior_weights.any() else self.proportions
        weights = self.compute_view_weights(list(scored), is_accepted & is_classified)
        logits = np.log(prior) + np.einsum("vs,vsk->sk", weights, log_likelihoods)
        return Prediction(np.where(is_classified, logits.argmax(axis=1), -1), softmax(logits, 1))

    def compute_view_weights(self, names: list[str], is_used: np.ndarray) -> np.ndarray:
        """Interpolate views x samples weights from 1, for a single view, to the joint weight."""
        joint_weights = np.array([self.views[name].joint_weight for name in names])[:, None]
        fractions = (is_used.sum(axis=0) - 1) / max(len(self.views) - 1, 1)
        return is_used * (1 + fractions * (joint_weights - 1))


def fit_signature_model(
    views: Views,
    labels: np.ndarray,
    *,
    feature_count: int = DEFAULT_FEATURE_COUNT,
    min_count: int = 1,
    log_abundances: bool = True,
    random_state: int | None = 0,
) -> SignatureModel:
    """Fit and calibrate a signature for each view, then weight the views by stacking.

    `labels` are subtype indices from 0, in the order of `views.samples`; samples labelled -1 are
    ignored. Counts are always logged, and other linear abundances if `log_abundances`.
    """
    is_labelled = labels >= 0
    proportions = np.bincount(labels[is_labelled]) / is_labelled.sum()
    folds = np.full(len(labels), -1)
    folds[is_labelled] = assign_folds(labels[is_labelled], random_state)
    models, log_likelihoods = {}, []
    for view in views:
        mask = is_labelled[view.rows]
        rows = view.rows[mask]
        if len(np.unique(labels[rows])) < 2:
            continue
        values, features, levels = _encode_view(view)
        table = pd.DataFrame(view.values, views.samples[view.rows], view.features, copy=False)
        assay, log_transform = views.cohort.assays[view.name], None
        if (log_abundances or view.kind == "count") and is_unlogged(table, view.kind, assay):
            log_transform = fit_log_transform(table, assay)
            values = log_transform.transform_values(table, values)
        fit = fit_calibrated_signature(
            values if mask.all() else values[mask],
            labels[rows],
            folds[rows],
            proportions,
            feature_count=feature_count,
            min_count=min_count,
        )
        if not fit.signature.effects.any():
            continue
        models[view.name] = ViewModel(
            view.kind,
            assay,
            features[fit.features].to_numpy(str).tolist(),
            None if levels is None else levels[fit.features].tolist(),
            log_transform,
            *_round_parameters(fit),
        )
        log_likelihoods.append(np.zeros((len(labels), len(proportions))))
        log_likelihoods[-1][rows] = fit.log_likelihoods
    if not models:
        raise InputError(f"No feature of {format_name_list(views.names)} differs between subtypes.")

    scores, truth = np.array(log_likelihoods)[:, folds >= 0], labels[folds >= 0]
    weights = np.ones(1)
    if len(models) > 1:
        weights = fit_weights(scores, truth, proportions, len(models) ** -0.5)[0].round(4)
    for model, weight in zip(models.values(), weights, strict=True):
        model.joint_weight = float(weight)
    predicted = (np.tensordot(weights, scores, 1) + np.log(proportions)).argmax(axis=1)
    confusion = np.zeros((len(proportions),) * 2, int)
    np.add.at(confusion, (truth, predicted), 1)
    return SignatureModel(proportions, models, confusion)


def _encode_view(view: View) -> tuple[np.ndarray, pd.Index, pd.Index | None]:
    """Return numeric columns with their feature names and, if categorical, their levels."""
    if view.levels is None:
        return view.values, view.features, None
    features, levels = np.divmod(np.arange(len(view.features) * len(view.levels)), len(view.levels))
    codes = view.values.astype(np.float32).take(features, axis=1)
    values = np.where(np.isnan(codes), codes, codes == levels)
    return values, view.features[features], view.levels[levels]


def _round_parameters(fit: CalibratedFit) -> tuple[Signature, Calibration]:
    """Round as a saved file does, so that saving changes no prediction."""
    centre, scale, effects, loadings = fit.signature
    decimals = (3 - np.floor(np.log10(scale))).astype(int).tolist()
    centre, scale = (
        np.array(list(map(round, row.tolist(), decimals, strict=True))) for row in (centre, scale)
    )
    signature = Signature(centre, scale, effects.round(3), loadings.round(3))
    sample_count, *statistics = fit.calibration
    return signature, Calibration(sample_count, *(float(f"{x:.4g}") for x in statistics))
