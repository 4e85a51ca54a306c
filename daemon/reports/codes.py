"""The coded concepts in our reports. Private codes stand where no standard one exists."""

from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom.sr.coding import Code

from daemon.measures import PRIVATE_SCHEME, REGION_NAMES, Measure
from pipeline.terms import Eye, Region


def private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


def schemes() -> list[CodingSchemeIdentificationItem]:
    return [CodingSchemeIdentificationItem(PRIVATE_SCHEME, name="fundusd measures and findings")]


def of_measure(measure: Measure) -> Code:
    return Code(measure.code, measure.scheme, measure.name)


UNITS = {
    "°": Code("deg", "UCUM", "degree"),
    "°/year": Code("deg/a", "UCUM", "degree per year"),
    "": Code("1", "UCUM", "no units"),
    "D": Code("{D}", "UCUM", "disc-fovea distance"),
    "D²": Code("{D2}", "UCUM", "square disc-fovea distance"),
    "px": Code("{pixels}", "UCUM", "pixels"),
    "mm": Code("mm", "UCUM", "millimeter"),
    "mm²": Code("mm2", "UCUM", "square millimeter"),
}

EYE = Code("81745001", "SCT", "Eye")
SIDES = {Eye.LEFT: Code("7771000", "SCT", "Left"), Eye.RIGHT: Code("24028007", "SCT", "Right")}
DISC = Code("81016008", "SCT", "Optic nerve head")
FOVEA = Code("67046006", "SCT", "Fovea centralis")
SUPERIOR_VEIN = Code("39078001", "SCT", "Superior retinal temporal vein")
INFERIOR_VEIN = Code("84228009", "SCT", "Inferior retinal temporal vein")
ARCADE = private("arcade", "Major temporal arcade")
ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
ABNORMALITY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
REGIONS = {
    **{region: private(region.value, REGION_NAMES[region]) for region in Region},
    Region.HYPERFLUORESCENCE: private("leakage", REGION_NAMES[Region.HYPERFLUORESCENCE]),
    Region.HAEMORRHAGE: Code("28998008", "SCT", "Retinal hemorrhage"),
    Region.FAZ: Code("399860009", "SCT", "Foveal avascular zone"),
}

ANGLE = Code("110859", "DCM", "Angle")
PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
DEVICE = Code("121007", "DCM", "Device")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
DEFINITION = Code("121050", "DCM", "Equivalent Meaning of Concept Name")
COMMENT = Code("121106", "DCM", "Comment")
QUALITY = Code("111101", "DCM", "Image Quality")
UNUSABLE = Code("111235", "DCM", "Unusable - Quality renders image unusable")
ALGORITHM_FAMILY = Code("123110", "DCM", "Artificial Intelligence")
OVERLAY_SOURCE = Code("121322", "DCM", "Source image for image processing operation")
YES_NO = {True: Code("373066001", "SCT", "Yes"), False: Code("373067005", "SCT", "No")}


def category(region: Region) -> Code:
    return ANATOMY if region is Region.FAZ else ABNORMALITY
