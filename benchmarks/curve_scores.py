"""Scores a curve against an expert's tracing of the arcade, as Alvarado-Carrillo et al. (2022) do."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from pipeline import geometry
from pipeline.arrays import Mask, Points


@dataclass(frozen=True)
class CurveScores:
    mdcp: float  # mean distance from the curve to the tracing's skeleton, in pixels
    hausdorff: float  # the largest of those distances
    reverse: float  # mean distance from the skeleton to the curve: what a short curve pays
    precision: float
    recall: float
    balanced_accuracy: float


def score_curve(lines: list[Points], tracing: Mask, disc_on_left: bool) -> CurveScores | None:
    """Only the half of the image that holds the disc counts. None if the curve has no point there."""
    rows, columns = tracing.shape

    def in_half(points: Points) -> Points:
        on_image = ((points > -0.5) & (points < [columns - 0.5, rows - 0.5])).all(axis=1)
        return np.asarray(points[on_image & ((points[:, 0] < (columns - 1) / 2) == disc_on_left)])

    curve = in_half(np.vstack([geometry.resample(line, 1) for line in lines]))
    if not len(curve):
        return None
    skeleton = np.argwhere(skeletonize(tracing))[:, ::-1]
    wanted = in_half(skeleton)
    distances = KDTree(skeleton).query(curve)[0]
    x, y = np.unique(np.rint(curve).astype(int), axis=0).T
    hits = int(tracing[y, x].sum())
    recall = min(1, hits / len(wanted))  # a curve may touch more pixels than a skeleton of its length
    specificity = 1 - (len(x) - hits) / (tracing.size / 2 - len(wanted))
    return CurveScores(
        mdcp=float(distances.mean()),
        hausdorff=float(distances.max()),
        reverse=float(KDTree(curve).query(wanted)[0].mean()),
        precision=hits / len(x),
        recall=recall,
        balanced_accuracy=(recall + specificity) / 2,
    )


def disc_is_on_left(tracing: Mask) -> bool:
    """From the tracing alone, so that no method picks its own half: midway down, an arcade is at its disc."""
    y, x = np.nonzero(tracing)
    midway = np.abs(y - y.mean()) <= np.percentile(np.abs(y - y.mean()), 15)
    return bool(x[midway].mean() < x.mean())
