"""The one way in, whatever the route."""
