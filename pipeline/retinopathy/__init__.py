"""Lesions and avascular areas, outlined by region growing."""
