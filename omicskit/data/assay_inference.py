"""Infer a view's assay from its name, its feature names and its values.

A name counts only where the values agree with it. Where the evidence is ambiguous, the result
is the assay whose preprocessing removes the least: a logarithm without size factors, or nothing.
"""

import re

import pandas as pd

from omicskit.data.kinds import DISCRETE_KINDS, infer_kind
from omicskit.data.validation import PREPARED_BY, check_assay, check_kind
from omicskit.data.value_profile import MAX_LOG, MIN_GLOBAL_PROFILE_FEATURES, ValueProfile

MAX_GRADE = 10  # integers that never exceed this are grades or mutations, not reads
MAX_MUTATION_RATE = 0.25
# These assays are never transformed, whatever the range of their values.
_UNTRANSFORMED_ASSAYS = ("mutation", "copy_number", "methylation")
_COUNTABLE_ASSAYS = ("read_counts", "relative_abundance", "mutation")
_QUANTITATIVE_ASSAYS = ("expression", "intensity", "relative_abundance", "concentration")

# Each pattern matches the start of a word of the view's name. The first match wins.
_VIEW_NAME_PATTERNS = {
    "mutation": r"mut|snv|variant|maf\b",
    "copy_number": r"copy|s?cn[av]|cn\b|gistic",
    "methylation": r"(dna)?meth(yl|\b)|dnam\b|cpg",
    "concentration": r"cytokine|chemokine|elisa|luminex|conc(entration|\b)|hormone",
    "score": r"ihc|h?scores?\b|stain",
    "intensity": r"prot(e(?!in coding)|\b)|phospho|peptid|acetyl|metab(ol|\b)|lipid"
    r"|peak area|lfq|intensit",
    "relative_abundance": r"tax(a|on)|species|genus|genera\b|z?otus?\b|asv|microb|16s|metagenom",
    "expression": r"(micro|[a-z]{0,3})rna|expr|transcript|gex\b|tpm|[fr]pkm|mir\b",
}
_FEATURE_NAME_PATTERNS = {
    "methylation": r"cg\d{8}",
    "relative_abundance": r"(?i:[kdpcofgs]__|(z?otu|asv)[-_. ]?\d+$)",
    "expression": r"ENS[A-Z]*[GT]\d{11}|(hsa|mmu)[-._](?i:mir|let)|MIMAT\d",
    "intensity": r"[OPQ]\d[A-Z\d]{3}\d\b|[NX]P_\d{6}|HMDB\d"
    # The names of compounds have lower-case chemical suffixes, which gene symbols lack.
    r"|.*[a-z]{2}(ate|ine|ose|ol|one|ide|[ ._]acid)\b",
    "concentration": r"(?i:(IL|IFN|TNF|TGF|MCP|MIP|CX?CL|IP)[-_. ]?"
    r"([\dαβγ]|[abg]\b|alpha|beta|gamma)|G?M?[-_. ]?CSF|VEGF|eotaxin|rantes)",
}
_MAX_MATCHED_NAMES = 200


def classify_view(
    name: str, view: pd.DataFrame, kind: str | None, assay: str | None
) -> tuple[str, str]:
    """Return the view's kind and assay: each is checked if declared, and inferred otherwise."""
    is_prepared = PREPARED_BY in view.attrs
    if is_prepared:
        kind, assay = None if kind == "count" else kind, assay or "normalised"
    elif assay:
        check_assay(name, view, assay)
    if kind:
        check_kind(name, view, kind)
        return kind, assay or infer_assay(name, view, kind, is_kind_declared=True)

    kind = infer_kind(view)
    assay = assay or infer_assay(name, view, kind)
    if view.to_numpy().dtype == object or is_prepared:
        return kind, assay
    if kind == "count":
        return kind if assay in _COUNTABLE_ASSAYS else "continuous", assay
    if kind == "categorical" and assay == "read_counts":
        return "count", assay
    return "continuous" if kind == "categorical" and assay in _QUANTITATIVE_ASSAYS else kind, assay


def infer_assay(name: str, view: pd.DataFrame, kind: str, is_kind_declared: bool = False) -> str:
    """Infer which of `ASSAYS` produced a view of the given kind."""
    hint = _match_names(name, view.columns)
    if kind in DISCRETE_KINDS:
        return hint if hint in _UNTRANSFORMED_ASSAYS else _infer_discrete_assay(view, kind)
    profile = ValueProfile(view)
    if hint in _UNTRANSFORMED_ASSAYS and profile.maximum <= 1000:  # larger values are coverage
        return hint
    if profile.is_signed():
        return "normalised"
    if hint == "score" and profile.maximum <= 300:
        return hint
    if profile.is_composition() and hint != "expression":
        return "relative_abundance"
    if hint is None and profile.is_absolute_copy_number():
        return "copy_number"
    if kind == "count":
        return _infer_integer_assay(profile, hint, is_kind_declared)
    if profile.is_linear() or (hint and profile.maximum > 100):
        return _infer_linear_assay(profile, hint)
    return _infer_bounded_assay(profile, hint)


def _match_names(view_name: str, features: pd.Index) -> str | None:
    """Return the assay that the view's name suggests, or else most of its feature names."""
    words = re.sub(r"[\W_]+", " ", str(view_name).lower())
    for assay, pattern in _VIEW_NAME_PATTERNS.items():
        if re.search(rf"\b(?:{pattern})", words):
            return assay
    if features.dtype.kind != "O":
        return None
    names = list(map(str, features[:: len(features) // _MAX_MATCHED_NAMES + 1].tolist()))
    for assay, pattern in _FEATURE_NAME_PATTERNS.items():
        if 2 * len(list(filter(re.compile(pattern).match, names))) > len(names):
            return assay
    return None


def _infer_discrete_assay(view: pd.DataFrame, kind: str) -> str:
    if view.to_numpy().dtype == object:
        return "score"
    profile = ValueProfile(view)
    if kind == "binary":
        return "mutation" if 1 - profile.zero_fraction < MAX_MUTATION_RATE else "score"
    return "copy_number" if -2 <= profile.minimum < 0 < profile.maximum <= 2 else "score"


def _infer_integer_assay(profile: ValueProfile, hint: str | None, is_declared: bool) -> str:
    """Distinguish counts from scores and rounded measurements."""
    if hint == "relative_abundance":
        return hint
    if profile.maximum <= MAX_GRADE and hint != "expression":
        return "score"
    if is_declared:
        return "read_counts"
    if hint == "concentration":
        return hint
    if hint != "expression" and profile.is_peak_area():
        return "intensity"
    if profile.is_underdispersed():
        return _infer_linear_assay(profile, hint) if profile.is_linear() else "score"
    if hint != "expression" and profile.is_bounded_score():
        return "score"
    # Spectral counts include many ones and twos, which rounded intensities do not.
    if hint == "intensity" and profile.get_quantile(0.05) > 2:
        return _infer_linear_assay(profile, hint)
    return "read_counts"


def _infer_linear_assay(profile: ValueProfile, hint: str | None) -> str:
    """Distinguish the assays that report unlogged abundances."""
    if hint in ("relative_abundance", "concentration"):
        return hint
    is_global_profile = profile.feature_count >= MIN_GLOBAL_PROFILE_FEATURES
    if hint != "expression" and profile.is_peak_area():
        return "intensity"
    if hint == "intensity":
        return hint if is_global_profile else "concentration"
    if profile.has_total(1e6):
        return "expression"
    if hint is None and not is_global_profile:
        return "concentration"
    # Sequencing reports 0 for a scarce feature, and never a missing value.
    if hint is None and (profile.missing_fraction > 0.01 or profile.has_dropout()):
        return "intensity"
    # RSEM and Salmon give an integer wherever no read is shared between genes.
    return "read_counts" if 0.3 < profile.integer_fraction < 1 else "expression"


def _infer_bounded_assay(profile: ValueProfile, hint: str | None) -> str:
    """Distinguish the assays whose values are logged, or bounded by 1, 100 or 300."""
    if hint in ("relative_abundance", "concentration") and profile.maximum > MAX_LOG:
        return hint
    if profile.maximum > MAX_LOG:
        return "score" if profile.minimum >= 0 and profile.maximum <= 300 else "normalised"
    if hint is None and 0.8 < profile.maximum <= 1 and profile.zero_fraction < 0.5:
        return "methylation"
    has_gaps = profile.zero_fraction + profile.missing_fraction > 0
    if hint in (None, "intensity") and has_gaps and profile.is_log_intensity():
        return "intensity"
    return "normalised"
