"""The hours of nightly reprocessing."""

from datetime import datetime, time, tzinfo
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator


class Window(BaseModel):
    """`HH:MM-HH:MM` on the site's wall clock. It may span midnight."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: time
    end: time

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.count("-") != 1:
            raise ValueError(f"write HH:MM-HH:MM, not {value!r}")
        return dict(zip(("start", "end"), (part.strip().zfill(5) for part in value.split("-")), strict=True))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start.tzinfo or self.end.tzinfo:
            raise ValueError("its times take no offset; set time_zone")
        if self.start == self.end:
            raise ValueError("it starts and ends at the same time")
        return self

    def contains(self, moment: datetime, zone: tzinfo) -> bool:
        clock = moment.astimezone(zone).time()
        return self.start <= clock < self.end if self.start < self.end else not self.end <= clock < self.start

    def __str__(self) -> str:
        return f"{self.start:%H:%M}-{self.end:%H:%M}"
