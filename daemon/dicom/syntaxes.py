"""The transfer syntaxes whose pixels can be decoded."""

from pydicom import uid

NATIVE = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian)
PROGRESSIVE = (uid.UID("1.2.840.10008.1.2.4.53"), uid.UID("1.2.840.10008.1.2.4.55"))  # retired, but in old archives
JPEG = (uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *PROGRESSIVE)
JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
JPEG_2000 = (uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.JPEG2000, uid.HTJ2K)

LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *PROGRESSIVE, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)

DECODABLE = tuple(sorted((*NATIVE, *JPEG, *JPEG_LS, *JPEG_2000, uid.RLELossless), key=LOSSY.__contains__))
"""Lossy ones last, so that a sender who offers a choice is never made to throw detail away."""
