"""The three methods as published, and what only they use."""
