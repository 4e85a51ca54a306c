"""The web server: the site, its API, health and metrics."""
