"""Finds the lemmas of a corpus's distinct terms, with simplemma.

Only a fit asks the library. A model keeps the answers, so that no later version can change it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dask_gpulda.errors import InputError
from dask_gpulda.text.documents import contiguous
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.stop_words import StopList

#: Where simplemma's name for a language is not the stop lists'.
_CODES = {"no": "nb", "hr": "hbs"}
#: Shorter terms are mostly abbreviations.
_SHORTEST_FORM = 3


def find(
    table: pa.Table, languages: list[str], rules: Rules, stop_list: StopList
) -> dict[str, str]:
    """The lemma of each inflected term, in the first language that knows it.

    Stop words stay, and no other word becomes one unless the user has listed it.
    """
    try:
        import simplemma
        from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES
    except ImportError as error:
        raise InputError(
            "lemmatize=True needs simplemma on every worker: pip install 'dask-gpulda[lemmas]'"
        ) from error
    codes = [_CODES.get(language, language) for language in languages]
    codes = [code for code in codes if code in SUPPORTED_LANGUAGES]

    def step(form: str, code: str) -> str:
        # German capitalises its nouns, and "land" in lower case is a form of "landen".
        readings = [form.capitalize(), form] if code == "de" and rules.fold.lowercase else [form]
        found = [simplemma.lemmatize(reading, code) for reading in readings]
        if form in map(rules.fold, found):
            return form
        tokens = rules.run_tokens(found[0])
        return tokens[0] if len(tokens) == 1 and tokens[0] else form

    listed = frozenset(stop_list.words) | (rules.stop_words & ENGLISH_STOP_WORDS)

    def lemma_of(form: str, code: str) -> str:
        # "meetings" gives "meeting", and that "meet". Both must end at the same word.
        chain = [form]
        while chain[-1] not in rules.kept and simplemma.is_known(chain[-1], code):
            lemma = step(chain[-1], code)
            if lemma in chain or lemma.lower() in listed:
                break
            chain.append(lemma)
        return chain[-1]

    terms = contiguous(table["term"])
    lemmas = {}
    for form in terms.filter(~stop_list.matches(terms)).to_pylist():
        if form in rules.stop_words or len(form) < _SHORTEST_FORM or not form.isalpha():
            continue
        code = next((code for code in codes if simplemma.is_known(form, code)), None)
        if code and (lemma := lemma_of(form, code)) != form:
            lemmas[form] = lemma
    return lemmas


def of_phrases(phrases: Sequence[Sequence[str]], lemmas: Mapping[str, str]) -> dict[str, str]:
    """Folds phrases whose words have the same lemmas to the first of them.

    A phrase is not spelled in lemmas, which would give "unite state".
    """
    firsts: dict[tuple[str, ...], str] = {}
    folded = {}
    for words in phrases:
        name = " ".join(words)
        first = firsts.setdefault(tuple(lemmas.get(word, word) for word in words), name)
        if first != name:
            folded[name] = first
    return folded
