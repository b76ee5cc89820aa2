"""Cuts text into runs with cuDF. The twin of cpu.py.

Every Series here is indexed by the number of the document that its strings come from.
"""

from __future__ import annotations

import threading

import cudf
import cupy
import cupyx.scipy.sparse
import numpy as np
import pyarrow as pa
import pylibcudf as plc

from dask_gpulda.base.devices import on_gpu
from dask_gpulda.errors import InputError
from dask_gpulda.text import terms as tokens
from dask_gpulda.text import unicode
from dask_gpulda.text.documents import Column, off_gpu, to_arrow
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.terms import Tokens

#: Text handled at once. Working memory is about ten times this.
BATCH_BYTES = 256 << 20

#: Held while a batch is worked on. Dask's local scheduler has a thread a core, and one GPU.
WORKING = threading.Semaphore(2)

xp = cupy
csr_matrix = cupyx.scipy.sparse.csr_matrix

_SPACES_IN_A_PIECE = 8
#: With a batch's other documents, this stays within cuDF's 32-bit offsets.
_LONGEST_DOCUMENT = 1 << 30


def as_values(counts: cupy.ndarray) -> cupy.ndarray:
    """Integer counts as the values of a CuPy sparse matrix, which holds no integers."""
    if len(counts) >= 2**31:
        raise InputError(
            f"a partition has {len(counts):,} counts, and a matrix on the GPU holds 2^31; use "
            "Dask input with smaller partitions"
        )
    if len(counts) and counts.max() > 2**24:
        raise InputError(
            f"a document has one word {int(counts.max()):,} times, and float32 counts are exact "
            "to 2^24; split the document, or pass device='cpu'"
        )
    return counts.astype(np.float32)


def split(texts: Column, rules: Rules) -> Tokens:
    """The runs of each string in `texts`."""
    texts = texts.reset_index(drop=True) if on_gpu(texts) else cudf.Series.from_arrow(texts)
    longest = int(texts.str.byte_count().max())
    if longest > _LONGEST_DOCUMENT:
        raise InputError(f"a document has {longest:,} bytes, and the GPU takes 1 GiB; split it")
    if longest == 0:
        return _as_tokens(texts.iloc[:0])
    pieces, is_ascii = _pieces(texts)
    found = []
    for character in filter(str.isascii if is_ascii else None, rules.uncuttable):
        doc = pieces.index.to_cupy()
        holders = doc[pieces.str.contains(character, regex=False).to_cupy()]
        if len(holders):
            whole = cupy.zeros(len(texts), bool)
            whole[holders] = True
            found.append(texts[whole])
            pieces = pieces[~whole[doc]]
    if rules.pairs_stand_alone and not is_ascii:
        pieces, pairs = _take_han_pairs(pieces)
        found += pairs
    table = {old: new for old, new in enumerate(rules.run_table or b"") if old != new}
    found.append(pieces.str.translate(table).str.tokenize())
    return tokens.concatenate([_as_tokens(strings) for strings in found])


def _pieces(texts: cudf.Series) -> tuple[cudf.Series, bool]:
    """The same bytes as short strings, cut at white space; and whether all are ASCII.

    cuDF gives each string to one thread, so a batch would take as long as its longest document.
    """
    column, _ = texts.to_pylibcudf()
    offsets = cudf.Series.from_pylibcudf(column.child(0)).to_cupy()
    offsets = offsets[column.offset() :][: len(texts) + 1].astype(np.int64)
    start, stop = int(offsets[0]), int(offsets[-1])
    data = cupy.asarray(column.data()).view(np.uint8)[start:stop]
    offsets -= start
    spaces = ((data == ord(" ")) | (data == ord("\n"))).nonzero()[0]
    edges = cupy.concatenate([offsets, spaces[::_SPACES_IN_A_PIECE]])
    edges.sort()
    doc = cupy.searchsorted(offsets[1:-1], edges[:-1], side="right").astype(np.int32)
    children = [plc.Column.from_array(edges.astype(np.int32))]
    strings = plc.Column(column.type(), len(doc), plc.gpumemoryview(data), None, 0, 0, children)
    pieces = cudf.Series.from_pylibcudf(strings)
    pieces.index = cudf.Index(doc)
    return pieces, bool(data.max() < 128)


def _take_han_pairs(pieces: cudf.Series) -> tuple[cudf.Series, list[cudf.Series]]:
    """The text with its ideographs blanked out, and the tokens that those make."""
    if not pieces.str.filter_characters(unicode.STABLE_HAN).str.byte_count().any():
        return pieces, []
    unstable = pieces.str.filter_characters(unicode.UNSTABLE_BESIDE_HAN).str.byte_count()
    plain = unstable.to_cupy() == 0
    pieces, others = pieces[plain], pieces[~plain]
    runs = pieces.str.filter_characters(unicode.STABLE_HAN, repl=" ").str.tokenize()
    lone = runs.str.len().to_cupy() == 1
    longer = runs[~lone]
    pairs = longer.str.character_ngrams(2) if len(longer) else longer
    rest = pieces.str.filter_characters(unicode.STABLE_HAN, keep=False, repl=" ")
    return cudf.concat([rest, others]), [runs[lone], pairs]


def _as_tokens(strings: cudf.Series) -> Tokens:
    return Tokens(strings.index.to_cupy().astype(np.int32, copy=False), *encode(strings))


def encode(strings: Column) -> tuple[cupy.ndarray, pa.Array]:
    """Each string's number, and the distinct strings.

    `Series.factorize` would also sort, and hash the strings once more.
    """
    term = cupy.empty(len(strings), np.int32)
    if not len(strings):
        return term, to_arrow([])
    strings = strings if on_gpu(strings) else cudf.Series.from_arrow(strings)
    table = plc.Table([strings.to_pylibcudf()[0]])
    nulls = plc.types.NullEquality.EQUAL
    any_copy = plc.stream_compaction.DuplicateKeepOption.KEEP_ANY
    distinct = plc.stream_compaction.distinct(
        table, [0], any_copy, nulls, plc.types.NanEquality.ALL_EQUAL
    )
    maps = plc.join.inner_join(table, distinct, nulls)
    rows, numbers = (cudf.Series.from_pylibcudf(column).to_cupy() for column in maps)
    term[rows] = numbers
    terms = cudf.Series.from_pylibcudf(distinct.columns()[0])
    return term, off_gpu(terms)
