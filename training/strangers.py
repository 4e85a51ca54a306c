"""Pictures that must get no finding. No weight is fitted to them: they only test that the unfamiliar is refused."""

from collections.abc import Iterator

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data
from numpy.random import Generator
from skimage import data

from pipeline import geometry
from pipeline.arrays import Pixels
from training import augment
from training.counter_examples import drawn_outer_eye

SIDE = 512
_EVERYDAY = ("chelsea", "rocket", "immunohistochemistry", "colorwheel", "coins", "gravel", "text", "clock", "coffee")


def in_a_round_field(pixels: Pixels) -> Pixels:
    field = cv2.circle(np.zeros(pixels.shape, np.uint8), (SIDE // 2, SIDE // 2), SIDE // 2 - 4, (1, 1, 1), -1)
    return np.asarray(pixels * field)


def _real_eyes(rng: Generator, count: int) -> Iterator[Pixels]:
    """Cut from the two portraits and the cat that scikit-image and matplotlib carry, so they are soft."""
    hopper = cv2.imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False)), cv2.IMREAD_COLOR_RGB)
    assert hopper is not None
    eyes = [(data.astronaut(), (203, 101), 36), (data.astronaut(), (247, 103), 36), (hopper, (222, 192), 64)]
    eyes += [(hopper, (303, 188), 64), (data.chelsea(), (172, 115), 120), (data.chelsea(), (316, 136), 100)]
    for index in range(count):
        picture, centre, width = eyes[index % len(eyes)]
        affine = geometry.similarity(
            np.array(centre, float), np.full(2, SIDE / 2), SIDE / width * rng.uniform(0.6, 1.3)
        )
        yield cv2.warpAffine(picture, affine, (SIDE, SIDE), flags=cv2.INTER_CUBIC)


def outer_eyes(rng: Generator, count: int) -> Iterator[tuple[str, Pixels]]:
    """As a fundus camera takes them: mostly in its round field, and often in its orange light."""
    drawn = [cv2.convertScaleAbs(drawn_outer_eye(rng, SIDE), alpha=255) for _ in range(count)]
    for name, pictures in (("drawn outer eyes", drawn), ("eyes cut from portraits", list(_real_eyes(rng, count)))):
        for picture in pictures:
            light = np.array([1, 0.7, 0.5] if rng.random() < 0.5 else [1, 1, 1], np.float32)
            taken = augment.another_camera(rng, augment.as_float(picture) * light, np.ones((SIDE, SIDE), bool), 0.3)
            yield name, in_a_round_field(taken) if rng.random() < 0.7 else taken


def everyday_pictures() -> Iterator[tuple[str, Pixels]]:
    for name in _EVERYDAY:
        picture = getattr(data, name)()
        picture = cv2.resize(picture if picture.ndim == 3 else np.dstack([picture] * 3), (SIDE, SIDE))
        yield "everyday pictures", picture
        yield "everyday pictures, orange and round", in_a_round_field((picture * [1, 0.5, 0.25]).astype(np.uint8))
