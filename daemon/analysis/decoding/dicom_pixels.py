"""The frames of a DICOM image, in any of the decodable transfer syntaxes."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.encaps import get_frame, parse_fragments
from pydicom.pixels.processing import apply_color_lut

from daemon.analysis.decoding import jpeg, jpeg2000
from daemon.analysis.decoding.frames import best_frame
from daemon.analysis.decoding.samples import is_planar, is_sheared, to_bytes, to_rgb
from daemon.dicom import limits, syntaxes
from daemon.dicom.parsing import DicomFile, bounded, readable, text
from daemon.exceptions import BadFile
from pipeline.arrays import Pixels, Values

_TRUNCATED = "The file is truncated: part of the picture is missing. Export or send it again."
_CONTRADICTION = "The pixel data do not match the size in the header. Export the picture again."
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM_TAG = b"\xfe\xff\x00\xe0"


class DicomFrames:
    """Checks the limits at once, and decodes a frame only when asked."""

    def __init__(self, file: DicomFile) -> None:
        if len(file.rest) < 12:
            raise BadFile("The file holds no pixel data: it is truncated, or was exported without its picture.")
        if file.syntax not in syntaxes.DECODABLE:
            name = file.syntax.name if file.syntax.keyword else "a private format"
            raise BadFile(f"The pixels are compressed as {name}, which cannot be decoded. Ask for a standard export.")
        self._header = header = file.header
        self._syntax = file.syntax
        self.size = int(header.Columns), int(header.Rows)
        self.count = int(header.get("NumberOfFrames") or 1)
        limits.check_dimensions(*self.size, self.count)
        self._channels = int(header.get("SamplesPerPixel") or 1)
        self._colours = text(header, "PhotometricInterpretation").upper()
        if self._channels not in (1, 3) or header.BitsAllocated not in (8, 16):
            raise BadFile("Only grey and three-colour pictures of 8 or 16 bits can be analysed.")
        order = ">" if file.syntax == uid.ExplicitVRBigEndian else "<"
        self._type = np.dtype(f"{order}u{header.BitsAllocated // 8}")
        start = 8 if header.original_encoding[0] else 12
        (length,) = struct.unpack_from(f"{order}I", file.rest, start - 4)
        self._data = file.rest[start:] if length == _UNDEFINED_LENGTH else file.rest[start:][:length]
        # Some senders state the length of compressed pixels, against the standard.
        in_items = length == _UNDEFINED_LENGTH or (file.syntax not in syntaxes.NATIVE and self._data[:4] == _ITEM_TAG)
        self._encapsulated = self._items() if in_items else None

    def _items(self) -> BytesIO:
        """With an empty offset table wherever none is needed, because some devices write a wrong one or none."""
        is_table = self._data[8:10] != jpeg.START
        fragments = self._data[8 + int.from_bytes(self._data[4:8], "little") :] if is_table else self._data
        with readable(_TRUNCATED), bounded(BytesIO(fragments)) as file:
            one_each = parse_fragments(file)[0] == self.count
        needs_table = is_table and self.count > 1 and not one_each
        return BytesIO(self._data if needs_table else _ITEM_TAG + bytes(4) + fragments)

    def best(self) -> tuple[Pixels, int | None]:
        """The frame to analyse, and its number from 1 if there was a choice."""
        index = best_frame(self.count, lambda index: self._samples(index)[0])
        samples, converted = self._samples(index)
        pixels = ~to_bytes(samples) if self._colours == "MONOCHROME1" else to_bytes(samples)
        pixels = to_rgb(pixels, labelled_ybr=self._colours.startswith("YBR") and not converted)
        return pixels, index + 1 if self.count > 1 else None

    def _samples(self, index: int) -> tuple[Values, bool]:
        """Also whether the codec has converted them to RGB."""
        samples, converted = (
            self._compressed(self._encapsulated, index) if self._encapsulated else (self._native(index), False)
        )
        if self._colours == "PALETTE COLOR":
            return apply_color_lut(samples, self._header)[..., :3], True
        return self._stored_bits(samples), converted

    def _native(self, index: int) -> Values:
        width, height = self.size
        available = len(self._data) // (self.count * self._type.itemsize)
        # Converters that decompress often leave the label of subsampled colours on whole ones.
        subsampled = self._colours.endswith("_422") and available < 3 * width * height
        length = width * height * (2 if subsampled else self._channels)
        if available < length:
            raise BadFile(_TRUNCATED)
        flat = np.frombuffer(self._data, self._type, length, index * length * self._type.itemsize)
        flat = flat.astype(self._type.newbyteorder("="), copy=False)
        is_rgb = self._channels == 3 and not subsampled
        planar = is_rgb and is_planar(flat, self._header.get("PlanarConfiguration") == 1)
        if available - length >= max(height, 2):
            step = 1 if planar else length // (width * height)
            if not self._is_padding(length) or is_sheared(flat, step * width, step * (available * width // length)):
                raise BadFile(_CONTRADICTION)
        if self._channels == 1:
            return flat.reshape(height, width)
        if subsampled:
            return flat.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].reshape(height, width, 3)
        if planar:
            return np.dstack(list(flat.reshape(3, height, width)))
        return flat.reshape(height, width, 3)

    def _is_padding(self, length: int) -> bool:
        """Whether what follows the last frame of `length` samples is too little or too blank to be picture."""
        surplus = np.frombuffer(self._data, np.uint8, offset=self.count * length * self._type.itemsize)
        return len(surplus) < length / 100 or bool(surplus.min() == surplus.max())

    def _compressed(self, items: BytesIO, index: int) -> tuple[Values, bool]:
        """The stream sets the order of its samples, so PlanarConfiguration is ignored."""
        data = get_frame(items, index, number_of_frames=self.count)
        if self._syntax == uid.RLELossless:
            return self._run_length(data), False
        if not data.startswith(jpeg.START):
            return jpeg2000.decode(data, self.size)
        stream = jpeg.inspect(data)
        if stream.size != self.size or stream.components not in (1, 3):
            raise BadFile(_CONTRADICTION)
        return jpeg.decode(stream, keep_colours=stream.components == 3)

    def _run_length(self, data: bytes) -> Values:
        width, height = self.size
        length = width * height * self._channels * self._type.itemsize
        decoded = imagecodecs.dicomrle_decode(data, self._type, out=length)
        if len(decoded) < length:
            raise BadFile(_TRUNCATED)
        planes = np.frombuffer(decoded, self._type).reshape(self._channels, height, width)
        return planes[0] if self._channels == 1 else np.dstack(list(planes))

    def _stored_bits(self, samples: Values) -> Values:
        """Without the unused high bits, which old devices fill with overlays, and with the sign extended."""
        spare = max(0, 8 * samples.itemsize - int(self._header.get("BitsStored") or 16))
        if self._header.get("PixelRepresentation") == 1:
            samples = samples.view(f"i{samples.itemsize}")
        return samples << spare >> spare if spare else samples
