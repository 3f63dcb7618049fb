"""Read files into a cohort."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from omicskit.data import sources, validation
from omicskit.data.assembly import check_declarations
from omicskit.data.cohort import Cohort
from omicskit.data.io.clinical import (
    Records,
    join_records,
    join_view_table,
    merge_patient_tables,
    read_records,
)
from omicskit.data.io.contents import Contents
from omicskit.data.io.excel import Sheet, select_sheet
from omicskit.data.io.feature_names import SymbolSource, rename_features
from omicskit.data.io.matrix import Matrix, concatenate_matrices
from omicskit.data.io.orientation import AXES, find_sample_axes
from omicskit.data.io.sample_sheets import map_views_to_patients, normalise_sheet
from omicskit.data.io.view_building import build_view
from omicskit.data.joining import merge_clinical_columns, record_samples_without_clinical
from omicskit.data.notes import Note
from omicskit.data.sample_ids import Specimen, parse_specimen
from omicskit.data.tissues import TISSUE_HEADING, annotate_specimens
from omicskit.errors import InputError, check_choice, format_count, format_name_list

type File = str | PathLike[str]
type Tables = File | pd.DataFrame | Sequence[File | pd.DataFrame] | None


def read(
    files: Mapping[str, File | Sequence[File]] | Sequence[File] | File,
    clinical: Tables = None,
    *,
    samples: str | Mapping[str, str] | None = None,
    kinds: Mapping[str, str] | None = None,
    assays: Mapping[str, str] | None = None,
    sample_sheet: Tables = None,
    sheet: Sheet | Mapping[str, Sheet] = None,
    layer: str | Mapping[str, str] | None = None,
    feature_names: SymbolSource | None = None,
    decimal: str | None = None,
) -> Cohort:
    """Read omics tables and clinical tables, and join them by sample ID.

    Parameters
    ----------
    files : mapping of str to path or list of paths, list of paths, or path
        {view: file}, in text, Excel, Parquet, AnnData or R format. A list of files for one view
        holds different samples. Paths without a view's name give all the views that they hold:
        an .h5mu or R file, a long table, a cBioPortal study, or a download from GDC.
    clinical : path, DataFrame, or list of them, optional
        Tables with a row or a column for each patient.
    samples : {"rows", "columns"} or mapping of str to either, optional
        The axis of the samples. By default it follows from the format or from shared IDs.
    kinds : mapping of str to {"continuous", "binary", "count", "categorical"}, optional
        The data type of each view. Inferred by default.
    assays : mapping of str to str, optional
        What each view measures, as in `Cohort`. By default it follows from the format, or is
        inferred from names and values.
    sample_sheet : path, DataFrame, or list of them, optional
        Tables that map each view's own IDs to patients.
    sheet : str, int, or mapping of str to either, optional
        The worksheet to read, or {view, "clinical" or "sample_sheet": worksheet}.
    layer : str or mapping of str to str, optional
        Which values to read from a file that has several per sample and feature: a quantity such
        as "iBAQ", an AnnData layer, or a SummarizedExperiment assay. Each format has a default.
    feature_names : mapping, Series, DataFrame or path, optional
        Pairs of a feature ID and its symbol, or {view: pairs}. Other features keep their IDs.
    decimal : {".", ","}, optional
        The decimal mark. Needed only if every number can be read both ways, as 1,234 can.

    Returns
    -------
    Cohort
        The joined views. Its `notes` list everything that was dropped, merged or changed.

    Examples
    --------
    >>> import omicskit as ok
    >>> from omicskit.data.examples import write_example
    >>> study = write_example("own", "study")
    >>> files = {"mrna": study / "counts.tsv", "methylation": study / "betas.csv"}
    >>> cohort = ok.read(files, study / "clinical.csv", sample_sheet=study / "samples.csv")
    >>> cohort.assays
    {'mrna': 'read_counts', 'methylation': 'methylation'}
    """
    check_choice("decimal", decimal, (None, ".", ","))
    options = _Options(samples, dict(kinds or {}), dict(assays or {}), sheet, layer, decimal)
    inputs = _Inputs(options, _list_tables(clinical), _list_tables(sample_sheet))
    if isinstance(files, Mapping):
        options.check_views(files)
        inputs.add_named_views(files)
    elif (saved := inputs.add_all_views(files)) is not None:
        if sample_sheet is not None or feature_names is not None:
            raise InputError(f"{files} is a saved cohort, so its IDs are mapped already.")
        options.check_views(saved.views)
        return _update_saved_cohort(saved, inputs)
    options.check_views(inputs.matrices)
    return _build_cohort(inputs, feature_names)


@dataclass
class _Options:
    """The arguments of `read` that apply to views."""

    samples: str | Mapping[str, str] | None
    kinds: dict[str, str]
    assays: dict[str, str]
    sheet: Sheet | Mapping[str, Sheet]
    layer: str | Mapping[str, str] | None
    decimal: str | None

    def get_axis(self, name: str) -> str | None:
        return self.samples.get(name) if isinstance(self.samples, Mapping) else self.samples

    def get_layer(self, name: str) -> str | None:
        return self.layer.get(name) if isinstance(self.layer, Mapping) else self.layer

    def check_views(self, names: Collection[str]) -> None:
        """Reject an option that names an unknown view, or has an invalid value."""
        if not names:
            raise InputError("There is no view to read. Give one or more, as {view: file}.")
        check_declarations(names, self.kinds, self.assays)
        for option in ("samples", "layer", "sheet"):
            choices = [*names, "clinical", "sample_sheet"] if option == "sheet" else names
            for name in value if isinstance(value := getattr(self, option), Mapping) else ():
                check_choice(f"The view named in {option}", name, choices)
        for name in names:
            check_choice("samples", self.get_axis(name), (*AXES, None))


@dataclass
class _Inputs:
    """Collects the matrices and tables of all sources."""

    options: _Options
    clinical: list[Path | pd.DataFrame]
    sample_sheets: list[Path | pd.DataFrame]
    matrices: dict[str, Matrix] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    _opened: dict[tuple[Any, ...], Contents | Cohort] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._has_user_clinical, self._user_sheets = bool(self.clinical), list(self.sample_sheets)

    def add_named_views(self, files: Mapping[str, File | Sequence[File]]) -> None:
        """Read one view from each file or list of files."""
        paths = {
            name: [*map(_check_path, one if isinstance(one, list | tuple) and one else [one])]
            for name, one in files.items()
        }
        for name in paths:
            parts = [self._load_view(name, path) for path in paths[name]]
            self.matrices[name] = concatenate_matrices(parts, self.options.get_axis(name))

    def add_all_views(self, files: Sequence[File] | File) -> Cohort | None:
        """Read every view of each path, or return the cohort if the only path is a saved one."""
        items = files if isinstance(files, Sequence) and not isinstance(files, str) else [files]
        for path in list(map(_check_path, items)):
            contents = self._open_source(sources.get_default_view_name(path), path)
            if isinstance(contents, Cohort):
                if items is not files:
                    return contents
                contents = sources.convert_cohort(path, contents)
            for name, load in contents.loaders.items():
                if name in self.matrices:
                    raise InputError(f"Two views are named {name!r}. Give them as {{view: file}}.")
                self.matrices[name] = load(self.options.get_layer(name))
        return None

    def read_tables(self, role: str, tables: list[Path | pd.DataFrame]) -> list[Records]:
        """Read the clinical tables or the sample sheets."""
        view_paths = {key[0] for key in self._opened}
        records = []
        for table in tables:
            sheet = None
            if isinstance(table, Path):
                has_view = table in view_paths
                sheet = select_sheet(table, role, self.options.sheet, self.notes, has_view=has_view)
            records.append(read_records(table, sheet, self.notes))
        return records

    def _load_view(self, name: str, path: Path) -> Matrix:
        contents, layer = self._open_source(name, path), self.options.get_layer(name)
        if isinstance(contents, Cohort):
            contents = sources.convert_cohort(path, contents)
        loaders = contents.loaders
        if name in loaders or len(loaders) == 1:
            return loaders.get(name, next(iter(loaders.values())))(layer)
        if layer not in loaders:
            raise InputError(
                f"{path} holds {format_name_list(loaders, 10)}. Give the view one of those names,",
                python=f"or choose one with layer={{{name!r}: ...}}.",
                command=f"or choose one with --layer {name}=NAME.",
                view=name,
            )
        matrix = loaders[layer](None)
        matrix.layer = layer
        return matrix

    def _open_source(self, name: str, path: Path) -> Contents | Cohort:
        """Open a source once, however many views it supplies, and collect its tables."""
        options = self.options
        sheet = select_sheet(path, name, options.sheet, self.notes, has_view=True)
        layer = options.get_layer(name)
        if (key := (path, sheet, layer)) in self._opened:
            return self._opened[key]
        is_new = all(path != other for other, *_ in self._opened)
        contents = self._opened[key] = (
            sources.open_directory(
                path, options.decimal, self._has_user_clinical, self._user_sheets
            )
            if path.is_dir()
            else sources.open_file(path, sheet, layer, options.decimal)
        )
        if is_new and isinstance(contents, Contents):
            self.clinical += contents.clinical
            self.sample_sheets += contents.sample_sheets
            self.notes += contents.notes
        return contents


def _check_path(file: object) -> Path:
    if not isinstance(file, str | PathLike):
        raise InputError(
            f"read takes paths, but was given a {type(file).__name__}.",
            python="Pass tables that are already in memory to ok.Cohort.",
        )
    if not (path := Path(file).expanduser()).exists():
        raise InputError(f"{path} does not exist.")
    return path


def _list_tables(tables: Tables) -> list[Path | pd.DataFrame]:
    items = [] if tables is None else tables if isinstance(tables, list | tuple) else [tables]
    return [item if isinstance(item, pd.DataFrame) else _check_path(item) for item in items]


def _build_cohort(inputs: _Inputs, feature_names: SymbolSource | None) -> Cohort:
    options, matrices, notes = inputs.options, inputs.matrices, inputs.notes
    clinical = merge_patient_tables(inputs.read_tables("clinical", inputs.clinical))
    sheets = list(map(normalise_sheet, inputs.read_tables("sample_sheet", inputs.sample_sheets)))
    declared_axes = {name: options.get_axis(name) for name in matrices}
    axes, sample_keys = find_sample_axes(matrices, declared_axes, clinical + sheets)
    views, view_tables = {}, {}
    for name, matrix in matrices.items():
        views[name], view_tables[name] = build_view(
            name, matrix, axes[name], sample_keys[name], options.get_layer(name), notes
        )
    if feature_names is not None:
        views = rename_features(views, feature_names, notes)
    mapping = map_views_to_patients(views, sheets, clinical, notes)
    specimens = {
        name: mapping.specimens.get(name)
        or _identify_specimens(view.index, sheets, clinical, view_tables)
        for name, view in views.items()
    }

    def collect_field(attribute: str) -> dict[str, Any]:
        values = {name: getattr(matrix, attribute) for name, matrix in matrices.items()}
        return {name: value for name, value in values.items() if value is not None}

    try:
        cohort = Cohort(
            views,
            kinds=collect_field("kind") | options.kinds,
            assays=collect_field("assay") | options.assays,
            specimens=specimens,
            variants=collect_field("variants"),
            segments=collect_field("segments"),
        )
    except InputError as error:
        names = [error.view] if error.view in matrices else list(matrices)
        raise error.add_prefix(format_name_list([matrices[name].path for name in names])) from error
    cohort.notes[:0] = notes
    _record_single_view_samples(cohort)
    for name, table in mapping.clinical.items():
        view_tables[name].append(table)
    cohort.set_clinical(_join_clinical_tables(cohort, clinical, view_tables, options.decimal))
    return cohort


def _identify_specimens(
    ids: pd.Index,
    sheets: list[Records],
    clinical: list[Records],
    view_tables: Mapping[str, list[pd.DataFrame]],
) -> list[Specimen]:
    """Parse the IDs of a view that no sheet maps, with the tissues that any table records."""
    specimens = [parse_specimen(label) for label in ids.tolist()]
    for records in sheets:
        specimens = annotate_specimens(ids, specimens, records.table, is_sample_sheet=True)
    for records in clinical:
        is_transposed = any(
            TISSUE_HEADING.fullmatch(str(cell)) for cell in records.table.iloc[:, 0]
        )
        table = records.transpose() if is_transposed else records.table
        specimens = annotate_specimens(ids, specimens, table)
    for tables in view_tables.values():
        for table in tables:
            specimens = annotate_specimens(
                ids, specimens, table.reset_index(names="id", allow_duplicates=True)
            )
    return specimens


def _join_clinical_tables(
    cohort: Cohort,
    clinical: list[Records],
    view_tables: Mapping[str, list[pd.DataFrame]],
    decimal: str | None,
) -> pd.DataFrame:
    """Return one table with a row for each sample, including the normals that were set aside."""
    sample_map = cohort.sample_map
    if cohort.normals is not None:
        normals = cohort.normals.sample_map
        sample_map = pd.concat([sample_map, normals[~normals.index.isin(cohort.samples)]])
    notes: list[Note] = []
    tables = [join_records(one, sample_map.index, decimal, notes) for one in clinical]
    record_samples_without_clinical([table.loc[cohort.samples] for table in tables], notes)
    tables += [
        join_view_table(name, table, sample_map[name], decimal, notes)
        for name in view_tables
        for table in view_tables[name]
    ]
    # Several files may carry the same clinical columns.
    cohort.notes += {
        (one.summary, one.features, frozenset(one.samples)): one for one in notes
    }.values()
    return merge_clinical_columns(enumerate(tables, 1), sample_map.index)


def _record_single_view_samples(cohort: Cohort) -> None:
    """A mistyped ID, or a column that is no sample, appears as a sample of only one view."""
    has_view = cohort.sample_map.notna()
    for name in cohort.views if len(cohort.views) > 1 else ():
        if len(samples := cohort.samples[has_view[name] & (has_view.sum(axis=1) == 1)]):
            summary = f"has {format_count(len(samples), 'sample')} in no other view"
            cohort.notes.append(Note(summary, name, samples))


def _update_saved_cohort(cohort: Cohort, inputs: _Inputs) -> Cohort:
    """Apply declared kinds and assays to a saved cohort, and add clinical columns."""
    options, source = inputs.options, cohort.source or cohort
    for name, kind in options.kinds.items():
        validation.check_kind(name, validation.convert_values(name, cohort.views[name], kind), kind)
        cohort.kinds[name] = kind
    for name, assay in options.assays.items():
        validation.check_assay(name, source.views[name], assay)
        cohort.assays[name] = source.assays[name] = assay
    if clinical := merge_patient_tables(inputs.read_tables("clinical", inputs.clinical)):
        note_count = len(source.notes)
        source.notes += inputs.notes
        added = _join_clinical_tables(source, clinical, {}, options.decimal)
        cohort.notes += [] if source is cohort else source.notes[note_count:]
        tables = [added, source.clinical.reindex(added.index)]
        cohort.set_clinical(merge_clinical_columns(enumerate(tables, 1), added.index))
    return cohort
