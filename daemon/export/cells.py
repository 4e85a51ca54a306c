"""A value as the cell of a CSV file that a spreadsheet may open."""

import re

# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell there, quoted or not.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])')


def as_text(text: str) -> str:
    """With an apostrophe before whatever would run as a formula."""
    return _FORMULA.sub(r"\1'", text)


def to_cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else value
