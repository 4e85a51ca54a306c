"""The columns of an export. The data dictionary is this list, written out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from itertools import product

from daemon.measures import (
    ANGLE,
    LESION_CHANGES,
    LESION_MEASURES,
    OPENNESS,
    REGION_NAMES,
    SCORE,
    UNIT_D,
    VESSEL_MEASURES,
    Measure,
)
from pipeline.terms import Region


class Per(StrEnum):
    IMAGE = "image"
    VISIT = "visit"


class DataType(StrEnum):
    TEXT = "text"
    DATE = "date"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"


class Disguise(Enum):
    """What becomes of a column under `--pseudonymise`."""

    KEEP = ""
    DROP = "left out"
    HASH = "Replaced by a keyed pseudonym."
    SHIFT = "Moved back by a secret number of days, from 1 to 365, which is the same for all of one patient's dates."


@dataclass(frozen=True)
class ExportColumn:
    name: str
    type: DataType
    description: str
    unit: str = ""
    disguise: Disguise = Disguise.KEEP
    source: str = ""  # SQL in the terms of `db.cohort`, where it is not the view's column of this name


def columns(per: Per, pseudonymised: bool) -> list[ExportColumn]:
    found = _of_images() if per is Per.IMAGE else _of_visits()
    if not pseudonymised:
        return found
    return [
        replace(
            each,
            name=_DISGUISED_NAMES.get(each.name, each.name),
            description=f"{each.description} {each.disguise.value}".strip(),
            source=each.source or f"m.{each.name}",
        )
        for each in found
        if each.disguise is not Disguise.DROP
    ]


def _word(name: str, description: str, source: str = "") -> ExportColumn:
    """Text from a fixed vocabulary, which can name nobody."""
    return ExportColumn(name, DataType.TEXT, description, source=source)


def _text(name: str, description: str, disguise: Disguise = Disguise.DROP) -> ExportColumn:
    return ExportColumn(name, DataType.TEXT, description, disguise=disguise)


def _flag(name: str, description: str, source: str = "") -> ExportColumn:
    return ExportColumn(name, DataType.BOOLEAN, description, source=source)


def _date(name: str, description: str) -> ExportColumn:
    return ExportColumn(name, DataType.DATE, description, disguise=Disguise.SHIFT)


def _measures(measures: Iterable[Measure], table: str = "m", remark: str = "") -> list[ExportColumn]:
    return [
        ExportColumn(
            each.key,
            DataType.NUMBER if each.digits else DataType.INTEGER,
            " ".join(filter(None, (f"{each.name}.", each.definition, remark, UNIT_D if "D" in each.unit else ""))),
            each.unit,
            source=f"{table}.{each.key}",
        )
        for each in measures
    ]


def _lesions(per: Per, *keys: str) -> Iterator[ExportColumn]:
    known = {each.key: each for each in (*LESION_MEASURES, *LESION_CHANGES)}
    for region, key in product(Region, keys):
        if region is Region.FAZ and key in ("fovea_distance_d", "new_count", "gone_count"):
            continue
        table = f"{region}_photo" if per is Per.VISIT and key == "fovea_distance_d" else region
        (column,) = _measures([known[key]], table, "Empty if they were not looked for." if key == "count" else "")
        yield replace(column, name=f"{region}_{key}", description=f"{REGION_NAMES[region]}: {column.description}")


_DISGUISED_NAMES = {"study_uid": "study", "sop_instance_uid": "image"}
_PERSONAL = ("patient_id", "issuer", "age_years", "sex")  # a misfiled photo may be a stranger's
_WHO = [
    _text("patient_id", "The patient's ID. Read it as text: it may begin with zeros.", Disguise.HASH),
    _text("issuer", "Who issued that ID. The same ID from two issuers is two people."),
    _word("eye", "L or R. Empty where the picture contradicts the stated side."),
    _date("visit_date", "The day of the photo, by the clock where it was taken."),
    ExportColumn("age_years", DataType.NUMBER, "Age on that day: days since birth, over 365.25.", "years"),
    _word("sex", "F, M or O."),
    _text("study_uid", "The study, which both eyes of one visit share.", Disguise.HASH),
]
_PICTURE = [
    _text("camera", "The camera's maker and model.", Disguise.HASH),
    _word("kind", "colour, fa (fluorescein angiogram), octa or other."),
    _word("view", "What a colour photo is centred on: macula, disc or other."),
    ExportColumn("quality", DataType.NUMBER, "Sharpness of the vessels, from 0 to 1."),
    _flag("fovea_estimated", "The fovea cannot be seen, and was placed from the vessels. Lengths in D are less sure."),
    _flag("corrected", "A reviewer set the landmarks or the veins."),
]
_FINDINGS = [
    _word("attention", "urgent, review, retake or none."),
    _text("attention_reason", "Why."),
    ExportColumn("grade", DataType.INTEGER, "Retinopathy on the international scale, from 0 to 4: an estimate."),
    _flag("maculopathy", "Hard exudate lies within a disc diameter of the fovea."),
    _flag("suspected", "There is a prompt for review."),
    *_measures([SCORE]),
    _word("review", "A reviewer's last word on a prompt for retinopathy: confirm or dismiss."),
]
_FINGERPRINT = _word("fingerprint", "The version of the pipeline. Compare only rows that share it.")


def _of_images() -> list[ExportColumn]:
    places = [
        ExportColumn(
            f"{landmark}_{axis}", DataType.NUMBER, f"The {landmark}'s centre: {axis}, from the top left.", "px"
        )
        for landmark in ("disc", "fovea")
        for axis in "xy"
    ]
    return [
        *(
            replace(each, source=f"CASE WHEN NOT m.misfiled THEN m.{each.name} END") if each.name in _PERSONAL else each
            for each in _WHO
        ),
        _text("sop_instance_uid", "The image.", Disguise.HASH),
        _flag("misfiled", "It shows another eye than the one that it is filed under, so it has no patient here."),
        _flag("identity_in_doubt", "Its ID is another person's, so it has no patient here."),
        _word("status", "measured, ungradable (no angle), unsupported or failed."),
        _text("reason", "Why it was not measured."),
        *_PICTURE,
        *(ExportColumn(side, DataType.INTEGER, f"The image's {side}.", "px") for side in ("width", "height")),
        *places,
        *_measures((*OPENNESS, *VESSEL_MEASURES)),
        *_FINDINGS,
        ExportColumn("reviewer_grade", DataType.INTEGER, "The grade that a reviewer set on this photo."),
        *_lesions(Per.IMAGE, "count", "area_px", "field_share", "area_mm2", "fovea_distance_d"),
        _FINGERPRINT,
    ]


def _of_visits() -> list[ExportColumn]:
    def degrees(name: str, description: str) -> ExportColumn:
        return ExportColumn(name, DataType.NUMBER, description, "°")

    one_photo = "Of the photo that stands for the visit."
    return [
        *_WHO,
        ExportColumn("visit_number", DataType.INTEGER, "From 1, for each eye."),
        _flag("mismatch", "A photo filed here shows another eye. It counts for nothing in this row."),
        ExportColumn("photos", DataType.INTEGER, "How many photos are behind the angle."),
        *_measures([ANGLE], remark="After the baseline, it is the baseline's plus change_deg."),
        _word("change", "baseline, stable, narrowed, widened or not_comparable."),
        degrees("change_deg", "From the baseline, measured photo against photo. Negative is narrower."),
        degrees("change_from_previous_deg", "The same, from the previous comparable visit."),
        degrees("threshold_deg", "The least change that this comparison can tell from noise."),
        _word("veins", "Those behind the change: both, superior or inferior."),
        _date("baseline_on", "The baseline's day."),
        _text("reason", "Why the visit is not comparable."),
        *(replace(each, description=f"{each.description} {one_photo}") for each in _PICTURE),
        *_measures(OPENNESS[1:], "photo", one_photo),
        *_measures(VESSEL_MEASURES, remark="The median of the visit's photos."),
        *_FINDINGS,
        _flag("overruled", "A reviewer's word stands in place of the machine's findings.", "m.graded_by IS NOT NULL"),
        _text("verified_by", "The reviewer who last decided on the visit."),
        _flag("progressed", "There are more new lesions than repeat photos show."),
        _word(
            "lesion_view",
            "The view behind a colour photo's lesions: macula, where the visit has it. Views show different retina.",
            source=f"(SELECT r.view FROM results r WHERE r.id = {Region.HARD_EXUDATE}.result_id)",
        ),
        *_lesions(Per.VISIT, "count", "field_share", "area_mm2", "fovea_distance_d", "new_count", "gone_count"),
        _FINGERPRINT,
    ]
