"""Tells a shadow from a large haemorrhage. Either can be wider than the lesion network sees, but blood has an edge."""

import cv2
import numpy as np

from pipeline.arrays import Mask, Pixels

_LEAST_SHARE = 5e-4  # of the view: smaller regions are the network's to judge
_LEAST_EDGE = 0.04  # the step in green across the outline, as a share of the field's usual green
_DARK = 0.6  # red, as a share of the field's usual red
_BLACK = 45  # grey levels: the least that counts as light, however dark the field
_WIDE = 0.02  # of the view


def shadows_among(haemorrhages: Mask, view: Pixels) -> Mask:
    """The regions that are dark in red too, or very wide, and fade out with no step at their outline."""
    shadows = np.zeros(haemorrhages.shape, np.uint8)
    contours, _ = cv2.findContours(haemorrhages.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [each for each in contours if cv2.contourArea(each) > _LEAST_SHARE * haemorrhages.size]
    if not large:
        return shadows.view(bool)
    sparse = view[::8, ::8]
    usual_red, usual_green, _ = np.median(sparse[sparse[..., 0] > 0], axis=0)
    reach = max(2, max(haemorrhages.shape) // 200)
    brush = np.ones((2 * reach + 1,) * 2, np.uint8)
    for contour in large:
        x, y, width, height = cv2.boundingRect(contour)
        left, top = max(x - reach, 0), max(y - reach, 0)
        part = view[top : y + height + reach, left : x + width + reach]
        region = cv2.fillPoly(np.zeros(part.shape[:2], np.uint8), [contour], 1, offset=(-left, -top))
        outside = (cv2.dilate(region, brush) > region) & (part[..., 0] > 0)
        inside = (cv2.dilate(outside.view(np.uint8), brush) > 0) & (region > 0)
        step = np.median(part[outside, 1]) - np.median(part[inside, 1]) if inside.any() else 0
        dark = np.median(part[region > 0, 0]) < max(_DARK * usual_red, _BLACK)
        if step < _LEAST_EDGE * max(usual_green, _BLACK) and (dark or cv2.contourArea(contour) > _WIDE * shadows.size):
            cv2.fillPoly(shadows, [contour], 1)
    return shadows.view(bool)
