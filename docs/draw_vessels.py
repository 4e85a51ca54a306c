"""Draws vessels.jpg from scikit-image's photo, with the product's own steps: `python -m docs.draw_vessels`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle, Wedge
from skimage.data import retina

from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.arcade.measure import frame_of
from pipeline.photo import Photo
from pipeline.vessels import calibre, frame, pattern
from pipeline.vessels.centre_lines import CentreLines, centre_lines, polar
from pipeline.vessels.measure import measure_vessels

ARTERY, VEIN = "#ffe94a", "#56d4ff"
ZOOM, BOX = 2, 16


def in_region(lines: CentreLines) -> np.ndarray:
    columns, rows = np.rint(lines.points).astype(int).T
    return pattern.region()[rows, columns] > 0.2


def draw_zone(axes: Axes, sections: calibre.Sections, kinds: dict[bool, str]) -> None:
    (inner, outer), sector = np.multiply(calibre.ZONE, frame.D), np.degrees(calibre.SECTOR)
    axes.add_patch(Wedge(frame.DISC, outer, -sector, sector, width=outer - inner, fill=False, color="white", ls="--"))
    radii, bearings = polar(sections.points)
    inside = (radii > calibre.ZONE[0]) & (radii < calibre.ZONE[1]) & (np.abs(bearings) < calibre.SECTOR)
    for is_vein, colour in kinds.items():
        chosen = inside & (sections.is_vein == is_vein)
        widths, places = sections.widths[chosen], sections.points[chosen]
        style = {"units": "xy", "offset_transform": axes.transData, "facecolors": "none", "edgecolors": colour}
        axes.add_collection(EllipseCollection(widths, widths, 0, offsets=places, **style))
    axes.set(xlim=(10, 200), ylim=(355, 125))


def draw_bends(axes: Axes, lines: CentreLines, colour: str) -> None:
    axes.scatter(*lines.points[in_region(lines)].T, s=2, color=colour)
    starts = np.arange(0, len(lines.points) - pattern.STRETCH, pattern.STRETCH)
    for start in starts[(lines.numbers[starts] == lines.numbers[starts + pattern.STRETCH]) & in_region(lines)[starts]]:
        axes.plot(*lines.points[[start, start + pattern.STRETCH]].T, ".-", color="black", linewidth=0.8, markersize=3)


def main() -> None:
    analyser, pixels = Analyser(), retina()
    ((scene, _),) = analyser.survey([Photo(pixels, geometry.size_of(pixels))])
    (maps,), to_frame = analyser.read_vessels([scene]), frame_of(scene)
    arteries, veins = centre_lines(maps.artery, maps.vessel), centre_lines(maps.vein, maps.vessel)
    sections = calibre.measure_sections(arteries, veins, maps, pixels, to_frame)
    found, (width, height) = measure_vessels(maps, pixels, to_frame), frame.SIZE
    photo = scene.view(geometry.compose(geometry.DOUBLING, to_frame), (ZOOM * width, ZOOM * height))

    figure = Figure(figsize=(13, 9), layout="constrained")
    grid = figure.subplot_mosaic("aaaavvvvrrrr;dddfffbbbccc")
    for axes in grid.values():
        axes.imshow(photo, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
        axes.set(xlim=(10, 285), ylim=(430, 50))
        axes.axis("off")
    for name, title, kinds in (
        ("a", f"Artery equivalent: {found.crae_d:.4f} D", {False: ARTERY}),
        ("v", f"Vein equivalent: {found.crve_d:.4f} D", {True: VEIN}),
        ("r", f"Their ratio: {found.avr:.2f}", {False: ARTERY, True: VEIN}),
    ):
        draw_zone(grid[name], sections, kinds)
        grid[name].set_title(title)

    shade = np.dstack([np.repeat(maps.vessel[..., None], 3, axis=2), 0.85 * pattern.region()])
    grid["d"].imshow(shade.clip(0, 1))
    grid["d"].set(title=f"Density: {found.density:.3f}", xlim=(10, 285), ylim=(430, 50))
    points = np.concatenate([each.points[in_region(each)] for each in (arteries, veins)])
    for corner in np.unique(points // BOX, axis=0) * BOX:
        grid["f"].add_patch(Rectangle(corner, BOX, BOX, facecolor="#00000030", edgecolor="white", linewidth=0.5))
    grid["f"].scatter(*points.T, s=1, color="white")
    grid["f"].set_title(f"Fractal dimension: {found.fractal_dimension:.2f}")
    draw_bends(grid["b"], arteries, ARTERY)
    grid["b"].set_title(f"Artery tortuosity: {found.artery_tortuosity:.4f}")
    draw_bends(grid["c"], veins, VEIN)
    grid["c"].set_title(f"Vein tortuosity: {found.vein_tortuosity:.4f}")
    figure.savefig(Path(__file__).with_name("vessels.jpg"), dpi=95, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    main()
