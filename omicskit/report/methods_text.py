"""The Methods paragraph and its references, generated from the analyses that ran."""

import re
from collections.abc import Iterable, Sequence

import omicskit as ok
from omicskit.base import Method
from omicskit.data.notes import Action
from omicskit.errors import format_count, format_name_list
from omicskit.report.findings import SUBSAMPLE_FRACTION, Findings, format_note

# A reference is cited at the first mention of its term.
_REFERENCE_BY_TERM = {
    "Kaplan-Meier method": (
        "Kaplan and Meier (1958), Journal of the American Statistical Association 53:457"
    ),
    "Cox models": "Cox (1972), Journal of the Royal Statistical Society B 34:187",
    "lifelines": "Davidson-Pilon (2019), Journal of Open Source Software 4:1317",
    "PyDESeq2": "Muzellec et al. (2023), Bioinformatics 39:btad547",
    "pre-ranked GSEA": "Subramanian et al. (2005), PNAS 102:15545",
    "GSEApy": "Fang, Liu and Peltz (2023), Bioinformatics 39:btac757",
    "Benjamini-Hochberg correction": (
        "Benjamini and Hochberg (1995), Journal of the Royal Statistical Society B 57:289"
    ),
    "consensus matrices": "Monti et al. (2003), Machine Learning 52:91",
    "in-group proportion": "Kapp and Tibshirani (2007), Biostatistics 8:9",
}
_EVIDENCE_TEXT = (
    "Evidence for clusters came from a cross-validated density-gap test and from a rotation test "
    "against a matched single population."
)


def methods_text(findings: Findings, analyses: Iterable[object]) -> tuple[str, list[str]]:
    """Return the Methods paragraph and its references, in the order of their numbers.

    The paragraph covers what `findings` has computed, and each result in `analyses` that has a
    `methods` attribute.
    """
    computed = map(findings.get_computed, ("confounders", "markers", "survival"))
    sentences = [
        *_describe_data(findings),
        *_describe_clustering(findings),
        *_describe_refits(findings),
        *(getattr(result, "methods", "") for result in (*computed, *analyses)),
    ]
    comparison = findings.get_computed("comparison")
    models = [findings.model, *(comparison.models.values() if comparison else ())]
    papers = {type(model).__name__: model.paper for model in models if model.category != "default"}
    return insert_citations(sentences, papers)


def insert_citations(
    sentences: Sequence[str], papers: dict[str, str] | None = None
) -> tuple[str, list[str]]:
    """Join the distinct `sentences`, and number the references of the terms that they mention."""
    reference_by_term = _REFERENCE_BY_TERM | (papers or {})
    references: list[str] = []

    def cite_term(match: re.Match[str]) -> str:
        if reference_by_term[match[0]] in references:
            return match[0]
        references.append(reference_by_term[match[0]])
        return f"{match[0]} [{len(references)}]"

    pattern = rf"\b(?:{'|'.join(map(re.escape, reference_by_term))})\b"
    return re.sub(pattern, cite_term, " ".join(filter(None, dict.fromkeys(sentences)))), references


def _describe_data(findings: Findings) -> list[str]:
    model = findings.model
    views = "; ".join(
        f"{name}, {format_count(len(model.features_[name]), 'feature')}"
        for name in findings.used_views
    )
    steps = "; ".join(
        format_note(note)
        for note in findings.notes
        if note.action not in (Action.INFORM, Action.WARN)
    )
    return [
        f"We analysed {format_count(len(findings.cohort.samples), 'sample')} ({views}) with "
        f"omicskit {ok.__version__} and the random seed {model.random_state}.",
        f"Preprocessing was as follows: {steps}." if steps else "",
    ]


def _describe_clustering(findings: Findings) -> list[str]:
    model, k = findings.model, findings.partition.selected
    if findings.is_k_given:
        choice = f"The number of clusters was fixed at {model.n_clusters_}."
    else:
        candidates = model.criterion_.dropna().index.tolist() or [k]
        is_range = len(candidates) > 2 and candidates == [*range(candidates[0], candidates[-1] + 1)]
        listing = (
            f"{candidates[0]} to {candidates[-1]}" if is_range else format_name_list(candidates, 20)
        )
        choice = (
            f"The number of clusters, {k}, was selected from {listing} by the {model.criterion}."
        )
    level = f"The evidence level was '{findings.assessment.level}'"
    level += ", so the partition is exploratory." if findings.is_exploratory else "."
    if findings.is_auto:
        return ["Samples were clustered with Auto.", model.method_text, choice, level]
    method = f"Samples were clustered with {type(model).__name__}{_format_parameters(model)}."
    return [method, choice, _EVIDENCE_TEXT, level]


def _describe_refits(findings: Findings) -> list[str]:
    sentences = []
    if consensus := findings.get_computed("consensus"):
        candidates = consensus.consensus_cdf.columns
        sentences.append(
            f"Stability and consensus matrices (k = {format_name_list(candidates, 20)}) were "
            f"computed from refits on {format_count(findings.n_subsamples, 'random subsample')} "
            f"of {SUBSAMPLE_FRACTION:.0%} of the samples."
        )
    if findings.get_computed("support"):
        sentences.append("The method was refitted on each view alone, and without each view.")
    if comparison := findings.get_computed("comparison"):
        names = format_name_list([type(model).__name__ for model in comparison.models.values()])
        sentences.append(
            f"The partition was compared with those of {names} at the same k by the adjusted "
            "Rand index."
        )
    return sentences


def _format_parameters(model: Method) -> str:
    """Format the method's numeric and boolean parameters. A string may be a path, so is omitted."""
    parameters = [
        f"{name} = {value}"
        for name, value in model.parameters_.items()
        if name not in ("n_clusters", "random_state", "outliers") and isinstance(value, int | float)
    ]
    return f" ({', '.join(parameters)})" if parameters else ""
