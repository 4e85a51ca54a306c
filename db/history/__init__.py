"""Each eye's visits, and how it has changed."""
