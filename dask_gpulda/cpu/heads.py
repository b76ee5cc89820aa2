"""Each word's head, made anew for each batch: the topics in which its count passes its floor.

Most words are in few topics. Their floor is 0, and their head is all of those topics. A word that
is spread more widely gets a higher floor, which keeps its head short at the price of some trials
(see `rejection.py`). So does one with a count that would not fit its entry.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_gpulda.cpu.simd import LANES, U64, kernel, lanes_above, trailing_zeros

Vector = np.ndarray

#: A word in no more topics than this has the floor 0, since a trial costs as much as many entries.
_SHORT_HEAD = 256

#: A floor of x times the word's mean count wastes about x trials a token. The best x rises with the
#: root of the number of topics, and is 1 at this many.
_ONE_TRIAL_AT = 4096

#: Where a word's entries begin, how many there are, and its floor.
_HEAD = np.dtype([("first", U64), ("floor", np.int32), ("n_entries", np.uint32)], align=True)


class Heads(NamedTuple):
    by_word: Vector
    #: An entry has a topic in its low bits, and above them the word's count in it less the floor.
    entries: Vector
    topic_bits: int


def room_for_heads(word_topic: Vector) -> Heads:
    """There is room for every count, but only the pages that are written take memory."""
    by_word = np.zeros(len(word_topic), _HEAD)
    # A whole vector is read past the end of a head, so every entry must have a valid topic.
    entries = np.zeros(word_topic.size + LANES, np.uint32)
    return Heads(by_word, entries, (word_topic.shape[1] - 1).bit_length())


@kernel
def mark_words(pieces: Vector, words: Vector, first_word: int, marks: Vector) -> None:
    for piece in range(len(pieces)):
        for token in range(U64(pieces[piece, 1]), U64(pieces[piece, 2])):
            marks[U64(words[token] - first_word)] = True


@kernel
def fill_heads(
    thread: int, n_threads: int, word_topic: Vector, wanted: Vector, heads: Heads
) -> None:
    """Make the heads of this thread's share of the `wanted` words."""
    by_word, entries, topic_bits = heads
    n_topics = word_topic.shape[1]
    floor_share = np.sqrt(n_topics / _ONE_TRIAL_AT) / n_topics
    most_excess = (1 << (32 - topic_bits)) - 1
    in_vectors = n_topics // LANES * LANES
    first_wanted = thread * len(wanted) // n_threads
    end = first_wanted * n_topics
    for place in range(first_wanted, (thread + 1) * len(wanted) // n_threads):
        word, first, floor = wanted[place], end, 0
        for attempt in range(2):
            end, total, largest = first, 0, 0
            for start in range(0, in_vectors, LANES):
                above = lanes_above(word_topic, word * n_topics + start, floor)
                while above:
                    entries[U64(end)] = start + trailing_zeros(above)
                    end += 1
                    above &= above - 1
            for k in range(in_vectors, n_topics):
                entries[U64(end)] = k
                end += word_topic[U64(word), U64(k)] > floor
            for entry in range(U64(first), U64(end)):
                count = word_topic[U64(word), entries[entry]]
                entries[entry] |= (count - floor) << topic_bits
                total += count
                largest = max(largest, count)
            short = end - first <= _SHORT_HEAD
            best_floor = max(0 if short else int(total * floor_share), largest - most_excess)
            if attempt or not best_floor:
                break
            floor = best_floor
        head = by_word[word]
        head.first, head.floor, head.n_entries = first, floor, end - first
