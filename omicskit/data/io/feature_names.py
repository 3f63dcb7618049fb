"""Repair feature names, and map IDs or probes to gene symbols."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omicskit.data.io.number_parsing import match_all
from omicskit.data.io.table_files import open_table
from omicskit.data.notes import Action, Note
from omicskit.errors import InputError, format_count, format_name_list

type SymbolSource = Mapping[Any, Any] | pd.Series | pd.DataFrame | str | PathLike[str]

_MONTH = r"(?P<month>sept?|mar|mrz|oct|okt|dec|dez)\.?"
_DATE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<day>\d\d?)(?:-|\. ?){_MONTH}(?:-\d\d|-\d{{4}})?",
        rf"{_MONTH}[- ](?P<day>\d\d?)",
        r"(?:19|20)\d\d-(?P<month>03|09|10|12)-(?P<day>\d\d)(?: 00:00:00)?",
    )
]
_GENE_FAMILY_BY_MONTH = {
    **dict.fromkeys(("mar", "mrz", "03"), "MARCH"),
    **dict.fromkeys(("sep", "09"), "SEPT"),
    **dict.fromkeys(("oct", "okt", "10"), "OCT"),
    **dict.fromkeys(("dec", "dez", "12"), "DEC"),
}
_POSSIBLE_DATE = r"\d{1,4}[-.].*|[a-z]{3,4}\.?[- ]\d\d?"
_SYMBOL_AND_ENTREZ = r"[^|?]+\|\d+"
_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+$")
_SYMBOL_HEADING = re.compile(r"symbol|gene.?name|^(pg\.)?genes?$", re.IGNORECASE)


def repair_feature_names(view_name: str, features: pd.Index, notes: list[Note]) -> pd.Index:
    """Restore the genes that a spreadsheet made into dates, and shorten `TP53|7157` to TP53."""
    names = features.tolist()
    dates = {
        index: symbol
        for index in np.flatnonzero(match_all(names, _POSSIBLE_DATE)).tolist()
        if (symbol := _convert_date_to_symbol(names[index]))
    }
    # MARC1 and MARCH1 both become 1-Mar, and MARC2 and MARCH2 become 2-Mar.
    if ambiguous := [index for index, symbol in dates.items() if symbol in ("MARCH1", "MARCH2")]:
        summary = "left names that a spreadsheet made into dates: each may be MARC or MARCH"
        notes.append(Note(summary, view_name, features=features[ambiguous], action=Action.WARN))
        counts: Counter[str] = Counter()
        for index in ambiguous:
            del dates[index]
            counts[name := names[index]] += 1
            names[index] += f" ({counts[name]})" if counts[name] > 1 else ""
    if dates:
        summary = (
            f"restored {format_count(len(dates), 'gene name')} that a spreadsheet made into a date"
        )
        changes = [f"{names[index]} to {symbol}" for index, symbol in dates.items()]
        notes.append(Note(summary, view_name, features=changes, action=Action.TRANSFORM))
        names = [dates.get(index, name) for index, name in enumerate(names)]

    if (has_entrez := match_all(names, _SYMBOL_AND_ENTREZ)).mean() > 0.5:
        symbols = [
            name.partition("|")[0] if matches else name
            for name, matches in zip(names, has_entrez, strict=True)
        ]
        counts = Counter(dict(zip(names, symbols, strict=True)).values())
        names = [new if counts[new] == 1 else old for old, new in zip(names, symbols, strict=True)]
        summary = "named SYMBOL|entrez features by their symbol, if it is unique"
        notes.append(Note(summary, view_name, action=Action.TRANSFORM))
    return pd.Index(names)


def _convert_date_to_symbol(name: str) -> str | None:
    for pattern in _DATE_PATTERNS:
        if (match := pattern.fullmatch(name)) and 1 <= int(match["day"]) <= 15:
            symbol = f"{_GENE_FAMILY_BY_MONTH[match['month'][:3].lower()]}{int(match['day'])}"
            return "SEP15" if symbol == "SEPT15" else symbol
    return None


def _look_up_symbols(source: SymbolSource, features: pd.Index) -> pd.Series:
    """Return the symbols indexed by feature, with one entry per pair."""
    if isinstance(source, str | PathLike):
        source = open_table(Path(source).expanduser()).read_text()
        source.loc[len(source)] = list(source.columns)  # a list of pairs may have no header
        source = source.reset_index(drop=True)
    keys = pd.Series(features, _strip_versions(features))
    if isinstance(source, pd.DataFrame):
        source = _select_symbol_column(source, keys.index)
    if not isinstance(source, Mapping | pd.Series):
        raise InputError("feature_names must be a dict, a Series, a DataFrame or a file.")
    symbols = pd.Series(source, dtype=object).dropna().map(str).astype(object).str.strip()
    symbols = symbols[~symbols.isin(["", "---", "NA", "."])]
    symbols.index = _strip_versions(symbols.index)
    pairs = keys.to_frame("feature").join(symbols.rename("symbol"), how="inner").drop_duplicates()
    return pd.Series(pairs["symbol"].to_numpy(), pairs["feature"].to_numpy())


def _strip_versions(names: Iterable[Hashable]) -> pd.Index:
    return pd.Index([_ENSEMBL_VERSION.sub(r"\1", str(name)) for name in names], dtype=object)


def _select_symbol_column(table: pd.DataFrame, keys: pd.Index) -> pd.Series:
    """Return the column headed as symbols, or the first other, indexed by the column of `keys`."""
    if not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index()
    if table.shape[1] < 2:
        raise InputError("A table of feature names needs a column of IDs and one of symbols.")
    match_counts = [_strip_versions(column).isin(keys).sum() for _, column in table.items()]
    id_column = match_counts.index(max(match_counts))
    others = [index for index in range(table.shape[1]) if index != id_column]
    named = [index for index in others if _SYMBOL_HEADING.search(str(table.columns[index]))]
    return pd.Series(table.iloc[:, (named or others)[0]].to_numpy(), table.iloc[:, id_column])


def build_probe_gene_pairs(
    view_name: str, source: SymbolSource, features: pd.Index
) -> list[list[Any]]:
    """Return [probes, genes], with a probe repeated for each gene that it belongs to."""
    symbols = _look_up_symbols(source, features)
    if symbols.empty:
        raise InputError(
            f"genes names none of the features of {view_name!r} ({format_name_list(features, 3)})."
        )
    genes = symbols.str.split(r"\s*(?:;|,|///)\s*", regex=True).explode()
    pairs = genes[genes != ""].reset_index().drop_duplicates()
    return [pairs.iloc[:, 0].tolist(), pairs.iloc[:, 1].tolist()]


def rename_features(
    views: dict[str, pd.DataFrame], source: SymbolSource, notes: list[Note]
) -> dict[str, pd.DataFrame]:
    """Rename features by symbol, from one source or {view: source}. The rest keep their IDs."""
    sources: Mapping[str, Any] = dict.fromkeys(views, source)
    if isinstance(source, Mapping) and source and set(source) <= set(views):
        sources = source
    renamed = {}
    for name, view_source in sources.items():
        view = views[name].copy(deep=False)
        pairs = _look_up_symbols(view_source, view.columns)
        if symbols := pairs.sort_values().groupby(level=0).first().to_dict():
            summary = (
                f"named {len(symbols):,} of {format_count(view.shape[1], 'feature')} by symbol"
            )
            notes.append(Note(summary, name, action=Action.TRANSFORM))
            view.columns = pd.Index([symbols.get(feature, feature) for feature in view.columns])
            renamed[name] = view
    if not renamed:
        examples = "; ".join(
            f"{name} has {format_name_list(views[name].columns, 3)}" for name in sources
        )
        raise InputError(f"The table of feature names matches no feature: {examples}.")
    return views | renamed
