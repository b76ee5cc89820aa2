"""How text is to be read so that it meets the words of another tool's model."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dask_gpulda.text.config import Learned
from dask_gpulda.text.rules import DEFAULT_PATTERN, NOT_SPACE, Rules

#: MALLET and gensim join the words of a phrase so.
_JOINT = re.compile(r"(?<=[^\W_])[_ ](?=[^\W_])")
_INNER_SIGN = re.compile(r"(?<=\w)['’.&/@+:·-](?=\w)")


def guessed_parameters(words: Sequence[str]) -> dict[str, Any]:
    """The parameters of a vectorizer that cuts text as these words were cut."""
    lowered = {word.lower() for word in words}
    # Lowered, "US" and "IT" would take the tokens of two stop words.
    names_stop_word = not ENGLISH_STOP_WORDS.isdisjoint(lowered.difference(words))
    signs = "".join(sorted(set(_INNER_SIGN.findall("\n".join(words)))))
    pattern = DEFAULT_PATTERN
    if signs:
        pattern = rf"\w+(?:[{re.escape(signs)}]\w+)*"
    elif any(len(part) == 1 for word in words for part in _JOINT.split(word)):
        pattern = r"\w+"
    lowercase = len(lowered) == len(words) and not names_stop_word
    return {"lowercase": lowercase, "token_pattern": pattern, "keep_marks": True}


def _spellings(word: str, rules: Rules) -> list[str]:
    """How text may have a word: joined or apart, and in each case that the rules tell apart."""
    found = [word.removesuffix("."), _JOINT.sub(" ", word)]
    if rules.fold.lowercase:
        return found
    cases = [str.upper, str.title, str.capitalize, str.lower]
    if word != word.lower() and word.lower() in ENGLISH_STOP_WORDS:
        cases = []
    return found + [case(spelling) for spelling in found for case in cases]


def matching(words: Sequence[str], rules: Rules, learned: Learned) -> Learned:
    """`learned`, with the phrases and lemmas by which `rules` lead from text to each of `words`."""
    if rules.analyzer is not None:
        return learned
    rules = dataclasses.replace(rules, gap=NOT_SPACE)
    known = set(words)
    phrases = dict.fromkeys(map(tuple, learned.phrases))
    lemmas = dict(learned.lemmas)
    # A spelling that several words share goes to the one in lower case.
    for word in sorted(words, key=lambda word: word != word.lower()):
        is_ngram = " " in word and rules.ngram_range[1] > 1
        # A user's function has made these words already, and may not leave its own results alone.
        if is_ngram or (rules.has_functions and not _JOINT.search(word)):
            continue
        for spelling in dict.fromkeys(_spellings(word, rules)):
            tokens = rules.tokens(spelling)
            if not tokens or None in tokens:
                continue
            if len(tokens) > 1:
                phrases[tuple(tokens)] = None
            if (term := " ".join(tokens)) not in known:
                lemmas.setdefault(term, word)
    return learned._replace(phrases=list(phrases), lemmas=lemmas)
