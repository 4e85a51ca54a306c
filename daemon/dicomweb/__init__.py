"""DICOMweb: STOW-RS in and out, and QIDO-RS with WADO-RS."""
