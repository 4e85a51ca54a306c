"""A trend as Observations: up to four for each visit of each eye."""

import hashlib
from collections.abc import Iterator

from daemon import measures
from daemon.dicom.part10 import IMPLEMENTATION_UID
from daemon.measures import ANGLE, CHANGE_MEASURES, GRADE, LESION_MEASURES, SCORE, VESSEL_MEASURES, Measure
from daemon.trends import words
from daemon.trends.trend import OTHER_MEASURES, Trend, TrendVisit
from daemon.web.fhir.resources import OID, Json, identifier, without_empty
from db.models import Patient
from db.terms import Change
from pipeline.terms import Attention, View

SYSTEM = f"{OID}{IMPLEMENTATION_UID}.1"
"""Of our own codes, which are those of the SR wherever it has the measure."""

TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
# SNOMED CT has replaced the first of each pair by the second. Record systems know one or the other.
_EYES = {"L": ("8966001", "1290031003"), "R": ("18944008", "1290032005")}
_UCUM = {"°": "deg", "°/year": "deg/a", "": "1", "D": "{D}", "D²": "{D2}"}
_CHANGES = {measure.key: measure for measure in CHANGE_MEASURES}
_PER_REGION = [
    each for each in (*LESION_MEASURES, *measures.LESION_CHANGES) if "count" in each.key or "share" in each.key
]


def observations(patient: Patient, trend: Trend) -> Iterator[Json]:
    """By visit, the earliest first and undated ones last; in a visit, the right eye first."""
    visits = [(side, visit) for side, eye in trend.eyes.items() for visit in eye.visits]
    for side, visit in sorted(visits, key=lambda each: (each[1].date is None, each[1].date)):
        study = hashlib.sha256(visit.study_uid.encode()).hexdigest()[:16]  # a UID alone may fill an id's 64 characters
        codings = [{"system": "http://snomed.info/sct", "code": code} for code in _EYES[side]]
        shared = {
            "category": [_concept("imaging", "Imaging", f"{TERMINOLOGY}/observation-category")],
            "subject": {"reference": f"Patient/{patient.id}", "identifier": identifier(patient)},
            "effectiveDateTime": visit.date and visit.date.isoformat(),
            "bodySite": {"coding": codings, "text": words.eye_name(side)},
            "device": {"display": "fundusd"},
            "derivedFrom": [
                {"type": "ImagingStudy", "identifier": {"system": "urn:dicom:uid", "value": OID + visit.study_uid}}
            ],
        }
        for own in filter(None, (_angle(visit), _attention(visit), _retinopathy(visit), _vessels(visit))):
            kind = own["code"]["coding"][0]["code"].partition("_")[0]
            notes = [*own.pop("notes", ()), trend.updating and words.UPDATING, measures.DISCLAIMER]
            head = {"resourceType": "Observation", "id": f"{patient.id}-{side}-{study}-{kind}", "status": "preliminary"}
            yield without_empty(head | own | shared | {"note": [{"text": each} for each in notes if each]})


def _angle(visit: TrendVisit) -> Json:
    """The change of one vein alone is no change of the arcade angle, so only its verdict is given as a value."""
    low, high = visit.slope_interval or (None, None)
    changes = {"slope": visit.slope_deg_per_year, "slope_low": low, "slope_high": high}
    notes = [visit.reason]
    if visit.veins in (None, "both"):
        changes |= {"total_change_deg": visit.change_deg, "change_deg": visit.change_from_previous_deg}
        changes |= {"threshold_deg": visit.threshold_deg}
    else:
        notes.append(
            f"The {visit.veins} half-angle alone could be compared. It changed by {words.signed(visit.change_deg)}."
        )
    is_compared = visit.change is not Change.NOT_COMPARABLE and visit.baseline_date
    components = [
        {"code": _concept("change", "Change"), "valueCodeableConcept": _word(visit.change)},
        {"code": _concept("baseline_date", "Baseline date"), "valueDateTime": str(visit.baseline_date)}
        if is_compared
        else None,
        *(_component(_CHANGES[key], value) for key, value in changes.items()),
        *(_component(each, (visit.openness or {}).get(each.key)) for each in OTHER_MEASURES),
    ]
    value = _component(ANGLE, visit.angle_deg) or {"code": _code(ANGLE), **_absent()}
    return value | {"component": components, "notes": notes}


def _attention(visit: TrendVisit) -> Json | None:
    if visit.attention is None:
        return None
    return {
        "code": _concept("attention", "Attention"),
        "valueCodeableConcept": _concept(visit.attention, measures.ATTENTION_NAMES[Attention(visit.attention)]),
        "notes": words.remarks(visit) or [measures.review_prompt(False)],
    }


def _retinopathy(visit: TrendVisit) -> Json | None:
    if visit.suspected is None and visit.grade is None:
        return None
    answers = {"suspected": "Retinopathy suspected", "maculopathy": "Maculopathy", "progressed": "New lesions"}
    components: list[Json | None] = [
        {"code": _concept(key, name), "valueBoolean": getattr(visit, key)}
        for key, name in answers.items()
        if getattr(visit, key) is not None
    ]
    components.append(_component(SCORE, visit.score))
    for region, extent in visit.regions.items():
        for measure in _PER_REGION:
            if found := _component(measure, getattr(extent, measure.key)):
                name = f"{measures.REGION_NAMES[region]}: {measure.name.lower()}"
                components.append(found | {"code": _concept(f"{region}_{measure.code}", name)})
    value = _absent() if visit.grade is None else {"valueInteger": visit.grade}
    reviewed = {"status": "final", "performer": [{"display": visit.graded_by}]} if visit.graded_by else {}
    is_off_centre = any(extent.view in (View.DISC, View.OTHER) for extent in visit.regions.values())
    notes = [
        visit.verification,
        "The lesions are of a view that is not centred on the macula." if is_off_centre else None,
    ]
    return {"code": _code(GRADE), **value, **reviewed, "component": components, "notes": notes}


def _vessels(visit: TrendVisit) -> Json | None:
    if visit.vessels is None:
        return None
    components = [_component(each, visit.vessels[each.key]) for each in VESSEL_MEASURES]
    return {"code": _concept("vessels", "Vessel measures"), "component": components}


def _component(measure: Measure, value: float | None) -> Json | None:
    if value is None:
        return None
    unit = {"unit": measure.unit or "1", "system": "http://unitsofmeasure.org", "code": _UCUM[measure.unit]}
    return {"code": _code(measure), "valueQuantity": {"value": round(value, measure.digits), **unit}}


def _absent() -> Json:
    return {"dataAbsentReason": _concept("unknown", "Unknown", f"{TERMINOLOGY}/data-absent-reason")}


def _code(measure: Measure) -> Json:
    return _concept(measure.code, measure.name)


def _word(word: str) -> Json:
    return _concept(word, word.replace("_", " ").capitalize())


def _concept(code: str, name: str, system: str = SYSTEM) -> Json:
    return {"coding": [{"system": system, "code": str(code), "display": name}], "text": name}
