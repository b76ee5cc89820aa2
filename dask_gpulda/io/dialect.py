"""Finding the delimiter and the quote of a delimited file, by trying each on its first rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_gpulda.errors import InputError
from dask_gpulda.io.blocks import Block
from dask_gpulda.io.columns import count_words, is_text_name
from dask_gpulda.io.options import Options, option
from dask_gpulda.io.quoting import Dialect, Scan

#: Stands for the delimiter of a file of one column; it is not in ordinary text.
NO_DELIMITER = "\x1f"
MOST_TITLE_ROWS = 30
_DELIMITERS = "\t;|,"


@dataclass(frozen=True)
class _Fit:
    """How well a dialect explains the first rows."""

    dialect: Dialect
    width: int
    n_rows: int
    #: Rows of the usual width with no misplaced quote.
    n_good: int
    #: Narrower rows above the first good one.
    n_titles: int
    n_quoted: int
    n_faults: int
    #: Whether a space follows most delimiters, as it does commas in prose.
    spaced: bool

    @property
    def share(self) -> float:
        return self.n_good / max(self.n_rows, 1)

    @property
    def convincing(self) -> bool:
        regular = self.n_good >= 0.9 * (self.n_rows - self.n_titles)
        return self.width > 1 and self.share >= 0.5 and (regular or not self.spaced)


def _fit(data: bytes, complete: bool, dialect: Dialect) -> _Fit:
    scan = Scan(data, dialect)
    starts, ends, widths = scan.rows()
    faults = np.append(scan.faults, scan.edges[-1:] if scan.ends_inside else []).astype(int)
    if scan.ends_inside and not complete:
        starts, ends, widths, faults = starts[:-1], ends[:-1], widths[:-1], faults[:-1]
    sound = np.searchsorted(faults, starts) == np.searchsorted(faults, ends)
    tally = np.bincount(widths, minlength=1)
    width = len(tally) - 1 - int(tally[::-1].argmax())
    good = sound & (widths == width)
    n_titles = int((widths[: good.argmax()] < width).sum()) if good.any() else 0
    spaced = len(scan.padding()) > 0.5 * (widths - 1).sum()
    return _Fit(
        dialect,
        width,
        len(widths),
        int(good.sum()),
        n_titles,
        len(scan.edges) // 2,
        len(faults),
        spaced,
    )


def _best_quoting(head: Block, complete: bool, delimiter: str) -> _Fit:
    options, data = head.layout.options, head.stored
    quotes = ['"', "", "'"] if options.quote is None else [options.quote]
    escapes = [options.escape or ""] + ["\\"] * (options.escape is None and b'\\"' in data)
    mark = delimiter.encode()
    paddings = [False, True] if delimiter != " " and mark + b" " in data else [False]
    fits = [
        _fit(data, complete, Dialect(delimiter, quote, escape, padded))
        for quote in quotes
        for escape in (escapes if quote == quotes[0] else escapes[:1])
        for padded in paddings
    ]
    usual = fits[0]

    def plausible(fit: _Fit) -> bool:
        if fit.dialect.padded:
            scan = Scan(data, fit.dialect)
            if len(scan.padding()) < 0.9 * len(scan.unquoted(delimiter)) or fit.width == 1:
                return False
        if options.quote is None and fit.dialect.quote == "'":
            return fit.n_quoted > 0 and not fit.n_faults
        if options.quote is None and fit.dialect.quote == "":
            # Where most quotes are sound, the others are damage to report, not to read past.
            return usual.n_faults >= 0.2 * usual.n_quoted or delimiter == "\t"
        return True

    def merit(fit: _Fit) -> tuple:
        # A few lines in apostrophes are speech; a column of them is quoting.
        single = fit.dialect.quote == "'" and fit.n_quoted >= 0.5 * fit.n_rows
        return fit.share, single and not usual.n_quoted, fit.dialect.padded

    best = max(filter(plausible, fits), key=merit)
    if delimiter == "\t" and options.quote is None and best.dialect.quote and best.width > 1:
        _check_not_merged(head, best, _fit(data, complete, Dialect(delimiter, "")))
    return best


def _check_not_merged(head: Block, quoted: _Fit, bare: _Fit) -> None:
    """TSV is often written unquoted, and then two stray quotes would swallow the rows between."""
    if bare.share == 1 and bare.n_rows > quoted.n_rows + 1 - (quoted.n_quoted > 0):
        scan = Scan(head.stored, quoted.dialect)
        starts, ends, _ = scan.rows()
        for start, end in zip(starts, ends, strict=True):
            if b"\n" in head.stored[start:end] and not (scan.ends_inside and end == ends[-1]):
                raise InputError(
                    f"{head.place_at(start)}: a quote here may open a field of several lines, or "
                    f"be part of the text; set {option('quote')} to '\"' or to 'none'"
                )


def find_dialect(head: Block, complete: bool, delimiter: str | None) -> Dialect:
    """The dialect that best explains `head`, which is all of the file if `complete`."""
    options = head.layout.options
    if delimiter is not None:
        return _best_quoting(head, complete, delimiter or NO_DELIMITER).dialect
    marks = [d for d in _DELIMITERS if d.encode() in head.stored and d != options.quote]
    fits = [_best_quoting(head, complete, mark) for mark in marks]
    fits.sort(key=lambda fit: (fit.width > 1, fit.share, not fit.spaced), reverse=True)
    first = head.stored.lstrip()[:4096].split(b"\n")[0].decode(errors="replace")
    named = [fit for fit in fits if _names_columns(first, fit.dialect.delimiter, options)]
    convincing = [fit for fit in fits if fit.convincing]
    if is_text_name(first.strip().strip("\"'"), options):
        # One named column, whatever commas its text has; unless the name is a table's title.
        convincing = [
            fit
            for fit in convincing
            if any(
                _names_columns(line.decode(errors="replace"), fit.dialect.delimiter, options)
                for line in head.stored.split(b"\n", MOST_TITLE_ROWS)[:MOST_TITLE_ROWS]
            )
            or (fit.dialect.delimiter != "," and not fit.spaced)
        ]
    if chosen := [fit for fit in named if fit.convincing] or convincing or named:
        return chosen[0].dialect
    return _best_quoting(head, complete, NO_DELIMITER).dialect


def _names_columns(line: str, delimiter: str, options: Options) -> bool:
    cells = [cell.strip().strip("\"'") for cell in line[:4096].split(delimiter)]
    short = all(count_words(cell) <= 3 for cell in cells if not is_text_name(cell, options))
    return len(cells) > 1 and short and any(is_text_name(cell, options) for cell in cells)
