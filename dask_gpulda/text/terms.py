"""A batch of documents as arrays of token numbers, on either device, and what is done to them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text.documents import STRING, to_arrow


class Tokens(NamedTuple):
    """Token i is `terms[term[i]]`, in document `doc[i]`. A document's tokens stay in order.

    `terms` is on the host, and is far shorter than the other two, though it may hold repeats.
    """

    doc: Array
    term: Array
    terms: pa.Array


def encode(strings: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each string's number, and the distinct strings."""
    encoded = strings.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary


def owners(sizes: Array) -> Array:
    """0 repeated `sizes[0]` times, then 1 repeated `sizes[1]` times, and so on."""
    xp = array_module(sizes)
    if xp is np:
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    # CuPy's repeat does not take an array of sizes in every release that we support.
    ends = sizes.cumsum(dtype=np.int64)
    places = xp.arange(int(ends[-1]) if len(ends) else 0)
    return xp.searchsorted(ends, places, side="right").astype(np.int32)


def from_arrow(lists: pa.Array) -> Tokens:
    """The tokens in an Arrow array of lists. Null lists and null tokens count for nothing."""
    doc = owners(pc.list_value_length(lists).fill_null(0).to_numpy())
    return _from_flat(doc, lists.flatten())


def from_lists(lists: Sequence[Sequence[Any]]) -> Tokens:
    """The tokens in Python lists."""
    flat = [token for tokens in lists for token in tokens]
    try:
        strings = to_arrow(flat)
    except pa.ArrowException as error:
        odd = next(token for token in flat if not isinstance(token, str | None))
        raise InputError(
            f"a token must be a string, but {odd!r} is {type(odd).__name__}"
        ) from error
    return _from_flat(owners(np.array([len(tokens) for tokens in lists], np.int64)), strings)


def _from_flat(doc: np.ndarray, strings: pa.Array) -> Tokens:
    if strings.null_count:
        doc, strings = doc[np.asarray(strings.is_valid())], strings.drop_null()
    return Tokens(doc, *encode(strings))


def concatenate(parts: Sequence[Tokens]) -> Tokens:
    """The parts' tokens, one after the other."""
    if len(parts) == 1:
        return parts[0]
    xp = array_module(parts[0].doc)
    firsts = itertools.accumulate((len(part.terms) for part in parts[:-1]), initial=0)
    return Tokens(
        xp.concatenate([part.doc for part in parts]),
        xp.concatenate([part.term + first for part, first in zip(parts, firsts, strict=True)]),
        pa.concat_arrays([part.terms for part in parts]),
    )


def select(tokens: Tokens, wanted: pa.Array) -> Tokens:
    """Only the tokens whose term is true in `wanted`."""
    xp = array_module(tokens.doc)
    mask = np.asarray(wanted)
    kept = xp.asarray(mask)[tokens.term].nonzero()[0]
    number = xp.asarray(mask.cumsum(dtype=np.int32) - 1)
    return Tokens(tokens.doc[kept], number[tokens.term[kept]], tokens.terms.filter(wanted))


def substitute(tokens: Tokens, parts: Tokens) -> Tokens:
    """Each token of term t replaced by the tokens of "document" t in `parts`, which may be none."""
    xp = array_module(tokens.doc)
    order = np.argsort(parts.doc, kind="stable")
    sizes = np.bincount(parts.doc, minlength=len(tokens.terms))
    size = xp.asarray(sizes.astype(np.int32))[tokens.term]
    # How far a token's first part lies in `parts` from where it lies in the result.
    shift = xp.asarray(sizes.cumsum())[tokens.term] - size.cumsum(dtype=np.int64)
    source = owners(size)
    term = xp.asarray(parts.term[order])[shift[source] + xp.arange(len(source))]
    return Tokens(tokens.doc[source], term, parts.terms)


def ngrams(tokens: Tokens, shortest: int, longest: int) -> Tokens:
    """Every sequence of `shortest` to `longest` tokens in a document, joined by spaces."""
    xp = array_module(tokens.doc)
    n_terms = max(len(tokens.terms), 1)
    found = [tokens] if shortest == 1 else []
    grams, last = tokens, xp.arange(len(tokens.doc) if longest > 1 else 0)
    for n in range(2, longest + 1):
        next_doc = xp.concatenate([tokens.doc[1:], xp.full(1, -1, np.int32)])
        goes_on = next_doc[last] == grams.doc
        last = last[goes_on] + 1
        keys = grams.term[goes_on].astype(np.int64) * n_terms + tokens.term[last]
        pairs, term = xp.unique(keys, return_inverse=True)
        head, tail = np.divmod(to_host(pairs), n_terms)
        terms = pc.binary_join_element_wise(
            grams.terms.take(head), tokens.terms.take(tail), pa.scalar(" ", STRING)
        )
        grams = Tokens(grams.doc[goes_on], term.astype(np.int32), terms)
        if n >= shortest:
            found.append(grams)
    return concatenate(found)
