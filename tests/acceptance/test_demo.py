"""`fundusd demo`, with the real daemon and networks."""

import os
import re
import subprocess
import sys

import httpx
import pytest
from pydicom import dcmread

from tests.support.reports import assert_valid, change


def test_the_demo_finds_the_narrowing_serves_its_page_and_leaves_nothing_behind(tmp_path):
    scratch, site, out = tmp_path / "scratch", tmp_path / "site", tmp_path / "out"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "FUNDUSD_DATA_DIR": str(site)}
    command = [sys.executable, "-m", "daemon", "demo", "--stay", "--out", out]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            while "#token=" not in printed and (line := demo.stdout.readline()):
                printed += line
            address, token = re.search(r"(http://127\.0\.0\.1:\d+/)#token=(\S+)", printed).groups()
            page = httpx.get(address, headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        finally:
            demo.terminate()
    assert (demo.returncode, page.status_code) == (0, 200)
    assert "Simulated" in printed
    angles = re.findall(r"report: ([\d.]+)°", printed)
    in_trend = re.findall(r"^  [\d-]{10} +([\d.]+)°", printed.partition("$ fundusd trend")[2], re.MULTILINE)
    assert len(angles) == 4
    assert list(map(float, angles)) == pytest.approx(list(map(float, in_trend)), abs=0.06)

    reports = [dcmread(path) for path in sorted(out.glob("*.sr.dcm"))]
    verdicts = [change(report) for report in reports]
    assert verdicts == ["Baseline", "Stable", "Narrowed", "Narrowed"]
    assert len(list(out.glob("*.overlay.png"))) == len(list(out.glob("*.pdf"))) == 4
    for path in (*out.glob("*.sr.dcm"), *out.glob("*.overlay.dcm")):
        assert_valid(path)
    assert not site.exists()
    assert not list(scratch.glob("fundusd-*"))
