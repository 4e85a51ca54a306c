"""Finds eye images in the PACS. Its idea of a match is never trusted: every answer is checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from pydicom.dataset import Dataset
from pydicom.uid import UID

from daemon.dicom.header import IMAGE_CLASSES, stated_issuer
from daemon.dicom.parsing import readable, text, texts
from daemon.dicom.times import parse_date
from daemon.ingest.source import Find, Instances, Source, TooManyAnswers
from db.queues.priors import has_wildcard

EYE_MODALITIES = frozenset({"OP", "OPTENF"})
GENERAL_MODALITIES = frozenset({"XC", "OT", "SC"})  # what cameras that write VL Photographic or Secondary Capture use
RADIOLOGY = frozenset({"CR", "CT", "DX", "MG", "MR", "NM", "PT", "RF", "XA"})
EYE_PARTS = ("EYE", "RETINA", "FUNDUS", "MACULA", "CHOROID", "OPTIC", "ORBIT", "HEAD")
UNREADABLE = "Its answer to a query cannot be read."

MAY_BE_CUT_OFF = 100
"""Many a PACS ends its answers at some limit without saying so. One this long is asked for again in parts."""

_STUDY_KEYS = (
    "StudyInstanceUID",
    "StudyDate",
    "ModalitiesInStudy",
    "PatientID",
    "IssuerOfPatientID",
    "PatientBirthDate",
)


@dataclass(frozen=True)
class SoughtPatient:
    identifier: str
    issuer: str | None  # None where it is not known; empty where there is none
    birth_date: date | None

    def may_be(self, other: SoughtPatient) -> bool:
        """Nothing that is known of both differs."""
        known = (self.identifier, other.identifier), (self.issuer, other.issuer), (self.birth_date, other.birth_date)
        return all(None in (mine, theirs) or mine == theirs for mine, theirs in known)


@dataclass(frozen=True)
class ListedStudy:
    uid: str
    day: date | None
    patient: SoughtPatient
    modalities: frozenset[str]  # empty where the PACS does not say

    @property
    def may_show_eyes(self) -> bool:
        return not self.modalities or bool(self.modalities & {*EYE_MODALITIES, *GENERAL_MODALITIES, "OPT"})


def studies_of(find: Find, patient: SoughtPatient) -> list[ListedStudy]:
    """An answer without an issuer may be anyone's, because a PACS need not support that key."""
    return [study for study in _studies(find, PatientID=patient.identifier) if patient.may_be(study.patient)]


def studies_between(source: Source, first: date, last: date) -> Iterator[list[ListedStudy]]:
    """Period by period, the latest first. The periods grow while the answers are few."""
    days = 1
    while last >= first:
        start = last - timedelta(days=min(days - 1, (last - first).days))
        try:
            with source.searching() as find:
                found = _studies(find, StudyDate=f"{start:%Y%m%d}-{last:%Y%m%d}")
        except TooManyAnswers:
            if start == last:
                raise
            days = 1
            continue
        if len(found) >= MAY_BE_CUT_OFF and start < last:
            days = 1
            continue
        yield [study for study in found if study.day and start <= study.day <= last]
        days *= 2 if 4 * len(found) < MAY_BE_CUT_OFF else 1
        last = start - timedelta(days=1)


def eye_images(find: Find, study: ListedStudy) -> Iterator[Instances]:
    """Series by series."""
    answers = find("SERIES", StudyInstanceUID=study.uid, SeriesInstanceUID="", Modality="", BodyPartExamined="")
    with readable(UNREADABLE):
        series = {
            text(each, "SeriesInstanceUID"): (text(each, "Modality").upper(), text(each, "BodyPartExamined").upper())
            for each in answers
            if text(each, "StudyInstanceUID") in ("", study.uid)
        }
    # A picture that names no body part, in a study of radiology, is a dose report or a screen capture.
    is_radiology = any(modality in RADIOLOGY for modality, _ in series.values())
    for series_uid, (modality, part) in series.items():
        may_be_eye = any(name in part for name in EYE_PARTS) if part else not is_radiology
        is_photo = modality in EYE_MODALITIES or (modality in GENERAL_MODALITIES and may_be_eye)
        if _is_one_uid(series_uid) and (is_photo or modality == "OPT"):
            yield from _instances(find, study.uid, series_uid, is_photo)


def _studies(find: Find, **matching: str) -> list[ListedStudy]:
    answers = find("STUDY", IssuerOfPatientIDQualifiersSequence=[], **dict.fromkeys(_STUDY_KEYS, "") | matching)
    with readable(UNREADABLE):
        return list({study.uid: study for study in map(_study, answers) if _is_one_uid(study.uid)}.values())


def _study(answer: Dataset) -> ListedStudy:
    patient = SoughtPatient(
        text(answer, "PatientID"), stated_issuer(answer), parse_date(text(answer, "PatientBirthDate"))
    )
    modalities = frozenset(each.upper() for each in texts(answer, "ModalitiesInStudy") if each)
    return ListedStudy(text(answer, "StudyInstanceUID"), parse_date(text(answer, "StudyDate")), patient, modalities)


def _instances(find: Find, study_uid: str, series_uid: str, is_photo: bool) -> Iterator[Instances]:
    keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
    answers = find("IMAGE", SOPInstanceUID="", SOPClassUID="", **keys)
    with readable(UNREADABLE):
        classes = {text(each, "SOPInstanceUID"): text(each, "SOPClassUID") for each in answers}
    # An OCT series holds volumes beside its en face pictures, so there the class has to be known.
    wanted = {*IMAGE_CLASSES, ""} if is_photo else set(IMAGE_CLASSES)
    if uids := [uid for uid, kind in classes.items() if kind in wanted and _is_one_uid(uid)]:
        kinds = {UID(classes[uid]) for uid in uids}
        yield Instances(study_uid, series_uid, uids, IMAGE_CLASSES if "" in kinds else sorted(kinds))


def _is_one_uid(value: str) -> bool:
    """An empty key would match everything in the PACS."""
    return bool(value) and not has_wildcard(value)
