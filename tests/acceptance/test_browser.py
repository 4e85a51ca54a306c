"""The site in Chromium, as a clinician uses it."""

import base64
import re
from contextlib import closing

import httpx
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.web import operations
from daemon.web.access import address
from daemon.web.server import WebServer
from db import decisions
from pipeline.analyser import Analyser
from pipeline.photo import Photo
from pipeline.terms import Options
from tests.support.browser import chromium, resize
from tests.support.histories import add_image, add_result
from tests.support.nginx import nginx
from tests.support.photos import retina
from tests.support.reports import pdf_text
from tests.support.site import MARKUP, PREVIEW, TOKEN, add_shot, add_user, fill_clinic, image_path, patient_path, site
from tests.support.waiting import free_port, wait_for

PAPERS = {"A4": (8.27, 11.69), "Letter": (8.5, 11)}
AT_CENTRE = """const under = (element) => {
    element.scrollIntoView({block: "center"});
    const box = element.getBoundingClientRect();
    return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
};"""
ON_TOP = AT_CENTRE + "return under(arguments[0]).getAttribute('href').split('/').pop()"
MARKS_HIT = AT_CENTRE + "return [...document.querySelectorAll('.mark')].map(m => under(m).parentNode === m.parentNode)"
ON_SCREEN = """const picture = document.querySelector(".viewer > svg");
const at = new DOMPoint(...arguments).matrixTransform(picture.getScreenCTM());
return [at.x, at.y].map(Math.round)"""
IMAGES_WAITING = "return document.querySelectorAll('.tabs b')[1].innerText"
SEND_FORM = "Object.assign(document.querySelector('#link'), {action: arguments[0], innerHTML: ''}).submit()"
LAYOUT = """const all = (selector) => [...document.querySelectorAll(selector)];
const {scrollWidth, clientWidth} = document.documentElement;
return {
    sideways: scrollWidth - clientWidth,
    overprinted: all(".figures > *, .work li > *, .stacked td").filter(e => e.scrollWidth > e.clientWidth + 1).length,
    hidden: all(".finding, .stacked td").filter(e => e.getBoundingClientRect().right > clientWidth).length,
    tiny: all("h3, dt, th, small").filter(e => parseFloat(getComputedStyle(e).fontSize) < 12).length,
}"""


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
    switches = browser.find_elements(By.CSS_SELECTOR, ".layers input")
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
    ActionChains(browser).send_keys("f").perform()
    assert find(browser, ".viewer figcaption").text.startswith("Baseline, 10 Jan 2024")
    assert browser.execute_script(ON_TOP, picture) == "baseline.jpg"
    ActionChains(browser).send_keys(Keys.LEFT).perform()
    heading_becomes(browser, "Left eye · 10 Jul 2024")
    assert find(browser, ".viewer image").rect["width"] > 2 * whole
    assert [find(browser, f"#{each}").is_selected() for each in ("trace", "angle", "flicker")] == [False, True, False]
    browser.visit(image_path(browser.database, 121.4))
    assert find(browser, ".viewer image").rect["width"] == whole and find(browser, "#trace").is_selected()


def test_an_item_is_dismissed_by_keyboard_and_brought_back(browser):
    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()

    browser.visit("/?until=2025-12-31&since=2025-01-01")
    press("s")
    heading_becomes(browser, "Left eye · 4 Mar 2025")
    find(browser, ".decide [name=note]").send_keys(Keys.ENTER, Keys.ESCAPE)
    press("d", "Cataract surgery", Keys.ENTER)
    heading_becomes(browser, "Left eye · 10 Feb 2025")
    assert "Dismissed “Narrowed”" in find(browser, ".done").text
    press("u")
    heading_becomes(browser, "Left eye · 4 Mar 2025")
    assert "Cataract surgery" in find(browser, "#decisions .undone").text and find(browser, ".decide .narrowed")


def test_a_trace_is_corrected_by_clicking_on_the_picture(browser):
    def click(point):
        actions = ActionChains(browser)
        actions.w3c_actions.pointer_action.move_to_location(*browser.execute_script(ON_SCREEN, *point)).click()
        actions.perform()

    result = Analyser("cpu").analyse([Photo(retina(705), (705, 705))], Options())[0]
    image_id = add_image(browser.database, "TRACED")
    add_result(browser.database, image_id, None, preview=PREVIEW, **vars(result))
    browser.visit(f"/images/{image_id}")
    before = find(browser, ".headline").text
    ActionChains(browser).send_keys("e").perform()
    click(result.fovea.tolist())
    find(browser, "#editor .main").click()
    assert "No single vein" in wait_for(lambda: find(browser, "#editor [role=alert]").text)
    find(browser, "[data-take-back]").click()
    for vein in (result.arcade.superior, result.arcade.inferior):
        click(vein[len(vein) // 2].tolist())
    find(browser, "[name=tool][value=disc]").click()
    click((result.disc + np.array([12, 0])).tolist())
    find(browser, "#editor .main").click()
    wait_for(lambda: browser.find_elements(By.ID, "decisions"))
    assert find(browser, ".headline").text != before and find(browser, "#machine").is_selected()
    assert f"The machine's own result: {before}" in find(browser, "#arcade").text
    with browser.database.read() as session:
        (marked,) = (each.value for each in decisions.of_image(session, image_id))
    assert marked["superior"][0][1] < marked["disc"][1] < marked["inferior"][0][1]
    assert np.allclose(marked["disc"], result.disc + np.array([12, 0]), atol=2)
    find(browser, "#decisions button").click()
    wait_for(lambda: browser.find_elements(By.CLASS_NAME, "undone"))
    assert find(browser, ".headline").text == before
    browser.get_log("browser")  # holds the refusal


def test_operations_stays_current_and_keeps_what_is_being_typed(browser, monkeypatch):
    monkeypatch.setattr(operations, "RELOAD_SECONDS", 0.3)
    browser.visit("/operations")
    find(browser, "[name=q]").send_keys("half a na")
    waiting = int(browser.execute_script(IMAGES_WAITING))
    add_image(browser.database, "LATE")
    wait_for(lambda: browser.execute_script(IMAGES_WAITING) == str(waiting + 1))
    assert find(browser, "[name=q]").get_property("value") == "half a na"


def test_behind_an_https_proxy_that_names_the_user(browser, tmp_path):
    proxied = {"http_proxies": ["127.0.0.1"], "http_user_header": "X-Remote-User"}
    settings = load_settings(data_dir=tmp_path / "data", http_port=free_port(), min_free_mb=1, **proxied)
    with closing(open_database(settings, create=True)) as database:
        add_shot(database, "P1", "2025-01-01", 130.0, 0.02)
        add_user(database, "Ann", "reviewer"), add_user(database, "root", "admin")
        with (
            WebServer(settings, site(settings, database)),
            nginx(tmp_path / "nginx", settings.http_port, {"ann": "secret"}) as port,
            httpx.Client(
                base_url=f"https://127.0.0.1:{port}", auth=("ann", "secret"), verify=False, trust_env=False, timeout=60
            ) as ann,
        ):
            ann.timeout = 60
            browser.get(f"https://ann:secret@127.0.0.1:{port}/healthz")
            browser.get(f"https://127.0.0.1:{port}/images/1")
            assert find(browser, ".who").text == "Ann reviewer"
            # The test's other site, on another port, sends the form with Ann's sign-on.
            browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
            browser.visit("/")
            browser.execute_script(SEND_FORM, f"https://127.0.0.1:{port}/worklist/1/dismiss")
            heading_becomes(browser, "Forbidden")
            browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": False})
            browser.get_log("browser")
            browser.get(f"https://127.0.0.1:{port}/images/1")
            find(browser, "[data-arm=c]").click()
            heading_becomes(browser, "Worklist")
            assert browser.current_url.startswith(f"https://127.0.0.1:{port}/")
            (decision,) = ann.get("/api/images/1").json()["decisions"]
            assert (decision["kind"], decision["actor"]) == ("confirm", "Ann@127.0.0.1")
            assert "<bdi>Ann</bdi>" in ann.get("/", headers={"X-Remote-User": "root"}).text


def test_markup_in_a_name_stays_text(browser):
    browser.visit(patient_path(browser.database, MARKUP))
    assert (find(browser, "h1").text, browser.title) == (MARKUP.replace("=", " · "), "Patient · fundusd")
    assert MARKUP in find(browser, ".title").text


@pytest.mark.parametrize("width", [1280, 768, 390])
def test_every_page_fits(browser, width):
    resize(browser, width)
    database = browser.database
    patients = [patient_path(database, each) for each in ("P1", "P2", MARKUP)]
    for path in ("/", "/patients", "/operations", *patients, image_path(database, 119.0)):
        browser.visit(path)
        assert not any((faults := browser.execute_script(LAYOUT)).values()), (path, faults)


def printed(browser, paper):
    width, height = PAPERS[paper]
    return base64.b64decode(
        browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": width, "paperHeight": height})["data"]
    )


def test_a_short_history_prints_on_one_page(browser):
    browser.visit(patient_path(browser.database, "P1"))
    assert [len(re.findall(rb"/Type /Page\b", printed(browser, paper))) for paper in PAPERS] == [1, 1]


def test_each_mark_of_a_long_history_opens_its_own_visit_and_all_of_it_prints(browser):
    days = [f"{year}-01-02" for year in range(2011, 2023)] + [f"{2023 + n // 12}-{n % 12 + 1:02}-02" for n in range(13)]
    for number, day in enumerate([*days, days[-1]]):
        add_shot(browser.database, "LONG", day, None if number == 3 else 140 - number / 10, 0.02)
    add_shot(browser.database, "LONG", days[0], None, reason="An eyelid covers it.", side="R")
    browser.visit(patient_path(browser.database, "LONG"))
    for width in (1280, 390):
        resize(browser, width)
        assert browser.execute_script(MARKS_HIT) == [True] * 26
    text = pdf_text(printed(browser, "A4"))
    assert all(part in text for part in ("Baseline", "2 Jan 2014", "An eyelid covers it."))
    assert all("ID LONG" in sheet for sheet in text.split("\f")[:-1])
