"""One picture in every form in which a device may send it."""

import subprocess
from io import BytesIO

import cv2
import imagecodecs
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.support.photos import encode, photo_dataset, photo_file
from tests.support.programs import require

OP16 = uid.OphthalmicPhotography16BitImageStorage


def saved(pixels, file_format, **options):
    file = BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, file_format, **options)
    return file.getvalue()


def ybr(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]].copy()


def compressed(pixels, streams, syntax=uid.JPEGBaseline8Bit, colours="YBR_FULL_422", fragments=1, **attributes):
    """`pixels` only give the header its size and depth."""
    data = encapsulate(streams, fragments, has_bot=fragments == 1)
    attributes |= {"PhotometricInterpretation": colours, "NumberOfFrames": len(streams)}
    return photo_file(pixels, syntax=syntax, PixelData=data, **attributes)


def markerless(pixels, holds):
    """A JPEG that does not say whether it holds "RGB" or "YBR": no JFIF or Adobe marker, and no subsampling."""
    samples = pixels if holds == "RGB" else ybr(pixels)
    stream = saved(Image.frombytes("YCbCr", pixels.shape[1::-1], samples.tobytes()), "JPEG", quality=95, subsampling=0)
    assert stream[6:10] == b"JFIF"
    return stream[:2] + stream[20:]


def planes(pixels, **attributes):
    return photo_file(pixels, PixelData=pixels.transpose(2, 0, 1).tobytes(), **attributes)


def palette(pixels):
    image = Image.fromarray(pixels).quantize(method=Image.Quantize.MEDIANCUT)
    dataset = photo_dataset(
        np.asarray(image), sop_class=uid.SecondaryCaptureImageStorage, PhotometricInterpretation="PALETTE COLOR"
    )
    table = np.resize(image.getpalette(), (256, 3)).astype("<u2") * 257
    for index, colour in enumerate(("Red", "Green", "Blue")):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table[:, index].tobytes())
    return encode(dataset)


def native_422(pixels):
    pairs = ybr(pixels).reshape(-1, 6)[:, [0, 3, 1, 2]]
    return photo_file(pixels, PixelData=pairs.tobytes(), PhotometricInterpretation="YBR_FULL_422")


def jpeg2000(pixels, colours="YBR_RCT", wrapper="j2k", **attributes):
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat=wrapper, reversible=True, mct=colours == "YBR_RCT")
    return compressed(pixels, [stream], uid.JPEG2000Lossless, colours, **attributes)


def through_dcmtk(data, folder, program, *options):
    require(program)
    (folder / "in.dcm").write_bytes(data)
    subprocess.run([program, *options, folder / "in.dcm", folder / "out.dcm"], check=True)
    return (folder / "out.dcm").read_bytes()


def deep(pixels, bits=16):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def with_stated_length(data):
    """Compressed pixels as pynetdicom sends them from a data set that was never saved."""
    front, tag, items = data.partition(b"\xe0\x7f\x10\x00OB\x00\x00\xff\xff\xff\xff")
    return front + tag[:8] + (len(items) - 8).to_bytes(4, "little") + items[:-8]


def _jpeg(pixels, **options):
    return [saved(pixels, "JPEG", quality=95, **options)]


VARIANTS = {
    "explicit": photo_file,
    "implicit": lambda p: photo_file(p, syntax=uid.ImplicitVRLittleEndian),
    "deflated": lambda p: photo_file(p, syntax=uid.DeflatedExplicitVRLittleEndian),
    "no preamble": lambda p: photo_file(p)[132:],
    "VL photographic": lambda p: photo_file(p, sop_class=uid.VLPhotographicImageStorage, Modality="XC"),
    "secondary capture": lambda p: photo_file(
        p, sop_class=uid.SecondaryCaptureImageStorage, Modality="OT", NumberOfFrames=None, ImageType=None
    ),
    "derived": lambda p: photo_file(p, ImageType=["DERIVED", "PRIMARY", "CORRECTED", "COLOR", "WF"]),
    "zero spacing": lambda p: photo_file(p, PixelSpacing=[0, 0], ImageLaterality=None, Laterality="L"),
    "bare header": lambda p: photo_file(
        p,
        **dict.fromkeys(("PatientName", "PatientBirthDate", "PatientSex", "StudyID", "AccessionNumber", "StudyDate")),
        **dict.fromkeys(("StudyTime", "ImageLaterality", "PlanarConfiguration", "SpecificCharacterSet")),
    ),
    "16 bits": lambda p: photo_file(deep(p), sop_class=OP16),
    "12 of 16 bits": lambda p: photo_file(deep(p, 12) | 0x8000, sop_class=OP16, BitsStored=12, HighBit=11),
    "12 bits labelled 16": lambda p: photo_file(deep(p, 12), sop_class=OP16),
    "planar": lambda p: planes(p, PlanarConfiguration=1),
    "planar labelled interleaved": planes,
    "interleaved labelled planar": lambda p: photo_file(p, PlanarConfiguration=1),
    "YBR": lambda p: photo_file(ybr(p), PhotometricInterpretation="YBR_FULL"),
    "YBR planar": lambda p: planes(ybr(p), PhotometricInterpretation="YBR_FULL", PlanarConfiguration=1),
    "YBR 422": native_422,
    "YBR labelled 422": lambda p: photo_file(ybr(p), PhotometricInterpretation="YBR_FULL_422"),
    "YBR labelled RGB": lambda p: photo_file(ybr(p)),
    "RGB labelled YBR": lambda p: photo_file(p, PhotometricInterpretation="YBR_FULL"),
    "palette": palette,
    "JPEG": lambda p: compressed(p, _jpeg(p)),
    "JPEG in fragments": lambda p: compressed(p, _jpeg(p), fragments=5),
    "JPEG with a stated length": lambda p: with_stated_length(compressed(p, _jpeg(p))),
    "JPEG progressive": lambda p: compressed(p, _jpeg(p, progressive=True)),
    "JPEG labelled planar": lambda p: compressed(p, _jpeg(p), PlanarConfiguration=1),
    "JPEG labelled RGB": lambda p: compressed(p, _jpeg(p), colours="RGB"),
    "JPEG Adobe RGB": lambda p: compressed(p, _jpeg(p, keep_rgb=True), colours="RGB"),
    "JPEG Adobe RGB labelled YBR": lambda p: compressed(p, _jpeg(p, keep_rgb=True)),
    "JPEG markerless YBR": lambda p: compressed(p, [markerless(p, "YBR")]),
    "JPEG markerless RGB": lambda p: compressed(p, [markerless(p, "RGB")], colours="RGB"),
    "JPEG markerless YBR labelled RGB": lambda p: compressed(p, [markerless(p, "YBR")], colours="RGB"),
    "JPEG markerless RGB labelled YBR": lambda p: compressed(p, [markerless(p, "RGB")]),
    "JPEG converted twice": lambda p: compressed(p, _jpeg(ybr(p), subsampling=0)),
    "JPEG 2000": jpeg2000,
    "JPEG 2000 labelled planar": lambda p: jpeg2000(p, PlanarConfiguration=1),
    "JPEG 2000 YBR": lambda p: jpeg2000(ybr(p), "YBR_FULL"),
    "JPEG 2000 in JP2": lambda p: jpeg2000(p, wrapper="jp2"),
    "JPEG 2000 16 bits": lambda p: jpeg2000(deep(p), sop_class=OP16),
    "HTJ2K": lambda p: compressed(p, [imagecodecs.htj2k_encode(p, reversible=True)], uid.HTJ2KLossless, "YBR_RCT"),
}

DCMTK_CONVERSIONS = [
    ("dcmconv", "+tb"),
    ("dcmconv", "-F", "+ti"),
    ("dcmconv", "+g", "-e"),
    ("dcmcrle",),
    ("dcmcjpeg", "+e1"),
    ("dcmcjpeg", "+el", "+sv", "4"),
    ("dcmcjpeg", "+eb"),
    ("dcmcjpeg", "+eb", "+cr"),
    ("dcmcjpeg", "+ee"),
    ("dcmcjpls", "+el"),
    ("dcmcjpls", "+el", "+in"),
    ("dcmcjpls", "+en"),
]
