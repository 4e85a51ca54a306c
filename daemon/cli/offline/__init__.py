"""`fundusd analyze`: files in, results out, with no daemon or database."""
