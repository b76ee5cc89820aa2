"""The flags that say how text becomes terms."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from dask_gpulda.cli import values
from dask_gpulda.cli.groups import flag

_text = partial(flag, rich_help_panel="Text")


@dataclass(frozen=True)
class Text:
    """The arguments of `default_vectorizer`."""

    stop_words: Annotated[
        str, _text("auto, none, languages such as de,fr, or a file of words.", metavar="LIST")
    ] = "auto"
    extra_stop_words: Annotated[
        str | None, _text("More words to leave out, as in mr,http.", metavar="WORDS")
    ] = None
    keep_words: Annotated[
        str | None, _text("Words that no list or limit drops, as in war,top up.", metavar="WORDS")
    ] = None
    min_df: Annotated[
        str, _text("Keep words in at least this many documents, or this share.", metavar="N")
    ] = "auto"
    max_df: Annotated[
        str, _text("Keep words in at most this many documents, or this share.", metavar="N")
    ] = "auto"
    max_features: Annotated[
        int, _text("Keep this many of the commonest words.", metavar="N", min=1)
    ] = 100_000
    clean: Annotated[bool, _text("Leave out links, e-mail addresses and HTML tags.")] = True
    phrases: Annotated[bool, _text("Learn phrases, such as interest rate.")] = False
    phrase_list: Annotated[
        str | None, _text("Use these phrases, one a line, and learn none.", metavar="FILE")
    ] = None
    lemmatize: Annotated[bool, _text("Fold inflected forms into one word.")] = False
    ngrams: Annotated[
        int, _text("Count every run of up to N words.", metavar="N", min=1, max=8)
    ] = 1
    token_pattern: Annotated[str | None, _text("What a token is.", metavar="REGEX")] = None
    lowercase: Annotated[bool, _text("Fold letter case.")] = True
    strip_accents: Annotated[bool, _text("Read é as e.")] = False
    normalize: Annotated[bool, _text("Apply Unicode's NFKC.")] = True
    keep_marks: Annotated[bool, _text("Keep combining marks inside words.")] = True
    cjk_bigrams: Annotated[bool, _text("Cut scripts without spaces into pairs.")] = True
    drop_numbers: Annotated[bool, _text("Drop tokens that have no letter.")] = True

    def arguments(self, storage_options: dict[str, Any]) -> dict[str, Any]:
        arguments = dataclasses.asdict(self) | {
            "stop_words": values.stop_words(self.stop_words, storage_options),
            "extra_stop_words": values.words(self.extra_stop_words or "") or None,
            "keep_words": values.words(self.keep_words or "") or None,
            "min_df": values.document_frequency("--min-df", self.min_df),
            "max_df": values.document_frequency("--max-df", self.max_df),
            "strip_accents": "unicode" if self.strip_accents else None,
        }
        arguments["ngram_range"] = (1, arguments.pop("ngrams"))
        del arguments["phrase_list"]
        if self.phrase_list is not None:
            arguments["phrases"] = values.lines(self.phrase_list, storage_options)
        if self.token_pattern is None:
            del arguments["token_pattern"]
        return arguments
