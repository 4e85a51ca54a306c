"""Finds a patient's eye images in the PACS. Its idea of a match is never trusted: every answer is checked."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date

from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom.association import Association

from daemon.dicom.header import IMAGE_CLASSES, stated_issuer
from daemon.dicom.parsing import readable, text
from daemon.dicom.times import parse_date
from daemon.dimse.query_retrieve import Instances, find

EYE_MODALITIES = frozenset({"OP", "OPTENF"})
GENERAL_MODALITIES = frozenset({"XC", "OT", "SC"})  # what cameras that write VL Photographic or Secondary Capture use
EYE_PARTS = ("EYE", "RETINA", "FUNDUS", "MACULA", "CHOROID", "OPTIC", "ORBIT", "HEAD")
UNREADABLE = "Its answer to a C-FIND cannot be read."


@dataclass(frozen=True)
class Identity:
    identifier: str
    issuer: str
    birth_date: date | None
    assumed_issuer: str  # of whatever the PACS holds without one

    def is_meant_by(self, identifier: str | None, issuer: str | None, birth_date: date | None) -> bool:
        same_birth = not (birth_date and self.birth_date) or birth_date == self.birth_date
        return identifier == self.identifier and (issuer or self.assumed_issuer) == self.issuer and same_birth


def eye_images(association: Association, patient: Identity, except_studies: Collection[str]) -> Iterator[Instances]:
    """Series by series."""
    for study_uid in _studies(association, patient):
        if study_uid in except_studies:
            continue
        keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": ""}
        for series in find(association, "SERIES", Modality="", BodyPartExamined="", **keys):
            if found := _instances(association, study_uid, series):
                yield found


def _studies(association: Association, patient: Identity) -> list[str]:
    asked = dict.fromkeys(("StudyInstanceUID", "IssuerOfPatientID", "PatientBirthDate"), "")
    answers = find(association, "STUDY", PatientID=patient.identifier, IssuerOfPatientIDQualifiersSequence=[], **asked)
    with readable(UNREADABLE):
        uids = [
            text(each, "StudyInstanceUID")
            for each in answers
            if patient.is_meant_by(text(each, "PatientID"), stated_issuer(each), _birth_date(each))
        ]
    return list(dict.fromkeys(filter(_is_one_uid, uids)))


def _instances(association: Association, study_uid: str, series: Dataset) -> Instances | None:
    with readable(UNREADABLE):
        series_uid, modality = text(series, "SeriesInstanceUID"), text(series, "Modality").upper()
        part = text(series, "BodyPartExamined").upper()
    may_be_eye = not part or any(name in part for name in EYE_PARTS)
    is_photo = modality in EYE_MODALITIES or (modality in GENERAL_MODALITIES and may_be_eye)
    if not _is_one_uid(series_uid) or not (is_photo or modality == "OPT"):
        return None
    keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
    answers = find(association, "IMAGE", SOPInstanceUID="", SOPClassUID="", **keys)
    with readable(UNREADABLE):
        classes = {text(each, "SOPInstanceUID"): text(each, "SOPClassUID") for each in answers}
    # An OCT series holds volumes beside its en face pictures, so there the class has to be known.
    wanted = {*IMAGE_CLASSES, ""} if is_photo else set(IMAGE_CLASSES)
    uids = [uid for uid, kind in classes.items() if kind in wanted and _is_one_uid(uid)]
    kinds = {UID(classes[uid]) for uid in uids}
    return Instances(study_uid, series_uid, uids, IMAGE_CLASSES if "" in kinds else sorted(kinds)) if uids else None


def _birth_date(answer: Dataset) -> date | None:
    return parse_date(text(answer, "PatientBirthDate"))


def _is_one_uid(value: str) -> bool:
    """An empty key would match everything in the PACS."""
    return bool(value) and not has_wildcard(value)


def has_wildcard(value: str) -> bool:
    """DICOM cannot escape these."""
    return any(sign in value for sign in "*?\\")
