"""Takes HTML, addresses and the marks of other programs out of text, and notes where blocks end.

These patterns are the definition, and twins/kernels/markup.cuh follows them. None of them
backtracks, so the time is linear in any text.
"""

from __future__ import annotations

import functools
import html
import re
from collections.abc import Callable
from html.entities import html5
from typing import Any, NamedTuple

#: Stands for the end of a paragraph or an HTML block. To a pattern it is white space.
BREAK = "\x1e"
BREAK_BYTE = ord(BREAK)

#: In plain text "<" and ">" are comparisons, so what has more than a name needs an attribute.
#: A script or a style goes with its content.
_TAG = re.compile(
    r"""<(?:
        (?i: (?:script|style) [\s>] (?: [^<]++ | <(?!/?(?:script|style)) )*+ </(?:script|style) )
      | [!?][A-Za-z-][^<>]*+
      | /?[A-Za-z][A-Za-z0-9:-]*+ (?: \s*+/? | \s++ (?:[A-Za-z0-9:-]++= | (?>[^<>]*?=")) [^<>]*+ )
    )>""",
    re.VERBOSE | re.ASCII,
)

#: The tags that stand within a sentence. Any other ends a block.
INLINE_TAGS = "a abbr b big cite code del em font i ins mark q s small span strong sub sup tt u wbr"
_INLINE_TAG = re.compile(f"</?(?:{INLINE_TAGS.replace(' ', '|')})[\\s/>]", re.ASCII | re.IGNORECASE)

#: A glyph that a PDF does not name, and Excel's way of writing control characters.
_EXPORT_MARK = re.compile(r"\(cid:[0-9]++\)|_x00[01][0-9A-Fa-f]_(?:x00[01][0-9A-Fa-f]_)*+")
_BLANK_LINE = re.compile(r"\n(?=[ \t\r]*+\n)")

#: Latin, Greek, Cyrillic, Hebrew and Arabic. Scripts without spaces go straight on after a link.
_ALPHABETS = "\u00c0-\u07ff"
#: A hyphen at a line's end, between a letter and a small Latin, Greek or Cyrillic one.
_BROKEN_WORD = re.compile(
    rf"[-\xad\u2010](?<=[A-Za-z{_ALPHABETS}].)[ \t\r]*+\n[ \t\r]*+(?=[a-zß-žά-ώа-џ])"
)
_HYPHEN_AT_END = re.compile(rf"-(?<=[A-Za-z{_ALPHABETS}]-)[ \t\r]*+\n")
_LABEL = f"[A-Za-z0-9_%+{_ALPHABETS}-]"
_REST_OF_LINK = f"[!#-;=?-~{_ALPHABETS}]*+"
#: Of a bare "Amazon.com" only the ending goes, since the rest is a name.
_ENDING = rf"\.(?:com|org|net|edu|gov|co\.uk|ac\.uk)(?!{_LABEL})"
_ADDRESS = re.compile(
    rf"""
    (?: (?i:https?|ftp):// | mailto: ) {_REST_OF_LINK}
    | {_ENDING}
    | (?<!{_LABEL}) (?<!{_LABEL}\.) (?:
        [a-z0-9]{{2,6}}:// {_REST_OF_LINK}
      | {_LABEL}++ (?:\.{_LABEL}++)*+ @ {_LABEL}++ (?:\.{_LABEL}++)++
      | (?i:www) (?:\.{_LABEL}++)++ (?:/{_REST_OF_LINK})?
      | {_LABEL}++ (?:\.{_LABEL}++)++ (?: (?<=\.[a-z]{{2}}) | (?<=\.[a-z]{{3}}) ) /{_REST_OF_LINK}
    )""",
    re.VERBOSE | re.ASCII,
)
_ADDRESS_SLASH = re.compile(r"/(?:/|(?<=\.[a-z]{2}/)|(?<=\.[a-z]{3}/))")
_ADDRESS_DOT = re.compile(r"\.(?:com|org|net|edu|gov|uk|(?<=[Ww][Ww]\.))")

#: Those of HTML whose name fits 64 bits, and that are one character.
NAMED_ENTITIES = {
    name[:-1]: ord(text)
    for name, text in html5.items()
    if name.endswith(";") and len(name) <= 9 and len(text) == 1
}
#: Pages mean the characters of Windows-1252 by these numbers, and browsers show those.
RENUMBERED_ENTITIES = {code: ord(html.unescape(f"&#{code};")) for code in range(128, 160)}

#: Feeds often escape their text twice, as in "&amp;quot;".
_ENTITY = re.compile(r"&(?:amp;)*+(?:#([0-9]{1,7});|#[xX]([0-9A-Fa-f]{1,7});|([A-Za-z0-9]{1,8});)?")


def _character(entity: re.Match[str]) -> str:
    decimal, hexadecimal, name = entity.groups()
    if name is not None:
        return chr(NAMED_ENTITIES[name]) if name in NAMED_ENTITIES else f"&{name};"
    if not (decimal or hexadecimal):
        return "&"
    code = int(decimal) if decimal else int(hexadecimal, 16)
    is_character = 32 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF
    return chr(RENUMBERED_ENTITIES.get(code, code)) if is_character else " "


def _may_hold_address(text: str) -> bool:
    """Many times quicker than a search for one."""
    if "@" in text or "mailto:" in text or _ADDRESS_DOT.search(text):
        return True
    return "/" in text and _ADDRESS_SLASH.search(text) is not None


def _may_break_word(text: str) -> bool:
    return "\n" in text and bool(_HYPHEN_AT_END.search(text) or "\xad" in text or "\u2010" in text)


def _space_or_break(tag: re.Match[str]) -> str:
    return " " if _INLINE_TAG.match(tag[0]) else f" {BREAK} "


class Replacement(NamedTuple):
    """One step of cleaning."""

    pattern: re.Pattern[str]
    by: str | Callable[[re.Match[str]], str]
    #: A quick test that every text with a match passes.
    may_match: Callable[[str], Any]
    #: Whether the search is so slow that each line is worth the test.
    by_line: bool = False

    def apply(self, text: str) -> str:
        if not self.may_match(text):
            return text
        if not self.by_line:
            return self.pattern.sub(self.by, text)
        lines = text.split("\n")
        return "\n".join([self.pattern.sub(self.by, x) if self.may_match(x) else x for x in lines])


class Cleaning(NamedTuple):
    """A function that prepares text to be folded.

    Examples
    --------
    >>> Cleaning(markup=True, exports=True)("<b>Fish &amp; chi-\\nps</b>: bit.ly/x1 if a < b")
    ' Fish & chips :   if a < b'
    """

    #: A space for each tag and address, and a character for each entity.
    markup: bool = False
    #: A space for each mark of PDF or Excel, and broken words joined.
    exports: bool = False
    #: `BREAK` for each blank line, and for each tag that is not inline.
    breaks: bool = False

    def __call__(self, text: str) -> str:
        for step in replacements(self):
            text = step.apply(text)
        return text


@functools.cache
def replacements(cleaning: Cleaning) -> list[Replacement]:
    """The steps of a cleaning, in order."""
    steps = []
    if cleaning.markup:
        by = _space_or_break if cleaning.breaks else " "
        steps.append(Replacement(_TAG, by, lambda text: "<" in text))
    if cleaning.exports:
        steps.append(Replacement(_EXPORT_MARK, " ", lambda text: "(cid" in text or "_x0" in text))
    if cleaning.breaks:
        steps.append(Replacement(_BLANK_LINE, BREAK, lambda text: "\n" in text))
    if cleaning.exports:
        steps.append(Replacement(_BROKEN_WORD, "", _may_break_word))
    if cleaning.markup:
        steps.append(Replacement(_ENTITY, _character, lambda text: "&" in text))
        steps.append(Replacement(_ADDRESS, " ", _may_hold_address, by_line=True))
    return steps
