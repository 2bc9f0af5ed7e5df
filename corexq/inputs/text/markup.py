"""Links, addresses, handles and tags: parts of a text that are not what it says."""

import html
import re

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
_ENDINGS = re.compile(r"\.(?:com|org|edu|gov|[a-z]{2,3}/)")
_ADDRESSES_AND_HANDLES = re.compile(r"(?:\bRT )?(?<![\w.+-])[\w.+-]*+@\w++(?:[.-]\w++)*+", re.ASCII)
_ENTITY = re.compile(r"&(?:amp;)?(#\d{1,7}|#x[\da-f]{1,6}|[a-z]\w{1,10});", re.IGNORECASE)
_WORD_WITH_ENTITY = re.compile(r"(?<![\w#;/&])[\w#;/]*+&[\w#;/&]++")


def without_markup(text: str) -> str:
    """The text with entities read, and spaces for links, addresses, handles and tags.

    It keeps its length, so that a place in it is the same place in the user's own string.
    """
    # Most texts have none of these, and looking for a character is far quicker than a search.
    if "&" in text and _ENTITY.search(text):
        text = _WORD_WITH_ENTITY.sub(_read, text)
    if "<" in text:
        text = _TAGS.sub(_blank_tag, text)
    if "[/" in text:
        text = _FORUM_TAGS.sub(blank, text)
    if "://" in text or "www." in text or "WWW." in text:
        text = _LINKS.sub(blank, text)
    if "@" in text:
        text = "\n".join(
            [_ADDRESSES_AND_HANDLES.sub(blank, s) if "@" in s else s for s in text.split("\n")]
        )
    return _BARE_LINKS.sub(blank, text) if _ENDINGS.search(text) else text


def blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _blank_tag(tag: re.Match[str]) -> str:
    return ("\n\n" if _BLOCK.match(tag[0]) else "").ljust(len(tag[0]))


def _read(word: re.Match[str]) -> str:
    """Padded with a character that parts words but is no space, so that no passage loses it."""
    read = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), word[0])
    return read.rjust(len(word[0]), "\0")
