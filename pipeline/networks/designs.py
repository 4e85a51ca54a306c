"""What sets the four segmenters apart."""

from dataclasses import dataclass

SIDE_MULTIPLE = 32
ZERO, STEPS = 128, 16  # in the input: the byte for no contrast, and the steps in one unit of it
LESION_BIAS = 5  # taken off the lesion logits: lesions are rare, and training starts from that


@dataclass(frozen=True)
class Design:
    name: str
    maps: int
    stride: int  # of the decoder's last level: 2 gives maps at the input's size, 4 at a quarter of it
    cell: int  # illumination is estimated on a grid this coarse, in pixels
    even_contrast: bool
    context_levels: int  # levels below the encoder's last, each halving again
    classes: int = 0
    keeps_level: bool = False  # the picture is grey, and its last channel holds its brightness about 128


VESSELS = Design("vessels", maps=3, stride=2, cell=16, even_contrast=True, context_levels=1)
LANDMARKS = Design("landmarks", maps=4, stride=4, cell=16, even_contrast=True, context_levels=2, classes=6)
LESIONS = Design("lesions", maps=4, stride=2, cell=32, even_contrast=False, context_levels=1)
ANGIOGRAMS = Design("angiograms", maps=3, stride=2, cell=32, even_contrast=True, context_levels=1, keeps_level=True)
DESIGNS = LANDMARKS, VESSELS, LESIONS, ANGIOGRAMS
