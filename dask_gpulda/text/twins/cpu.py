"""Tokenises with Arrow and counts with NumPy: the CPU's `TextTwin`."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dask_gpulda.base.devices import Sparse
from dask_gpulda.text import terms, unicode
from dask_gpulda.text.documents import Column, contiguous, off_gpu, to_arrow, unpack
from dask_gpulda.text.phrases import (
    BIN_MULTIPLIER,
    LONGEST_LEARNED,
    WINDOW,
    WINDOW_BINS,
    WORD_BITS,
    PhraseMembers,
    Trie,
)
from dask_gpulda.text.rules import SENTENCE_END, Rules
from dask_gpulda.text.terms import GAP, TermLists, starts_of

#: Text handled at once. Working memory is about twenty times this.
PORTION_BYTES = 8 << 20

#: No UTF-8 holds this byte, so a run of it can stand for a gap.
_GAP_RUN = b"\xff"


def prepare() -> None:
    """There is nothing to compile."""


def portion_bytes(room: float) -> int:
    return PORTION_BYTES


def room(memory_limit: int | None) -> float:
    return math.inf  # Dask spills what a worker's memory does not hold.


def working() -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def put_away(lists: TermLists, room: float) -> TermLists:
    return lists


def bring(lists: TermLists) -> TermLists:
    return lists


def split(texts: Column, rules: Rules) -> tuple[TermLists, np.ndarray]:
    texts = off_gpu(texts)
    if any(rules.cleaning):
        texts = to_arrow([rules.cleaning(text) for text in texts.to_pylist()])
    runs = terms.from_arrow(_cut(texts, rules))
    if rules.gap:
        runs = runs.without(np.asarray(pc.starts_with(runs.terms, _GAP_RUN)))
    if not rules.has_default_pattern:
        return runs, np.ones(len(runs.terms), bool)
    # A run of ASCII letters and digits is a token as it stands, or too short, or a number.
    capitals = "" if rules.fold.lowercase else "A-Z"
    plain = np.asarray(pc.match_substring_regex(runs.terms, f"^[a-z{capitals}0-9_]*$"))
    is_token = pc.binary_length(runs.terms).to_numpy() > 1
    if rules.drop_numbers:
        is_token &= pc.binary_length(pc.ascii_ltrim(runs.terms, "0123456789_")).to_numpy() > 0
    if rules.gap == SENTENCE_END:
        return runs, ~(plain & is_token)  # Python drops the others, and leaves no gap.
    dropped = plain & ~is_token
    return runs.without(dropped), ~plain[~dropped]


def _cut(texts: pa.Array, rules: Rules) -> pa.Array:
    """Each text's runs, with their ASCII letters lowered.

    A separator that leaves a gap becomes a `_GAP_RUN`.
    """
    separators = rules.separators - set(unicode.APOSTROPHES * rules.fold.turkish)
    table = bytearray(range(256))
    if rules.fold.lowercase:
        table = table.lower()
        table[ord("I")] = ord("I" if rules.fold.turkish else "i")
    for separator in separators:
        table[ord(separator)] = ord(_GAP_RUN if rules.gap and rules.gap.match(separator) else " ")
    offsets, data = unpack(texts)
    raw = data.tobytes()
    spaced = np.frombuffer(bytearray(raw.translate(table)), np.uint8)
    if rules.abbreviates:
        spaced[_abbreviating_dots(offsets, data, spaced)] = ord(".")
    cuttable = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, (offsets, spaced)))
    if rules.gap:
        cuttable = pc.replace_substring(cuttable, _GAP_RUN, b" %s " % _GAP_RUN)
    # Capital sigma lowers differently at the end of a word, and U+0338 merges with <, = and >.
    uncuttable = ["Σ"] * rules.fold.lowercase + ["\u0338"] * rules.fold.normalize
    if present := [character for character in uncuttable if character.encode() in raw]:
        whole = functools.reduce(pc.or_, (pc.match_substring(texts, mark) for mark in present))
        cuttable = pc.if_else(whole, texts, cuttable)
    # Otherwise the ends would give empty runs.
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(cuttable))


def _abbreviating_dots(offsets: np.ndarray, data: np.ndarray, spaced: np.ndarray) -> np.ndarray:
    """The dots that may be in an abbreviation: inside a run, or soon after another dot."""
    dots = np.flatnonzero(data == ord("."))

    def in_run(places: np.ndarray) -> np.ndarray:
        neighbours = spaced.take(places, mode="clip")
        return (neighbours != ord(" ")) & (neighbours != ord(_GAP_RUN))

    before, after = (data.take(dots + step, mode="clip") for step in (-1, 1))
    # Two letters of two bytes each may lie between. Other scripts can fold to a dot, or to nothing.
    follows_dot = (np.diff(dots, prepend=-1) <= 5) | (before >= 0x80) | (after >= 0x80)
    goes_on = in_run(dots + 1) & ~np.isin(dots + 1, offsets)
    return dots[in_run(dots - 1) & (goes_on | follows_dot)]


def substitute(lists: TermLists, is_run: np.ndarray, parts: TermLists) -> TermLists:
    # Any other term is its own one part. A gap's -1 picks a last entry, whose part is a gap.
    n_plain = len(is_run) - parts.n_documents
    n_parts = np.ones(len(is_run) + 1, np.int64)
    n_parts[np.flatnonzero(is_run)] = np.diff(parts.starts)
    from_run = np.repeat(np.append(is_run, False), n_parts)
    all_parts = np.empty(len(from_run), np.int32)
    all_parts[~from_run] = np.append(np.arange(n_plain), GAP)
    all_parts[from_run] = np.where(parts.term == GAP, GAP, parts.term + n_plain)

    sizes = n_parts[lists.term]
    places = starts_of(sizes)
    first_parts = starts_of(n_parts)[:-1][lists.term]
    source = np.repeat(first_parts - places[:-1], sizes) + np.arange(places[-1])
    spelled = pa.concat_arrays([lists.terms.filter(~is_run), parts.terms])
    return TermLists(places[lists.starts], all_parts[source], spelled)


def _words_and_next(lists: TermLists, words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each token's place among `words`, and that of the next in its document; or gaps."""
    word = lists.renumbered(find(lists.terms, words), words).term
    following = np.roll(word, -1)
    following[lists.starts[lists.starts > 0] - 1] = GAP
    return word, following


def join(lists: TermLists, trie: Trie) -> np.ndarray:
    word, following = _words_and_next(lists, trie.words)
    sizes, phrases = np.zeros(len(word), np.int32), np.empty(len(word), np.int32)
    first = np.flatnonzero(word != GAP)
    node = word[first].astype(np.int64)
    for n in range(2, trie.longest + 1):
        last = following[first + n - 2]
        key = node * len(trie.words) + last
        edge = np.minimum(np.searchsorted(trie.edges, key), len(trie.edges) - 1)
        goes_on = (trie.edges[edge] == key) & (last != GAP)
        first, edge = first[goes_on], edge[goes_on]
        node, phrase = len(trie.words) + edge, trie.phrase_of_edge[edge]
        ends = phrase != GAP
        sizes[first[ends]], phrases[first[ends]] = n, phrase[ends]
    term, taken_to = lists.term.copy(), 0
    for at in np.flatnonzero(sizes).tolist():
        if at >= taken_to:
            taken_to = at + int(sizes[at])
            term[at] = len(lists.terms) + phrases[at]
            term[at + 1 : taken_to] = GAP
    return term


def _sequences(
    word: np.ndarray, following: np.ndarray, has_content: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each size, the first token and the key of each sequence with content at both ends."""
    # A gap's -1 picks the last entry.
    first = np.flatnonzero(np.append(has_content, False)[word])
    key = word[first].astype(np.uint64) + 1
    for n in range(2, LONGEST_LEARNED + 1):
        last = following[first + n - 2]
        goes_on = last != GAP
        first, last = first[goes_on], last[goes_on]
        key = key[goes_on] << WORD_BITS | last.astype(np.uint64) + 1
        yield n, first[has_content[last]], key[has_content[last]]


def _sequence_keys(lists: TermLists, members: PhraseMembers) -> np.ndarray:
    found = _sequences(*_words_and_next(lists, members.words), members.has_content)
    return np.concatenate([keys for _, _, keys in found])


def _bins_of(keys: np.ndarray, n_bins: int) -> np.ndarray:
    return (keys * BIN_MULTIPLIER >> 32).view(np.int64) & n_bins - 1


def bin_sequences(lists: TermLists, members: PhraseMembers, n_bins: int) -> np.ndarray:
    bins = _bins_of(_sequence_keys(lists, members), n_bins)
    return np.bincount(bins, minlength=n_bins).astype(np.uint32)


def sequences(
    lists: TermLists, members: PhraseMembers, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    keys = _sequence_keys(lists, members)
    return np.unique(keys[wanted[_bins_of(keys, len(wanted))]], return_counts=True)


def bin_windows(lists: TermLists, members: PhraseMembers, keys: np.ndarray) -> np.ndarray:
    word, following = _words_and_next(lists, members.words)
    bins = np.zeros((len(keys), WINDOW - 1, WINDOW_BINS), np.uint32)
    for n, first, key in _sequences(word, following, members.has_content):
        place = np.searchsorted(keys, key)
        is_listed = np.append(keys, np.uint64(0))[place] == key
        first, place = first[is_listed], place[is_listed]
        for before in range(WINDOW - n + 1):
            start = np.maximum(first - before, 0)
            is_whole = (first >= before) & (word[start] != GAP)
            mixed = word[start].astype(np.uint64)
            for step in range(WINDOW - 1):
                next_word = following.take(start + step, mode="clip")
                is_whole &= next_word != GAP
                mixed = (mixed + 1) * BIN_MULTIPLIER + next_word.astype(np.uint64)
            np.add.at(bins[:, before], (place[is_whole], _bins_of(mixed[is_whole], WINDOW_BINS)), 1)
    return bins


def encode(strings: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    return terms.encode(contiguous(strings))


def find(strings: pa.Array, listed: pa.Array) -> np.ndarray:
    if len(listed) <= len(strings):
        return pc.index_in(strings, listed).fill_null(GAP).to_numpy()
    # Only the shorter of the two is hashed.
    numbers, distinct = encode(strings)
    matches = pc.index_in(listed, distinct)
    places = np.full(len(distinct), GAP, np.int32)
    places[matches.drop_null().to_numpy()] = np.flatnonzero(matches.is_valid())
    return places[numbers]


def hashes(strings: pa.Array) -> np.ndarray:
    from pandas.util import hash_array  # Unlike Python's hash, it is the same in every process.

    return hash_array(strings.to_numpy(zero_copy_only=False), categorize=False).astype(np.uint32)


def sums(numbers: np.ndarray, values: np.ndarray | pa.ChunkedArray, n: int) -> np.ndarray:
    result = np.zeros(n, np.int64)
    np.add.at(result, numbers, np.asarray(values))
    return result


def totals(lists: TermLists, columns: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    counts = count(lists, columns, n, binary=False)
    return np.bincount(counts.indices, minlength=n), sums(counts.indices, counts.data, n)


def count(lists: TermLists, columns: np.ndarray, n: int, binary: bool) -> Sparse:
    starts, column, _ = lists.renumbered(columns, lists.terms).closed_up()
    keys = np.repeat(np.arange(lists.n_documents) << 32, np.diff(starts)) | column
    keys.sort()
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = np.ones(len(firsts), np.int64) if binary else np.diff(firsts, append=len(keys))
    cells = counts, keys[firsts].astype(np.int32), np.searchsorted(firsts, starts)
    return scipy.sparse.csr_matrix(cells, shape=(lists.n_documents, n))


def stack(matrices: list[Sparse]) -> Sparse:
    return scipy.sparse.vstack(matrices, format="csr")
