"""The site in Chromium, as a clinician uses it."""

import base64
import re
from contextlib import closing
from itertools import product

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.web.access import address
from daemon.web.server import WebServer
from pipeline.results import Retinopathy
from pipeline.terms import Region
from tests.support.browser import chromium, resize
from tests.support.histories import add_image, add_photo
from tests.support.results import lesions
from tests.support.site import MARKUP, PREVIEW, TOKEN, fill_clinic, image_path, patient_path, site
from tests.support.waiting import free_port, wait_for

PAPERS = {"A4": (8.27, 11.69), "Letter": (8.5, 11)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    settings = load_settings(data_dir=folder, http_port=free_port(), min_free_mb=1)
    with closing(open_database(settings, create=True)) as database, chromium(folder / "profile") as browser:
        fill_clinic(database)
        with WebServer(settings, site(settings, database)):
            browser.database = database
            browser.visit = lambda path: browser.get(address(settings) + path[1:])
            yield browser


@pytest.fixture
def browser(served):
    """Signed in by the link that the demo prints. Nothing may fail to load, or be blocked by the page's policy."""
    resize(served, 1280)
    served.get("about:blank")
    served.visit(f"/#token={TOKEN}")
    wait_for(lambda: served.title.startswith("Worklist"))
    served.get_log("browser")
    yield served
    assert not [
        each for each in served.get_log("browser") if each["level"] == "SEVERE" and "401" not in each["message"]
    ]


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def heading_becomes(browser, text):
    wait_for(lambda: browser.execute_script("return document.querySelector('h1')?.innerText") == text, 60, text)
    wait_for(lambda: browser.execute_script("return document.readyState") == "complete")


def test_from_signing_in_to_a_visit_and_out_again(browser):
    assert "token" not in browser.current_url and browser.execute_script("return document.cookie") == ""
    ActionChains(browser).send_keys("/", "jose muller", Keys.ENTER).perform()
    heading_becomes(browser, "Patients")
    find(browser, "tbody tr").click()
    heading_becomes(browser, "Müller, José")
    right, left = find(browser, "#R").rect, find(browser, "#L").rect
    assert right["y"] == left["y"] and right["x"] + right["width"] < left["x"]
    assert browser.execute_script("return [...document.images].map(each => each.naturalWidth)") == [256] * 9
    browser.find_elements(By.CSS_SELECTOR, "#L .chart a")[-1].click()
    heading_becomes(browser, "Left eye · 4 Mar 2025")
    ActionChains(browser).send_keys(Keys.LEFT).perform()
    heading_becomes(browser, "Left eye · 6 May 2024")
    find(browser, "[action='/logout'] button").click()
    heading_becomes(browser, "Sign in")
    browser.back()
    heading_becomes(browser, "Sign in")


def test_each_layer_switches_and_the_photo_zooms(browser):
    browser.visit(image_path(browser.database, 119.0))
    picture = find(browser, ".viewer > svg")
    switches = browser.find_elements(By.CSS_SELECTOR, ".switches input")
    assert len(switches) == 9
    for switch in switches:
        for _ in range(2):
            switch.click()
            layer = find(browser, f".viewer > svg .{switch.get_attribute('id')}")
            assert layer.is_displayed() == switch.is_selected()
    before = picture.screenshot_as_png
    ActionChains(browser).send_keys("t").perform()
    assert picture.screenshot_as_png != before
    whole = find(browser, ".viewer image").rect["width"]
    picture.click()
    assert find(browser, ".viewer image").rect["width"] > 2 * whole


def test_markup_in_a_name_stays_text(browser):
    browser.visit(patient_path(browser.database, MARKUP))
    assert (find(browser, "h1").text, browser.title) == (MARKUP.replace("=", " · "), "Patient · fundusd")
    assert MARKUP in find(browser, ".title").text


@pytest.mark.parametrize("width", [1280, 768, 390])
def test_no_page_scrolls_sideways(browser, width):
    resize(browser, width)
    database = browser.database
    patients = [patient_path(database, each) for each in ("P1", "P2", MARKUP)]
    for path in ("/", "/patients", "/operations", *patients, image_path(database, 119.0)):
        browser.visit(path)
        overflow = browser.execute_script(
            "const {scrollWidth: s, clientWidth: c} = document.documentElement; return s - c"
        )
        assert overflow == 0, path


@pytest.mark.parametrize("classes", [4, len(Region)])
def test_a_long_history_prints_on_one_page(browser, classes):
    regions = {region: lesions((512, 512), [(0.6, 0.5, 0.02)]) for region in list(Region)[:classes]}
    patient, reason = f"LONG-{classes}", "Two lines on paper. " * 6
    for year, side in product(range(2010, 2020), "RL"):
        found = {"person": 1 + (year == 2019), "retinopathy": Retinopathy(True, 0.9, regions)}
        angle, more = (None, {"reason": reason}) if year in (2017, 2018) else (2150.0 - year, found)
        add_photo(browser.database, patient, f"{year}-01-01", angle, side=side, preview=PREVIEW, **more)
    add_image(browser.database, patient)
    browser.visit(patient_path(browser.database, patient))
    for paper, (width, height) in PAPERS.items():
        printed = browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": width, "paperHeight": height})
        assert len(re.findall(rb"/Type /Page\b", base64.b64decode(printed["data"]))) == 1, paper
