"""Every measure, declared once. Its column, JSON, SR item and row in the docs follow, or are tested against this."""

from dataclasses import dataclass

from pipeline.terms import Attention, Eye, Kind, Region

DISCLAIMER = "fundusd measures; it does not diagnose, and it is not a certified medical device."
FOVEA_ESTIMATED = "The fovea cannot be seen: its place is estimated from the course of the vessels."
UNIT_D = "D is the distance from the centre of the optic disc to the fovea."
PRIVATE_SCHEME = "99FUNDUSD"


@dataclass(frozen=True)
class Measure:
    key: str  # the field of the result, which is also its name in JSON and SQL
    code: str  # its DICOM code's value, of 16 characters at most; reports are read by it, so it never changes
    name: str
    unit: str  # as printed; empty for a plain number
    definition: str
    digits: int = 1
    scheme: str = PRIVATE_SCHEME

    def format(self, value: float) -> str:
        return f"{value:.{self.digits}f}{self.unit if self.unit in ('', '°') else ' ' + self.unit}"


def _each_vein(key: str, code: str, name: str, unit: str, definition: str, digits: int) -> tuple[Measure, ...]:
    return tuple(
        Measure(
            f"{half}_{key}", f"{half[:3]}_{code}", f"{half.capitalize()} {name}", unit, definition.format(half), digits
        )
        for half in ("superior", "inferior")
    )


ANGLE = Measure(
    "angle_deg",
    "angle_deg",
    "Arcade angle",
    "°",
    "The angle at the centre of the optic disc between the points where the superior and inferior temporal veins"
    " cross a circle of radius 0.75 D.",
)
OPENNESS = (
    ANGLE,
    *_each_vein(
        "angle_deg", "angle_deg", "half-angle", "°", "The arcade angle's {} part, from the disc-fovea axis.", 1
    ),
    Measure(
        "fovea_line_angle_deg",
        "fovea_line_angle",
        "Fovea-line angle",
        "°",
        "The angle at the disc's centre between the points where the veins cross the line through the fovea"
        " that is perpendicular to the disc-fovea axis.",
    ),
    Measure(
        "artery_angle_deg", "artery_angle_deg", "Artery angle", "°", "As the arcade angle, on the temporal arteries."
    ),
    Measure(
        "parabola_openness",
        "parabola",
        "Parabola openness",
        "",
        "a / D, for the parabola y^2 = 4ax about the disc that best fits both veins.",
        3,
    ),
    *_each_vein(
        "parabola_openness", "parabola", "parabola openness", "", "a / D, for the parabola of the {} vein alone.", 3
    ),
    Measure(
        "area_d2", "area_d2", "Arcade area", "D²", "The area between the two veins from the disc to the fovea line.", 3
    ),
    Measure(
        "slope_variation_deg",
        "slope_variation",
        "Slope variation",
        "°",
        "The total turning of the smoothed arcade, between its two crossings of the measuring circle.",
    ),
    *_each_vein("width_d", "width_d", "vein width", "D", "The typical width of the {} temporal vein.", 4),
    *_each_vein(
        "tortuosity",
        "tortuosity",
        "vein tortuosity",
        "",
        "The length of the {} vein from the disc to the 0.75 D circle, over the straight distance.",
        3,
    ),
)
DISC_FOVEA = Measure("disc_fovea_px", "disc_fovea_px", "Disc to fovea", "px", "D, in the image as it came.", 0)
VESSEL_MEASURES = (
    Measure(
        "crae_d",
        "crae_d",
        "Central retinal artery equivalent",
        "D",
        "The width of one trunk that would feed the six widest arterioles around the disc.",
        4,
    ),
    Measure("crve_d", "crve_d", "Central retinal vein equivalent", "D", "The same, for the six widest venules.", 4),
    Measure("avr", "avr", "Arteriovenous ratio", "", "The artery equivalent over the vein equivalent.", 3),
    Measure(
        "density",
        "density",
        "Vessel density",
        "",
        "The share of the retina between disc and fovea that vessels cover.",
        4,
    ),
    Measure(
        "fractal_dimension", "fractal_dim", "Fractal dimension", "", "By box counting on the vessels' centre lines.", 3
    ),
    Measure(
        "artery_tortuosity",
        "art_tortuosity",
        "Artery tortuosity",
        "",
        "The arteries' length over the straight distance, on short stretches.",
        4,
    ),
    Measure("vein_tortuosity", "vein_tortuosity", "Vein tortuosity", "", "The same, for the veins.", 4),
)
LESION_MEASURES = (
    Measure("count", "count", "Count", "", "The number of separate regions.", 0),
    Measure("area_px", "area_px", "Area in pixels", "px", "Their total area in the image as it came.", 0),
    Measure("field_share", "field_share", "Share of the field", "", "Their area over that of the camera's field.", 5),
    Measure("area_mm2", "42798000", "Area", "mm²", "Their area, by the header's nominal pixel spacing.", 3, "SCT"),
    Measure(
        "fovea_distance_d",
        "fovea_distance_d",
        "Relative distance to the fovea",
        "D",
        "From the fovea to the nearest region.",
        2,
    ),
    Measure(
        "fovea_distance_mm",
        "fovea_distance",
        "Distance to the fovea",
        "mm",
        "The same, by the nominal pixel spacing.",
        2,
    ),
    Measure("perimeter_px", "perimeter_px", "Perimeter in pixels", "px", "The length of the outline.", 0),
    Measure("perimeter_mm", "perimeter_mm", "Perimeter", "mm", "The same, by the nominal pixel spacing.", 2),
    Measure("circularity", "circularity", "Circularity", "", "4 pi area / perimeter^2: 1 for a circle.", 2),
)
SCORE = Measure(
    "score", "score", "Retinopathy score", "", "From 0 to 1: how strongly the picture suggests retinopathy.", 2
)
GRADE = Measure("grade", "grade", "Retinopathy grade", "", "An estimate on the international scale, from 0 to 4.", 0)
LESION_CHANGES = (
    Measure(
        "new_count", "new_count", "New", "", "Regions that the previous visit lacked, where both show the retina.", 0
    ),
    Measure("gone_count", "gone_count", "Gone", "", "Regions of the previous visit that are no longer there.", 0),
)
VISIT_ANGLE = Measure(
    "visit_angle_deg",
    "visit_angle_deg",
    "Arcade angle of the visit",
    "°",
    "From all the eye's photos: the baseline's angle, plus the change from it.",
)
CHANGE_MEASURES = (
    Measure("previous_deg", "previous_deg", "Previous arcade angle", "°", "At the eye's last comparable visit."),
    Measure(
        "change_deg",
        "change_deg",
        "Change from previous visit",
        "°",
        "Measured photo against photo: negative is narrower.",
    ),
    Measure("baseline_deg", "baseline_deg", "Baseline arcade angle", "°", "At the eye's first comparable visit."),
    Measure(
        "total_change_deg",
        "total_change_deg",
        "Change from baseline",
        "°",
        "Measured photo against photo: negative is narrower.",
    ),
    Measure("slope", "slope", "Slope per year", "°/year", "Of the line fitted through the comparable visits."),
    Measure("slope_low", "slope_low", "Slope, lower limit", "°/year", "Of its 95 % interval."),
    Measure("slope_high", "slope_high", "Slope, upper limit", "°/year", "Of its 95 % interval."),
    Measure(
        "threshold_deg",
        "threshold_deg",
        "Threshold of change",
        "°",
        "Of such repeat photos of an unchanged eye, 1 pair in 50 differs by more.",
    ),
)

ATTENTION_NAMES = {
    Attention.URGENT: "Urgent",
    Attention.REVIEW: "Review",
    Attention.RETAKE: "Retake",
    Attention.NONE: "No prompt",
}
GRADE_NAMES = ("None", "Mild", "Moderate", "Severe", "Proliferative")

REPORTED = (
    *OPENNESS,
    DISC_FOVEA,
    *VESSEL_MEASURES,
    GRADE,
    SCORE,
    *LESION_MEASURES,
    *LESION_CHANGES,
    VISIT_ANGLE,
    *CHANGE_MEASURES,
)

EYE_NAMES = {Eye.LEFT: "Left eye", Eye.RIGHT: "Right eye"}
KIND_NAMES = {
    Kind.COLOUR: "Colour photo",
    Kind.FA: "Fluorescein angiogram",
    Kind.OCTA: "OCT angiogram",
    Kind.OTHER: "Other picture",
}
REGION_NAMES = {
    Region.MICROANEURYSM: "Microaneurysms",
    Region.HAEMORRHAGE: "Haemorrhages",
    Region.HARD_EXUDATE: "Hard exudates",
    Region.SOFT_EXUDATE: "Soft exudates",
    Region.NONPERFUSION: "Non-perfusion",
    Region.HYPERFLUORESCENCE: "Leakage or bright spots (unvalidated)",
    Region.FAZ: "Foveal avascular zone",
}

# Reds and oranges vanish on a retina. Those that share a picture differ in lightness or along the blue-yellow axis,
# which red-green colour blindness leaves intact.
VEIN_COLOUR = "#56d4ff"
REGION_COLOURS = {
    Region.MICROANEURYSM: "#ffffff",
    Region.HAEMORRHAGE: "#ffe94a",
    Region.HARD_EXUDATE: "#1f45ff",
    Region.SOFT_EXUDATE: "#8affe0",
    Region.NONPERFUSION: "#56b4e9",
    Region.HYPERFLUORESCENCE: "#e66100",
    Region.FAZ: "#ffe94a",
}


def review_prompt(suspected: bool) -> str:
    if suspected:
        return "Signs of retinopathy are suspected: please review this image."
    return "No prompt for review. This does not rule out disease."
