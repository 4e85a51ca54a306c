"""`fundusd export`: the cohort as one table, with its dictionary."""
