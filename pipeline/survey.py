"""What a colour photo's lesions are read against. It is kept, so that new lesion weights need not find it again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pipeline.landmarks import Landmarks, Picture
from pipeline.retinopathy.readability import Macula

_POINTS = ("disc", "fovea", "fovea_by_vessels")


@dataclass(frozen=True, eq=False)
class Survey:
    landmarks: Landmarks
    macula: Macula
    hazy: bool = False

    def to_json(self) -> dict[str, Any]:
        points = {name: getattr(self.landmarks, name).tolist() for name in _POINTS}
        landmarks = asdict(self.landmarks) | points | {"picture": self.landmarks.picture.value}
        return asdict(self) | {"landmarks": landmarks}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Survey:
        found = stored["landmarks"]
        found = found | {name: np.array(found[name]) for name in _POINTS} | {"picture": Picture(found["picture"])}
        return cls(Landmarks(**found), Macula(**stored["macula"]), stored["hazy"])
