"""Names as people type them into a search box."""

import re
import unicodedata
from itertools import pairwise

from anyascii import anyascii

AS_WRITTEN, WHOLE_ID = "=", "#"
"""Marks on the keys that only rank a match."""

_APOSTROPHES = re.compile("['’‘`´ʼʻ]")
_UMLAUT_SPELT_OUT = re.compile("(?<=[aou])e+|(?<=a)a+")


def readable(name: str | None) -> str:
    """DICOM's "Family^Given^Middle^Prefix^Suffix" as "Family, Given Middle", and its other scripts after that."""
    spellings = []
    for spelling in (name or "").split("="):
        family, given, middle, _, suffix, *_ = (*spelling.split("^"), "", "", "", "")
        spellings.append(", ".join(filter(None, (family.strip(), " ".join(f"{given} {middle} {suffix}".split())))))
    return " · ".join(filter(None, spellings))


def searchable(name: str | None, identifier: str, *former_names: str) -> str:
    """Every key that a typed word may begin, each between spaces. The name's come first, so that it sorts by name."""
    names = [each for each in (name, *former_names) if each]
    starts = [start for each in names for start in _starts(each)]
    parts = words(identifier)
    starts += [*_tails(parts), *parts, *(digits.lstrip("0") for digits in re.findall(r"\d+", identifier))]
    written = [AS_WRITTEN + word.casefold() for each in names for word in words(each)]
    keys = [*map(key, starts), *written, WHOLE_ID + id_key(identifier)]
    return f" {' '.join(dict.fromkeys(filter(None, keys)))} "


def words(text: str) -> list[str]:
    """In their own script and case. An apostrophe parts no word, and Arabic or Hebrew vowel points do not count."""
    letters = (c for c in unicodedata.normalize("NFKC", _APOSTROPHES.sub("", text)) if not unicodedata.combining(c))
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in letters if unicodedata.category(c) != "Cf")
    return "".join(kept).split()


def key(word: str) -> str:
    """In plain Latin letters, the same for "Müller", "Mueller" and "Muller"."""
    return _UMLAUT_SPELT_OUT.sub("", _latin(word))


def id_key(identifier: str) -> str:
    """Without spaces, punctuation, case or leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", _latin(identifier))


def fold(text: str) -> str:
    """Lower-case words without accents or punctuation, in their own script: "O'Brien^José" gives "obrien jose"."""
    joined = " ".join(words(text.casefold()))
    return "".join(anyascii(c) if unicodedata.name(c, "").startswith("LATIN") else c for c in joined)


def _latin(text: str) -> str:
    return re.sub("[^a-z0-9]", "", anyascii(text).lower())


def _starts(name: str) -> list[str]:
    whole = words(name)
    found = [*whole, *words(_APOSTROPHES.sub(" ", name))]  # "obrien", "brien"
    for part in re.split(r"[\^=]", name):
        found += _tails(words(part))  # "vanderberg", "derberg"
    for word in whole:  # "donald"; and each syllable of a Chinese or Korean name, which comes with a capital
        found += [] if word.isupper() else _tails(re.split("(?<=[a-z])(?=[A-Z])", anyascii(word)))
    return found + [family + given for family, given in pairwise(whole) if family.lower() == family.upper()]


def _tails(parts: list[str]) -> list[str]:
    return ["".join(parts[start:]) for start in range(len(parts))]
