"""Cohorts whose answer is known by construction."""

import functools

import numpy as np
import pandas as pd
from scipy.special import expit

import omicskit as ok

# Unimodal cohorts for the density-gap test, with the covariances of real tumours.
GAP_NULLS = ("covariances", "skewed gradient", "uniform gradient", "sparse mutations", "panel")
SINGLE_POPULATIONS = (
    "correlated",
    "heavy-tailed",
    "skewed features",
    "skewed factors",
    "outliers",
    "depth",
    "replicates",
    "mutations",
)


@functools.cache
def load_colorectal_moments():
    """Return each view's mean and a square root of its covariance."""
    moments = {}
    for name, view in ok.datasets.zhang_parameters().items():
        values, vectors = np.linalg.eigh(view.covariance)
        moments[name] = view.mean.to_numpy(), vectors * np.sqrt(np.maximum(values, 0))
    return moments


def build_cohort(views, subtypes=None, **clinical):
    samples = [f"S{i:04}" for i in range(len(next(iter(views.values()))))]
    tables = {name: pd.DataFrame(values).set_axis(samples) for name, values in views.items()}
    return ok.Cohort(tables, clinical=pd.DataFrame({"subtype": subtypes, **clinical}, samples))


def make_shifted_cohort(
    seed, proportions=(0.2, 0.3, 0.5), shift=2.0, fraction=0.1, gradient=None, n_samples=150
):
    """Shift random features in each cluster, and a tenth of each view along any gradient."""
    rng = np.random.default_rng(seed)
    quantiles = (np.arange(n_samples) + 0.5) / n_samples
    subtypes = rng.permutation(np.searchsorted(np.cumsum(proportions), quantiles))
    positions = {
        None: np.zeros(n_samples),
        "uniform": rng.uniform(-2, 2, n_samples),
        "skewed": rng.exponential(size=n_samples),
    }[gradient]
    views = {}
    for name, (mean, root) in load_colorectal_moments().items():
        width = len(mean)
        values = mean + rng.normal(size=(n_samples, width)) @ root.T
        for cluster in range(len(proportions)):
            features = rng.choice(width, max(round(fraction * width), 1), replace=False)
            values[np.ix_(subtypes == cluster, features)] += shift
        values[:, rng.choice(width, width // 10, replace=False)] += 2 * positions[:, None]
        views[name] = expit(values) if name == "methylation" else values
    return build_cohort(views, subtypes)


def make_gap_null(kind, seed, n_samples=150):
    if kind in GAP_NULLS[:3]:
        gradient = None if kind == "covariances" else kind.split()[0]
        return make_shifted_cohort(seed, (1,), shift=0, gradient=gradient, n_samples=n_samples)
    rng = np.random.default_rng(seed)
    if kind == "panel":
        rates = rng.uniform(0.05, 0.5, rng.integers(5, 21))
    else:
        rates = np.r_[0.4, rng.uniform(0.01, 0.08, 199)]
    return build_cohort({"mutations": (rng.random((n_samples, len(rates))) < rates).astype(int)})


def make_single_population(kind, seed):
    """Draw 60 to 180 samples from one to six factors that two or three views share."""
    rng = np.random.default_rng([seed, SINGLE_POPULATIONS.index(kind)])
    n, factor_count = rng.choice([60, 120, 180]), rng.integers(1, 7)
    strength = rng.uniform(0.4, 1) / np.sqrt(factor_count)
    draw = rng.standard_exponential if kind == "skewed factors" else rng.standard_normal
    factors = draw((n, factor_count))
    scales, depths = np.sqrt(3 / rng.chisquare(3, (n, 1))), rng.lognormal(0, 0.8, (n, 1))
    views = {}
    for index, width in enumerate(rng.integers(40, 400, rng.integers(2, 4))):
        values = strength * factors @ rng.normal(size=(factor_count, width))
        values += rng.normal(size=(n, width))
        match kind:
            case "heavy-tailed":
                values *= scales
            case "skewed features":
                values = np.exp(0.6 * values) - 1
            case "outliers":
                values[: n // 20] *= 5
            case "depth":
                values = rng.poisson(depths * rng.lognormal(2.5, 1.5, width) * np.exp(0.4 * values))
            case "replicates":
                values = np.repeat(values[: n // 3], 3, axis=0) + rng.normal(0, 0.3, values.shape)
            case "mutations" if index:
                values = (values > rng.uniform(1, 2.5, width)).astype(int)
        views[f"view{index}"] = values
    return build_cohort(views)


def add_noise_view(cohort, seed):
    """Add a view without signal, ten times as wide as all other views together."""
    width = 10 * sum(view.shape[1] for view in cohort.views.values())
    noise = np.random.default_rng([seed, 1]).normal(size=(len(cohort.samples), width))
    views = {**cohort.views, "noise": pd.DataFrame(noise, cohort.samples)}
    return ok.Cohort(views, clinical=cohort.clinical, kinds=cohort.kinds)


def drop_view_samples(cohort, seed):
    """Remove 30% of the samples from one view, which the seed selects."""
    name = list(cohort.views)[seed % len(cohort.views)]
    remaining = cohort.views[name].sample(frac=0.7, random_state=seed)
    views = {**cohort.views, name: remaining}
    return ok.Cohort(views, clinical=cohort.clinical, kinds=cohort.kinds)


def compute_subtype_ari(labels, cohort):
    """Compute the ARI with the known subtypes, on the samples that have one."""
    return ok.validate.agreement(cohort.clinical["subtype"], labels)["ari"]
