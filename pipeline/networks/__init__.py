"""The trained networks, and the one way that they are run."""
