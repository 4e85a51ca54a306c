"""Landmarks, the trace of the major temporal arcade, its models and its openness."""
