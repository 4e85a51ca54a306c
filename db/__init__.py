"""The database: models, the queues of work, and trends. No torch, no DICOM."""
