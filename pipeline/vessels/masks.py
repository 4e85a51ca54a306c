"""The vessel maps of a photo's whole field, of which the frame holds only the part about the macula."""

import numpy as np

from pipeline import geometry
from pipeline.arcade.measure import frame_of
from pipeline.landmarks import Network
from pipeline.networks.designs import SIDE_MULTIPLE
from pipeline.results import VesselMasks
from pipeline.scene import Scene
from pipeline.vessels.frame import read_vessels


def whole_field_masks(scene: Scene, network: Network) -> VesselMasks:
    """The view is the frame, widened: the network sees the vessels at the scale and in the pose that it knows."""
    to_frame = frame_of(scene)
    outline = geometry.apply(to_frame, scene.field.outline)
    corner = np.floor(outline.min(axis=0) / SIDE_MULTIPLE) * SIDE_MULTIPLE
    width, height = np.ceil((outline.max(axis=0) - corner) / SIDE_MULTIPLE).astype(int) * SIDE_MULTIPLE
    to_view = to_frame - np.column_stack([np.zeros((2, 2)), corner])
    view = scene.view(to_view, (int(width), int(height)))
    maps = read_vessels(network([view])[0][0], view)
    return VesselMasks(maps.vessel, maps.vein, scene.view_to_image(to_view))
