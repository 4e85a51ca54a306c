"""From lines in the frame to an arcade in the image, with its openness.

Everything is measured in the frame, where a circle is round even if the image was resized without its aspect.
"""

from collections.abc import Mapping

import numpy as np

from pipeline import geometry
from pipeline.arcade import gradability, veins
from pipeline.arcade.models import fit_models
from pipeline.arcade.openness import circle_crossing, measure_openness
from pipeline.arcade.polylines import split_at_disc
from pipeline.arrays import Affine, Points
from pipeline.results import Arcade, Model, Openness, SingleVein
from pipeline.terms import Vein
from pipeline.vessels.frame import DISC, FOVEA, VesselMaps


def from_veins(
    lines: Mapping[Vein, Points], maps: VesselMaps, to_image: Affine, size: tuple[int, int]
) -> tuple[Arcade, Openness] | str:
    superior, inferior = lines[Vein.SUPERIOR], lines[Vein.INFERIOR]
    upper, lower = veins.trace_arteries(maps)
    sure_of_arteries = all(gradability.is_sure(artery) for artery in (upper, lower))
    models = fit_models(DISC, FOVEA, superior, inferior, size, to_image)
    openness = measure_openness(
        DISC,
        FOVEA,
        superior,
        inferior,
        arteries=(upper.line, lower.line) if sure_of_arteries else None,
        widths_px=(veins.width_of(maps, superior), veins.width_of(maps, inferior)),
    )
    return _assemble(superior, inferior, to_image, models, openness)


def from_curve(models: dict[str, Model], to_image: Affine) -> tuple[Arcade, Openness] | str:
    """`models` holds a paper's curve, if it found one."""
    if not models:
        return "The published method found too few vessel pixels."
    (model,) = models.values()
    curve = geometry.apply(geometry.invert(to_image), model.curve)
    superior, inferior = split_at_disc(curve, DISC, FOVEA)
    return _assemble(superior, inferior, to_image, models, measure_openness(DISC, FOVEA, superior, inferior))


def single_vein(vein: Vein, line: Points, to_image: Affine) -> SingleVein | None:
    crossing = circle_crossing(line, DISC, FOVEA)
    if crossing is None:
        return None
    x, y = crossing - DISC
    angle = float(np.degrees(np.arctan2(y * vein.side, x)))
    return SingleVein(vein, geometry.apply(to_image, line), geometry.apply(to_image, crossing), angle)


def _assemble(
    superior: Points, inferior: Points, to_image: Affine, models: dict[str, Model], openness: Openness | None
) -> tuple[Arcade, Openness] | str:
    upper, lower = single_vein(Vein.SUPERIOR, superior, to_image), single_vein(Vein.INFERIOR, inferior, to_image)
    if openness is None or upper is None or lower is None:
        return "The arcade does not reach the measuring circle both above and below the fovea."
    return Arcade(upper.line, lower.line, upper.crossing, lower.crossing, models), openness
