"""Parse sample IDs, match their spellings, and find the column that holds them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from omicskit.errors import InputError, format_name_list

BARCODE = re.compile(
    r"TCGA[-._ ]?([A-Z0-9]{2})[-._ ]?([A-Z0-9]{4})(?:[-._ ]?(\d\d)(.*)|[-._ ].*)?", re.IGNORECASE
)
ID_HEADING = re.compile(r"id$|\bid\b|patient|sample|barcode|subject|case", re.IGNORECASE)
ROW_NUMBER_HEADING = re.compile(
    r"|index|unnamed: 0|\.\.\.1|#|[nx]|(s\.? ?)?(no|nr)\.?|num(ber)?|serial|row.*", re.IGNORECASE
)
MAX_COMPARED_IDS = 50_000  # enough to tell whether two axes share labels

_PUNCTUATION = re.compile(r"[\W_]")
_TOKEN = re.compile(r"[^\W\d_]+|[1-9]\d*|0(?!\d)")  # a word, or a number without leading zeros
_ALIGNMENT_SUFFIX = re.compile(
    r"([._]?Aligned\..*|([._](sort|sorted|markdup|dedup|rmdup))*)\.[bs]am$", re.IGNORECASE
)
_RUN_SUFFIX = re.compile(r"(\.(raw|d|dia|mzx?ml|wiff2?|htrms))+$", re.IGNORECASE)
# A table's extension, or the decimal point that a spreadsheet added to an integer ID.
_IGNORED_SUFFIX = re.compile(r"\.(tsv|txt|csv)(\.gz)?$|(?<=\d)\.0$")
_ASSAY = (
    r"(?:m|mi)?rna(?:.?seq)?|dna|expr(?:ession)?|gex|prot(?:ein|eome|eomics)?|phospho|rppa"
    r"|meth(?:yl|ylation)?|epic|metab(?:olome|olomics)?|lipids?|w[egx]s|cn[av]|atac|16s"
)
# RNA_1 and PROT_1 may be two separate numberings, so a letter must follow a prefix.
_ASSAY_TAG = re.compile(rf"[-._ ](?:{_ASSAY})$|^(?:{_ASSAY})[-._ ](?=.*[a-z])", re.IGNORECASE)
_SOLID_NORMAL_CODE = 11
_TUMOUR_TYPES = {2: "recurrence", 4: "recurrence", 6: "metastasis", 7: "metastasis"}


class Specimen(NamedTuple):
    """The patient and tissue that one row of a view measures.

    `rank` orders a patient's specimens, best first. `tumour_type` is "primary", "recurrence",
    "metastasis", or "" if unknown.
    """

    patient: Any
    tissue: str = "tumour"
    rank: tuple[Any, ...] = ()
    tumour_type: str = ""


def parse_specimen(label: Hashable) -> Specimen:
    """Parse a TCGA barcode in any spelling. Any other ID is only stripped of whitespace."""
    if not isinstance(label, str):
        return Specimen(label)
    if not (match := BARCODE.fullmatch(label := label.strip())):
        return Specimen(label)
    site, participant, sample_type, _ = match.groups()
    code = int(sample_type or 1)
    tissue = "tumour" if code < 10 else "normal" if code < 20 else "control"
    rank = (code != _SOLID_NORMAL_CODE, code, _PUNCTUATION.sub("", label).upper())
    tumour_type = _TUMOUR_TYPES.get(code, "primary") if sample_type and code < 10 else ""
    return Specimen(f"TCGA-{site}-{participant}".upper(), tissue, rank, tumour_type)


def are_barcodes(labels: Collection[Hashable]) -> bool:
    """Return whether most labels are TCGA barcodes."""
    return 2 * sum(bool(BARCODE.fullmatch(str(label))) for label in labels) > len(labels)


def strip_file_paths(labels: Collection[str]) -> list[str]:
    """Reduce the paths of alignments and mass-spectrometry runs to sample names.

    `aligned/S1.sorted.bam` becomes S1. So does `S1/Aligned.bam`, if all files have one name.
    """
    # P1.d is a run only if every other label is one too.
    suffix = _RUN_SUFFIX if all(map(_RUN_SUFFIX.search, labels)) else _ALIGNMENT_SUFFIX
    if suffix is _ALIGNMENT_SUFFIX and not any(label[-2:].lower() == "am" for label in labels):
        return list(labels)
    stems = [suffix.sub("", label) for label in labels]
    paths = [
        [label] if stem == label else re.split(r"[/\\]", stem.rstrip("/\\") or label)
        for label, stem in zip(labels, stems, strict=True)
    ]
    have_one_name = len(paths) > 1 and len({path[-1] for path in paths}) == 1
    return [path[-2] if have_one_name and len(path) > 1 else path[-1] for path in paths]


def strip_assay_tag(label: str) -> str:
    """Remove a prefix or suffix that names an assay: `P01_rna` becomes `P01`."""
    return _ASSAY_TAG.sub("", label)


def compute_id_keys(labels: Iterable[Hashable]) -> list[str]:
    """Return a key for each ID that is the same for all of its spellings.

    Keys ignore case, punctuation, leading zeros, R's leading X, and an assay's tag.
    """
    keys = strip_file_paths([str(parse_specimen(label).patient) for label in labels])
    keys = [key.casefold() for key in keys]
    keys = [key if key.isalnum() else strip_assay_tag(_IGNORED_SUFFIX.sub("", key)) for key in keys]
    keys = [key if key.isascii() else unicodedata.normalize("NFKC", key) for key in keys]
    # R prefixes every leading digit with X, so if a leading digit remains, any X is original.
    if not any(key[:1].isdigit() for key in keys):
        keys = [key[1:] if key[:1] == "x" and key[1:2].isdigit() else key for key in keys]
    # A trailing sign distinguishes samples, as in CD4+ and CD4-.
    return [".".join(_TOKEN.findall(key)) + "." * (not key[-1:].isalnum()) for key in keys]


def compute_key_set(labels: Iterable[Hashable]) -> set[str]:
    """Return the keys of the first `MAX_COMPARED_IDS` labels that are not missing."""
    return set(compute_id_keys(pd.Index(labels)[:MAX_COMPARED_IDS].dropna())) - {"."}


def match_id_spelling(labels: Collection[Any], reference_ids: Collection[Any]) -> list[Any]:
    """Respell each label as in `reference_ids`, where its key is unique on both sides."""
    exact_ids = set(reference_ids)
    if not exact_ids or exact_ids.issuperset(labels):
        return list(labels)
    distinct = list(dict.fromkeys(labels))
    keys, reference_keys = compute_id_keys(distinct), compute_id_keys(reference_ids)
    counts, reference_counts = Counter(keys), Counter(reference_keys)
    spellings = dict(zip(reference_keys, reference_ids, strict=True))
    renamed = {
        label: spellings[key]
        for label, key in zip(distinct, keys, strict=True)
        if label not in exact_ids and counts[key] == reference_counts[key] == 1
    }
    return [renamed.get(label, label) for label in labels]


class NoSharedIdError(InputError):
    """Tables cannot be joined. The message shows the first IDs of each."""

    def __init__(self, ids: Mapping[str, Collection[Any]], python_remedy: str = "") -> None:
        examples = "; ".join(f"{name} has {format_name_list(ids[name], 3)}" for name in ids)
        remedy = "If these name the same patients, map them with"
        super().__init__(
            f"The tables have no sample ID in common: {examples}.",
            python=f"{remedy} ok.read(..., sample_sheet=). {python_remedy}",
            command=f"{remedy} --sample-sheet.",
        )


def is_row_counter(column: Collection[Any]) -> bool:
    """Return whether the values are 0, 1, 2, ... or 1, 2, 3, ..."""
    expected = [str(number) for number in range(len(column) + 1)]
    return list(map(str, column)) in (expected[:-1], expected[1:])


def find_id_candidates(table: pd.DataFrame) -> list[int]:
    """Return the indices of all columns, except row numbers beside a column headed as IDs."""
    headings = [str(heading) for heading in table.columns]
    counters = {
        index
        for index, heading in enumerate(headings)
        if ROW_NUMBER_HEADING.fullmatch(heading) and is_row_counter(table.iloc[:, index])
    }
    has_id_column = counters and any(
        ID_HEADING.search(heading) and table.iloc[:, index].is_unique
        for index, heading in enumerate(headings)
    )
    return [index for index in range(len(headings)) if not (has_id_column and index in counters)]


def find_id_column(table: pd.DataFrame, sample_keys: set[str]) -> int | None:
    """Return the index of the column that matches the most of `sample_keys`, if any does."""
    scores: dict[int, tuple[float, float]] = {}
    integer_columns = {}
    for index in find_id_candidates(table) if sample_keys else ():
        column = table.iloc[:, index]
        labels = column[column.astype(object) != ""].dropna().drop_duplicates()
        keys = compute_key_set(labels)
        if not (score := float(len(keys & sample_keys))):
            continue
        # Ages, stages and row numbers match numbered samples by chance.
        if all(map(str.isdigit, keys)):
            if not ID_HEADING.search(str(column.name)):
                score *= 0.1 if 2 * score > min(len(table), len(sample_keys)) else 0
                if column.is_unique:
                    integer_columns[index] = compute_id_keys(column)
            elif is_row_counter(column):
                score *= 0.25
        if score:
            # Of two columns of barcodes, prefer the specimens' to the patients'.
            scores[index] = score, len(labels) / len(keys)
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    for index, keys_in_order in integer_columns.items() if best in integer_columns else ():
        is_tied = index in scores and scores[index][0] > 0.9 * scores[best][0]
        if is_tied and keys_in_order != integer_columns[best]:
            first, second = (str(table.columns[column]) for column in (best, index))
            raise InputError(
                f"Cannot determine whether column {first!r} or {second!r} holds the sample IDs, "
                "because both match. Rename the correct one to 'id'."
            )
    return best
