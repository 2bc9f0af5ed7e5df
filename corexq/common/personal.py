"""Columns that tell who a person is. The lists of names are model-labelled."""

import re
from collections.abc import Collection
from typing import Any

PERSONAL = "personal details"
FEWEST_PEOPLE = 5  # fewer who share a write-in or a group might be recognised
_WHOSE = (
    "your|first|last|full|given|family|middle|maiden|user|nick|sur|contact|home|work|postal|street"
    "|mailing|respondents?|participants?|students?|employees?|patients?|customers?|managers?"
    "|interviewers?|enumerators?|supervisors?|teachers?|childs?|parents?|recipients?|persons?"
)
_DETAIL = (
    "name|e ?mail( address)?|address|ip( ?addr(ess)?)?|signature|initials|interviewer|enumerator"
    "|(vor|nach)name|(voor|achter)?naam|(pre|pré)?nom|nombre( completo)?|apellidos?"
    "|(cog|sobre)?nome"
    "|имя|фамилия|фио|adres(se)?|direcci[oó]n|indirizzo|endere[cç]o|адрес|correo|courriel"
)
_NUMBERED = (
    "((tele|cell ?|mobile )?phone|mobile?|cell|tel|fax|whatsapp|handy|telefon[oe]?|телефон|passport"
    "|nhs|chi|bsn|ssn|nino?|cpf|dni|aadhaar|iban|social security|national (id|insurance)"
    "|mrn)( ?(number|num|no|nr|nummer))?"
    "|(medical record|hospital|insurance|account|card|tax|licen[cs]e|contact) ?(number|num|no|nr)"
    "|device ?id|imei|mac address|sim ?serial|subscriber ?id"
    "|dob|date of birth|birth ?(date|day)?|born|geburts(datum|tag)"
)
_ASKING = "((what is|whats|please (enter|give|provide|write|type)|enter) )?"
_NAMED = re.compile(rf"{_ASKING}(({_WHOSE}) ?)*({_DETAIL})( of (the )?({_WHOSE}))?( optional| \d)?")
_NAMED_NUMBER = re.compile(rf"{_ASKING}(({_WHOSE}) ?)*({_NUMBERED})")
_SHAPES = re.compile(
    r"[^@\s]+@[^@\s]+\.[a-z]{2,}"  # an e-mail address
    r"|^(\d{1,3}\.){3}\d{1,3}$|^([\da-f]{0,4}:){4,7}[\da-f]{1,4}$"  # IP and MAC addresses
    r"|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|^(?=.*\d)[\da-f]{15,}$|^collect:\w+$"  # devices
    r"|^(\+\d|\(?0\d|\(\d{3}\)|\d{3}[-.]\d{3}[-.])([ ().-]*\d){7,13}$|^\d{3}[-.]\d{3}[-.]\d{4}$"
    r"|^\d+[a-z]? (\w+ ){1,3}(street|st|road|rd|avenue|ave|lane|drive|way|boulevard)\b",
    re.IGNORECASE,
)
_FEW_CHOICES = 3  # "Email: yes, no, maybe" asks about e-mail, and holds no address


def is_personal_text(text: str) -> bool:
    """Whether a text holds an address, a telephone number or a device's ID."""
    return bool(_SHAPES.search(text))


def is_personal(name: Any, texts: Collection[str]) -> bool:
    """Whether a column with these distinct texts names or locates people."""
    if sum(map(is_personal_text, texts)) > len(texts) / 2:
        return True
    is_choice = len(texts) <= _FEW_CHOICES and all(" " not in text for text in texts)
    is_choice = is_choice and "name" not in name_words(name)
    if names_a_number(name):  # "Mobile: daily, weekly, never" holds no number
        return sum(len(re.findall(r"\d", text)) > 4 for text in texts) > len(texts) / 2
    return bool(_NAMED.fullmatch(name_words(name))) and not is_choice


def look_like_names(texts: Collection[str]) -> bool:
    """Whether nearly all texts are two or three words with capitals, as people's names are."""
    words = [re.split(r"[\s,]+", text.strip()) for text in texts]
    n_names = sum(2 <= len(own) <= 3 and all(map(_is_name_part, own)) for own in words)
    return n_names > 0.7 * len(texts)


def _is_name_part(word: str) -> bool:
    return word[:1].isupper() and not any(map(str.isdigit, word))


def names_a_number(name: Any) -> bool:
    """Whether a column's name may be that of telephone numbers, patient numbers or birthdays."""
    return bool(_NAMED_NUMBER.fullmatch(name_words(name)))


def name_words(name: Any) -> str:
    """A column's name as plain words in lower case."""
    last = str(name).rpartition("/")[2]  # Kobo puts a question's group in front
    return " ".join(re.findall(r"[^\W_]+", last.lower().replace("'", "")))
