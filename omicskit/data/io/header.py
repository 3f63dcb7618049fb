"""Find the header among a table's first rows, below any titles and comments."""

import re

from omicskit.data.io.number_parsing import is_number, is_word

type Row = list[str]

_CORNER_HEADING = re.compile(
    r"(patient|sample|subject|case|gene|probe)?[ ._]?(id)?|.*[ .]ref", re.IGNORECASE
)
_MAX_INSPECTED_COLUMNS = 200
_MAX_INSPECTED_ROWS = 50


def is_comment(row: Row) -> bool:
    """Return whether the row starts with `#` or `!`. A lone `#` heads row numbers."""
    return row[0].startswith(("#", "!")) and row[0] != "#"


def measure_width(row: Row) -> int:
    """Return the number of cells up to the last one that is not empty."""
    return next((len(row) - offset for offset, cell in enumerate(reversed(row)) if cell), 0)


def find_header_row(rows: list[Row], line_numbers: list[int]) -> int:
    """Return the index of the first row that is about as full as the rows below it."""
    cell_counts = [len(row) - row.count("") for row in rows]
    candidates = [index for index, row in enumerate(rows) if not is_comment(row)]
    body = [rows[index] for index in candidates[len(candidates) // 2 :]][-_MAX_INSPECTED_ROWS:]
    typical_count = sorted(cell_counts[index] for index in candidates)[len(candidates) * 9 // 10]
    numeric_columns = [
        column
        for column in range(min(max(map(len, body)), _MAX_INSPECTED_COLUMNS))
        if 2 * sum(is_number(row[column]) for row in body if column < len(row)) > len(body)
    ]

    def has_words_above_numbers(index: int) -> bool:
        row = rows[index]
        word_count = sum(is_word(row[column]) for column in numeric_columns if column < len(row))
        return 2 * word_count > len(numeric_columns)

    def is_wide_title(index: int) -> bool:
        """A title with commas may be as wide as the table, but the next row is a better header."""
        corner = rows[index][0]
        if index + 2 >= len(rows) or not corner or _CORNER_HEADING.fullmatch(corner):
            return False
        is_next_fuller = cell_counts[index + 1] > cell_counts[index]
        has_next_corner = bool(_CORNER_HEADING.fullmatch(rows[index + 1][0]))
        if not has_words_above_numbers(index + 1):
            return is_next_fuller and has_next_corner
        next_line_count = 1 + "".join(rows[index + 1]).count("\n")
        has_gap = line_numbers[index + 1] > line_numbers[index] + next_line_count
        return is_next_fuller or (has_words_above_numbers(index) and (has_gap or has_next_corner))

    for index in candidates:
        is_full = cell_counts[index] >= max(min(typical_count - 1, 0.8 * typical_count), 1)
        is_title = cell_counts[index] == 1 < len(rows[index]) and bool(rows[index][0])
        if is_full and not is_title and not is_wide_title(index):
            break
    else:
        return candidates[0]
    # Some programs write the header as a comment.
    above = index - 1
    is_commented = (
        above >= 0 and is_comment(rows[above]) and cell_counts[above] >= cell_counts[index]
    )
    if is_commented and has_words_above_numbers(above) and not has_words_above_numbers(index):
        return above
    return index
