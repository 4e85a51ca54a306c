"""Filling and correcting the patients' histories: import, fetching from the PACS, merge and erase."""
