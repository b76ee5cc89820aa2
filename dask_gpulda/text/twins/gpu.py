"""Tokenises and counts with the kernels in kernels/: the GPU's `TextTwin`.

Few of CuPy's own operations are used, since each is compiled the first time that it runs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import cupyx.scipy.sparse
import numpy as np
import pyarrow as pa

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array, Sparse
from dask_gpulda.errors import InputError
from dask_gpulda.gpu.memory import upload
from dask_gpulda.text import markup
from dask_gpulda.text.device_strings import DeviceStrings
from dask_gpulda.text.documents import Column, to_arrow, unpack
from dask_gpulda.text.phrases import WINDOW, WINDOW_BINS, PhraseMembers, Trie
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.terms import GAP, TermLists
from dask_gpulda.text.twins import characters, gpu_memory

portion_bytes = gpu_memory.portion_bytes
room = gpu_memory.room
working = gpu_memory.working
put_away = gpu_memory.put_away
bring = gpu_memory.bring

_KERNELS = Path(__file__).with_name("kernels") / "text.cu"

#: With a portion's other documents, and folded, this stays within 32-bit places.
_LONGEST_DOCUMENT = 1 << 30
#: A sum over all threads is spread over so many counters, since they queue for each.
_COUNTERS = 4096


def prepare() -> None:
    encode(to_arrow(["twice", "twice"]))


def _launch(name: str, n: int, **arguments: Any) -> None:
    """Runs a kernel with a thread for each of `n` items."""
    kernel = cuda.kernel(_KERNELS, name)
    kernel.launch(kernel.blocks_for(n), n=n, **arguments)


def _starts_from(name: str, n: int, sizes_as: str, **arguments: Any) -> tuple[Array, int]:
    """The running total, from 0, of the sizes that a kernel writes; and the total."""
    sizes = cupy.zeros(n + 1, np.int64)
    _launch(name, n, **{sizes_as: sizes[1:]}, **arguments)
    starts = sizes.cumsum()
    return starts, int(starts[-1])


def _slots_for(n: int) -> int:
    """The size of a hash table that `n` keys leave a third empty."""
    return 1 << (n + n // 2).bit_length()


def _copy(array: Array) -> Array:
    copy = cupy.empty_like(array)
    cupy.copyto(copy, array)  # Unlike `array.copy()`, this needs no kernel.
    return copy


def _sent(arrays: list[np.ndarray], dtype: Any) -> Array:
    """The arrays end to end on the device. A copy on the host would cost more than the transfer."""
    joined, first = cupy.empty(sum(map(len, arrays)), dtype), 0
    for array in filter(len, arrays):
        joined[first : first + len(array)].set(array.view(dtype))
        first += len(array)
    return joined


def _tokens(lists: TermLists) -> dict[str, Any]:
    return {"starts": lists.starts, "n_documents": lists.n_documents, "term": lists.term}


class _Strings(NamedTuple):
    """String i is `sizes[i]` bytes from `places[i]`, or a gap if that is its size."""

    text: Array
    places: Array
    sizes: Array

    @classmethod
    def of(cls, strings: pa.Array | pa.ChunkedArray) -> _Strings:
        arrays = [unpack(array) for array in getattr(strings, "chunks", [strings])]
        if (n_bytes := sum(len(data) for _, data in arrays)) >= 2**32:
            raise InputError(f"a partition's terms have {n_bytes:,} bytes; make it smaller")
        places, sizes = cupy.empty(len(strings), np.uint32), cupy.empty(len(strings), np.int32)
        first = first_byte = 0
        for offsets, data in arrays:
            own = {"places": places[first:], "sizes": sizes[first:], "first_byte": first_byte}
            _launch("place_strings", len(offsets) - 1, offsets=_sent([offsets], np.int64), **own)
            first, first_byte = first + len(offsets) - 1, first_byte + len(data)
        return cls(_sent([data for _, data in arrays], np.uint8), places, sizes)

    def inserted(self) -> tuple[Array, Array, Array]:
        """A hash table of the strings, their unfinished numbers, and how many are distinct."""
        n = len(self.sizes)
        table = cupy.zeros(_slots_for(n), np.int32)
        numbers, n_distinct = cupy.empty(n, np.int32), cupy.zeros((), np.int32)
        filled = {"table": table, "numbers": numbers, "n_distinct": n_distinct}
        _launch("insert_strings", n, **self._asdict(), **filled, mask=len(table) - 1)
        return table, numbers, n_distinct

    def encoded(self, dotted: bool = False, given: Any = None) -> tuple[Array, pa.Array]:
        """Each string's number, and the distinct strings: the `given` ones if they all are."""
        numbers, counter = self.inserted()[1:]
        n = int(counter)
        if isinstance(given, pa.Array) and n == len(given):
            _launch("count_up", n, numbers=numbers)
            return numbers, given
        examples, sizes = cupy.empty(n, np.int32), cupy.zeros(n + 1, np.int64)
        found = {"examples": examples, **self._asdict()}
        _launch(
            "number_strings",
            len(numbers),
            dotted=dotted,
            numbers=numbers,
            spelled_sizes=sizes[1:],
            **found,
        )
        offsets = sizes.cumsum()
        host_offsets = offsets.get()
        spelled = cupy.empty(host_offsets[-1], np.uint8)
        _launch("spell_strings", n, offsets=offsets, spelled=spelled, **found)
        buffers = pa.py_buffer(host_offsets), pa.py_buffer(spelled.get())
        return numbers, pa.LargeStringArray.from_buffers(n, *buffers)


def split(texts: Column, rules: Rules) -> tuple[TermLists, np.ndarray]:
    starts, tokens = _find_tokens(texts, rules)
    term, terms = tokens.encoded(dotted=rules.abbreviates)
    offsets, data = unpack(terms)
    is_run = (data[offsets[:-1]] == ord("\n")) | (not rules.has_default_pattern)
    return TermLists(starts, term, terms), is_run


def _find_tokens(texts: Column, rules: Rules) -> tuple[Array, _Strings]:
    """Where each document's tokens start, and the tokens, which lie in the folded text."""
    on_device = isinstance(texts, DeviceStrings)
    host_offsets, text = (texts.offsets, texts.data) if on_device else unpack(texts)
    if (longest := np.diff(host_offsets).max()) > _LONGEST_DOCUMENT:
        raise InputError(f"a document has {longest:,} bytes, and the GPU takes 1 GiB; split it")
    offsets = _sent([host_offsets], np.int64)
    text = text if on_device else _sent([text], np.uint8)
    documents = {"offsets": offsets, "n_documents": len(texts)}
    n = len(texts) + len(text) // characters.SNIPPET_BYTES
    snippets = {"begins": cupy.empty(n, np.int64), "ends": cupy.empty(n, np.int64)}
    cleaning, source = rules.cleaning, text
    if any(cleaning):
        text = _copy(source)
    if cleaning.markup:
        suspect = cupy.zeros(len(text) // characters.SNIPPET_BYTES + 1, np.uint8)
        steps = {"exports": cleaning.exports, "suspect": suspect}
        blanking = {"text": source, "cleaned": text, "breaks": cleaning.breaks}
        _launch("find_markup", len(text), **blanking, **steps, **documents)
    del source
    if cleaning.breaks:
        _launch("mark_blank_lines", len(text), text=text, **documents)
    # A user's pattern may take in a full stop, and stripping to ASCII joins what is around one.
    at_punctuation = rules.has_default_pattern and not rules.fold.strip_accents
    # A Turkish ending goes on through any script.
    at_scripts = at_punctuation and rules.cjk_bigrams and not rules.fold.turkish
    cuts = {"at_punctuation": at_punctuation, "at_scripts": at_scripts}
    _launch("cut_snippets", n, text=text, **cuts, **documents, **snippets)
    if cleaning.markup:
        _launch("clean_snippets", n, text=text, **steps, **snippets, **_entities())
    traits, spellings = _tables(characters.CharacterRules.of(rules)).covering(text)
    folded = cupy.empty(characters.GROWTH * len(text), np.uint8)
    shortest = 2 if rules.has_default_pattern else 1
    common = {"folded": folded, "traits": traits, "shortest": shortest, **snippets}
    first_tokens, n_tokens = _starts_from(
        "fold_snippets", n, sizes_as="n_tokens", text=text, spellings=spellings, **cuts, **common
    )
    places, sizes = cupy.empty(n_tokens, np.uint32), cupy.empty(n_tokens, np.int32)
    _launch("split_snippets", n, first_tokens=first_tokens, places=places, sizes=sizes, **common)
    starts = cupy.empty_like(offsets)
    _launch(
        "start_documents", len(starts), offsets=offsets, first_tokens=first_tokens, starts=starts
    )
    return starts, _Strings(folded, places, sizes)


@functools.cache
def _entities() -> dict[str, Any]:
    named = {int.from_bytes(name.encode()): code for name, code in markup.NAMED_ENTITIES.items()}
    keys, codes = zip(*sorted((named | markup.RENUMBERED_ENTITIES).items()), strict=True)
    return {
        "entity_keys": upload(np.array(keys, np.uint64)),
        "entity_codes": upload(np.array(codes, np.int32)),
        "n_entities": len(keys),
    }


class _DeviceTables(characters.Tables):
    _on_device: tuple[Array, Array] | None = None

    def covering(self, text: Array) -> tuple[Array, Array]:
        """The traits and the spellings on the device, with every character of the text."""
        with self.lock:
            self._on_device = self._on_device or (upload(self.traits), upload(self.spellings))
            wanted = cupy.zeros(len(self.traits), np.uint8)
            known = {"traits": self._on_device[0], "wanted": wanted}
            _launch("note_characters", len(text), text=text, **known)
            if codes := np.flatnonzero(wanted.get()).tolist():
                self.describe(codes)
                self._on_device = upload(self.traits), upload(self.spellings)
            return self._on_device


_tables = functools.lru_cache(maxsize=8)(_DeviceTables)


def substitute(lists: TermLists, is_run: np.ndarray, parts: TermLists) -> TermLists:
    # The runs stay among the terms, with no token: they are few, and the terms are many.
    run_of_term = np.full(len(is_run), GAP, np.int32)
    run_of_term[is_run] = np.arange(parts.n_documents)
    old = {
        "term": lists.term,
        "run_of_term": upload(run_of_term),
        "part_starts": upload(parts.starts),
    }
    places, n_tokens = _starts_from("size_parts", len(lists.term), sizes_as="sizes", **old)
    term, starts = cupy.empty(n_tokens, np.int32), cupy.empty_like(lists.starts)
    new = {"parts": upload(parts.term), "places": places, "result": term}
    _launch("write_parts", len(lists.term), first_part=len(lists.terms), **old, **new)
    _launch("move_starts", len(starts), starts=lists.starts, places=places, moved=starts)
    return TermLists(starts, term, pa.concat_arrays([lists.terms, parts.terms]))


def join(lists: TermLists, trie: Trie) -> Array:
    n, term = len(lists.term), _copy(lists.term)
    matches = {"sizes": cupy.empty(n, np.int32), "phrases": cupy.empty(n, np.int32)}
    _launch(
        "match_phrases",
        n,
        **_tokens(lists),
        word_of_term=find(lists.terms, trie.words),
        n_words=len(trie.words),
        edges=upload(trie.edges),
        phrase_of_edge=upload(trie.phrase_of_edge),
        n_edges=len(trie.edges),
        **matches,
    )
    first_phrase = len(lists.terms)
    _launch(
        "take_phrases", n, **matches, longest=trie.longest, first_phrase=first_phrase, term=term
    )
    return term


def _sequence_launcher(lists: TermLists, members: PhraseMembers, wanted: Array) -> Callable:
    return functools.partial(
        _launch,
        n=len(lists.term),
        **_tokens(lists),
        word_of_term=find(lists.terms, members.words),
        has_content=upload(members.has_content),
        wanted=upload(wanted),
        n_wanted=len(wanted),
    )


def bin_sequences(lists: TermLists, members: PhraseMembers, n_bins: int) -> Array:
    bins = cupy.zeros(n_bins, np.uint32)
    _sequence_launcher(lists, members, np.ones(1, bool))("bin_sequences", bins=bins, n_bins=n_bins)
    return bins


def sequences(
    lists: TermLists, members: PhraseMembers, wanted: Array
) -> tuple[np.ndarray, np.ndarray]:
    launch = _sequence_launcher(lists, members, wanted)
    bins = cupy.zeros(_COUNTERS, np.uint32)
    launch("bin_sequences", bins=bins, n_bins=_COUNTERS)
    most = int(bins.get().sum())
    size = _slots_for(most)
    table = {"slots": cupy.zeros(size, np.uint64), "counts": cupy.zeros(size, np.uint32)}
    launch("count_sequences", **table, mask=size - 1)
    keys, values = cupy.empty(most, np.uint64), cupy.empty(most, np.int64)
    counter = cupy.zeros((), np.int32)
    _launch("collect_keys", size, **table, keys=keys, values=values, n_keys=counter)
    n = int(counter)
    return keys[:n].get(), values[:n].get()


def bin_windows(lists: TermLists, members: PhraseMembers, keys: np.ndarray) -> Array:
    bins = cupy.zeros((len(keys), WINDOW - 1, WINDOW_BINS), np.uint32)
    if len(keys):
        launch = _sequence_launcher(lists, members, np.ones(1, bool))
        launch("bin_windows", keys=upload(keys), n_keys=len(keys), bins=bins)
    return bins


def encode(strings: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    return _Strings.of(strings).encoded(given=strings)


def find(strings: pa.Array, listed: pa.Array) -> Array:
    known, found = _Strings.of(listed), cupy.empty(len(strings), np.int32)
    table = known.inserted()[0]
    _launch(
        "find_strings",
        len(strings),
        **_Strings.of(strings)._asdict(),
        listed_text=known.text,
        listed_places=known.places,
        listed_sizes=known.sizes,
        table=table,
        mask=len(table) - 1,
        found=found,
    )
    return found


def hashes(strings: pa.Array) -> np.ndarray:
    result = cupy.empty(len(strings), np.uint32)
    _launch("hash_strings", len(strings), **_Strings.of(strings)._asdict(), hashes=result)
    return result.get()


def sums(numbers: Array, values: pa.ChunkedArray, n: int) -> np.ndarray:
    result = cupy.zeros(n, np.uint64)
    added = _sent([array.to_numpy() for array in values.chunks], np.uint64)
    _launch("add_values", len(numbers), numbers=numbers, values=added, sums=result)
    return result.get().view(np.int64)


def _sorted_keys(lists: TermLists, columns: Array) -> Array:
    keys = cupy.empty(len(lists.term), np.uint64)
    _launch("key_tokens", len(keys), **_tokens(lists), columns=columns, keys=keys)
    keys.sort()
    return keys


def totals(lists: TermLists, columns: Array, n: int) -> tuple[np.ndarray, np.ndarray]:
    keys = _sorted_keys(lists, columns)
    documents, tokens = cupy.zeros(n, np.uint64), cupy.zeros(n, np.uint64)
    _launch("total_cells", len(keys), keys=keys, documents=documents, tokens=tokens)
    return documents.get().view(np.int64), tokens.get().view(np.int64)


def count(lists: TermLists, columns: Array, n: int, binary: bool) -> Sparse:
    keys = _sorted_keys(lists, columns)
    cells, n_cells = _starts_from("mark_cells", len(keys), sizes_as="opens", keys=keys)
    indices, counts = cupy.empty(n_cells, np.int32), cupy.empty(n_cells, np.float32)
    rows, inexact = cupy.empty(len(lists.starts), np.int32), cupy.zeros((), np.int32)
    written = {"columns": indices, "counts": counts, "inexact": inexact}
    _launch("write_cells", len(keys), keys=keys, cells=cells, binary=binary, **written)
    _launch("start_rows", len(rows), starts=lists.starts, cells=cells, rows=rows)
    if int(inexact):
        raise InputError(
            f"a document has one word {int(inexact):,} times, and float32 counts are exact to "
            "2^24; split the document, or pass device='cpu'"
        )
    return _matrix(counts, indices, rows, n)


def stack(matrices: list[Sparse]) -> Sparse:
    firsts = np.cumsum([0, *(len(matrix.data) for matrix in matrices)]).tolist()
    if firsts[-1] >= 2**31:
        raise InputError(
            f"a partition has {firsts[-1]:,} counts, and a matrix on the GPU holds 2^31; use "
            "Dask input with smaller partitions"
        )
    ends = [m.indptr[1:].get() + first for m, first in zip(matrices, firsts[:-1], strict=True)]
    return _matrix(
        cupy.concatenate([matrix.data for matrix in matrices]),
        cupy.concatenate([matrix.indices for matrix in matrices]),
        upload(np.concatenate([[0], *ends]).astype(np.int32)),
        matrices[0].shape[1],
    )


def _matrix(counts: Array, indices: Array, rows: Array, n_columns: int) -> Sparse:
    # Given the arrays, the constructor would compile and run five kernels to check them.
    matrix = cupyx.scipy.sparse.csr_matrix((len(rows) - 1, n_columns), dtype=np.float32)
    matrix.data, matrix.indices, matrix.indptr = counts, indices, rows
    matrix.has_canonical_format = True
    return matrix
