"""The estimator that learns subtype signatures and applies them to other cohorts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from omicskit.classification.inputs import (
    convert_new_samples,
    match_views,
    select_training_data,
)
from omicskit.classification.model import (
    DEFAULT_FEATURE_COUNT,
    SignatureModel,
    fit_signature_model,
)
from omicskit.classification.result import Classification
from omicskit.classification.rules import Rule
from omicskit.classification.storage import Label, read_model, write_model
from omicskit.data.cohort import CohortLike
from omicskit.data.notes import Action, Note
from omicskit.errors import format_count, format_name_list, issue_warning
from omicskit.parameters import NonNegativeInt, PositiveInt, check_parameters
from omicskit.results import UNASSIGNED, LabelsLike
from omicskit.threads import limit_blas_threads

# A centroid of fewer samples would disclose their values.
MIN_SUBTYPE_SIZE = 3


type FeatureNames = Mapping[str, str] | pd.Series | None


@dataclass(eq=False, repr=False, kw_only=True)
class SubtypeClassifier(BaseEstimator):
    """Learn a signature of each subtype, and classify samples from the same or another platform.

    Each view has a regularised linear discriminant on its signature features. Cross-validation
    calibrates the probabilities, weights the views, and sets the limits beyond which a sample is
    unclassified. The fitted classifier has no sample ID and no individual's values.

    Parameters
    ----------
    n_features : int, default=100
        The number of features that each subtype selects in each view.
    random_state : int or None, default=0
        The seed of the cross-validation folds.

    Attributes
    ----------
    classes_ : Index of shape (n_subtypes,)
        The subtypes.
    proportions_ : Series of shape (n_subtypes,)
        Their proportions in the training cohort.
    signature_ : DataFrame
        A row for each signature feature: its `view`, the `subtype` in which it deviates most from
        the mean, and that `effect`, in within-subtype standard deviations.
    cv_accuracy_ : float
        The five-fold cross-validated accuracy, with features selected within each fold.
    cv_confusion_ : DataFrame of shape (n_subtypes, n_subtypes)
        Sample counts by true subtype (rows) and cross-validated prediction (columns).
    model_ : SignatureModel
        The fitted parameters.
    notes_ : list of Note
        What the fit excluded.

    References
    ----------
    Tibshirani et al. (2002). Diagnosis of multiple cancer types by shrunken centroids of
    gene expression. PNAS 99:6567.

    Guo, Hastie and Tibshirani (2007). Regularized linear discriminant analysis and its
    application in microarrays. Biostatistics 8:86.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort, "subtype")
    >>> classifier.cv_accuracy_ > 0.9
    True
    """

    n_features: PositiveInt = DEFAULT_FEATURE_COUNT
    random_state: NonNegativeInt | None = 0

    @limit_blas_threads()
    def fit(self, data: CohortLike, labels: LabelsLike | str) -> Self:
        """Learn the signatures.

        Parameters
        ----------
        data : Cohort, dict of DataFrame or MuData
            The training samples, as read or prepared. Missing values and views are allowed.
        labels : Series, str or fitted method
            Labels by sample ID, the name of a clinical column, or a fitted model. Unlabelled
            samples and subtypes of fewer than three samples are excluded.

        Returns
        -------
        self
            The fitted classifier.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> ok.SubtypeClassifier().fit(cohort, ok.SNF(3).fit(cohort)).classes_.tolist()
        [1, 2, 3]
        """
        check_parameters(self)
        views, codes, subtypes, notes = select_training_data(data, labels, MIN_SUBTYPE_SIZE)
        model = fit_signature_model(
            views,
            codes,
            feature_count=self.n_features,
            min_count=MIN_SUBTYPE_SIZE,
            random_state=self.random_state,
        )
        for name in (name for name in views.names if name not in model.views):
            notes.append(Note("left out the view, which does not distinguish two subtypes", name))
        return _set_fitted_attributes(self, model, subtypes, notes)

    @property
    def summary(self) -> str:
        """Return the size and the cross-validated accuracy of the classifier."""
        check_is_fitted(self)
        return (
            f"The classifier distinguishes {len(self.classes_)} subtypes by "
            f"{format_count(len(self.signature_), 'feature')} of "
            f"{format_name_list(self.model_.views, 10)}, with a cross-validated accuracy of "
            f"{self.cv_accuracy_:.0%} in {self.model_.confusion.sum():,} samples."
        )

    @property
    def methods(self) -> str:
        """Return a description of the classifier for a Methods section."""
        return (
            f"The signature of each subtype consisted of up to {self.n_features:,} features in "
            "each view, ranked by a moderated t-statistic. Samples were classified by regularised "
            "linear discriminant analysis. Probabilities were calibrated, and views weighted, by "
            "five-fold cross-validation with feature selection inside each fold."
        )

    @limit_blas_threads()
    def classify(self, data: CohortLike, *, feature_names: FeatureNames = None) -> Classification:
        """Classify new samples, and report how each view was used.

        A view on the training scale is classified sample by sample. On another scale, 15 or more
        samples are standardised together, allowing for their subtype proportions, and fewer are
        classified by the ranks of their features.

        Parameters
        ----------
        data : Cohort, dict of DataFrame, DataFrame, Series or MuData
            New samples with any of the views; a Series is one sample. Views are matched by name,
            or else by their features. Features are matched by name.
        feature_names : dict or Series, optional
            The training name of each new feature name. Features given one name are averaged.

        Returns
        -------
        Classification
            The labels, the probabilities, and the rule applied to each view.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> classifier = ok.SubtypeClassifier().fit(cohort, "subtype")
        >>> name, table = next(iter(cohort.views.items()))
        >>> classifier.classify({name: 3 * table - 20}).table["rule"].item()
        'cohort-adjusted'
        """
        check_is_fitted(self)
        model = self.model_
        cohort = convert_new_samples(data, feature_names)
        matches, notes = match_views(model, cohort)
        scored, rows = {}, {}
        for training_name, name in matches.items():
            view = model.views[training_name]
            scored[training_name] = view.score_samples(cohort, name, model.proportions)
            evidence, matched = scored[training_name][1], view.count_matches(cohort.views[name])
            rows[name] = training_name, len(view.features), matched, evidence.rule.value
            if evidence.rule is Rule.NOT_USED:
                summary = f"did not use the view, because {evidence.reason}"
                notes.append(Note(summary, name, action=Action.WARN))
        codes, probabilities = model.combine_evidence(cohort.samples, scored)
        # Index -1 selects the appended label.
        labels = pd.Index([*self.classes_, UNASSIGNED], tupleize_cols=False)[codes]
        columns = ["training_view", "signature_features", "matched_features", "rule"]
        return Classification(
            pd.Series(labels, cohort.samples, name="label"),
            pd.DataFrame(probabilities, cohort.samples, self.classes_),
            pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("view"),
            notes,
            cohort,
        )

    def predict(self, data: CohortLike, *, feature_names: FeatureNames = None) -> pd.Series:
        """Predict the subtype of each new sample.

        Parameters
        ----------
        data : Cohort, dict of DataFrame, DataFrame, Series or MuData
            As for `classify`.
        feature_names : dict or Series, optional
            As for `classify`.

        Returns
        -------
        Series of shape (n_samples,)
            Labels by sample ID; -1 for a sample that resembles no subtype.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> ok.SubtypeClassifier().fit(cohort, "subtype").predict(cohort).nunique()
        3
        """
        return _issue_warnings(self.classify(data, feature_names=feature_names)).labels

    def predict_proba(
        self, data: CohortLike, *, feature_names: FeatureNames = None
    ) -> pd.DataFrame:
        """Predict the probability of each subtype for each new sample.

        Parameters
        ----------
        data : Cohort, dict of DataFrame, DataFrame, Series or MuData
            As for `classify`.
        feature_names : dict or Series, optional
            As for `classify`.

        Returns
        -------
        DataFrame of shape (n_samples, n_subtypes)
            Rows sum to 1. An unclassified sample has the subtypes' prior probabilities.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> ok.SubtypeClassifier().fit(cohort, "subtype").predict_proba(cohort).shape
        (150, 3)
        """
        return _issue_warnings(self.classify(data, feature_names=feature_names)).probabilities

    def save(self, path: str | Path) -> None:
        """Write the classifier to a versioned JSON file, which `ok.load_classifier` reads.

        Parameters
        ----------
        path : str or Path
            The file to write. An existing file is replaced.

        Examples
        --------
        >>> import omicskit as ok
        >>> ok.SubtypeClassifier().fit(ok.simulate.clusters(), "subtype").save("classifier.json")
        """
        check_is_fitted(self)
        subtypes = self.classes_.tolist()
        write_model(Path(path).expanduser(), self.model_, subtypes, self.get_params())


def load_classifier(path: str | Path) -> SubtypeClassifier:
    """Read a classifier that `SubtypeClassifier.save` wrote.

    Parameters
    ----------
    path : str or Path
        The JSON file.

    Returns
    -------
    SubtypeClassifier
        A fitted classifier that gives the same predictions as the saved one.

    Examples
    --------
    >>> import omicskit as ok
    >>> ok.SubtypeClassifier().fit(ok.simulate.clusters(), "subtype").save("classifier.json")
    >>> len(ok.load_classifier("classifier.json").classes_)
    3
    """
    model, subtypes, parameters = read_model(Path(path).expanduser())
    return _set_fitted_attributes(SubtypeClassifier(**parameters), model, subtypes, [])


def _set_fitted_attributes[Classifier: SubtypeClassifier](
    classifier: Classifier, model: SignatureModel, subtypes: list[Label], notes: list[Note]
) -> Classifier:
    classifier.model_, classifier.notes_ = model, notes
    classifier.classes_ = classes = pd.Index(subtypes, name="subtype")
    classifier.proportions_ = pd.Series(model.proportions, classes, name="proportion")
    predicted = classes.rename("predicted")
    classifier.cv_confusion_ = pd.DataFrame(model.confusion, classes, predicted)
    classifier.cv_accuracy_ = float(np.trace(model.confusion) / model.confusion.sum())
    classifier.signature_ = _tabulate_signatures(model, classes)
    return classifier


def _tabulate_signatures(model: SignatureModel, subtypes: pd.Index) -> pd.DataFrame:
    """List each view's features by subtype, largest effect first."""
    tables = []
    for name, view in model.views.items():
        effects = view.signature.effects
        codes = np.abs(effects).argmax(axis=0)
        largest = effects[codes, np.arange(len(codes))]
        features = view.features
        if view.levels is not None:
            features = [f"{x} = {level}" for x, level in zip(features, view.levels, strict=True)]
        columns = {"view": name, "feature": features, "subtype": subtypes[codes], "effect": largest}
        tables.append(pd.DataFrame(columns).iloc[np.lexsort((-np.abs(largest), codes))])
    return pd.concat(tables, ignore_index=True)


def _issue_warnings(result: Classification) -> Classification:
    for note in result.notes:
        if note.action is Action.WARN:
            issue_warning(f"{note}.")
    return result
