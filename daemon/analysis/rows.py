"""Between the pipeline's results and the database's rows. Nothing is rounded, so a report can be written later."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from daemon.analysis.packing import pack_curve, pack_outlines, unpack_curve, unpack_outlines
from daemon.analysis.result import Analysis
from db import models
from db.queues.runs import NewResult
from pipeline.results import Arcade, Lesions, Model, Openness, Result, Retinopathy, SingleVein, Vessels
from pipeline.terms import Attention, Eye, Kind, Region, Status, Vein, View

OPENNESS = [field.name for field in fields(Openness)]
LESION = [field.name for field in fields(Lesions) if field.name != "outlines"]
VESSELS = [field.name for field in fields(Vessels)]
AS_THEY_ARE = ["fovea_estimated", "vein_hidden", "macula_readable", "quality"]
VEINS, ENDS = ["superior", "inferior"], ["superior_crossing", "inferior_crossing"]


def pack(analysis: Analysis, fingerprint: str, source: str | None = None) -> NewResult:
    """`source` names the file and the side that were analysed."""
    result, retinopathy = analysis.result, analysis.result.retinopathy
    regions, single = retinopathy.regions if retinopathy else {}, result.single_vein
    geometry: dict[str, Any] = {
        "arcade": result.arcade and _arcade_json(result.arcade),
        "single_vein": single and {"line": pack_curve(single.line), "crossing": _plain(single.crossing)},
        "outlines": {region: pack_outlines(lesions.outlines) for region, lesions in regions.items()},
    }
    if source and result.survey:
        geometry |= {"source": source, "survey": result.survey}
    columns = {
        "fingerprint": fingerprint,
        "status": result.status.value,
        "reason": result.reason,
        "kind": result.kind and result.kind.value,
        "side": result.eye and result.eye.value,
        "frame": analysis.frame,
        "view": result.view and result.view.value,
        "uncertain_veins": " ".join(result.uncertain_veins) or None,
        "single_vein": single and single.vein.value,
        "single_vein_angle_deg": single and _plain(single.angle_deg),
        "attention": result.attention and result.attention.value,
        "attention_reason": result.attention_reason,
        **_columns(result.openness, OPENNESS),
        **_columns(retinopathy, ["suspected", "score", "grade", "maculopathy"]),
        **_columns(result.vessels, VESSELS),
        **_columns(result, AS_THEY_ARE),
    }
    columns["width"], columns["height"] = _plain(result.size) or (None, None)
    columns["disc_x"], columns["disc_y"] = _plain(result.disc) or (None, None)
    columns["fovea_x"], columns["fovea_y"] = _plain(result.fovea) or (None, None)
    return NewResult(
        columns,
        {"signature": result.signature, "preview": analysis.preview, "geometry": geometry},
        [{"region": region.value, **_columns(each, LESION)} for region, each in regions.items()],
    )


def to_row(analysis: Analysis, fingerprint: str) -> models.StoredResult:
    new = pack(analysis, fingerprint)
    lesions = [models.Lesion(**each) for each in new.lesions]
    return models.StoredResult(**new.columns, detail=models.Detail(**new.detail), lesions=lesions)


def to_analysis(row: models.StoredResult) -> Analysis:
    """Call it inside the row's session. The signature, the survey and the timings are left out."""
    geometry = row.detail.geometry
    found = {lesion.region: lesion for lesion in row.lesions}
    regions = {
        Region(name): Lesions(unpack_outlines(outlines), **_columns(found[name], LESION))
        for name, outlines in geometry["outlines"].items()
    }
    retinopathy = Retinopathy(row.suspected, row.score, regions, row.grade, row.maculopathy)
    vessels = Vessels(**_columns(row, VESSELS))
    result = Result(
        status=Status(row.status),
        reason=row.reason,
        kind=Kind(row.kind) if row.kind else None,
        size=(row.width, row.height) if row.width and row.height else None,
        eye=Eye(row.side) if row.side else None,
        disc=None if row.disc_x is None else np.array([row.disc_x, row.disc_y]),
        fovea=None if row.fovea_x is None else np.array([row.fovea_x, row.fovea_y]),
        arcade=geometry["arcade"] and _arcade(geometry["arcade"]),
        openness=None if row.angle_deg is None else Openness(**_columns(row, OPENNESS)),
        retinopathy=retinopathy if regions or row.score is not None else None,
        view=View(row.view) if row.view else None,
        uncertain_veins=tuple(map(Vein, (row.uncertain_veins or "").split())),
        single_vein=_single_vein(row),
        vessels=None if vessels == Vessels() else vessels,
        attention=Attention(row.attention) if row.attention else None,
        attention_reason=row.attention_reason,
        **_columns(row, AS_THEY_ARE),
    )
    return Analysis(result, row.detail.preview, row.frame)


def anatomy_in(row: models.StoredResult, source: str) -> Result | None:
    """The result that new lesions can be read against; None if a reviewer corrected it, or it is of another source."""
    geometry = row.detail.geometry
    if geometry.get("source") != source:
        return None
    return replace(to_analysis(row).result, retinopathy=None, signature=row.detail.signature, survey=geometry["survey"])


def _single_vein(row: models.StoredResult) -> SingleVein | None:
    if row.single_vein is None or row.single_vein_angle_deg is None:
        return None
    stored = row.detail.geometry["single_vein"]
    line, crossing = unpack_curve(stored["line"]), np.array(stored["crossing"])
    return SingleVein(Vein(row.single_vein), line, crossing, row.single_vein_angle_deg)


def _plain(value: Any) -> Any:
    """Python's own numbers and lists. Neither JSON nor SQLite has a NaN."""
    if value is None:
        return None
    array = np.asarray(value)
    return array.tolist() if np.isfinite(array).all() else None


def _columns(record: object | None, names: list[str]) -> dict[str, Any]:
    return dict.fromkeys(names) if record is None else {name: _plain(getattr(record, name)) for name in names}


def _arcade_json(arcade: Arcade) -> dict[str, Any]:
    fitted = {
        name: {
            "curve": pack_curve(model.curve),
            "parameters": {key: _plain(value) for key, value in model.parameters.items()},
        }
        for name, model in arcade.models.items()
        if len(model.curve) and np.isfinite(model.curve).all()
    }
    return {name: pack_curve(getattr(arcade, name)) for name in VEINS} | _columns(arcade, ENDS) | {"models": fitted}


def _arcade(stored: dict[str, Any]) -> Arcade:
    fitted = {name: Model(unpack_curve(each["curve"]), each["parameters"]) for name, each in stored["models"].items()}
    veins, ends = {name: unpack_curve(stored[name]) for name in VEINS}, {name: np.array(stored[name]) for name in ENDS}
    return Arcade(**veins, **ends, models=fitted)
