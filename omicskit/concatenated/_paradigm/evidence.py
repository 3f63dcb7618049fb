"""Convert views to PARADIGM's observations: whether each gene is down, normal or up."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.concatenated._paradigm.model import ROLES, UNOBSERVED
from omicskit.data.io.gene_sets import match_gene_sets
from omicskit.data.notes import Note
from omicskit.errors import InputError, check_choice, format_count, format_name_list
from omicskit.views import View, Views, compute_log_counts

# The words in a view's name that identify its role.
ROLE_WORDS = {
    "cnv": {"cnv", "cna", "scna", "cn", "copy", "copynumber", "gistic", "genome"},
    "protein": {"protein", "proteins", "proteome", "proteomics", "rppa"},
    "mrna": {"mrna", "rna", "rnaseq", "expression", "expr", "exp", "transcriptome"},
}
_EXCLUDING_WORDS = {"mirna", "microrna", "micro", "mir", "lncrna", "methylation"}
_MIN_NORMAL_COUNT = 3

FeaturesByGene = Mapping[str, list[Hashable]]


class Observations(NamedTuple):
    """The discretised views, and how their features were matched to genes."""

    states: np.ndarray  # (n_roles, n_genes, n_samples)
    matches: dict[str, FeaturesByGene]  # for each view that is used
    notes: list[Note]


def assign_roles(names: Sequence[str], roles: Mapping[str, str] | None) -> dict[str, str]:
    """Return {view: role} for the views that are used: from `roles`, or else from `names`."""
    remedy = f"Give roles={{view: role}}, with the roles {format_name_list(ROLES)}."
    if roles is None:
        roles = {name: role for name in names if (role := _infer_role(name))}
    else:
        roles = {view: _infer_role(str(role)) or role for view, role in roles.items()}
    for view, role in roles.items():
        check_choice("A view in roles", view, names)
        check_choice(f"The role of {view!r}", role, ROLES)
    if not roles:
        raise InputError(
            f"None of the views ({format_name_list(names)}) is named as copy number, mRNA or "
            "protein.",
            python=remedy,
            command="Name them cnv, mrna or protein.",
        )
    if len(set(roles.values())) < len(roles):
        raise InputError(f"Two views have the same role: {roles}.", python=remedy)
    return roles


def build_observations(views: Views, roles: Mapping[str, str], genes: pd.Index) -> Observations:
    """Match each view's features to `genes`, and discretise their changes from normal."""
    states = np.full((len(ROLES), len(genes), views.n_samples), UNOBSERVED, np.int8)
    matches, notes, match_error = dict[str, FeaturesByGene](), [], None
    for view in views:
        if view.name not in roles:
            notes.append(Note("not used, having no role in PARADIGM", view.name))
            continue
        try:
            features = match_gene_sets({gene: [gene] for gene in genes}, view.features)
        except InputError as error:
            match_error = error
            notes.append(Note("not used: its features are not the pathways' genes", view.name))
            continue
        changes, reference = subtract_baseline(view, roles[view.name], views)
        cells = np.ix_(genes.get_indexer(list(features)), view.rows)
        states[ROLES.index(roles[view.name])][cells] = discretise_changes(changes, features, view).T
        matches[view.name] = features
        summary = f"measures {len(features):,} of the pathways' {format_count(len(genes), 'gene')}"
        notes.append(Note(f"{summary}, as changes from {reference}", view.name))
    if match_error is not None and not matches:
        raise match_error
    if (is_unobserved := (states == UNOBSERVED).all(axis=(0, 1))).any():
        samples = format_name_list(views.samples[is_unobserved])
        raise InputError(
            f"No gene of any pathway is measured in {samples}.",
            python="Keep the complete samples with cohort.complete().",
        )
    return Observations(states, matches, notes)


def subtract_baseline(view: View, role: str, views: Views) -> tuple[np.ndarray, str]:
    """Subtract the level that counts as normal; also return a description of that level."""
    values = view.values
    if view.levels is not None:
        numbers = pd.to_numeric(view.levels, errors="coerce").to_numpy(float)
        if np.isnan(numbers).any():
            raise InputError(
                f"View {view.name!r} holds the text {format_name_list(view.levels)}. "
                "PARADIGM needs ordered numbers, such as -1, 0 and 1.",
                view=view.name,
            )
        values = np.append(numbers, np.nan)[np.nan_to_num(values, nan=-1).astype(np.intp)]
    if view.kind in ("binary", "categorical") or (view.kind == "count" and role == "cnv"):
        median_level = np.nanquantile(values, 0.5, method="lower")
        return np.sign(values - median_level), f"the level {median_level:g}"
    baseline, reference = values, "the cohort's medians"
    normals = views.cohort.normals
    if normals is not None and len(normals.views.get(view.name, ())) >= _MIN_NORMAL_COUNT:
        table = normals.views[view.name].reindex(columns=view.features)
        if table.notna().any().all():
            baseline, reference = table.to_numpy(float), format_count(len(table), "normal sample")
    if view.kind == "count":
        values, baseline = compute_log_counts(values, values), compute_log_counts(baseline, values)
    median = np.nanmedian if np.isnan(baseline).any() else np.median
    return values - median(baseline, axis=0), reference


def discretise_changes(changes: np.ndarray, features: FeaturesByGene, view: View) -> np.ndarray:
    """Return the tertile of all `changes` that each gene's mean is in, as (n_samples, n_genes)."""
    gene_indices = np.repeat(np.arange(len(features)), list(map(len, features.values())))
    columns = view.features.get_indexer([name for names in features.values() for name in names])
    means = pd.DataFrame(changes[:, columns].T).groupby(gene_indices).mean().to_numpy().T
    observed = changes[~np.isnan(changes)]
    is_discrete = np.isin(observed, (-1, 0, 1)).all()
    low, high = (0, 0) if is_discrete else np.quantile(observed, [1 / 3, 2 / 3])
    states = 1 + (means > max(high, 0)).astype(np.int8) - (means < min(low, 0))
    return np.where(np.isnan(means), UNOBSERVED, states)


def _infer_role(name: str) -> str | None:
    words = set(re.findall("[a-z]+", name.lower()))
    roles = [role for role, role_words in ROLE_WORDS.items() if words & role_words]
    return roles[0] if roles and not words & _EXCLUDING_WORDS else None
