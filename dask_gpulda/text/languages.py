"""Each language's stop words, as today's text spells them. The lists are stopwordsiso's."""

from __future__ import annotations

import dataclasses
import functools
import re

import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, strip_accents_unicode

from dask_gpulda.errors import InputError
from dask_gpulda.text import unicode
from dask_gpulda.text.unicode import Folding

CODES = sorted(stopwordsiso.langs())
TURKISH = "tr"

#: Words that a list holds, and that a topic may be about.
_SUBJECTS = {
    "de": "gott mensch menschen recht rechte rechten",
    "en": (
        "amount back bill bottom call cry detail due empty fill fire front full interest mill move "
        "name part show side system thick thin top"
    ),
    "es": "acuerdo empleo estado estados trabajo valor",
    "fr": "droite état force valeur",
    "it": "città citta consiglio mondo paese vita",
    "pt": "conselho direita estado obra povo sistema trabalho valor viagem",
    "ru": (
        "белый вечер взгляд вода война вопрос глаз голова голос город дверь деньги дом дорога душа "
        "жена женщина жизнь земля книга комната лицо люди мать машина место минута мир мира москва "
        "народ нога ночь отец плечо путь работа работать ребенок россия рука русский свет сила "
        "слово советский стол страна товарищ улица утро человек"
    ),
}
#: What a list lacks: today's spellings, function words, fillers, the halves of contractions, and
#: abbreviations.
_ADDITIONS = {
    "ar": (
        "أيضا أنه أنها إنه إنها أحد الآن أخرى بأن فإن وأن وإن الأول الأولى أول أمام أربعة ألف "
        "ولكن يا"
    ),
    "bg": "кои ѝ",
    "bn": "সাথে এক একটা একজন হিসেবে",
    "ca": "se cap ara pot té sí",
    "cs": "bych teď právě jim té naší vaší ni nim mojí tří",
    "da": "én ét dét dér",
    "de": "d.h. u.a. z.b. könnten wären müsste dürfte möchten",
    "el": "γιατί δύο στους",
    "en": (
        "aren couldn didn doesn don hadn hasn haven isn ll shouldn ve wasn weren wouldn did "
        "does doing got having just let like really said say says shall e.g. i.e."
    ),
    "es": "atrás hacía",
    "fa": "اون اگه داره باشه",
    "fr": "lorsqu puisqu quoiqu déjà également auprès dû",
    "he": "יותר אחד לך הזה שלא זו שהוא כדי עוד ולא כמה כבר בכל שאני בו היו",
    "hi": "क्या अब वो हम रही मैं जाता नही काफी बिल्कुल",
    "hr": "više sad može ima zbog prema kod treba bez mogu šta dok ovo toga gde",
    "it": "sì lì né sé poiché finché",
    "ko": "또는 있는 있습니다 없습니다 않습니다 합니다 입니다 했다 한다 있었다 것이다",
    "lt": (
        "yra buvo būti bus būtų nėra gali turi labai jau jo jos jie jų jį to tą tų ką šį čia "
        "tiek visą kurį kitą tokią kokią daug daugiau"
    ),
    "lv": (
        "kas es nav to tas man ko kad tu vēl ļoti savu tev viņš viņa šo mēs kur visu tās mums "
        "mūsu viss būtu jūs jums cik kāds tāpat"
    ),
    "ms": "tak awak aku tapi kau nak dah jadi dia anda jangan kalau ni tu",
    "nl": "één",
    "no": "én vårt sånt gjør gjøre litt får",
    "pl": "tą którą jedną moją taką całą naszą jakąś samą",
    "ro": (
        "însă decât așa atât atâta atâtea atâția atâți încă își adică alături niciodată parcă "
        "înapoi altă alții același aceeași aceiași aceștia ceilalți căreia căruia cărora câțiva "
        "degrabă astăzi față puțini păi vouă într printr trebuie"
    ),
    "ru": "т.д. т.е. т.к. т.п.",
    "sk": "veľmi ťa",
    "sl": "še tem ter zaradi zato ima",
    "tl": (
        "si mo pag lang naman rin upang mas po nang ba kay mag nga pang wala di yung ibang nag "
        "noong natin kasi"
    ),
    "tr": "mi aynı eder",
    "uk": (
        "або буде вже його її їм він вона які який яка яке якщо щоб після перед між над під при "
        "про по за на не ні же лише тільки може можна має цього цієї цей ця ці це також ще тому "
        "то мене мені тут нас ну дуже через хто там всі того"
    ),
    "ur": (
        "میں سے کا کو اس نے بھی کر نہیں کیا وہ ان تھا جو جس نہ گیا آپ لیے بعد اپنے اپنی گا ہم "
        "کسی کرنے یا ساتھ جب دیا اگر ہونے جائے بہت سب کچھ اب رہا لیکن"
    ),
}

#: Letters of a list, and those that text has in their place. Some lists have an older or an
#: optional spelling, and some were once read in the wrong code page.
_RESPELLINGS = {
    "ar": ("أإآ", "ااا"),
    "el": ("∆", "δ"),
    "fa": ("يك", "یک"),
    "hu": ("õ", "ő"),
    "lt": ("àáæèëðøûþ", "ąįęčėšųūž"),
    "ro": ("şţ", "șț"),
    "ru": ("ё", "е"),
    "tr": ("ýþđţ", "ışğş"),
}
#: Letters of a list, any one of which may have a mark in text.
_ACCENTED = {"el": dict(zip("αεηιουω", "άέήίόύώ", strict=True)), "ru": {"е": "ё"}}

#: What no list holds, as regular expressions: pairs of characters that straddle words, because one
#: is a Chinese particle or both are the hiragana of Japanese endings; and lone characters that are
#: parts of dates or stems of common verbs.
PATTERNS = {
    "zh": r"[^目]的|的\S|\S了|了[^解]|是\S|\S是|[年月日]",
    "ja": f"[{unicode.HIRAGANA}]{{2}}|[年月日行呼受対続持出関言思見後約]",
}


def named(codes: str) -> list[str]:
    """The languages in a string such as "de" or "de,fr"."""
    languages = [code.strip().lower() for code in codes.split(",")]
    if not set(languages) <= set(CODES):
        raise InputError(
            f"stop_words={codes!r} is not 'english', 'auto', a list of words, or language codes "
            f"such as 'de' or 'de,fr' from among {', '.join(CODES)}"
        )
    return languages


def _spellings(word: str, language: str) -> set[str]:
    """A listed word, and the ways in which today's text spells it."""
    # The rules cut "aujourd'hui" in two, and Persian words at their non-joiners.
    found = {word, *re.split("['\u200c]", word)}
    if language in _RESPELLINGS:
        found |= {spelling.translate(str.maketrans(*_RESPELLINGS[language])) for spelling in found}
    if language == "ro":
        found |= {re.sub("si$", "și", re.sub("ti$", "ți", spelling)) for spelling in found}
    if language == "el":
        found |= {re.sub("σ$", "ς", strip_accents_unicode(spelling)) for spelling in found}
    accented = _ACCENTED.get(language, {})
    return found | {
        spelling[:i] + accented[letter] + spelling[i + 1 :]
        for spelling in (found if accented else ())
        for i, letter in enumerate(spelling)
        if letter in accented
    }


@functools.lru_cache(maxsize=256)
def stop_words(language: str, fold: Folding) -> frozenset[str]:
    """A language's list, as `fold` would leave it in lower case."""
    # stopwordsiso's English list has hundreds of words such as "computer", "state" and "world".
    listed = set(ENGLISH_STOP_WORDS if language == "en" else stopwordsiso.stopwords(language))
    listed -= set(_SUBJECTS.get(language, "").split())
    added = _ADDITIONS.get(language, "").split()
    words = [spelling for word in listed for spelling in _spellings(word, language)]
    if language == "ro":
        # The cedilla is still typed for the comma, and î was written for â until 1993.
        added += [word.translate(str.maketrans("șț", "şţ")) for word in added]
        added += [word.replace("â", "î") for word in added]
    text = "\n".join([*words, *added])
    # A user's function may not keep the lines apart.
    lines = text.split("\n") if callable(fold.strip_accents) else [text]
    spelled = "\n".join(map(dataclasses.replace(fold, lowercase=True), lines)).split("\n")
    return frozenset(word for word in spelled if word.isalpha() or any(map(str.isalpha, word)))
