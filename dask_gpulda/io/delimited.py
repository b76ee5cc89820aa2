"""CSV and TSV, parsed by Arrow. Every column is text, so `007` and `NA` stay as they are."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dask_gpulda.errors import InputError
from dask_gpulda.io.blocks import Block, BlockReader, Layout, cut_stream
from dask_gpulda.io.columns import TEXT, require
from dask_gpulda.io.dialect import NO_DELIMITER
from dask_gpulda.io.files import SourceFile
from dask_gpulda.io.header import find_layout
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.quoting import Scan


class DelimitedReader(BlockReader):
    """Each file has its own delimiter, quote and header, and columns are matched by name."""

    def layout(self, file: SourceFile, options: Options) -> Layout:
        return find_layout(file, options)

    def sample(self, file: SourceFile, options: Options) -> pa.Table:
        layout = self.layout(file, options)
        return _parse(next(cut_stream(layout, 2**17))) if layout.header else pa.table({})

    def parse(self, block: Block, schema: pa.Schema) -> pa.Table:
        if not block.layout.header:
            return schema.empty_table()
        table, url = _parse(block), block.layout.file.url
        names = [
            require(name, table.column_names, url, "keep" if index else "text_column")
            for index, name in enumerate(schema.names)
        ]
        return table.select(names).rename_columns(schema.names)


def _parse(block: Block) -> pa.Table:
    dialect, names, data = block.layout.dialect, block.layout.header, block.data
    assert dialect is not None
    scan = Scan(data, dialect)
    _check_quotes(block, scan)
    if dialect.padded:
        data = np.delete(np.frombuffer(data, np.uint8), scan.padding()).tobytes()
    blank = " \t\u00a0\x1a" + dialect.delimiter
    positions = [str(index) for index in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            # The line end keeps Arrow from refusing empty input, or dropping a leading U+FEFF.
            pa.py_buffer(b"\n" + data),
            pyarrow.csv.ReadOptions(
                column_names=positions, use_threads=False, block_size=len(data) + 2
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, TEXT), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        _check_widths(block, scan, blank)
        raise
    return _without_blank_rows(table, scan).rename_columns(names)


def _check_quotes(block: Block, scan: Scan) -> None:
    if len(scan.faults):
        # The field's opening quote is the more useful place.
        opened = scan.edges[scan.edges <= scan.faults[0]]
        position = opened[-2] if len(opened) > 1 and len(opened) % 2 == 0 else scan.faults[0]
        what = "a quoted field has more text after its closing quote"
    elif scan.ends_inside:
        position, what = scan.edges[-1], "a quote is never closed, or the file is cut short"
    else:
        return
    place = block.place(block.data.count(b"\n", 0, position))
    raise InputError(
        f"{place}: {what}. If quotes are only text in this file, set {option('quote')} to 'none'; "
        f"if a backslash protects them, set {option('escape')} to it"
    )


def _check_widths(block: Block, scan: Scan, blank: str) -> None:
    starts, ends, widths = scan.rows()
    expected, delimiter = len(block.layout.header), scan.dialect.delimiter
    for row in np.flatnonzero(widths != expected):
        if block.data[starts[row] : ends[row]].decode().strip(blank):
            place = block.place(block.data.count(b"\n", 0, starts[row]))
            separated = "" if delimiter == NO_DELIMITER else f" (separated by {delimiter!r})"
            raise InputError(
                f"{place} has {widths[row]} field{'s' * int(widths[row] > 1)} where the table has "
                f"{expected}{separated}. Text that holds the delimiter or a line break must be "
                f"quoted; otherwise set {option('delimiter')}, {option('quote')} or "
                f"{option('skip_rows')}"
            )


def _without_blank_rows(table: pa.Table, scan: Scan) -> pa.Table:
    """Drop rows of bare delimiters or spaces. In a lone column, a quoted blank is a document."""
    blank = pa.repeat(True, len(table))
    if table.num_columns == 1 and scan.dialect.quote:
        starts, _, widths = scan.rows()
        blank = pa.array(scan.bytes[starts[widths == 1]] != ord(scan.dialect.quote))
    for column in sorted(table.columns, key=lambda column: column.nbytes):
        empty = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
        blank = pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
