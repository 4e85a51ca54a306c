"""Rebuilds every weight file. Not in the wheel."""
