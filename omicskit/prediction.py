"""Assign new samples to a fitted method's clusters, by the rules of `omicskit.classification`."""

import numpy as np
import pandas as pd

from omicskit.classification.model import SignatureModel, fit_signature_model
from omicskit.classification.rules import MIN_COHORT_SIZE, Evidence, Rule
from omicskit.data.cohort import Cohort
from omicskit.data.validation import ABSENT_IS_ZERO
from omicskit.errors import InputError, format_name_list, issue_warning
from omicskit.results import UNASSIGNED
from omicskit.views import View, Views


class ClusterPredictor:
    """Classify new samples into the clusters of `labels`, which follow `views.samples`."""

    def __init__(self, views: Views, labels: np.ndarray) -> None:
        self.view_names, self.labels = views.names, labels
        self.clusters = pd.Index(np.unique(labels[labels != UNASSIGNED]), name="cluster")
        self.model: SignatureModel | None = None
        if len(self.clusters) > 1:
            codes = self.clusters.get_indexer(labels)
            self.model = fit_signature_model(views, codes, log_abundances=False)

    def predict_clusters(self, new: Cohort) -> tuple[pd.Series, pd.DataFrame]:
        """Return labels and probabilities. Raise `InputError` if no informative view is usable."""
        scored = self._score_views(new)
        if self.model is None:
            labels = pd.Series(self.clusters[0], new.samples, name="label")
            return labels, pd.DataFrame(1.0, new.samples, self.clusters)
        problems = {}
        for name, (samples, evidence) in scored.items():
            # The rank-based rule is too inaccurate to apply unless the user asks for it.
            if evidence.rule is Rule.RANK_BASED:
                reason = f"it is on another scale, with fewer than {MIN_COHORT_SIZE} samples"
                is_accepted = np.zeros(len(samples), bool)
                evidence = evidence._replace(
                    rule=Rule.NOT_USED, is_accepted=is_accepted, reason=reason
                )
                scored[name] = samples, evidence
            if evidence.rule is Rule.NOT_USED:
                problems[name] = f"The new view {name!r} cannot be used: {evidence.reason}."
        codes, probabilities = self.model.combine_evidence(new.samples, scored)
        if problems and (codes < 0).all():
            raise InputError(
                " ".join(problems.values()),
                python="Give it in the form first read, or use ok.SubtypeClassifier.",
                view=next(iter(problems)),
            )
        for problem in problems.values():
            issue_warning(problem)
        labels = np.where(codes < 0, UNASSIGNED, self.clusters[codes])
        return (
            pd.Series(labels, new.samples, name="label"),
            pd.DataFrame(probabilities, new.samples, self.clusters),
        )

    def check_scale(self, new: Cohort) -> None:
        """Raise `InputError` if most samples of a view are out of the training range."""
        for name, (_, evidence) in self._score_views(new).items():
            if not evidence.is_in_range:
                raise InputError(
                    f"The new view {name!r} seems to be on another scale than the fitted one. "
                    "Give it in the form first read.",
                    view=name,
                )

    def _score_views(self, new: Cohort) -> dict[str, tuple[pd.Index, Evidence]]:
        available = self.view_names if self.model is None else list(self.model.views)
        names = [name for name in available if name in new.views]
        if not names:
            raise InputError(
                f"The new data have the views {format_name_list(new.views)}, "
                f"but the model has {format_name_list(available)}."
            )
        has_view = np.any([new.samples.isin(new.views[name].index) for name in names], axis=0)
        if not has_view.all():
            samples = format_name_list(new.samples[~has_view])
            raise InputError(f"{samples} have none of the model's views.")
        if self.model is None:
            return {}
        scored = {}
        for name in names:
            view, table = self.model.views[name], new.views[name]
            if (count := view.count_matches(table)) < view.min_feature_count:
                raise InputError(
                    f"The new view {name!r} has only {count:,} of the model's "
                    f"{len(view.features):,} signature features "
                    f"({format_name_list(view.features)}). "
                    f"It has {format_name_list(table.columns)}.",
                    view=name,
                )
            scored[name] = view.score_samples(new, name, self.model.proportions)
        return scored


def align_to_view(view: View, new: Cohort) -> np.ndarray:
    """Arrange the new samples' values like `view.values`, with NaN where they have none."""
    if view.name not in new.views:
        return np.full((len(new.samples), len(view.features)), np.nan)
    table = new.views[view.name].rename(columns=str)
    fill_value = 0.0 if table.attrs.get(ABSENT_IS_ZERO) else np.nan
    table = table.reindex(columns=view.features.astype(str), fill_value=fill_value)
    values = table.reindex(new.samples).to_numpy()
    if view.levels is None:
        return values.astype(float)
    codes = view.levels.get_indexer(values.ravel()).reshape(values.shape)
    return np.where(codes < 0, np.nan, codes)
