"""Links, addresses, handles, tags and encoded data: parts of a text that are not what it says."""

import html
import re
from collections.abc import Callable
from string import ascii_letters, digits

# Every repeat is bounded or possessive, so that no text takes quadratic time.
_TAGS = re.compile(
    r"<(script|style)\b[^<>]{0,500}>(?:[^<]|<(?!/?\1)){0,50000}+</\1\s*>"
    r"|<!(?:--[^<>]{0,5000}--|doctype[^<>]{0,200})>"
    r"|</?[a-z][\w:-]{0,30}(?:\s[^<>=]{0,100}=[^<>]{0,2000})?\s{0,5}/?>",
    re.IGNORECASE,
)
_BLOCK = re.compile(r"</?(?:p|br|li|div|tr|h\d)\b", re.IGNORECASE)
_FORUM_TAGS = re.compile(
    r"\[/?(?:b|i|u|url|img|quote|code|size|color|font|list)(?:=[^\[\]]{0,500})?\]", re.IGNORECASE
)
# A link ends at a space, or where a script that is written without spaces goes on.
_REST_OF_LINK = r"[^\s<>\u2e80-\uffff]*+"
_LINKS = re.compile(rf"(?:https?://|ftp://|\bwww\.){_REST_OF_LINK}", re.IGNORECASE)
_BARE_LINKS = re.compile(
    rf"(?<![\w.-])(?:[a-z\d-]++\.){{1,5}}(?:(?:com|org|edu|gov)\b|(?:ly|co|be|io|me|net)/)"
    rf"{_REST_OF_LINK}",
    re.IGNORECASE,
)
_SCHEME, _AT = re.compile("://"), re.compile(r"@\w")
_DOMAIN = re.compile(r"\.(?:com|org|edu|gov|[a-z]{2,3}/|(?<=www\.|WWW\.))")
_ADDRESSES_AND_HANDLES = re.compile(r"(?:\bRT )?(?<![\w.+-])[\w.+-]*+@\w++(?:[.-]\w++)*+", re.ASCII)
_ENTITY = re.compile(r"&(?:amp;)?(#\d{1,7}|#x[\da-f]{1,6}|[a-z]\w{1,10});", re.IGNORECASE)
_WORD_WITH_ENTITY = re.compile(r"(?<![\w#;/&])[\w#;/]*+&[\w#;/&]++")
# Some encodings use the space as a digit, so only one beside a small letter ends a run.
_LONG_RUN = re.compile(r"(?<![!-~])(?:[!-~]|(?<![a-z]) (?![a-z])){40,}+")
_NO_SYMBOLS = f"{ascii_letters}{digits}_ ".encode()
_LEGIBLE = re.compile(r"[A-Za-z]{4,}")


def without_markup(text: str) -> str:
    """The text with entities read, and spaces for links, addresses, handles and tags.

    It keeps its length, so that a place in it is the same place in the user's own string.
    """
    # Most texts have none of these, and looking for a character is far quicker than a search.
    if "&" in text:
        text = _in_lines_with(_ENTITY, text, _WORD_WITH_ENTITY, _read)
    if "<" in text:
        text = _TAGS.sub(_blank_tag, text)
    if "[" in text and "[/" in text:
        text = _FORUM_TAGS.sub(_blank, text)
    if ":" in text:
        text = _in_lines_with(_SCHEME, text, _LINKS, _blank)
    if has_domain := _DOMAIN.search(text):
        text = _in_lines_with(_DOMAIN, text, _LINKS, _blank)
    if "@" in text:
        text = _in_lines_with(_AT, text, _ADDRESSES_AND_HANDLES, _blank)
    return _in_lines_with(_DOMAIN, text, _BARE_LINKS, _blank) if has_domain else text


def without_encoded_data(text: str) -> str:
    """Drop long runs of mixed symbols, which would be cut into the same scraps in any file."""
    # Prose has a space every six or seven characters, and needs no search.
    return _LONG_RUN.sub(_if_legible, text) if len(text) > 9 * text.count(" ") else text


def _if_legible(found: re.Match[str]) -> str:
    run = found[0]
    is_mixed = len(set(run.encode().translate(None, _NO_SYMBOLS))) >= 5
    is_encoded = is_mixed and 2 * len("".join(_LEGIBLE.findall(run))) < len(run)
    return " " * len(run) if is_encoded else run


def _in_lines_with(
    sign: re.Pattern[str], text: str, pattern: re.Pattern[str], new: Callable[[re.Match[str]], str]
) -> str:
    """`pattern.sub`, for a slow pattern and a sign of it that is quick to find."""
    parts: list[str] = []
    done = 0
    while found := sign.search(text, done):
        start = text.rfind("\n", 0, found.start()) + 1
        end = text.find("\n", found.end()) + 1 or len(text)
        parts += text[done:start], pattern.sub(new, text[start:end])
        done = end
    return "".join(parts) + text[done:]


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _blank_tag(tag: re.Match[str]) -> str:
    return ("\n\n" if _BLOCK.match(tag[0]) else "").ljust(len(tag[0]))


def _read(word: re.Match[str]) -> str:
    """Padded with a character that parts words but is no space, so that no passage loses it."""
    read = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), word[0])
    return read.rjust(len(word[0]), "\0")
