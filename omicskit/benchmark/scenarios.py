"""The methods and cohorts that the notebooks of the review's four scenarios give to `run`."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from omicskit import datasets, registry
from omicskit.benchmark.trial import compute_checksum
from omicskit.data.cohort import Cohort
from omicskit.data.prepare import prepare
from omicskit.errors import InputError, check_choice
from omicskit.numerics.seeding import derive_seed
from omicskit.simulate.truth import SimulatedCohort

# Table 2 of Zhang, Zhou, Xu and Liu (2021), WIREs Computational Statistics 14:e1553.
RECOMMENDED = {
    "feature_selection": (
        *("ICluster", "IClusterPlus", "IClusterBayes", "IntNMF", "ISKMeans", "CIMLR", "PSDF"),
    ),
    "mixed_types": (
        *("IClusterPlus", "IClusterBayes", "MoCluster", "LRAcluster", "MDI"),
        *("SNF", "CIMLR", "RMKLLPP", "PINS", "PINSPlus"),
    ),
    "efficiency": ("Spectrum", "SNF", "AbSNF", "NEMO", "CIMLR", "RMKLLPP"),
    "prior_knowledge": ("ISKMeans", "PARADIGM"),
}
SUBSAMPLE_FRACTION = 0.8
GENE_VIEWS = ("copy_number", "mrna", "protein")


def chosen(
    scenario: str, methods: str | Iterable[str] | None, beside: Iterable[str] = ()
) -> list[str]:
    """Return the class names of `methods`; for None, the review's methods and then `beside`."""
    check_choice("scenario", scenario, RECOMMENDED)
    if methods is None:
        return [*RECOMMENDED[scenario], *beside]
    requested = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    names = list(dict.fromkeys(registry.method(name).__name__ for name in requested))
    if not names:
        raise InputError("methods is empty.", "Name at least one, or leave it None.")
    return names


def subsample(cohort: Cohort, random_state: int) -> Cohort:
    """Draw `SUBSAMPLE_FRACTION` of the samples without replacement."""
    rng = np.random.default_rng(derive_seed(random_state, "subsample"))
    size = round(SUBSAMPLE_FRACTION * len(cohort.samples))
    return cohort.subset(rng.choice(cohort.samples, size, replace=False))


def with_decoys(cohort: Cohort, random_state: int) -> SimulatedCohort:
    """Subsample, and add a permuted copy of every feature. `informative` marks the originals."""
    subset = subsample(cohort, random_state)
    rng = np.random.default_rng(derive_seed(random_state, "decoys"))
    views, is_original = {}, {}
    for name, view in subset.views.items():
        decoys = pd.DataFrame(rng.permuted(view.to_numpy(), axis=0), view.index, view.columns)
        views[name] = view.join(decoys.add_suffix(" (decoy)"))
        is_original[name] = views[name].columns.isin(view.columns)
    extended = SimulatedCohort(views, subset.clinical, is_original, subset.kinds)
    extended.notes = list(subset.notes)  # without the note that the cohort is simulated
    return extended


def discrete_crc() -> Cohort:
    """Load `crc_cms13` without its source's scaling: binary mutations and copy-number levels."""
    cohort = datasets.load("crc_cms13")
    views = dict(cohort.views)
    views["mutations"] = (views["mutations"] > 0).astype(int)
    views["copy_number"] = views["copy_number"].rank(method="dense").astype(int) - 1
    kinds = {"mrna": "continuous", "mutations": "binary", "copy_number": "categorical"}
    return Cohort(views, cohort.clinical, kinds)


def as_numbers(source: Callable[..., Cohort], kinds: Sequence[str], random_state: int) -> Cohort:
    """Draw a cohort from `source`, and declare its views of those `kinds` continuous."""
    cohort = source(random_state=random_state)
    declared = {
        name: "continuous" if kind in kinds else kind for name, kind in cohort.kinds.items()
    }
    return Cohort(cohort.views, cohort.clinical, declared)


def scrambled(
    gene_sets: Mapping[str, Sequence[str]],
    network: pd.DataFrame,
    cohort: Cohort,
    random_state: int = 0,
) -> tuple[dict[str, list[str]], pd.DataFrame]:
    """Permute the names of the cohort's features in `gene_sets` and `network`.

    The permutation depends on the cohort's values, so each replicate has a different one.
    """
    genes = sorted({gene for view in cohort.views.values() for gene in view.columns})
    seed = derive_seed(random_state, "scramble", f"{compute_checksum(cohort):.7g}")
    new_names = dict(
        zip(genes, np.random.default_rng(seed).permutation(genes).tolist(), strict=True)
    )

    def rename_gene(gene: str) -> str:
        return new_names.get(gene, gene)

    sets = {name: list(map(rename_gene, members)) for name, members in gene_sets.items()}
    endpoints = {column: network[column].map(rename_gene) for column in ("source", "target")}
    return sets, network.assign(**endpoints)


def find_pathway_genes(gene_sets: Mapping[str, Sequence[str]], network: pd.DataFrame) -> set[str]:
    """Return the genes on an edge whose source and target are in the same gene set."""
    genes: set[str] = set()
    for members in gene_sets.values():
        edges = network[network["source"].isin(members) & network["target"].isin(members)]
        genes.update(edges["source"], edges["target"])
    return genes


def prepare_gene_views(cohort: Cohort, genes: Collection[str]) -> Cohort:
    """Prepare the `GENE_VIEWS` that measure any of `genes`, and keep those genes in them.

    Each view has the features that `prepare` selects by default, and every measured one of `genes`.
    """
    names = [
        name
        for name, view in cohort.views.items()
        if name in GENE_VIEWS and view.columns.isin(genes).any()
    ]
    if not names:
        raise InputError(f"No view named {', '.join(GENE_VIEWS)} has a gene of the pathways.")
    cohort = cohort.subset(views=names).complete()
    variable, unfiltered = (
        prepare(cohort),
        prepare(cohort, n_features=sys.maxsize),
    )
    views = {
        name: view.loc[:, view.columns.isin([*variable.views[name].columns, *genes])]
        for name, view in unfiltered.views.items()
    }
    return Cohort(views, unfiltered.clinical, unfiltered.kinds)
