"""An overlay is kept and offered as JPEG, and unpacked for a PACS that takes none."""

import simplejpeg
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate, get_frame

from pipeline.arrays import Pixels

_QUALITY = 92


def set_compressed_pixels(image: Dataset, pixels: Pixels) -> None:
    jpeg = simplejpeg.encode_jpeg(pixels, _QUALITY, colorsubsampling="422")
    image.Rows, image.Columns, image.SamplesPerPixel = pixels.shape
    image.PhotometricInterpretation, image.PlanarConfiguration = "YBR_FULL_422", 0
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 8, 8, 7, 0
    image.LossyImageCompression, image.LossyImageCompressionMethod = "01", "ISO_10918_1"
    image.LossyImageCompressionRatio = round(pixels.size / len(jpeg), 1)
    image.add_new("PixelData", "OB", encapsulate([jpeg]))
    image["PixelData"].is_undefined_length = True
    image.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit


def decompressed(image: Dataset) -> Dataset:
    """Changes it in place to Explicit VR Little Endian, under the same UID. Any other object is left as it is."""
    if image.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit:
        pixels = simplejpeg.decode_jpeg(get_frame(image.PixelData, 0, number_of_frames=1))
        image.PhotometricInterpretation = "RGB"
        image.add_new("PixelData", "OB", pixels.tobytes() + bytes(pixels.size % 2))
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return image
