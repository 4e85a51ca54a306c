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
from db.models import Image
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


class Move(Refiling):
    """Files the photo under another patient, eye or date."""

    eye: Annotated[Literal["L", "R"] | None, BlankIsNone] = None
    date: Annotated[datetime.date | None, BlankIsNone] = None

    def apply(self, session: Session, image: Image, actor: str) -> None:
        patient = filing.patient_for(session, image, self.patient_id, self.issuer) if self.patient_id else None
        # A form sends what it showed, too.
        patient = None if patient is image.patient else patient
        side, day = (
            None if new == old else new for new, old in ((self.eye, image.stated_side), (self.date, image.acquired_on))
        )
        filing.move(session, image, actor, patient, side, day, self.note)


class Identity(Refiling):
    """Settles a doubt. `same`: the record under its ID is right. `adopt`: the photo's name and date of birth are."""

    answer: Literal["same", "adopt", "other"]

    def apply(self, session: Session, image: Image, actor: str) -> None:
        if (self.answer == "other") != bool(self.patient_id):
            raise Problem("Give a patient ID if the photo is someone else's, and only then")
        patient = filing.patient_for(session, image, self.patient_id, self.issuer) if self.patient_id else None
        if (patient := patient or image.claimed_patient) is None:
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
