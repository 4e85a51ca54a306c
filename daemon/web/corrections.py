"""What a reviewer may ask of an image. A page's form and the API's JSON are read into the same models."""

import datetime
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat
from sqlalchemy.orm import Session

from daemon.exceptions import Problem
from daemon.review import filing, findings, trace
from daemon.web.choice import BlankIsNone
from daemon.web.rendering import LONGEST_NOTE
from db.history import pictures
from db.models import Image, Patient
from pipeline.terms import Vein

MOST_CLICKS = 100


def _from_json(value: Any) -> Any:
    """A form's fields are text."""
    return json.loads(value or "null") if isinstance(value, str) else value


Point = tuple[FiniteFloat, FiniteFloat]
Landmark = Annotated[Point | None, BeforeValidator(_from_json)]
Clicks = Annotated[
    Annotated[list[Point], Field(min_length=1, max_length=MOST_CLICKS)] | None, BeforeValidator(_from_json)
]
Identifier = Annotated[Annotated[str, Field(max_length=64, pattern=r"^[^\x00]*$")] | None, BlankIsNone]


class Note(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: Annotated[str, Field(max_length=LONGEST_NOTE, pattern=r"^[^\x00]*$")] | None = None


class Correction(Note):
    version: int = Field(description="The image's, as it was read. If someone has acted since, the answer is 409.")

    def apply(self, session: Session, image: Image, actor: str) -> None:
        raise NotImplementedError


class Trace(Correction):
    """Points are [x, y] in the image as it came. What is not given stays as it is."""

    disc: Landmark = None
    fovea: Landmark = None
    superior: Clicks = Field(None, description="Points on the vein to follow.")
    inferior: Clicks = None
    other_branch: list[Vein] = Field([], description="The veins that are to take the other branch of their fork.")

    def apply(self, session: Session, image: Image, actor: str) -> None:
        trace.correct_trace(session, image, actor, **self.model_dump(exclude={"version"}))


class Grade(Correction):
    """Of the eye at this photo's visit."""

    grade: int = Field(ge=0, le=4)
    maculopathy: bool | None = None

    def apply(self, session: Session, image: Image, actor: str) -> None:
        findings.set_grade(session, image, self.grade, self.maculopathy, actor, self.note)


class NewBaseline(Correction):
    """From this photo's visit on."""

    def apply(self, session: Session, image: Image, actor: str) -> None:
        findings.start_baseline(session, image, actor, self.note)


class Withdraw(Correction):
    """Takes the photo out of every history."""

    def apply(self, session: Session, image: Image, actor: str) -> None:
        filing.withdraw(session, image, actor, self.note)


class Restore(Correction):
    """Puts a withdrawn photo back."""

    def apply(self, session: Session, image: Image, actor: str) -> None:
        filing.restore(session, image, actor, self.note)


class Refiling(Correction):
    patient_id: Identifier = Field(None, description="A DICOM Patient ID. One that is not here gets a new record.")
    issuer: Identifier = None

    def patient(self, session: Session, image: Image) -> Patient | None:
        return filing.patient_for(session, image, self.patient_id, self.issuer) if self.patient_id else None


class Move(Refiling):
    """Files the photo under another patient, eye or date."""

    eye: Annotated[Literal["L", "R"] | None, BlankIsNone] = None
    date: Annotated[datetime.date | None, BlankIsNone] = None

    def apply(self, session: Session, image: Image, actor: str) -> None:
        # A form also sends what it showed, which is no correction.
        own, shown = image.patient, pictures.picture(session, image.id)
        is_own = own is not None and (self.patient_id, self.issuer or "") == (own.identifier, own.issuer)
        patient = None if is_own else self.patient(session, image)
        side = None if shown and self.eye == shown.side else self.eye
        day = None if self.date == image.acquired_on else self.date
        filing.move(session, image, actor, patient, side, day, self.note)


class Identity(Refiling):
    """Settles a doubt. `same`: the record under its ID is right. `adopt`: the photo's name and date of birth are."""

    answer: Literal["same", "adopt", "other"]

    def apply(self, session: Session, image: Image, actor: str) -> None:
        if (self.answer == "other") != bool(self.patient_id):
            raise Problem("Give a patient ID if the photo is someone else's, and only then")
        if (patient := self.patient(session, image) or image.claimed_patient) is None:
            raise Problem("This image's identity is not in doubt")
        filing.settle(session, image, patient, actor, self.note, adopt=self.answer == "adopt")


CORRECTIONS: dict[str, type[Correction]] = {
    "trace": Trace,
    "grade": Grade,
    "baseline": NewBaseline,
    "withdraw": Withdraw,
    "restore": Restore,
    "move": Move,
    "identity": Identity,
}
