"""Draws what the few outlined angiograms lack: other makers' scans, wide non-perfusion, and hyperfluorescence."""

import cv2
import numpy as np
from numpy.random import Generator

from pipeline.arrays import Map, Mask
from training.augment import blob, clouds, log_uniform


def _band(rng: Generator, side: int, scale: float) -> Map:
    """Noise of unit deviation with detail of about one size."""
    noise = rng.standard_normal((side, side), np.float32)
    band = cv2.GaussianBlur(noise, (0, 0), scale) - cv2.GaussianBlur(noise, (0, 0), 2 * scale)
    return np.asarray(band / band.std())


def drawn_scan(rng: Generator, side: int, field: float) -> tuple[Map, Mask]:
    """The middle of an OCT angiogram that is `field` pixels wide, and its avascular zone."""
    fine, unit = 2 * side, 2 * field / 288
    centre, radius = fine / 2 + rng.normal(0, 14 * unit, 2), unit * log_uniform(rng, 14, 48)
    turns = np.linspace(0, 2 * np.pi, int(rng.integers(10, 34)), endpoint=False)
    reach = radius * (1 + rng.uniform(0, 0.2) * np.cos(2 * turns + rng.uniform(0, 7)))
    reach *= 1 + rng.normal(0, rng.uniform(0.02, 0.12), len(turns))
    ring = (centre + reach[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])).astype(np.int32)
    zone = cv2.fillPoly(np.zeros((fine, fine), np.float32), [ring], 1)

    rows, columns = np.indices((fine, fine), np.float32)
    nearness = np.exp(-(np.hypot(columns - centre[0], rows - centre[1]) - radius).clip(0) / (30 * unit))
    nearness = nearness.astype(np.float32) * np.float32(rng.random())
    grain = unit * log_uniform(rng, 1.1, 3)
    if rng.random() < 0.5:  # a mesh of closed loops, or of loose threads
        flow, sparse = (np.exp(-((_band(rng, fine, grain * wider) * wider / 0.4) ** 2)) for wider in (1.3, 2))
    else:
        flow, sparse = ((_band(rng, fine, grain * wider * 0.6) - wider + 1.2).clip(0, 1) for wider in (1, 1.4))
    flow = (flow + nearness * (sparse - flow)) * (1 + 0.25 * clouds(rng, (fine, fine), int(rng.integers(4, 40))))
    for turn in rng.uniform(0, 2 * np.pi, rng.choice([0, 12])):
        heading = turn + np.cumsum(rng.normal(0, 0.25, 14))
        steps = np.column_stack([np.cos(heading), np.sin(heading)])
        walk = centre + 1.5 * radius * steps[0] + np.cumsum(steps * 22 * unit, axis=0)
        cv2.polylines(flow, [walk.astype(np.int32)], False, 1.2, max(1, round(unit * rng.uniform(1, 3.5))))
    rim = cv2.polylines(np.zeros_like(zone), [ring], True, rng.uniform(0.2, 1), max(1, round(2 * grain)))
    flow = np.maximum(flow, rim * (0.8 + 0.4 * clouds(rng, (fine, fine), 40))) * (1 - zone)
    floor = log_uniform(rng, 0.01, 0.2) * rng.standard_exponential((fine, fine), np.float32)
    stripes = 1 + rng.uniform(0, 0.15) * rng.standard_normal((fine, 1), np.float32)
    scan = (flow * rng.uniform(0.6, 1.2) * (1 + 0.25 * _band(rng, fine, unit * 0.7)) + floor) * stripes
    small = [cv2.resize(each.clip(0, 1), (side, side), interpolation=cv2.INTER_AREA) for each in (scan, zone)]
    return small[0], small[1] > 0.5


def draw_nonperfusion(rng: Generator, grey: Map) -> Map:
    """Closes the small vessels of a wide patch, leaves the large ones, and returns where it did so."""
    side = len(grey)
    patch = blob(grey.shape, rng.uniform(0, side, 2), side * log_uniform(rng, 0.2, 1) * rng.uniform(0.6, 1.4, 2))
    patch = patch + 0.15 * clouds(rng, grey.shape, 9) > 0.45
    ground = cv2.GaussianBlur(cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((11, 11), np.uint8)), (0, 0), 4)
    lit = cv2.GaussianBlur(grey - ground, (0, 0), 1.2)
    vessels = lit > np.percentile(lit, rng.uniform(84, 95))
    _, pieces, sizes, _ = cv2.connectedComponentsWithStats(vessels.astype(np.uint8))
    long = vessels & (sizes[pieces.astype(int), cv2.CC_STAT_AREA] > 90)
    large = cv2.dilate(long.astype(np.uint8), np.ones((3, 3), np.uint8))
    closed = cv2.GaussianBlur((patch & (large == 0)).astype(np.float32), (0, 0), 0.9)
    mottle = 1 + rng.uniform(0.01, 0.1) * clouds(rng, grey.shape, int(rng.integers(6, 24)))
    grain = rng.standard_normal(grey.shape, np.float32) * np.float32(rng.uniform(0, 0.012))
    grey += closed * (ground * mottle * np.float32(rng.uniform(0.4, 1)) + grain - grey)
    return np.asarray(closed)


def vary_nonperfusion(rng: Generator, grey: Map, outlined: Map) -> None:
    """Late in a run, dye in the choroid makes an area without capillaries as bright as the retina beside it."""
    if 0.05 < outlined.mean() < 0.9:
        gap = float(np.median(grey[outlined < 0.5]) - np.median(grey[outlined >= 0.5]))
        lift = max(gap, 0) * rng.uniform(0.2, 0.8) * (1 + 0.25 * clouds(rng, grey.shape, 10))
        grey += cv2.GaussianBlur(outlined, (0, 0), 1.5) * lift


def draw_hyperfluorescence(rng: Generator, grey: Map) -> Mask:
    """Adds microaneurysms and leaks, no brighter than dye in a vessel, and returns where they are."""
    added = np.zeros_like(grey)
    radii = [log_uniform(rng, 1.1, 3.2) for _ in range(rng.integers(1, 25))]
    radii += [log_uniform(rng, 5, 22) for _ in range(rng.poisson(0.4))]
    outlined = np.zeros(grey.shape, bool)
    for radius in radii:
        spot = blob(grey.shape, rng.uniform(0, len(grey), 2), radius * rng.uniform(0.85, 1.15, 2), rng.uniform(1, 1.6))
        if radius > 4:
            spot *= (1 + 0.25 * clouds(rng, grey.shape, 24)).clip(0, 1.3)
        added = np.maximum(added, spot * np.float32(rng.uniform(0.35 if radius < 4 else 0.7, 1.15)))
        outlined |= spot > 0.35
    dye = max(float(np.percentile(grey, 99)), 1.5 * float(np.median(grey)))
    grey += added * (dye - grey).clip(0)
    return outlined
