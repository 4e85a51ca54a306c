"""What the pipeline is given."""

from dataclasses import dataclass

from pipeline.arrays import Pixels
from pipeline.results import Result
from pipeline.terms import Eye, Kind

SUFFICIENT_SIDE = 1200
"""A decoder may reduce a picture so long as its shorter side keeps this many pixels."""


@dataclass(frozen=True, eq=False)
class Photo:
    """One picture, with what its header states. Results are in the coordinates of `size`."""

    pixels: Pixels  # uint8 (rows, columns, 3), RGB; a grey picture has three equal channels
    size: tuple[int, int]  # (width, height) as it came; `pixels` may be a reduction of it
    kind: Kind | None = None
    eye: Eye | None = None
    pixel_spacing_mm: tuple[float, float] | None = None  # (x, y) at `size`; the pipeline checks that it is plausible
    distortion: str | None = None  # why angles mean nothing here (a montage, say): becomes the reason for giving none
    earlier: Result | None = None  # with a `survey`, from a pipeline of the same anatomy: only lesions are read anew
