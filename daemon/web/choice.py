"""Which part of the worklist a reviewer has chosen. It travels in the address, from page to page."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Literal, Protocol
from urllib.parse import urlencode

from fastapi import Depends, Query
from pydantic import BeforeValidator

from db.terms import Concern
from db.worklist import PROMPTS, Filter

_OTHER_NAMES = {"": (), "suspected": PROMPTS, "mismatch": (Concern.MISFILED,)}

BlankIsNone = BeforeValidator(lambda value: None if isinstance(value, str) and not value.strip() else value)
_Day = Annotated[date | None, BlankIsNone, Query(description="Of the photo.")]
_Concerns = Annotated[
    list[Concern | Literal["suspected", "mismatch", ""]] | None,
    Query(description="May be repeated. `suspected` is `urgent` and `review`; `mismatch` is `misfiled`."),
]


class _Item(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def image_id(self) -> int: ...


@dataclass(frozen=True)
class Choice(Filter):
    def with_concerns(self, concerns: Iterable[Concern]) -> Choice:
        return replace(self, concerns=tuple(concerns))

    def query(self, **more: int | None) -> str:
        values = {"concern": self.concerns, "since": self.since, "until": self.until} | more
        return urlencode({name: value for name, value in values.items() if value}, doseq=True)

    def address(self, path: str, **more: int | None) -> str:
        return f"{path}?{self.query(**more)}".removesuffix("?")

    def address_of(self, item: _Item, done: int | None = None) -> str:
        return self.address(f"/images/{item.image_id}", item=item.id, done=done)


async def _choice(concern: _Concerns = None, since: _Day = None, until: _Day = None) -> Choice:
    concerns = (each for name in concern or () for each in _OTHER_NAMES.get(name, (name,)))
    return Choice(
        tuple(dict.fromkeys(map(Concern, concerns))), since, until, with_unfiled="suspected" not in (concern or ())
    )


Chosen = Annotated[Choice, Depends(_choice)]
