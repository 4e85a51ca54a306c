"""DICOM files and their headers."""
