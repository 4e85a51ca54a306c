"""What follows for the lesions when a reviewer moves the disc or the fovea. Imports nothing heavy."""

from dataclasses import replace

import cv2
import numpy as np

from pipeline.arrays import Points
from pipeline.results import Lesions, Result
from pipeline.retinopathy.attention import attend
from pipeline.terms import Region

DISC_DIAMETER_D = 0.42


def with_landmarks(result: Result, disc: Points, fovea: Points) -> Result:
    """Exudate that now lies at the fovea raises the attention. Only a reviewer's grade lowers it."""
    result = replace(result, disc=disc, fovea=fovea)
    if (found := result.retinopathy) is None:
        return result
    regions = {region: _from_fovea(lesions, disc, fovea) for region, lesions in found.regions.items()}
    found = replace(found, regions=regions)
    nearest = regions[Region.HARD_EXUDATE].fovea_distance_d if Region.HARD_EXUDATE in regions else None
    if not found.suspected or nearest is None or nearest >= DISC_DIAMETER_D:
        return replace(result, retinopathy=found)
    result = replace(result, retinopathy=replace(found, maculopathy=True))
    attention, reason = attend(result, None)
    return replace(result, attention=attention, attention_reason=reason)


def _from_fovea(lesions: Lesions, disc: Points, fovea: Points) -> Lesions:
    if not lesions.outlines:
        return lesions
    pixels = max(0, -max(cv2.pointPolygonTest(outline, fovea.tolist(), True) for outline in lesions.outlines))
    mm = pixels * np.sqrt(lesions.area_mm2 / lesions.area_px) if lesions.area_mm2 else None
    return replace(lesions, fovea_distance_d=pixels / float(np.linalg.norm(fovea - disc)), fovea_distance_mm=mm)
