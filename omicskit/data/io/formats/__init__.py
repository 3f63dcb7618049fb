"""One reader for each program's or portal's format.

A reader takes a `Table` and the requested layer, and returns None if the table is not in its
format. To support another format, add a row to a module's table or a reader to `_READERS`.
"""

from collections.abc import Callable

from omicskit.data.io.formats import genomics, long_tables, metabolomics, proteomics
from omicskit.data.io.formats.mutations import read_mutations
from omicskit.data.io.formats.segments import read_segments
from omicskit.data.io.matrix import Matrix, read_unknown_format
from omicskit.data.io.table import Table

type Reader = Callable[[Table, str | None], Matrix | dict[str, Matrix] | None]

_READERS: tuple[Reader, ...] = (
    genomics.read_geo_series,
    genomics.read_gct,
    metabolomics.read_mwtab,
    proteomics.read_olink_wide,
    read_mutations,
    read_segments,
    long_tables.read_long_table,
    proteomics.read_tmt_report,
    proteomics.read_quantity_table,
    proteomics.read_diann_matrix,
    genomics.read_single_sample,
    genomics.read_firehose,
    genomics.read_gistic_lesions,
)


def read_table(table: Table, name: str, layer: str | None = None) -> dict[str, Matrix]:
    """Return the table's matrices by view. `name` names the view of a table that has only one."""
    result = next(filter(None, (reader(table, layer) for reader in _READERS)), None)
    if result is None:
        result = read_unknown_format(table)
        if genomics.has_feature_rows(table):
            result.likely_sample_axis = "columns"  # a transposed table keeps its corner heading
    matrices = result if isinstance(result, dict) else {name: result}
    for matrix in matrices.values():
        matrix.notes[:0] = table.notes
    return matrices
