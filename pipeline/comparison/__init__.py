"""One photo of an eye against another."""
