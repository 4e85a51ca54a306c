"""The two arcade papers as published: each finds its curve in its own vessel map, with no landmarks."""

from functools import cached_property

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from skimage.morphology import skeletonize
from torch import nn

from pipeline import geometry
from pipeline.arcade import jacobi, spline
from pipeline.arcade.models import Canvas
from pipeline.arcade.scoring import closeness, inlier_weight
from pipeline.arrays import Map, Mask, Pixels, Values
from pipeline.field import Field
from pipeline.networks.fitted import WEIGHTS
from pipeline.papers.matched_filter import MatchedFilter
from pipeline.papers.unet import UNet
from pipeline.papers.views import SIDE, equalised_grey, green
from pipeline.results import Model
from pipeline.terms import Method

CANDIDATES = 5000
INDIVIDUALS, GENERATIONS = 200, 40
_SAMPLES, _DRAWN_SAMPLES = 40, 200
_FEWEST_PIXELS = 100
_THICKEST = 1.5  # the perceptron's logit, which about one pixel in forty passes
_STRAY_ROWS = 2  # per cent of the skeleton, at its top and at its bottom


class PublishedArcade:
    """Loads each paper's network when it is first needed."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @cached_property
    def _unet(self) -> nn.Module:
        return self._load(UNet(), "paper_unet")

    @cached_property
    def _matched_filter(self) -> nn.Module:
        return self._load(MatchedFilter(), "paper_perceptron")

    def fit(self, method: Method, pixels: Pixels, field: Field, size: tuple[int, int]) -> Model | None:
        """The curve on an image of `size`, of which `pixels` may be a reduction. None if too few vessels show."""
        to_view = field.to_square(SIDE)
        view = field.view(pixels, to_view, (SIDE, SIDE))
        to_image = geometry.compose(geometry.resizing(geometry.size_of(pixels), size), geometry.invert(to_view))
        if method == Method.SPLINE:
            grey = equalised_grey(view)
            return search_spline(vessel_weights(self._marks(self._unet, grey, 0), grey), Canvas(to_image, size))
        return search_jacobi(self._marks(self._matched_filter, green(view), _THICKEST), Canvas(to_image, size))

    def _load(self, network: nn.Module, name: str) -> nn.Module:
        network.load_state_dict(load_file(WEIGHTS / f"{name}.safetensors"))
        network.to(self.device).to(memory_format=torch.channels_last)
        return network.eval()

    @torch.inference_mode()
    def _marks(self, network: nn.Module, grey: Map, least_logit: float) -> Mask:
        logits = network(torch.from_numpy(grey)[None, None].to(self.device))
        return np.asarray((logits[0] > least_logit).cpu().numpy() & (grey > 0))


def vessel_weights(vessels: Mask, grey: Map) -> Map:
    """The mean of thickness and darkness, each scaled to 0..1 over the vessels; zero elsewhere."""
    thickness = cv2.distanceTransform(vessels.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    weights = np.zeros(vessels.shape, np.float32)
    if vessels.any():
        for values in (thickness[vessels], 1 - grey[vessels]):
            weights[vessels] += (values - values.min()) / (np.ptp(values) + 1e-6) / 2
    return weights


def draw_splines(knots: Values, samples: int) -> Values:
    """The paper's curve, from (candidates, 5, 2) with rows ascending to (candidates, samples, 2).

    Four quadratic pieces meet at the knots with equal slopes, and the first starts with a slope of 0.
    """
    columns, rows = knots[..., 0], knots[..., 1]
    chords, slopes = np.diff(columns) / np.diff(rows), np.zeros_like(columns)
    for knot in range(4):
        slopes[:, knot + 1] = 2 * chords[:, knot] - slopes[:, knot]
    stops = np.linspace(0, 4, 4 * (samples // 4) + 1)
    piece = stops.astype(int).clip(0, 3)
    share = stops - piece
    down = np.diff(rows)[:, piece] * share
    across = down * (slopes[:, piece] + share * np.diff(slopes)[:, piece] / 2)
    return np.stack([columns[:, piece] + across, rows[:, piece] + down], axis=2)


def search_spline(weights: Map, canvas: Canvas) -> Model | None:
    """Weighted RANSAC, among curves of one arch: a zigzag gathers more weight than an arcade by its length alone."""
    points = np.argwhere(weights)[:, ::-1]
    if len(points) < _FEWEST_PIXELS:
        return None
    drawn = spline.usable(spline.draw_from_thirds(points, CANDIDATES, np.random.default_rng(0)))
    if not len(drawn):
        return None
    curves = draw_splines(drawn, _SAMPLES)
    reversals = np.diff(np.diff(curves[..., 0]) > 0).sum(axis=1)
    knots = drawn[(inlier_weight(weights)(curves) * (reversals <= 1)).argmax()]
    return canvas.model(draw_splines(knots[None], _DRAWN_SAMPLES)[0], knots=knots.tolist())


def search_jacobi(thick: Mask, canvas: Canvas) -> Model | None:
    """BUMDA, on the skeleton of the thick vessels. Columns count from the middle of the picture."""
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(thick.astype(np.uint8))
    skeleton = skeletonize(thick & (statistics[:, cv2.CC_STAT_AREA] >= _FEWEST_PIXELS)[patches.astype(int)])
    middle = np.array([(thick.shape[1] - 1) / 2, 0])
    points = np.argwhere(skeleton)[:, ::-1] - middle
    if len(points) < _FEWEST_PIXELS:
        return None
    top, bottom = np.percentile(points[:, 1], [_STRAY_ROWS, 100 - _STRAY_ROWS]).tolist()
    rng = np.random.default_rng(0)
    people = rng.uniform(jacobi.LOW, jacobi.HIGH, (INDIVIDUALS, 7))
    score = closeness(points, landmarks=128, patience=40)
    series = jacobi.best_series(people, (top, bottom), score, _SAMPLES, GENERATIONS, rng)
    to_image = geometry.compose(canvas.to_image, geometry.similarity(np.zeros(2), middle, 1))
    return Canvas(to_image, canvas.size).jacobi(series, (top, bottom))
