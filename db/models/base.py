"""What every table shares."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar

from sqlalchemy import DateTime, Dialect, Double, Enum, ForeignKey, Index, MetaData, Text, TypeDecorator, text
from sqlalchemy.orm import DeclarativeBase, MappedColumn, mapped_column

from db.clock import now


class Instant(TypeDecorator[datetime]):
    """An aware datetime. SQLite keeps no offset, so everything is stored as UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        datetime: Instant,
        StrEnum: Enum(StrEnum, native_enum=False, length=20, values_callable=lambda words: [w.value for w in words]),
    }


Key = Annotated[int, mapped_column(primary_key=True)]
Stamp = Annotated[datetime, mapped_column(default=now)]
Counter = Annotated[int, mapped_column(default=0)]
Flag = Annotated[bool, mapped_column(default=False)]

NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
"""Work in flight and the audit trail name rows by id, and must not land on a stranger after an erasure."""


def owner(table: str, primary_key: bool = False, index: bool = True) -> MappedColumn[Any]:
    """A reference to the row with which this one is deleted."""
    key = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return mapped_column(key, primary_key=primary_key, index=index and not primary_key)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))
