"""Takes HTML tags, links and e-mail addresses out of text, and decodes its entities.

These patterns are the definition, and twins/kernels/markup.cuh follows them. None of them
backtracks, so the time is linear in any text.
"""

from __future__ import annotations

import html
import re
from html.entities import html5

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

#: Latin, Greek, Cyrillic, Hebrew and Arabic. Scripts without spaces go straight on after a link.
_ALPHABETS = "\u00c0-\u07ff"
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


def clean(text: str) -> str:
    """The text with a space for each tag and address, and a character for each entity.

    Examples
    --------
    >>> clean("<b>Fish &amp; chips</b>: bit.ly/x1 if a < b")
    ' Fish & chips :   if a < b'
    """
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "&" in text:
        text = _ENTITY.sub(_character, text)
    if _may_hold_address(text):
        lines = text.split("\n")
        text = "\n".join([_ADDRESS.sub(" ", x) if _may_hold_address(x) else x for x in lines])
    return text
