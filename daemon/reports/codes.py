"""The coded concepts in our reports. Private codes stand where no standard one exists."""

from pydicom.sr.coding import Code

from daemon.dicom.nested import Item
from daemon.measures import PRIVATE_SCHEME, REGION_NAMES, Measure
from pipeline.terms import Eye, Region, Vein


def private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


def schemes() -> list[Item]:
    return [{"CodingSchemeDesignator": PRIVATE_SCHEME, "CodingSchemeName": "fundusd measures and findings"}]


def sequence(code: Code) -> list[Item]:
    return [
        {"CodeValue": str(code.value), "CodingSchemeDesignator": code.scheme_designator, "CodeMeaning": code.meaning}
    ]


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
VEINS = {
    Vein.SUPERIOR: Code("39078001", "SCT", "Superior retinal temporal vein"),
    Vein.INFERIOR: Code("84228009", "SCT", "Inferior retinal temporal vein"),
}
ARCADE = private("arcade", "Major temporal arcade")
ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
ABNORMALITY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
REGIONS = {
    **{region: private(region.value, REGION_NAMES[region]) for region in Region},
    Region.HYPERFLUORESCENCE: private("leakage", REGION_NAMES[Region.HYPERFLUORESCENCE]),
    Region.HAEMORRHAGE: Code("28998008", "SCT", "Retinal hemorrhage"),
    Region.FAZ: Code("399860009", "SCT", "Foveal avascular zone"),
}

MEASUREMENT_REPORT = Code("126000", "DCM", "Imaging Measurement Report")
PLAIN_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en", "RFC5646", "English")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
SUMMARY = Code("121111", "DCM", "Summary")
MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING = Code("121071", "DCM", "Finding")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
LATERALITY = Code("272741003", "SCT", "Laterality")
IMAGE_REGION = Code("111030", "DCM", "Image Region")
SOURCE = Code("260753009", "SCT", "Source")

ANGLE = Code("110859", "DCM", "Angle")
PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
DEVICE = Code("121007", "DCM", "Device")
COMMENT = Code("121106", "DCM", "Comment")
QUALITY = Code("111101", "DCM", "Image Quality")
UNUSABLE = Code("111235", "DCM", "Unusable - Quality renders image unusable")
ALGORITHM_FAMILY = Code("123110", "DCM", "Artificial Intelligence")
SEGMENTATION = Code("113076", "DCM", "Segmentation")
PROCESSED_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
YES_NO = {True: Code("373066001", "SCT", "Yes"), False: Code("373067005", "SCT", "No")}


def category(region: Region) -> Code:
    return ANATOMY if region is Region.FAZ else ABNORMALITY
