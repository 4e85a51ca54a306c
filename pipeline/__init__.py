"""Pixels in, frozen typed results out. No DICOM, SQL, settings or network."""
