"""Recognise text that identifies a person, by its form or by the name of its column."""

import re
from collections.abc import Sequence

from auditor.core.names import fold

MIN_ID_VALUES = 20
"""A column with fewer distinct values holds ordinary categories, unless it is called a person's id."""

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_WAYS = (
    "street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd|court|close|crescent|terrace|place|square|way"
)
_CONTACT = re.compile(
    "|".join(
        (
            r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[a-z]{2,24}\b",  # e-mail
            r"(?<![\w.])\+[1-9](?:[ ()/-]{0,2}\d){8,14}(?![\w.])",  # phone, international
            r"(?<![\w.-])(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}(?![\w-])",  # phone, North American
            r"(?<![\w.-])0[1-9](?:\d{1,3}[ /-]\d{3,4} ?\d{3,4}|(?:[ .]\d\d){4})(?![\w-])",  # phone, European
            r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])",  # social security number
            r"(?<![\w-])[3-6]\d{3}(?:[ -]\d{4}){3}(?![\w-])",  # payment card
            r"\b(?-i:[A-Z]{2})\d{2} ?(?-i:[A-Z\d]{4})(?: ?\d){8,24}\b",  # IBAN
            rf"(?<![\w.])(?=[\d.]{{11}}){_OCTET}(?:\.{_OCTET}){{3}}(?![\w.])",  # IP; versions are shorter
        )
    ),
    re.IGNORECASE,
)
_STREET = re.compile(
    rf"(?<![\w.-])\d{{1,5}}[a-z]?,? (?:[\w.']{{1,30}} ){{1,3}}(?:{_WAYS})\b(?<!wheel drive)"
    r"|(?:stra(?:ß|ss)e|str\.|\wweg|\wgasse|\wplatz|\wlaan|\wstraat|\wvej|\wgatan) \d{1,4}\b"
    r"|\b\d{1,4},? (?:rue|avenue|boulevard) \w"
    r"|\b(?:calle|avenida|via|rua) (?:[^\W\d]{1,30},? ){1,4}\d{1,4}\b",
    re.IGNORECASE,
)
_FULL_NAME = re.compile(r"[^\W\d_]{2,30}(?:[,.]{0,2}[ '._-][^\W\d_]{1,30}){1,3}\.?")
_GIVEN_NAMES = frozenset(
    """
    aaron adam ahmed aisha alex ali alice amanda amy ana andrea andrew angela anna anne anthony ashley
    barbara ben betty bob brian carlos carol charles chris christopher claire daniel david deborah donald
    donna edward elena elizabeth emily emma eric eva fatima frank giuseppe hans helen henry hiroshi ivan
    jacob james jan jane jason jean jeffrey jennifer jessica john jonathan jose joseph joshua juan julia
    karen kenneth kevin kimberly laura linda lisa lucy luis marco margaret maria marie mark mary matthew
    melissa michael michelle mohammed muhammad nancy nicholas olga oliver olivia patricia paul pedro peter
    pierre priya rachel rahul rebecca richard robert ryan sandra sara sarah sharon sofia sophie stephen
    steven susan thomas timothy tom wei william
    """.split()  # noqa: SIM905
)
MIN_NAMES, MIN_NAME_SHARE = 3, 0.15
"""Entries with a common given name that mark a list of people. Lists of towns and brands have far fewer."""

_PERSON = (
    r"(.*(user|customer|client|patient|person|member|employee|student|applicant|account|subscriber|borrower"
    r"|holder)|cust|acct|emp)"
)
_PERSON_ID_COLUMN = re.compile(rf"{_PERSON}id|mrn")
"""These name people however few values they have."""
_PERSON_COLUMN = re.compile(
    rf"{_PERSON}(id|no|number|name)?"
    r"|(first|last|full|sur)?name|.*(email|phone|address)(number)?|ssn|iban|passport(no|number)?"
)
_NUMBERED_COLUMN = re.compile(".*(id|no|number)|ssn|user|customer|patient|person|phone")
_PHONE_COLUMN = re.compile(r".*(phone|mobile|contact|caller|msisdn)(no|number)?|tel|cell")
_BARE_PHONE = re.compile(r"\d{9,15}")
_THING_COLUMN = re.compile(
    r".*(product|item|part|article|sku|model|brand|city|town|county|district|region|state|country|school)"
    r"(id|code|no|number|name)?"
)
"""Places are often named after people, and a scheme of product codes may look like phone numbers."""


def contacts_in(text: str) -> list[str]:
    """Return a text's e-mail and IP addresses, and its phone, card, bank and social security numbers."""
    return _CONTACT.findall(text)


def is_street_address(text: str) -> bool:
    """Tell whether a text holds a house number and a street, in one of the usual European forms."""
    return bool(_STREET.search(text))


def is_person_column(name: str, *, numeric: bool) -> bool:
    """Tell whether a column's name says that it identifies people."""
    # `years_at_address` and `calls_by_phone` are features. Numbers name people if the column says so.
    folded = fold(name)
    return bool(_PERSON_COLUMN.fullmatch(folded) and (not numeric or _NUMBERED_COLUMN.fullmatch(folded)))


def identifying(values: Sequence[str], column: str = "") -> list[bool]:
    """Tell which of a column's distinct values identify a person, judging by the text and the name alone."""
    numeric = all(value.lstrip("-").replace(".", "", 1).isdigit() for value in values)
    folded = fold(column)
    if (len(values) >= MIN_ID_VALUES and is_person_column(column, numeric=numeric)) or (
        len(values) > 2 and _PERSON_ID_COLUMN.fullmatch(folded)
    ):
        return [True] * len(values)
    phones = [bool(_PHONE_COLUMN.fullmatch(folded) and _BARE_PHONE.fullmatch(value)) for value in values]
    if numeric:
        return phones
    things, contacts = bool(_THING_COLUMN.fullmatch(folded)), [bool(contacts_in(value)) for value in values]
    if things and sum(contacts) > len(values) / 2:
        contacts = [found and "@" in value for value, found in zip(values, contacts, strict=True)]
    shaped = [bool(_FULL_NAME.fullmatch(value.strip())) for value in values]
    named = sum(
        not _GIVEN_NAMES.isdisjoint(re.split(r"[\W_]+", value.lower()))
        for value, is_shaped in zip(values, shaped, strict=True)
        if is_shaped
    )
    people = not things and named >= max(MIN_NAMES, MIN_NAME_SHARE * len(values))
    return [
        (people and is_shaped) or is_phone or is_contact or is_street_address(value)
        for value, is_shaped, is_phone, is_contact in zip(values, shaped, phones, contacts, strict=True)
    ]


def shown_names(values: Sequence[str], column: str, noun: str) -> tuple[str, ...]:
    """Return a column's values as a report may show them. Those that identify a person are only numbered."""
    hidden = identifying(values, column)
    return tuple(f"{noun} {at + 1} (name withheld)" if hidden[at] else name for at, name in enumerate(values))
