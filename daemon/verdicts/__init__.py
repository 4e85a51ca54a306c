"""The one verdict on each eye at each visit. Reports, pages, views and commands only show it."""
