"""How closely the vessel measures agree with the same measures taken on the experts' masks."""

from collections import defaultdict
from dataclasses import asdict

import cv2
import numpy as np

from benchmarks.samples import Bench
from pipeline import geometry
from pipeline.arrays import Affine, Map, Mask, Pixels
from pipeline.field import find_field
from pipeline.results import Vessels
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps
from pipeline.vessels.measure import measure_vessels


def maps_of_masks(artery: Pixels, vein: Pixels, vessel: Pixels, inside: Mask, to_frame: Affine) -> VesselMaps:
    """Masks, 0 to 255 at the photo's size, in place of the network's maps. `inside` is in the frame."""

    def in_frame(mask: Pixels) -> Map:
        smooth = cv2.GaussianBlur(mask, (0, 0), 0.3 / geometry.scale_of(to_frame))
        return np.asarray(geometry.warp(smooth, to_frame, frame.SIZE) * inside / 255, np.float32)

    arteries, veins = in_frame(artery), in_frame(vein)
    vessels = np.maximum.reduce([in_frame(vessel), arteries, veins])
    vein_share = (veins + 1e-3) / (arteries + veins + 2e-3)
    return VesselMaps(
        np.full(inside.shape, 128, np.uint8), inside, vessels, vessels * vein_share, np.zeros_like(vessels)
    )


if __name__ == "__main__":
    bench = Bench(__doc__, ["drive", "hrf", "les-av"])
    for name in bench.parts:
        pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for sample in (samples := bench.samples(name)):
            result = bench.analyse(sample)
            if result.vessels is None or result.disc is None or result.fovea is None:
                continue
            to_frame, pixels = frame.to_frame(result.disc, result.fovea), sample.pixels()
            inside = find_field(pixels).view(pixels, to_frame, frame.SIZE)[..., 0] > 0
            artery, vein, vessel = map(sample.label, ("artery", "vein", "vessel"))
            maps = maps_of_masks(artery, vein, vessel, inside, to_frame)
            experts = measure_vessels(maps, 200 - vessel // 4, to_frame) or Vessels()  # the mask is the photo, too
            for key, ours in asdict(result.vessels).items():
                if None not in (ours, theirs := getattr(experts, key)):
                    pairs[key].append((ours, theirs))
        for key, values in pairs.items():
            found, drawn = np.array(values).T
            agreement = f"r {np.corrcoef(found, drawn)[0, 1]:.2f}, mean {found.mean():.4f} against {drawn.mean():.4f}"
            print(f"{name}, {key}: {agreement}, on {len(values)} of {len(samples)}")
