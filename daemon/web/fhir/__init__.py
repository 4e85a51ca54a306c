"""FHIR R4, read-only: Patient and Observation."""
