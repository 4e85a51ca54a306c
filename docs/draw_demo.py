"""Redraws the README's pictures from the demo. Needs Chromium: python -m docs.draw_demo"""

import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from daemon.demo.child import COMMAND
from tests.support.browser import chromium, resize
from tests.support.waiting import wait_for

DOCS = Path(__file__).parent

if __name__ == "__main__":
    with (
        TemporaryDirectory() as out,
        subprocess.Popen([*COMMAND, "demo", "--stay", "--out", out], stdout=subprocess.PIPE, text=True) as demo,
        chromium(Path(out, "profile")) as browser,
    ):
        try:
            address = next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line)))
            Image.open(max(Path(out).glob("*.overlay.png"))).save(DOCS / "overlay.jpg", quality=85)
            resize(browser, 1280, 760)
            browser.get(address)
            wait_for(lambda: browser.title.startswith("Worklist"))
            browser.get(f"{address.partition('#')[0]}patients/1")
            browser.save_screenshot(DOCS / "web.png")
        finally:
            demo.terminate()
