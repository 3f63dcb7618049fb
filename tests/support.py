"""Shared test helpers: simulated cohorts, and the stored outputs of the original programs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import omicskit as ok

REFERENCE = Path(__file__).parent / "reference"


def make_cohort(n=90, k=3, widths=(60, 40, 30), kinds=None, shift=3.0, seed=0):
    """Simulate a cohort in which each cluster shifts a different tenth of each view's features.

    The shifted features come first in a view, and the true labels are `clinical["subtype"]`.
    """
    rng = np.random.default_rng(seed)
    proportions = np.arange(k, 2 * k) / np.arange(k, 2 * k).sum()
    truth = rng.permutation(np.searchsorted(np.cumsum(proportions), (np.arange(n) + 0.5) / n))
    samples = [f"S{i:04}" for i in range(n)]
    views, view_kinds = {}, {}
    for name, width, kind in zip("abcdef", widths, kinds or ["continuous"] * 6, strict=False):
        is_shifted = np.arange(width) // max(width // 10, 1) == truth[:, None]
        latent = rng.normal(size=(n, width)) + shift * is_shifted
        values = {
            "continuous": latent,
            "binary": (latent > 1.5).astype(int),
            "count": rng.poisson(10 * np.exp(latent / 3)),
            "categorical": np.digitize(latent, [0, 1.5]) - 1,
        }[kind]
        views[name] = pd.DataFrame(values, samples, [f"G{j:04}" for j in range(width)])
        view_kinds[name] = kind
    return ok.Cohort(
        views, clinical=pd.DataFrame({"subtype": truth + 1}, samples), kinds=view_kinds
    )


def compute_ari(first, second):
    """Compute the adjusted Rand index of two Series, joined by ID."""
    return adjusted_rand_score(first, second.loc[first.index])


def load_reference(name, cohort="brca"):
    """Load a stored table, such as "snf.labels", with barcodes in the form that a cohort uses."""
    table = pd.read_csv(REFERENCE / cohort / f"{name}.csv", index_col=0)

    def normalise_barcode(label):
        return label[:12].replace(".", "-") if label.startswith("TCGA") else label

    table = table.rename(index=normalise_barcode, columns=normalise_barcode)
    return table["label"] if list(table) == ["label"] else table


def load_reference_facts(name, cohort="brca"):
    path = REFERENCE / cohort / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8"))["facts"]


def compute_canonical_correlations(first, second):
    """Compute the canonical correlations of two tables of scores, joined by ID."""
    tables = (first, second.loc[first.index])
    bases = [np.linalg.qr((table - table.mean()).to_numpy(float))[0] for table in tables]
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)
