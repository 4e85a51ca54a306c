"""A column of text, set from the top down."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

BACKGROUND, TEXT, MUTED, ALERT = "#10141a", "#f2f5f8", "#9aa7b5", "#ffc247"
WIDTH = 440
_MARGIN, _TALLEST = 26, 2000


def font_folder() -> Path:
    """With DejaVu Sans: matplotlib's, since a server may have no fonts."""
    return Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    file = font_folder() / f"DejaVuSans{'-Bold' if bold else ''}.ttf"
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


class Panel:
    def __init__(self) -> None:
        self._image = Image.new("RGB", (WIDTH, _TALLEST), BACKGROUND)
        self._draw = ImageDraw.Draw(self._image)
        self._y = _MARGIN

    def text(self, words: str, size: int = 16, colour: str = TEXT, bold: bool = False) -> None:
        for line in _wrap(words, font(size, bold), WIDTH - 2 * _MARGIN):
            self._draw.text((_MARGIN, self._y), line, colour, font(size, bold))
            self._y += round(size * 1.2) + 4

    def banner(self, words: str, colour: str) -> None:
        self._draw.rounded_rectangle((_MARGIN, self._y + 6, WIDTH - _MARGIN, self._y + 52), 6, colour)
        self._draw.text((WIDTH // 2, self._y + 29), words, BACKGROUND, font(26, True), anchor="mm")
        self._y += 62

    def section(self, title: str = "") -> None:
        self._draw.line((_MARGIN, self._y + 10, WIDTH - _MARGIN, self._y + 10), "#2b3440")
        self._y += 22
        self.text(title.upper(), 13, MUTED, bold=True)

    def row(self, label: str, value: str, swatch: str | None = None) -> None:
        """A label on the left, after its colour in the picture, and a value on the right."""
        left = _MARGIN + (22 if swatch else 0)
        if swatch:
            self._draw.rounded_rectangle((_MARGIN, self._y + 3, _MARGIN + 13, self._y + 16), 3, swatch)
        self._draw.text((left, self._y), label, TEXT, font(16))
        if left + font(16).getlength(f"{label}  {value}") > WIDTH - _MARGIN:
            self._y += 22
        self._draw.text((WIDTH - _MARGIN, self._y), value, TEXT, font(16), anchor="ra")
        self._y += 25

    def finish(self) -> Image.Image:
        return self._image.crop((0, 0, WIDTH, self._y + _MARGIN))


def _wrap(words: str, face: ImageFont.FreeTypeFont, width: int) -> Iterator[str]:
    line = ""
    for word in words.split():
        if line and face.getlength(f"{line} {word}") > width:
            yield line
            line = ""
        line = f"{line} {word}".lstrip()
    if line:
        yield line
