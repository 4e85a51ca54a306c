"""The database: models, the ledger of work, and trends. No torch, no DICOM."""
