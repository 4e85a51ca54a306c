"""A result as the JSON that `fundusd analyze` prints."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from daemon.measures import LESION_MEASURES
from pipeline.arrays import Points
from pipeline.results import Arcade, Result, Retinopathy, SingleVein


def to_json(result: Result) -> dict[str, Any]:
    """Every key is always there; what does not apply is None."""
    return {
        "status": result.status,
        "reason": result.reason,
        "attention": result.attention,
        "attention_reason": result.attention_reason,
        "macula_readable": None if result.attention is None else result.macula_readable,
        **_numbers({"quality": result.quality}),
        "kind": result.kind,
        "eye": result.eye,
        "size": result.size,
        "disc": _points(result.disc),
        "fovea": _points(result.fovea),
        "fovea_estimated": None if result.fovea is None else bool(result.fovea_estimated),
        "arcade": result.arcade and _arcade(result.arcade),
        "openness": result.openness and _numbers(asdict(result.openness)),
        "vessels": result.vessels and _numbers(asdict(result.vessels)),
        "view": result.view,
        "uncertain_veins": list(result.uncertain_veins) if result.arcade or result.single_vein else None,
        "single_vein": result.single_vein and _single_vein(result.single_vein),
        "retinopathy": result.retinopathy and _retinopathy(result.retinopathy),
    }


def _arcade(arcade: Arcade) -> dict[str, Any]:
    return {
        "superior": _points(arcade.superior),
        "inferior": _points(arcade.inferior),
        "superior_crossing": _points(arcade.superior_crossing),
        "inferior_crossing": _points(arcade.inferior_crossing),
        "models": {
            name: {"curve": _points(model.curve), **_numbers(model.parameters)} for name, model in arcade.models.items()
        },
    }


def _single_vein(single: SingleVein) -> dict[str, Any]:
    points = {"line": _points(single.line), "crossing": _points(single.crossing)}
    return {"vein": single.vein, **points, **_numbers({"angle_deg": single.angle_deg})}


def _retinopathy(retinopathy: Retinopathy) -> dict[str, Any]:
    return {
        **_numbers({key: getattr(retinopathy, key) for key in ("suspected", "score", "grade", "maculopathy")}),
        "regions": {
            region: _numbers({measure.key: getattr(lesions, measure.key) for measure in LESION_MEASURES})
            for region, lesions in retinopathy.regions.items()
        },
    }


def _points(points: Points | None) -> Any:
    return None if points is None else np.asarray(points, np.float64).round(2).tolist()


def _numbers(values: Mapping[str, Any]) -> dict[str, Any]:
    """Plain Python values. JSON has no NaN."""
    plain = {key: np.asarray(value).tolist() for key, value in values.items()}
    return {key: None if isinstance(each, float) and not math.isfinite(each) else each for key, each in plain.items()}
