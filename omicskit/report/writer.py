"""Build a report block by block: display each block, and save the tables, figures and page."""

import datetime
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from altair.typing import ChartType
from markupsafe import Markup

import omicskit
from omicskit import plot
from omicskit.data.cohort import Cohort
from omicskit.data.notes import Note, tabulate_notes
from omicskit.data.writing import write_table
from omicskit.describe import Survival
from omicskit.display import disable_mathjax, table_html
from omicskit.errors import InputError
from omicskit.plot.export import build_narrow_spec
from omicskit.report.findings import format_note
from omicskit.report.frontend import get_frontend
from omicskit.report.page import CHART_MIME_TYPE, render_block, render_page
from omicskit.report.redaction import collect_private_names, redact_page
from omicskit.results import Result

_MAX_DISPLAYED_ROWS = 40
_MAX_NARROW_SPEC_LENGTH = 300_000  # a layout for phones stores the chart's data a second time
_P_VALUE_COLUMN = re.compile(r"^p_|p-value|\bfdr\b", re.IGNORECASE)
# Views are named in lower case on the command line. A quoted name or VIEW=... is left as typed.
_RNA_VIEW_NAME = re.compile(r"(?<![\w'/+.-])(m|mi)rna(?![\w'/+=-])")
_HEADER_BY_COLUMN = {"what happened": "step", "to": "affected", "share": "proportion of modularity"}
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.?]) (?=[A-Z])")


@dataclass
class _Section:
    id: str
    title: str
    blocks: list[Markup] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


class Report:
    """Display the blocks of a report, and write its files.

    All text is escaped. A sentence or table that the report already contains is not repeated.

    Parameters
    ----------
    cohort : Cohort
        The cohort whose sample IDs are redacted from the page.
    out : str or Path, optional
        The output directory. By default no file is written.
    show_ids : bool, default=False
        Whether the page may contain sample IDs and dates.
    """

    def __init__(
        self, cohort: Cohort, out: str | Path | None = None, *, show_ids: bool = False
    ) -> None:
        self.out = None if out is None else Path(out).expanduser()
        self.show_ids = show_ids
        self._cohort = cohort
        self._frontend = get_frontend()
        self._title = "Report"
        self._sections = [_Section("summary", "Summary")]
        self._notes: list[Note] = []
        self._sentences: set[str] = set()
        self._tables: set[str] = set()
        self._figure_numbers = itertools.count(1)

    def add_header(self, title: str, subtitle: str, citation: str = "") -> None:
        """Add the study's name, today's date and the citation of the data."""
        self._title = f"{title}: {subtitle}"
        date, version = datetime.date.today().isoformat(), omicskit.__version__
        fields = {"title": title, "subtitle": subtitle, "citation": citation}
        self._add_block("header", date=date, version=version, **fields)

    def section(self, title: str, *paragraphs: str) -> None:
        """Start a section."""
        self._sections.append(_Section(f"section-{len(self._sections)}", title))
        self._add_block("heading", id=self._sections[-1].id, title=title)
        self.say(*paragraphs)

    def say(self, *paragraphs: str) -> None:
        """Add paragraphs of plain text."""
        if texts := list(filter(None, map(self._drop_repeated_sentences, paragraphs))):
            self._add_block("paragraphs", texts=texts)

    def answer(self, headline: str, points: Mapping[str, str]) -> None:
        """Add the summary box: a headline, then a text for each topic in `points`."""
        self._sentences.update(_SENTENCE_BOUNDARY.split(headline))
        points = {topic: self._drop_repeated_sentences(text) for topic, text in points.items()}
        self._add_block("answer", headline=headline, points=points)

    def figure(self, name: str, chart: ChartType, caption: str = "") -> None:
        """Add a numbered figure, and save it as figures/`name`.svg."""
        spec_json = _spell_rna_views(json.dumps(chart.to_dict(validate=False)))
        spec = json.loads(spec_json)
        layouts = {"wide": spec}
        if len(spec_json) <= _MAX_NARROW_SPEC_LENGTH:
            layouts["narrow"] = build_narrow_spec(spec)
        number, caption = next(self._figure_numbers), _spell_rna_views(caption)
        file = f"figures/{name}.svg" if self.out else None
        markup = render_block("caption", label=f"Figure {number}", text=caption, file=file)
        self._frontend.display({CHART_MIME_TYPE: spec, "text/plain": "<chart>"})
        self._display_html(markup)
        block = render_block("figure", number=number, layouts=layouts, caption=markup)
        self._sections[-1].blocks.append(block)
        if file:
            self._frontend.save_svg(spec, self.get_output_path(file))

    def table(self, name: str, table: pd.DataFrame, caption: str = "") -> None:
        """Save a table as tables/`name`.csv and, if it has a `caption`, display it."""
        if caption:
            self.display_table(table, caption)
        if self.out:
            file = f"tables/{name}.csv"
            write_table(table, self.get_output_path(file), index=any(table.index.names))
            if len(table):
                self._sections[-1].files.append(file)

    def display_table(self, table: pd.DataFrame, caption: str) -> None:
        """Add the first rows of a table, with a number and a `caption`."""
        html = table_html(_format_cells(table.head(_MAX_DISPLAYED_ROWS)))
        if table.empty or html in self._tables:
            return
        self._tables.add(html)
        caption = caption.removesuffix(".")
        if len(table) > _MAX_DISPLAYED_ROWS:
            caption += f" (the first {_MAX_DISPLAYED_ROWS} of {len(table):,} rows)"
        label = f"Table {len(self._tables)}"
        markup = render_block("caption", label=label, text=f"{caption}.", file=None)
        self._add_block("table", html=html, caption=markup)

    def result(self, result: Result, number: int = 1, *, caption: str = "") -> None:
        """Add a result's summary, notes and tables, and save the tables.

        `number` is the suffix of the file names of a second or later result of the same kind.
        `caption` replaces the caption of the result's first table.
        """
        notes = getattr(result, "notes", [])
        self._notes += notes
        self.say(result.summary, *(f"Note: {format_note(note)}." for note in notes))
        for default_caption, table in result.get_display_tables().items():
            self.display_table(table, caption or default_caption or self._sections[-1].title)
            caption = ""
        for name, table in result.tables().items() if self.out else ():
            self.table(name if number == 1 else f"{name}_{number}", table)

    def add_survival(self, survival: Survival) -> None:
        """Add a survival analysis: its tables, Kaplan-Meier curves and hazard ratios."""
        self.result(survival)
        caption = "Kaplan-Meier estimates by subtype, with the numbers at risk."
        self.figure("survival", plot.survival(survival), caption)
        caption = f"Cox hazard ratios against subtype {survival.reference}, with 95% CI."
        self.figure("hazard_ratios", plot.forest(survival), caption)

    def notes(self, notes: Sequence[Note]) -> None:
        """Add the table of preprocessing notes, and save every name that they affect."""
        self._notes += notes
        if not notes:
            self.say("No sample, feature or value was dropped or changed.")
        table = tabulate_notes(notes, show_ids=self.show_ids)
        self.table("notes", table, "Preprocessing steps and exclusions")
        rows = [
            (note.view, note.summary, name)
            for note in notes
            for name in (*note.samples, *note.features)
        ]
        self.table("notes_in_full", pd.DataFrame(rows, columns=table.columns[:3]))

    def labels(self, labels: pd.Series | pd.DataFrame) -> None:
        """Save labels.csv. A table must have a column named "label"."""
        if self.out:
            table = labels.to_frame("label") if isinstance(labels, pd.Series) else labels
            write_table(table.rename_axis("sample"), self.get_output_path("labels.csv"))

    def add_references(self, citations: Sequence[str]) -> None:
        """Add a section with a numbered list of `citations`, if there are any."""
        if citations:
            self.section("References")
            self._add_block("references", citations=citations)

    @contextmanager
    def if_possible(self, what: str) -> Iterator[None]:
        """Continue after the block if the data or the installed extras do not allow it."""
        try:
            yield
        except (InputError, ImportError) as error:
            self.say(f"{what} is omitted. {self._frontend.format_error(error)}")

    def write_page(self, files: Mapping[str, str]) -> None:
        """Write report.html, with links to `files`, a description by file name."""
        if not self.out:
            return
        page = render_page(title=self._title, sections=self._sections, files=files)
        if not self.show_ids:
            page = redact_page(page, collect_private_names(self._cohort, self._notes))
        self.get_output_path("report.html").write_text(page, encoding="utf-8")

    def get_output_path(self, file: str) -> Path:
        """Return the path of `file` in the output directory, and create its parent."""
        assert self.out is not None
        path = self.out / file
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _add_block(self, macro: str, **fields: object) -> None:
        block = Markup(_spell_rna_views(render_block(macro, **fields)))
        self._sections[-1].blocks.append(block)
        self._display_html(block)

    def _display_html(self, html: Markup) -> None:
        self._frontend.display({"text/html": disable_mathjax(str(html))})

    def _drop_repeated_sentences(self, text: str) -> str:
        sentences = dict.fromkeys(_SENTENCE_BOUNDARY.split(text))
        new_sentences = [sentence for sentence in sentences if sentence not in self._sentences]
        self._sentences.update(new_sentences)
        return " ".join(new_sentences)


def _spell_rna_views(text: str) -> str:
    return _RNA_VIEW_NAME.sub(r"\1RNA", text)


def _format_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty columns, spell out booleans, and round p-values as the text does."""
    table = table.loc[:, (table.astype(object) != "").any().to_numpy()].copy()
    for index, (name, values) in enumerate(table.items()):
        if values.dtype.kind == "b":
            table.isetitem(index, values.map({True: "yes", False: "no"}))
        elif values.dtype.kind == "f" and _P_VALUE_COLUMN.search(str(name)):
            table.isetitem(index, values.map(lambda value: float(f"{value:.2g}")))
    return table.rename(columns=_HEADER_BY_COLUMN)
