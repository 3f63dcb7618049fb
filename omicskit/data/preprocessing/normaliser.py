"""The fitted transformation of all features of one view."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from omicskit.data.kinds import DISCRETE_KINDS
from omicskit.data.notes import Action, Note
from omicskit.data.preprocessing import normalisation
from omicskit.data.preprocessing.batch_correction import Term, build_design_matrix, fit_effects
from omicskit.data.preprocessing.censoring import DropoutCurve, Moments, compute_half_minima
from omicskit.data.preprocessing.missing_values import Missingness, classify_missingness
from omicskit.data.preprocessing.normalisation import (
    DETECTION_LIMITED_SCALES,
    SEQUENCING_SCALES,
    Scale,
)
from omicskit.data.validation import iterate_blocks
from omicskit.data.value_profile import MAX_LOG
from omicskit.errors import InputError, format_count, format_name_list

# A low value of these assays is as easy to measure as a high one.
_UNCENSORED_ASSAYS = ("methylation", "copy_number", "mutation", "score", "relative_abundance")


class Normaliser(NamedTuple):
    """The steps that are fitted before features are selected.

    `reference` is the typical sample, and is empty if no size factors are used. For a
    composition it holds each retained feature's detection limit instead.
    """

    kind: str
    scale: str
    reference: pd.Series
    pseudo_count: float
    terms: list[Term]
    missingness: str = Missingness.RANDOM
    dropout: DropoutCurve | None = None

    @classmethod
    def fit(
        cls, view: pd.DataFrame, kind: str, assay: str, scale: str | None, terms: Sequence[Term]
    ) -> Self:
        """Fit the transformation of `assay`, or of `scale` if that is given."""
        if kind in DISCRETE_KINDS:
            return cls(kind, Scale.AS_IS, pd.Series(dtype=float), 1.0, [])
        scale = Scale(scale or normalisation.select_scale(view, kind, assay))
        if scale == Scale.COMPOSITION:
            return cls(kind, scale, normalisation.compute_detection_limits(view), 0.0, list(terms))

        pseudo_count = (
            normalisation.select_pseudo_count(view) if scale in SEQUENCING_SCALES else 0.0
        )
        values, has_detection_limits = view.to_numpy(), False
        if scale in DETECTION_LIMITED_SCALES:
            has_zeros = np.count_nonzero(values <= 0) > np.count_nonzero(np.isnan(values))
            has_detection_limits = scale == Scale.CONCENTRATION and bool(has_zeros)
            view = normalisation.mask_undetected(view, scale)
            values = np.log2(view.to_numpy())
        missingness = Missingness.RANDOM
        if assay not in _UNCENSORED_ASSAYS:
            missingness = classify_missingness(values, has_detection_limits)
        reference = normalisation.compute_reference_profile(view, scale)
        normaliser = cls(kind, scale, reference, pseudo_count, list(terms), missingness)
        # Each analyte of a targeted panel has its own unit and limit, so no one curve fits them.
        if not normaliser.is_censored or scale == Scale.CONCENTRATION:
            return normaliser
        factors = normalisation.compute_size_factors(view, reference, scale)
        log_values = normaliser.log_transform(view.to_numpy(), factors)
        return normaliser._replace(dropout=DropoutCurve.fit(log_values, np.log2(factors)))

    @property
    def result_kind(self) -> str:
        """The kind of the transformed view."""
        return "continuous" if self.kind == "count" else self.kind

    @property
    def is_censored(self) -> bool:
        """Whether missing values lie below a detection limit."""
        return self.missingness == Missingness.CENSORED

    def drop_empty_samples(self, name: str, view: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
        """Drop the samples with no positive value, which have no size factor."""
        if self.reference.empty or (has_signal := (view.to_numpy() > 0).any(axis=1)).all():
            return view
        dropped = view.index[~has_signal]
        reason = "no reads" if self.scale in SEQUENCING_SCALES else "no detected feature"
        summary = f"dropped {format_count(len(dropped), 'sample')} with {reason}"
        notes.append(Note(summary, name, dropped, action=Action.DROP))
        return view[has_signal]

    def check_compatible(self, name: str, view: pd.DataFrame) -> None:
        """Reject new data that are on another scale, or a composition of other features."""
        if self.scale == Scale.AS_IS:
            return
        values = view.to_numpy()
        reference = self.reference[self.reference.index.isin(view.columns)]
        shared = view[reference.index].to_numpy()
        if self.scale == Scale.COMPOSITION:
            is_other_scale = (values < 0).any()
            if not is_other_scale and reference.empty and (values > 0).any():
                raise InputError(
                    f"View {name!r} has none of the features that were kept "
                    f"({format_name_list(self.reference.index, 3)}); "
                    f"it has {format_name_list(view.columns, 3)}.",
                    view=name,
                )
        elif self.scale == Scale.LOG_INTENSITY:
            if (values > 10 * MAX_LOG).any():
                cause = f"View {name!r} is not logged, but the cohort that was prepared was."
                raise InputError(f"{cause} Give new samples in the form first read.", view=name)
            return
        else:
            is_other_scale = (
                reference.max() > 10 * MAX_LOG
                and not (shared > MAX_LOG).any()
                and (shared > np.floor(shared)).any()
            )
        if is_other_scale:
            raise InputError(
                f"View {name!r} seems to be logged, but the cohort that was prepared was not. "
                "Give new samples in the form first read.",
                view=name,
            )

    def compute_abundances(self, view: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the linear values, with zeros masked or replaced, and each sample's divisor."""
        scale = Scale(self.scale)
        if scale == Scale.COMPOSITION:
            view = normalisation.replace_zeros(view, self.reference)
            return view, normalisation.compute_geometric_means(view)
        if scale in DETECTION_LIMITED_SCALES:
            view = normalisation.mask_undetected(view, scale)
        return view, normalisation.compute_size_factors(view, self.reference, scale)

    def log_transform(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Transform some columns of the result of `compute_abundances`."""
        if self.scale == Scale.AS_IS:
            return values
        return normalisation.log_transform(values, factors, self.pseudo_count)

    def fit_censored_moments(self, log_values: np.ndarray, factors: np.ndarray) -> Moments:
        """Fit what `impute_censored` needs. Without a curve, that is a constant per feature."""
        if self.dropout is None:
            return Moments(compute_half_minima(log_values), np.zeros(log_values.shape[1]))
        return self.dropout.fit_moments(log_values, np.log2(factors))

    def impute_censored(
        self, log_values: np.ndarray, factors: np.ndarray, moments: Moments
    ) -> np.ndarray:
        """Impute left-censored values. Call it before `remove_effects`: batches differ in them."""
        if self.dropout is None:
            return np.where(np.isnan(log_values), moments.means, log_values)
        return self.dropout.impute(log_values, np.log2(factors), moments)

    def remove_effects(self, values: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Fit the effects of the terms, and subtract them."""
        return values - design @ fit_effects(values, design) if self.terms else values

    def transform_all(self, view: pd.DataFrame, clinical: pd.DataFrame) -> pd.DataFrame:
        """Transform every feature, and remove the effects of the terms."""
        if self.scale == Scale.AS_IS and not self.terms and not self.is_censored:
            return view
        view, factors = self.compute_abundances(view)
        design = build_design_matrix("", self.terms, clinical.loc[view.index], [])
        values = view.to_numpy()
        result = np.empty_like(values)
        for columns in iterate_blocks(values.shape[1], len(values)):
            log_values = self.log_transform(values[:, columns], factors)
            if self.is_censored:
                moments = self.fit_censored_moments(log_values, factors)
                log_values = self.impute_censored(log_values, factors, moments)
            result[:, columns] = self.remove_effects(log_values, design)
        return pd.DataFrame(result, view.index, view.columns)

    def describe_transformation(self) -> str:
        """Describe the transformation of a scale other than "as is", for the notes."""
        has_factors = not self.reference.empty
        division = "divided by size factors and " if has_factors else ""
        match self.scale:
            case Scale.COMPOSITION:
                return "took centred log-ratios, with zeros set to half the detection limit"
            case Scale.CONCENTRATION:
                return "took log2 of the concentrations, with zeros as undetected"
            case Scale.INTENSITY:
                return f"normalised the intensities: {division}took log2, with zeros as undetected"
            case Scale.LOG_INTENSITY:
                centring = "median-centred the samples and " if has_factors else ""
                return f"{centring}treated log intensities of 0 as undetected"
        noun = "unlogged values" if self.scale == Scale.UNLOGGED else "counts"
        return f"normalised the {noun}: {division}took log2(x + {self.pseudo_count:g})"
