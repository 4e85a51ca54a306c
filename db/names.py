"""Names as people type them into a search box."""

import re
import unicodedata

# Letters that Unicode does not decompose into a base and an accent.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})


def fold(text: str) -> str:
    """Lower-case words without accents or punctuation: "O'Brien^José" gives "obrien jose"."""
    letters = (c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", "".join(letters).translate(_PLAIN))))
