"""Headless Chromium."""

import os

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

from tests.support.programs import require

QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


def chromium(profile, *more_flags):
    """A context manager."""
    options = ChromeOptions()
    options.binary_location = require("chromium")
    flags = [*QUIET.split(), "disable-sync", "disable-dev-shm-usage", "no-proxy-server", f"user-data-dir={profile}"]
    for flag in [*flags, *more_flags] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.accept_insecure_certs = True  # a test makes its own authority
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return Chrome(options, ChromeService(require("chromedriver")))


def resize(browser, width, height=900):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
