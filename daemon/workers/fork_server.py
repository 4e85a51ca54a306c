"""Imported by the server from which workers are forked, before all else, and by nothing besides."""

import atexit
import gc
import os

from daemon.workers.processes import ignore_stop_signals

ignore_stop_signals()
gc.disable()  # it only imports
atexit.register(os._exit, 0)  # unloading torch would keep a command's pipes open for another half second
