"""Read the tissue of each specimen from a sample sheet or a clinical table."""

import re

import pandas as pd

from omicskit.data.sample_ids import (
    Specimen,
    are_barcodes,
    compute_key_set,
    find_id_column,
    match_id_spelling,
)

TISSUE_HEADING = re.compile(
    r"(.*\.)?((sample|tissue|specimen)[ ._]?(type|class)|tumou?r[ ._/]?(or[ ._])?normal)",
    re.IGNORECASE,
)
# These may also distinguish cases from controls, whom a study of another disease clusters.
_AMBIGUOUS_HEADING = re.compile(r"tissue|type|condition", re.IGNORECASE)
# "Normal-like" is a subtype of breast tumour, and a leukaemia may have a normal karyotype.
_NORMAL = re.compile(
    r"(?<!ab)normal(?!.?(?:like|karyo|i[sz]ed))|adjacent|healthy|uninvolved"
    r"|(non|para|peri).?(tumou?r|cancer|malignant|neoplas)|^nt?$|(?<![a-z])(nat|adj)(?![a-z])",
    re.IGNORECASE,
)
_NORMAL_BESIDE_TUMOUR = re.compile(r"benign|blood|control|ctrl|germline|pbmc", re.IGNORECASE)
# The first match wins.
_TUMOUR_TYPES = {
    "metastasis": re.compile(r"(?<!non.)metasta|^mets?$", re.IGNORECASE),
    "recurrence": re.compile(r"recurren|relapse", re.IGNORECASE),
    "primary": re.compile(r"primary|^tp$", re.IGNORECASE),
    "tumour": re.compile(r"tumou?r|cancer|carcinoma|malignant|^t$", re.IGNORECASE),
}
# The order in which a patient's specimens are preferred. "" is an unrecognised description.
TISSUE_PRIORITY = ("primary", "tumour", "recurrence", "metastasis", "", "normal")


def classify_tissue(description: object) -> str:
    """Return the member of `TISSUE_PRIORITY` that a description names."""
    if not isinstance(description, str):
        return ""
    if _NORMAL.search(description):
        return "normal"
    return next((name for name, words in _TUMOUR_TYPES.items() if words.search(description)), "")


def classify_rows(table: pd.DataFrame, *, is_sample_sheet: bool) -> list[str]:
    """Return the tissue of each row, from the columns that describe it.

    A column with another heading than `TISSUE_HEADING` must name both tumours and normals.
    """
    tissues = [""] * len(table)
    for index, heading in enumerate(map(str, table.columns)):
        is_ambiguous = bool(_AMBIGUOUS_HEADING.fullmatch(heading))
        is_trusted = TISSUE_HEADING.fullmatch(heading) or (is_sample_sheet and is_ambiguous)
        if not (is_trusted or is_ambiguous or is_sample_sheet):
            continue
        column = table.iloc[:, index].tolist()
        classes = {value: classify_tissue(value) for value in set(column)}
        if has_tumour := not _TUMOUR_TYPES.keys().isdisjoint(classes.values()):
            classes |= dict.fromkeys(
                filter(_NORMAL_BESIDE_TUMOUR.fullmatch, map(str, classes)), "normal"
            )
        if is_trusted or (has_tumour and "normal" in classes.values()):
            tissues = [
                max(previous, classes[value], key=_get_specificity)
                for previous, value in zip(tissues, column, strict=True)
            ]
    return tissues


def _get_specificity(tissue: str) -> int:
    return {"": 0, "tumour": 1, "normal": 3}.get(tissue, 2)


def set_tissue(specimen: Specimen, tissue: str) -> Specimen:
    """Return the specimen with a member of `TISSUE_PRIORITY` recorded in it."""
    if tissue == "normal" and specimen.tissue == "tumour":
        return specimen._replace(tissue="normal")
    if tissue in ("primary", "recurrence", "metastasis"):
        return specimen._replace(tumour_type=tissue)
    return specimen


def annotate_specimens(
    ids: pd.Index, specimens: list[Specimen], table: pd.DataFrame, *, is_sample_sheet: bool = False
) -> list[Specimen]:
    """Record in `specimens` the tissues that `table` gives for their `ids` in any one column."""
    tissues = classify_rows(table, is_sample_sheet=is_sample_sheet)
    if not any(tissues) or are_barcodes(ids):
        return specimens
    if (id_column := find_id_column(table, compute_key_set(ids))) is None:
        return specimens
    row_ids = match_id_spelling(table.iloc[:, id_column].tolist(), ids.unique().tolist())
    by_id = pd.Series(tissues, row_ids).groupby(level=0, sort=False)
    # An ID with several tissues names a patient, not a specimen.
    tissue_by_id = by_id.first()[by_id.nunique() == 1].to_dict()
    return [
        set_tissue(specimen, tissue_by_id.get(label, ""))
        for label, specimen in zip(ids, specimens, strict=True)
    ]
