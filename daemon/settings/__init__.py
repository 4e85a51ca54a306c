"""The operator's choices."""

from daemon.settings.loading import load_settings
from daemon.settings.model import Settings

__all__ = ["Settings", "load_settings"]
