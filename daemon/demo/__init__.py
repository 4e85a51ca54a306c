"""A whole round trip on this machine, with simulated visits."""
