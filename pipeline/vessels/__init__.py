"""The vessel maps, and what is measured on them."""
