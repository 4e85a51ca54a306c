"""The overlays and masks that `--out` writes."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from daemon.analysis.result import Analysis
from pipeline.arrays import Mask
from pipeline.results import Result
from pipeline.terms import Region

_PARTS = ("overlay", "vessel", "artery", "vein", *Region)
_MARK = ("Software", "fundusd")
_LONGEST_STEM = 220  # bytes: leaves room for the part within a file name's 255


def output_stems(files: Sequence[Path], folder: Path) -> list[Path]:
    """Each file's stem in `folder`, numbered where it is taken or would overwrite a file that is not ours."""
    foreign = {path.name.casefold() for path in folder.glob("*.png") if not is_our_picture(path)}
    wanted = [_stem(file) for file in files]
    reserved = {stem.casefold() for stem in wanted}
    candidates: dict[str, Iterator[int]] = {}
    stems = []
    for stem in wanted:
        for number in candidates.setdefault(stem.casefold(), count(1)):
            name = stem if number == 1 else f"{stem}-{number}"
            taken = number > 1 and name.casefold() in reserved
            if not taken and foreign.isdisjoint(f"{name}.{part}.png".casefold() for part in _PARTS):
                stems.append(folder / name)
                break
    return stems


def write_pictures(analysis: Analysis, stem: Path) -> Path | None:
    """Replaces what an earlier run wrote under this stem, and returns the overlay's path if there is one."""
    from daemon.reports.overlay import render_overlay  # slow to import

    paths = {part: stem.with_name(f"{stem.name}.{part}.png") for part in _PARTS}
    for path in paths.values():
        path.unlink(missing_ok=True)
    result = analysis.result
    if not analysis.preview:
        return None
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*_MARK)
    Image.fromarray(render_overlay(analysis)).save(paths["overlay"], pnginfo=mark, compress_level=1)
    for part, mask in _masks(result):
        Image.fromarray(mask.view(np.uint8) * 255).save(paths[part], pnginfo=mark, compress_level=1)
    return paths["overlay"]


def _masks(result: Result) -> Iterator[tuple[str, Mask]]:
    if result.vessel_masks and result.size:
        yield from result.vessel_masks.masks(result.size).items()
    if result.retinopathy and result.size:
        yield from ((region, lesions.mask(result.size)) for region, lesions in result.retinopathy.regions.items())


def is_our_picture(path: Path) -> bool:
    if path.suffix != ".png" or not path.is_file():
        return False
    with path.open("rb") as file:
        return "\x00".join(_MARK).encode() in file.read(80)


def _stem(file: Path) -> str:
    """Files named by a UID have no extension to drop."""
    stem = file.name if file.suffix[1:].isdecimal() else file.stem
    return stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
