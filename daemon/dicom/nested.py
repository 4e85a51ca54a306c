"""Encodes a deep tree of small items, such as an SR's content, in a tenth of the time that data sets take."""

import struct
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import ItemTag

Item = dict[str, Any]
"""Values by keyword. A sequence is a list of items, and several values are a tuple."""


def encode_item(item: Item) -> bytes:
    """In Explicit VR Little Endian and UTF-8."""
    return b"".join(_element(keyword, item[keyword]) for keyword in sorted(item, key=keyword_dict.__getitem__))


def is_ascii(item: Item) -> bool:
    return all(
        all(map(is_ascii, value)) if isinstance(value, list) else not isinstance(value, str) or value.isascii()
        for value in item.values()
    )


def _element(keyword: str, value: Any) -> bytes:
    if isinstance(value, list):
        items = map(encode_item, value)
        vr, body = b"SQ", b"".join(struct.pack("<HHI", *divmod(ItemTag, 2**16), len(each)) + each for each in items)
    elif isinstance(value, bytes):
        vr, body = b"OB", value + bytes(len(value) % 2)
    else:
        return _short_element(keyword, value)
    return struct.pack("<HH4sI", *divmod(keyword_dict[keyword], 2**16), vr, len(body)) + body


@lru_cache(1024)
def _short_element(keyword: str, value: Hashable) -> bytes:
    file = DicomBytesIO()
    file.is_little_endian, file.is_implicit_VR = True, False
    values = list(value) if isinstance(value, tuple) else value
    write_data_element(file, DataElement(keyword, dictionary_VR(keyword), values), "ISO_IR 192")
    return file.getvalue()
