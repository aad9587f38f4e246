"""Capitals, full stops and quotation marks for texts that come from attacks and from users."""

import re


def sentence(text: str | None) -> str:
    """Give a text its capital and its full stop, and put a target file's keys in quotation marks."""
    text = re.sub("`([^`]+)`", r"“\1”", (text or "").strip())
    is_name = re.match(r"\S*[_.]", text)  # from a file, so that its case matters
    return (text if is_name else upper_first(text)) + ("." if text and text[-1] not in ".?!" else "")


def upper_first(text: str) -> str:
    """Start a text with a capital, and leave the rest."""
    return text[:1].upper() + text[1:]


def lower_first(text: str) -> str:
    """Start a text in lower case, unless it begins with a name such as "SipHash" or "Path ORAM"."""
    is_name = re.match(r"\w+[A-Z]|\w+ [A-Z]", text)
    return text if is_name else text[:1].lower() + text[1:]
