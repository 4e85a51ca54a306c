"""Names as people type them into a search box."""

import re
import unicodedata
from itertools import pairwise

# Letters that Unicode does not decompose into a base and an accent.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


def readable(name: str | None) -> str:
    """DICOM's "Family^Given^Middle^Prefix^Suffix" as "Family, Given Middle", and its other scripts after that."""
    spellings = []
    for spelling in (name or "").split("="):
        family, given, middle, _, suffix, *_ = (*spelling.split("^"), "", "", "", "")
        spellings.append(", ".join(filter(None, (family.strip(), " ".join(f"{given} {middle} {suffix}".split())))))
    return " · ".join(filter(None, spellings))


def searchable(name: str | None, identifier: str) -> str:
    """Every word that a search may begin, each after a space. The name's come first, so that it sorts by name."""
    (plain, spelt_out), code = spellings(name or ""), fold(identifier).replace(" ", "")
    words = [
        *plain,
        *spelt_out,
        *("".join(fold(part).split()) for part in re.split(r"[\^=]", name or "")),  # "vanderberg"
        *fold(re.sub(r"['’]", " ", name or "")).split(),  # "o", "brien"
        *(family + given for family, given in pairwise(plain) if not family.isascii()),  # scripts without spaces
        code,
        *fold(identifier).split(),
        *(digits.lstrip("0") for digits in re.findall(r"\d+", code)),
    ]
    return "".join(f" {word}" for word in dict.fromkeys(words) if word)


def spellings(text: str) -> tuple[list[str], list[str]]:
    """The folded words, and the same with umlauts spelt out: "Müller" is typed as "muller" and as "mueller"."""
    return fold(text).split(), fold(unicodedata.normalize("NFC", text).lower().translate(_SPELT_OUT)).split()


def fold(text: str) -> str:
    """Lower-case words without accents or punctuation: "O'Brien^José" gives "obrien jose"."""
    letters = (c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", "".join(letters).translate(_PLAIN))))
