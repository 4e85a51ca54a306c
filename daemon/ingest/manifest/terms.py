"""The words of a manifest's options. Imports nothing heavy, so that the command starts quickly."""

from enum import StrEnum


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class Column(StrEnum):
    FILE = "file"
    PATIENT_ID = "patient_id"
    DATE = "date"
    EYE = "eye"
    NAME = "name"
    BIRTH_DATE = "birth_date"
    SEX = "sex"
    ISSUER = "issuer"
    CAMERA = "camera"
