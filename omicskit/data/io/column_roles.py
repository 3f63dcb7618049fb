"""Classify a table's columns as labels, samples, features, annotation or clinical variables.

The patterns are RE2, matched against whole headings by `match_all`.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicskit.data.io.header import Row
from omicskit.data.io.number_parsing import classify_cells, match_all
from omicskit.data.sample_ids import BARCODE, compute_id_keys, is_row_counter

IDENTIFIER = re.compile(
    r"(sample|patient|subject|case|gene|probe|feature|transcript|locus|ilmn)?[ ._]?(id|ids|name)"
    r"|(sample|patient|subject|case)([ ._]?(no\.?|nr|number))?|pid|[a-z]+[ ._]id"
    r"|entrez.*|.*symbol|ensembl.*|gene|probe|id_ref|index|unnamed: 0|#|no\.?|row",
    re.IGNORECASE,
)
_FEATURES_NAMED_LIKE_IDENTIFIERS = ("IDS", "NO")  # a gene, and nitric oxide
_ANNOTATION = (
    r"((gene|transcript|exon|effective|chrom|genomic)[ ._]?)?"
    r"(chr|chrom|chromosome|start|end|stop|strand|length|width|pos|position|coordinate|mapinfo"
    r"|cytoband|description|annotation|biotype|type|gc|gc[ ._]content)([ ._]position)?"
)
# Matched against the words of a heading, as `split_words` separates them.
_TEST_STATISTIC = (
    r"(.* )?(mean|median|average|avg|variance|stdev|log ?(2|10)? ?fc|fold|lfc|[pq] ?val(ue)?s?"
    r"|p ?adj|fdr|detection)( .*)?"
)
_STATISTIC = (
    rf"{_TEST_STATISTIC}|(.* )?(ave|std|cv|min|max|total|sum|num|number|log ?2? ?cpm|fc|stat|score"
    r"|prob|probability|length|peptides?|psms?|sequences|spectra|coverage|weight|mass|mw|charge"
    r"|m ?z|rt|retention|ccs|kda|reference|unique|missing|entrez|taxid|pubchem|foldchange)( .*)?"
)
_UNIT = r"((in ?)?(days?|weeks?|months?|mos?|years?|yrs?))"
_ENDPOINT = r"(os|dss|css|dfs|dfi|pfs|pfi|rfs|dmfs|(\w+ ){0,3}\w*survival|surv|fu|follow ?up|death)"
_ENDPOINT_FIELD = rf"(time|duration|event|status|stat|ind|indicator|cens|censor|censored|{_UNIT})"
_OUTCOME = (
    rf"{_ENDPOINT}( ?{_ENDPOINT_FIELD})*|(efs|ttp|relapse|recurrence|progression|vital|patient)"
    rf"( ?{_ENDPOINT_FIELD})+|({_UNIT}|time) ?to .+|(time|{_UNIT}) {_ENDPOINT}|time( ?{_UNIT})?"
    r"|days|months|years|event|status|dead|died|deceased|alive|censor|censored|censoring|outcome|relapse"
    r"|recurrence|progression|response|responder"
)
_COVARIATE = (
    rf"age( at .*| ?{_UNIT}| group)?|sex|gender|race|ethnicity|bmi|smoking( status)?|smoker"
    r"|(batch|plate|plex|run|injection)( ?(id|no|number|order))?|order|site|cent(er|re)|cohort"
    r"|(\w+ )*(stage|grade|subtype)|labels?|class(es)?|clusters?|groups?|condition|diagnosis"
    r"|treatment|arm|visit|time ?point|(tumou?r )?purity|rin|ecog|karnofsky|kps|risk( ?score)?"
)
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_MAX_SCALE_RATIO = 30  # between a sample's values and those of the nearest other sample
_MAX_INSPECTED_FEATURES = 2000
_MIN_DISTRIBUTION_SIZE = 8  # values needed to compare distributions


class ColumnRoles(NamedTuple):
    """The columns that label the rows, best first; those of values; and whether those are text."""

    labels: list[int]
    values: list[int]
    is_text: bool = False


def split_words(heading: object) -> str:
    """Separate a heading's words by single spaces: `NumberPSM` becomes `number psm`."""
    return _WORD_BOUNDARY.sub(" ", str(heading)).strip().lower()


def get_name_shape(name: str) -> str:
    """Replace each number by 0, so that P01 and P2 have one shape."""
    return re.sub(r"\d+", "0", name)


def classify_columns(header: Row, head: list[Row]) -> ColumnRoles:
    """Tell the label columns from the value columns, by their headings and first rows."""
    numbers, words = classify_cells(head)
    number_counts = numbers.sum(axis=0)
    is_text = (2 * number_counts < len(head)) & (words.sum(axis=0) > number_counts)
    is_annotation = match_all(header, _ANNOTATION)
    is_label = is_annotation.copy()
    is_used = np.array([bool(heading) for heading in header]) | (numbers | words).any(axis=0)
    used = np.flatnonzero(is_used)
    first = used[0]

    def get_column(index: int) -> list[str]:
        return [row[index] for row in head]

    def has_fractions(index: int) -> bool:
        return any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in get_column(index))

    def is_repetitive(index: int) -> bool:
        return 2 * len(set(get_column(index))) <= len(head)

    for index in np.flatnonzero(match_all(header, IDENTIFIER.pattern)).tolist():
        is_feature = header[index] in _FEATURES_NAMED_LIKE_IDENTIFIERS or has_fractions(index)
        is_label[index] |= index == first or not is_feature
    # Integers may be IDs, unless they are headed like the next columns: P01, P02, P03.
    is_in_series = len({get_name_shape(header[index]) for index in used[:3]}) == 1
    is_measurement = has_fractions(first) or is_repetitive(first) or is_in_series
    is_label[first] |= is_text[first] or not header[first] or not is_measurement

    others = used[~is_label[used]]
    has_text_values = bool(2 * is_text[others].sum() > len(others) and is_text[others[-1]])
    is_value = is_used & ~is_label & (has_text_values | ~is_text)
    labels = sorted(
        np.flatnonzero(is_used & ~is_value).tolist(),
        key=lambda index: (
            is_annotation[index] or is_repetitive(index),
            is_row_counter(get_column(index)),
        ),
    )
    return ColumnRoles(labels, np.flatnonzero(is_value).tolist(), has_text_values)


def count_label_rows(head: list[Row]) -> int:
    """Count the rows of words, such as each sample's class, above the rows of numbers."""
    step = len(head[0]) // _MAX_INSPECTED_FEATURES + 1
    numbers, words = classify_cells([row[::step] for row in head])
    half = len(head) // 2
    is_numeric = (2 * numbers[half:].sum(axis=0) > len(head) - half) & (
        np.arange(numbers.shape[1]) > 0
    )
    is_label_row = words[:, is_numeric].sum(axis=1) > numbers[:, is_numeric].sum(axis=1)
    if is_numeric.sum() < 2 or not is_label_row[:half].any():
        return 0
    # Numeric labels, such as a batch, may stand between rows of words.
    row_count = int(np.flatnonzero(is_label_row[:half])[-1]) + 1
    is_clinical = _match_words([row[0] for row in head[:row_count]], f"{_OUTCOME}|{_COVARIATE}")
    return row_count if (is_label_row[:row_count] | is_clinical).all() else 0


def find_annotation_columns(view: pd.DataFrame, sample_keys: set[str]) -> np.ndarray:
    """Return which of a file's numeric columns, the rows of `view`, annotate the features.

    Such a column is not in `sample_keys`, the IDs of the other tables. It is headed as a
    statistic, or else it is named unlike the other columns and its values differ from theirs.
    """
    header = view.index.astype(str)
    shapes = list(map(get_name_shape, header))
    shape_counts = Counter(shapes)
    is_unknown = np.array([key not in sample_keys for key in compute_id_keys(header)])
    is_unknown &= [not BARCODE.fullmatch(name) for name in header]
    is_irregular = is_unknown & [shape_counts[shape] == 1 for shape in shapes]
    is_statistic = is_unknown & _match_words(header, _STATISTIC)
    is_annotation = is_statistic & is_irregular
    # In a series of headings, the word may name a treatment (P1_RT) or the quantity (S1_score).
    if 0 < 2 * (is_statistic & ~is_irregular).sum() < len(header):
        is_annotation |= is_statistic & (
            _match_words(header, _TEST_STATISTIC) | _find_outlying_rows(view, ~is_statistic)
        )
    if (is_suspect := is_irregular & ~is_annotation).any():
        is_reference = ~is_irregular & ~is_annotation
        if not is_reference.any():  # names such as those of cell lines
            is_reference = is_suspect
        is_annotation |= is_suspect & _find_outlying_rows(view, is_reference)
    # Words at either end of a run of numbered IDs.
    is_numbered = np.array(header.str.contains(r"\d"), bool) & ~is_annotation
    is_one_run = is_numbered.any() and np.ptp(is_numbered.nonzero()) < is_numbered.sum()
    if is_one_run and 2 * (is_numbered & ~is_irregular).sum() > (~is_annotation).sum():
        is_annotation |= is_irregular & ~is_numbered
    # Among many statistics, a few more unpatterned names are no evidence of samples.
    if 3 * is_annotation.sum() > len(header) and is_irregular[~is_annotation].all():
        is_annotation[:] = True
    return np.asarray(is_annotation)


def _find_outlying_rows(view: pd.DataFrame, is_reference: np.ndarray) -> np.ndarray:
    """Return which rows differ in scale or in integrality from the reference rows."""
    values = view.iloc[:, :: view.shape[1] // _MAX_INSPECTED_FEATURES + 1].to_numpy()
    if values.dtype == object:
        return np.zeros(len(view), bool)
    magnitudes = pd.DataFrame(np.where((values == 0) | np.isinf(values), np.nan, np.abs(values)))
    scales = magnitudes.median(axis=1)
    reference_scales = scales[is_reference].dropna()
    low, high = reference_scales.quantile(0.25), reference_scales.quantile(0.75)
    is_outlier = (scales < low / _MAX_SCALE_RATIO) | (scales > high * _MAX_SCALE_RATIO)
    fractional = (magnitudes % 1 > 0).sum(axis=1) / magnitudes.count(axis=1)
    if values.shape[1] >= _MIN_DISTRIBUTION_SIZE:
        is_outlier |= (fractional - fractional[is_reference].median()).abs() > 0.8
    return is_outlier.to_numpy(bool)


@lru_cache(maxsize=10_000)
def is_outcome_name(name: object) -> bool:
    """Return whether a name is that of a survival time, an event or another outcome."""
    return isinstance(name, str) and bool(re.fullmatch(_OUTCOME, split_words(name)))


def find_clinical_columns(view_name: str, view: pd.DataFrame) -> np.ndarray:
    """Return which columns of `view` are clinical variables that stand among its features.

    Outcomes always are. Covariates are not, if the view itself consists of clinical variables.
    """
    is_clinical = _match_words(view.columns, f"{_OUTCOME}|{_COVARIATE}")
    if 2 * is_clinical.sum() > len(is_clinical) or re.search(r"(?i)clin|pheno", str(view_name)):
        return _match_words(view.columns, _OUTCOME)
    return np.asarray(is_clinical | _find_integer_margins(view, is_clinical))


def _find_integer_margins(view: pd.DataFrame, is_clinical: np.ndarray) -> np.ndarray:
    """Return the columns of integers at either end of a view that has none elsewhere."""
    margin = min(view.shape[1] // 5, 50)
    is_margin = np.zeros(view.shape[1], bool)
    values = view.to_numpy()
    if values.dtype == object or len(view) < _MIN_DISTRIBUTION_SIZE or not margin:
        return is_margin

    def find_integer_columns(columns: slice) -> np.ndarray:
        block = values[:_MAX_INSPECTED_FEATURES, columns]
        varies = np.fmax.reduce(block) > np.fmin.reduce(block)
        is_observed = 2 * np.isnan(block).sum(axis=0) < len(block)
        return np.asarray(~(block % 1 > 0).any(axis=0) & varies & is_observed)

    step = view.shape[1] // _MAX_INSPECTED_FEATURES + 1
    if not find_integer_columns(slice(margin, -margin, step)).any():
        for columns in (slice(margin), slice(-1, -margin - 1, -1)):
            is_integer = find_integer_columns(columns) | is_clinical[columns]
            is_margin[columns] = np.logical_and.accumulate(is_integer)
    return is_margin


def _match_words(names: Sequence[str] | pd.Index, pattern: str) -> np.ndarray:
    """Match `pattern` against the words of each name."""
    texts = list(map(str, names.tolist() if isinstance(names, pd.Index) else names))
    # Probe and gene IDs, which are the bulk of a wide table, need no splitting.
    indices = np.flatnonzero(~match_all(texts, r"[a-z]*\d{3,}(\.\d+)?"))
    matches = np.zeros(len(texts), bool)
    matches[indices] = match_all([split_words(texts[index]) for index in indices], pattern)
    return matches
