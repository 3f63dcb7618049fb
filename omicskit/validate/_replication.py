"""Test whether a classifier's subtypes replicate in an independent cohort."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from omicskit.base import Method
from omicskit.classification.classifier import FeatureNames, SubtypeClassifier
from omicskit.classification.result import Classification
from omicskit.data.cohort import CohortLike
from omicskit.data.notes import Action, Note
from omicskit.data.prepare import prepare
from omicskit.describe import Survival, find_survival, survival
from omicskit.errors import InputError, check_range
from omicskit.numerics.labels import compute_adjusted_rand_index, match_labels
from omicskit.results import UNASSIGNED, Result
from omicskit.threads import limit_blas_threads
from omicskit.validate._in_group import MIN_TESTED_SIZE, adjust_holm, run_permutation_tests
from omicskit.validate._refitting import MethodLike, as_model

_SIGNIFICANCE_LEVEL = 0.01
_RECOGNITION_LEVEL = 0.05
# Misclassification alone gives an absent subtype some samples, but seldom confident ones.
_MIN_CONFIDENT_COUNT = 3
_CONFIDENT_PROBABILITY = 0.8
_MAX_TESTED_SAMPLES = 2000


@dataclass(repr=False)
class Replication(Result):
    """Hold the result of `assess_replication`.

    Parameters
    ----------
    table : DataFrame
        A row for each subtype: `n_samples`, `n_confident` with a probability of 0.8 or more,
        `proportion` of the classified samples, `training_proportion`,
        `in_group_proportion` and its permutation p-value `p_in_group`,
        `centroid_correlation` and its `p_correlation`, the Holm-adjusted `p_value` of the
        verdict, `replicated`, and the `reason` if not.
    classification : Classification
        The new samples' labels and probabilities.
    correlations : DataFrame of shape (n_subtypes, n_subtypes)
        The Pearson correlation of each training centroid (rows) with each new one (columns).
    null_quantiles : DataFrame of shape (n_subtypes, 3)
        The 5th, 50th and 95th percentiles of the in-group proportion under permutation.
    agreement : Series
        The adjusted Rand index (`ari`) and Cohen's `kappa` with an independent clustering.
    contingency : DataFrame
        Sample counts by predicted subtype (rows) and independent cluster (columns).
    survival : Survival or None
        `ok.describe.survival` of the predicted subtypes, if the cohort has survival columns.
    notes : list of Note
        What could not be used or computed.
    n_permutations : int
        The number of permuted signatures.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
    >>> result = ok.validate.assess_replication(classifier, cohort.subset(cohort.samples[75:]))
    >>> result.summary
    '3 of 3 subtypes replicate...'
    """

    table: pd.DataFrame
    classification: Classification
    correlations: pd.DataFrame
    null_quantiles: pd.DataFrame
    agreement: pd.Series
    contingency: pd.DataFrame
    survival: Survival | None
    notes: list[Note]
    n_permutations: int

    @property
    def summary(self) -> str:
        """Return the verdicts, the agreement and the survival test."""
        failed = self.table[~self.table["replicated"]]
        sentences = [
            f"{len(self.table) - len(failed)} of {len(self.table)} subtypes replicate.",
            *(f"Subtype {name} does not: {reason}." for name, reason in failed["reason"].items()),
            self.classification.summary,
        ]
        if self.agreement.notna().all():
            sentences.append(
                f"Agreement with an independent clustering: ARI {self.agreement['ari']:.2f}, "
                f"kappa {self.agreement['kappa']:.2f}."
            )
        if self.survival is not None:
            sentences.append(self.survival.summary)
        return " ".join(sentences)

    @property
    def methods(self) -> str:
        """Return a description of the analysis for a Methods section."""
        sentences = [
            self.classification.methods,
            "Each subtype's in-group proportion and centroid correlation were compared with those "
            f"of equally large groups selected by {self.n_permutations:,} signatures with permuted "
            "features, and the combined p-values were adjusted by Holm's method.",
            f"A subtype replicated if p was at most {_SIGNIFICANCE_LEVEL}, cross-validation had "
            f"recognised it in the training cohort, and it had at least {MIN_TESTED_SIZE} "
            f"samples, {_MIN_CONFIDENT_COUNT} of them with a probability of "
            f"{_CONFIDENT_PROBABILITY} or more.",
        ]
        if self.agreement.notna().all():
            sentences.append(
                "Agreement with an independent clustering of the new cohort was measured by the "
                "adjusted Rand index and Cohen's kappa."
            )
        return " ".join(sentences)

    def get_display_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that the result displays.

        Returns
        -------
        dict of {str: DataFrame}
            The subtypes' sizes, the tests and the use of each view, by caption.

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
        >>> new = cohort.subset(cohort.samples[75:])
        >>> len(ok.validate.assess_replication(classifier, new).get_display_tables())
        3
        """
        sizes = {
            "n_samples": "samples",
            "n_confident": "confident samples",
            "proportion": "proportion",
            "training_proportion": "training proportion",
        }
        tests = {
            "in_group_proportion": "in-group proportion",
            "p_in_group": "p-value (in-group)",
            "centroid_correlation": "centroid correlation",
            "p_value": "p-value (combined, adjusted)",
            "replicated": "replicated",
        }
        table = self.table.assign(replicated=np.where(self.table["replicated"], "yes", "no"))
        return {
            "Subtypes in the new cohort": table[list(sizes)].rename(columns=sizes),
            "Replication tests": table[list(tests)].rename(columns=tests),
            "Views": self.classification.table,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of the result. Only "labels" has sample IDs.

        Returns
        -------
        dict of {str: DataFrame}
            "replication", "centroid_correlations", "contingency", "labels" and "views".

        Examples
        --------
        >>> import omicskit as ok
        >>> cohort = ok.simulate.clusters()
        >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
        >>> new = cohort.subset(cohort.samples[75:])
        >>> len(ok.validate.assess_replication(classifier, new).tables())
        5
        """
        return {
            "replication": self.table,
            "centroid_correlations": self.correlations,
            "contingency": self.contingency,
            **self.classification.tables(),
        }


@limit_blas_threads()
def assess_replication(
    classifier: SubtypeClassifier,
    data: CohortLike,
    *,
    feature_names: FeatureNames = None,
    method: MethodLike | None = "auto",
    time: Hashable | None = None,
    event: Hashable | None = None,
    n_permutations: int | None = None,
    random_state: int = 0,
) -> Replication:
    """Classify an independent cohort, and test whether each subtype replicates in it.

    A subtype replicates if cross-validation recognised it in the training cohort, at least five
    new samples belong to it (three with a probability of 0.8), and their in-group proportion and
    centroid correlation together exceed those of equally large groups that a signature with
    permuted features selects (adjusted p <= 0.01).

    Parameters
    ----------
    classifier : SubtypeClassifier
        A fitted classifier.
    data : Cohort, dict of DataFrame or MuData
        The new cohort. It must share no patient with the training cohort.
    feature_names : dict or Series, optional
        The training name of each new feature name.
    method : str, method or None, default="auto"
        The method of the independent clustering. None skips it.
    time, event : str, optional
        The clinical columns of survival. By default they are found by name.
    n_permutations : int, optional
        The number of permuted signatures: at least 100 for each subtype. By default 999, or 250
        for each subtype if that is more.
    random_state : int, default=0
        The seed of the permutations.

    Returns
    -------
    Replication
        A verdict for each subtype in `table`, with the evidence.

    References
    ----------
    Kapp and Tibshirani (2007). Are clusters found in one dataset present in another
    dataset? Biostatistics 8:9.

    Examples
    --------
    >>> import omicskit as ok
    >>> cohort = ok.simulate.clusters()
    >>> classifier = ok.SubtypeClassifier().fit(cohort.subset(cohort.samples[:75]), "subtype")
    >>> result = ok.validate.assess_replication(classifier, cohort.subset(cohort.samples[75:]))
    >>> result.table["replicated"].tolist()
    [True, True, True]
    """
    if not isinstance(classifier, SubtypeClassifier):
        raise InputError(
            f"classifier must be a SubtypeClassifier, got {type(classifier).__name__}.",
            python="Build one with ok.SubtypeClassifier().fit(cohort, model).",
        )
    check_is_fitted(classifier)
    subtypes = classifier.classes_
    if n_permutations is None:
        n_permutations = max(250 * len(subtypes) - 1, 999)
    check_range("n_permutations", n_permutations, 100 * len(subtypes), reason="for these subtypes")
    model = None if method is None else as_model(method)
    classification = classifier.classify(data, feature_names=feature_names)
    notes, rng = list(classification.notes), np.random.default_rng(random_state)

    labels = classification.labels[classification.labels != UNASSIGNED]
    sizes = labels.value_counts().reindex(subtypes, fill_value=0)
    samples = labels.index[np.argsort(labels.index.to_numpy(str))]
    if len(samples) > _MAX_TESTED_SAMPLES:
        samples = samples[np.sort(rng.permutation(len(samples))[:_MAX_TESTED_SAMPLES])]
        notes.append(Note(f"tested a random subset of {_MAX_TESTED_SAMPLES:,} samples"))
    codes = subtypes.get_indexer(labels.loc[samples].tolist())
    statistics, correlations, null_quantiles = run_permutation_tests(
        classifier, classification, samples, codes, n_permutations, rng
    )
    is_confident = classification.probabilities >= _CONFIDENT_PROBABILITY
    table = pd.DataFrame(
        {
            "n_samples": sizes,
            "n_confident": is_confident.loc[labels.index].sum(),
            "proportion": sizes / max(len(labels), 1),
            "training_proportion": classifier.proportions_,
        }
    ).join(statistics)
    table["reason"] = _explain_failures(table, classifier.model_.confusion)
    table.insert(table.shape[1] - 1, "replicated", table["reason"] == "")
    agreement, contingency = _compare_with_clustering(classification, samples, codes, model, notes)
    outcome = _describe_survival(classification, time, event, random_state, notes)
    return Replication(
        table,
        classification,
        correlations,
        null_quantiles,
        agreement,
        contingency,
        outcome,
        notes,
        n_permutations,
    )


def _explain_failures(table: pd.DataFrame, confusion: np.ndarray) -> np.ndarray:
    """Return why each subtype does not replicate; an empty string if it does."""
    from scipy.stats import hypergeom

    # Fisher's exact test. A signature of arbitrary labels can follow real covariation, and would
    # then pass the permutation test.
    p_recognised = hypergeom.sf(
        confusion.diagonal() - 1, confusion.sum(), confusion.sum(axis=1), confusion.sum(axis=0)
    )
    sizes = table["n_samples"].to_numpy()
    reasons = {
        "cross-validation did not recognise it in the training cohort": (
            adjust_holm(p_recognised) > _RECOGNITION_LEVEL
        ),
        f"it has fewer than {MIN_TESTED_SIZE} samples": sizes < MIN_TESTED_SIZE,
        "the cohort has no other subtype to compare it with": sizes == sizes.sum(),
        f"fewer than {_MIN_CONFIDENT_COUNT} samples have a probability of "
        f"{_CONFIDENT_PROBABILITY} or more": table["n_confident"].to_numpy() < _MIN_CONFIDENT_COUNT,
        "its samples are no more coherent than those of a permuted signature": (
            ~(table["p_value"].to_numpy() <= _SIGNIFICANCE_LEVEL)
        ),
    }
    return np.select(list(reasons.values()), list(reasons), "")


def _compare_with_clustering(
    classification: Classification,
    samples: pd.Index,
    codes: np.ndarray,
    method: Method | None,
    notes: list[Note],
) -> tuple[pd.Series, pd.DataFrame]:
    """Cluster the matched views on all their features; return the agreement and the table."""
    from sklearn.metrics import cohen_kappa_score

    agreement = pd.Series(np.nan, ["ari", "kappa"], name="agreement")
    cluster_count = int((np.bincount(codes) >= MIN_TESTED_SIZE).sum())
    if method is None or cluster_count < 2:
        return agreement, pd.DataFrame()
    cohort = classification.cohort.subset(samples, classification.table.index)
    try:
        model = clone(method).set_params(n_clusters=cluster_count).fit(prepare(cohort))
    except InputError as error:
        notes.append(Note(f"could not cluster the cohort independently: {error.cause.rstrip('.')}"))
        return agreement, pd.DataFrame()
    clusters = model.labels_.reindex(samples, fill_value=UNASSIGNED)
    codes, clusters = codes[clusters > 0], clusters[clusters > 0].to_numpy()
    agreement["ari"] = compute_adjusted_rand_index(codes, clusters)
    agreement["kappa"] = cohen_kappa_score(codes, match_labels(clusters, codes))
    contingency = pd.crosstab(codes, clusters, colnames=["cluster"])
    return agreement, contingency.set_axis(classification.probabilities.columns[contingency.index])


def _describe_survival(
    classification: Classification,
    time: Hashable | None,
    event: Hashable | None,
    random_state: int,
    notes: list[Note],
) -> Survival | None:
    """Compare survival if the columns are named or found, and two subtypes have samples."""
    labels, cohort = classification.labels, classification.cohort
    if labels[labels != UNASSIGNED].nunique() < 2:
        return None
    if time is not None or event is not None:
        return survival(labels, cohort, time, event, random_state=random_state)
    try:
        columns = find_survival(cohort.clinical)
        return survival(labels, cohort, **columns, random_state=random_state) if columns else None
    except InputError as error:
        notes.append(
            Note(f"could not compare survival: {error.cause.rstrip('.')}", action=Action.WARN)
        )
        return None
