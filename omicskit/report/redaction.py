"""Remove sample IDs and dates from a finished page, so that it can be shared.

This is the one place that enforces the rule, whichever note, error, table or chart holds the text.
"""

import html
import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from omicskit.data.cohort import Cohort
from omicskit.data.notes import Note

type Tokens = tuple[str, ...]

# An ID of fewer characters may also be a count in the text, or part of a gene's name.
_MIN_DISTINCTIVE_LENGTH = 5
# An ID is matched by its tokens, so that TCGA-AB-1234 also matches TCGA.AB.1234.01A.
# A proportion such as 0.00123 is one token, so its digits never match a numeric ID.
_TOKEN = re.compile(r"0\.\d+|[^\W_]+")
_MAX_SEPARATOR_LENGTH = 3
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"\b(?:(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d"
    r"|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?"
    rf"|{_MONTH} \d\d?,? (?:19|20)\d\d)(?!\d)",
    re.IGNORECASE,
)
# The template escapes every "<" in text, so a page splits reliably at its tags.
_PAGE_PART = re.compile(
    r'(?P<opening><script type="application/json">)(?P<spec>.*?)(?=</script>)'
    r"|<(script|style|time|cite)\b.*?</\3>|<[^>]*>|(?P<text>[^<]+)",
    re.DOTALL,
)
_VEGA_LITE_SYNTAX_KEYS = {"$schema", "align", "baseline", "field", "orient", "type", "url"}


def collect_private_names(cohort: Cohort, notes: Iterable[Note]) -> set[str]:
    """Return the sample IDs to redact, including those of dropped samples and normal tissue.

    A short number is indistinguishable from a count, and a short ID such as C3 may be a gene.
    These are redacted only inside the column names that a note lists.
    """
    source = cohort.source or cohort
    notes = [*cohort.notes, *notes]
    sample_ids = {str(sample) for note in notes for sample in note.samples}
    for part in filter(None, (source, source.normals)):
        original_ids = part.sample_map.melt()["value"].dropna()
        sample_ids |= {str(sample) for sample in (*part.samples, *original_ids)}
    features = {str(feature) for view in source.views.values() for feature in view.columns}

    short_ids = {
        name for name in sample_ids if len("".join(_split_tokens(name))) < _MIN_DISTINCTIVE_LENGTH
    }
    feature_tokens = {token for name in (*features, *source.views) for token in _split_tokens(name)}
    ambiguous = {name for name in short_ids if feature_tokens.issuperset(_split_tokens(name))}
    if len(ambiguous) > len(sample_ids) / 2:  # no coincidence: the features are named by sample
        ambiguous = set()
    ambiguous |= {name for name in short_ids if len(name) < 2 or not re.search(r"[^\W\d_]", name)}

    matcher = _NameMatcher(ambiguous)
    column_names = {str(name) for note in notes for name in note.features} - features
    return (sample_ids - ambiguous) | {
        name for name in column_names if name not in ambiguous and any(matcher.find_spans(name))
    }


def redact_page(page: str, private_names: Iterable[str]) -> str:
    """Replace private names by [ID n], and dates by [date n], in the text and charts of `page`.

    The numbers follow the order on the page, and keep different names distinct in a chart.
    `<time>` and `<cite>` elements hold the run date and the references, and are not changed.
    """
    matcher = _NameMatcher(private_names)
    placeholders: dict[str, str] = {}

    def get_placeholder(kind: str, value: str) -> str:
        return placeholders.setdefault(value, f"[{kind} {len(placeholders) + 1}]")

    def redact_text(text: str) -> str:
        parts, position = [], 0
        for start, end in matcher.find_spans(text):
            parts += [text[position:start], get_placeholder("ID", text[start:end])]
            position = end
        text = "".join([*parts, text[position:]])
        return _DATE.sub(lambda match: get_placeholder("date", match[0]), text)

    def redact_spec(node: Any) -> Any:
        match node:
            case str() if not re.fullmatch(r"#[0-9a-f]{6}|data:image/.*", node):
                return redact_text(node)
            case list():
                return [redact_spec(item) for item in node]
            case dict():
                return {
                    key: value if key in _VEGA_LITE_SYNTAX_KEYS else redact_spec(value)
                    for key, value in node.items()
                }
        return node

    def redact_part(match: re.Match[str]) -> str:
        if match["spec"]:
            spec = redact_spec(json.loads(match["spec"]))
            return match["opening"] + str(htmlsafe_json_dumps(spec, separators=(",", ":")))
        if match["text"]:
            return html.escape(redact_text(html.unescape(match["text"])), quote=False)
        return match[0]

    return _PAGE_PART.sub(redact_part, page)


class _NameMatcher:
    """Find names in text, in time that does not depend on the number of names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {tokens for name in names if (tokens := _split_tokens(name))}
        self._first_tokens = {tokens[0] for tokens in self._names}
        self._lengths = sorted({len(tokens) for tokens in self._names}, reverse=True)

    def find_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each name in `text`, preferring the longest."""
        matches = list(_TOKEN.finditer(text))
        tokens = tuple(_normalise_token(match[0]) for match in matches)
        next_index = 0
        for index, token in enumerate(tokens):
            if index < next_index or token not in self._first_tokens:
                continue
            for length in self._lengths:
                window = matches[index : index + length]
                gaps = (right.start() - left.end() for left, right in pairwise(window))
                is_contiguous = max(gaps, default=0) <= _MAX_SEPARATOR_LENGTH
                if is_contiguous and tokens[index : index + length] in self._names:
                    yield window[0].start(), window[-1].end()
                    next_index = index + len(window)
                    break


def _split_tokens(name: str) -> Tokens:
    return tuple(_normalise_token(token) for token in _TOKEN.findall(name))


def _normalise_token(token: str) -> str:
    """Ignore case, except in plain words, and the X that R puts before a leading digit."""
    if token.isalpha():
        return token
    token = token.casefold()
    return token[1:] if token[0] == "x" and token[1].isdigit() else token
