"""ORC, read by Arrow a few stripes at a time. Only the columns asked for are read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from dask_gpulda.base.packing import packed
from dask_gpulda.errors import InputError
from dask_gpulda.io.columns import flat_fields, flattened, require
from dask_gpulda.io.filters import Filter
from dask_gpulda.io.spans import Reader, Span, within_limit

#: Arrow does not show the size of a stripe, so it is decoded, and measured, in small steps.
_ROWS_AT_ONCE = 256
#: About what compression makes of text.
_RATIO = 3


class OrcReader(Reader):
    """A file as Hive, Spark or pandas writes it."""

    def sample(self) -> pa.Table:
        with self.file.open() as handle:
            orc = self._opened(handle)
            first = islice(self._batches(orc, None, None), 1)
            return pa.Table.from_batches(first, orc.schema)

    def spans(self, names: list[str], where: Filter) -> list[Span]:
        with self.file.open() as handle:
            orc = self._opened(handle)
            schema, n_stripes = pa.schema(flat_fields(orc.schema)), orc.nstripes
        fields = {name: schema.field(require(name, schema.names, self.file.url)) for name in names}
        size = _RATIO * self.file.size // max(n_stripes, 1)
        return [
            Span(self.file, size * len(stripes), partial(self._read, stripes), fields=fields)
            for stripes in packed(range(n_stripes), lambda _: size, self.options.span_size)
        ]

    def _read(self, stripes: list[int], schema: pa.Schema) -> pa.Table:
        with self.file.open(2**23) as handle:
            orc = self._opened(handle)
            known = [field.name for field in flat_fields(orc.schema)]
            own = [require(name, known, self.file.url) for name in schema.names]
            outer = [n for n in orc.schema.names if any(f"{o}.".startswith(f"{n}.") for o in own)]
            batches = list(self._batches(orc, stripes, outer))
        return flattened(pa.Table.from_batches(batches)) if batches else schema.empty_table()

    def _batches(self, orc: Any, stripes: Any, names: Any) -> Iterator[pa.RecordBatch]:
        batches = orc.iter_batches(_ROWS_AT_ONCE, stripes, names)
        return within_limit(batches, self.file.url, self.file.size, self.options)

    def _opened(self, handle: Any) -> Any:
        from pyarrow.orc import ORCFile

        if not hasattr(ORCFile, "iter_batches"):
            raise InputError(
                f"{self.file.url} is ORC, which needs a newer pyarrow: pip install "
                "'dask-gpulda[orc]'"
            )
        return ORCFile(handle)
