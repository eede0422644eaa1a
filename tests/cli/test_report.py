import re

import pytest

from bench.fleets import write_fleet
from tests.cli.browser import chromium
from tests.cli.run import novapool
from tests.cli.test_why import PROD, written
from tests.fleets import host

MARKUP = "<img src=x onerror=alert(1)>`<b>`"
OPEN = "document.querySelector(':popover-open')"
FITS = "document.documentElement.scrollWidth <= innerWidth"


def page_of(fleet, folder):
    novapool("report", fleet, "-o", folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as page:
        yield page


def test_the_terminal_shows_the_matrix_per_direction():
    done = novapool("report", PROD)
    listed = re.findall(r"^ \d (.*\)) +\d+(.*)", done.stdout, re.M)
    rows = {title: marks.split() for title, marks in listed}
    assert done.exit_code == 0
    assert rows["Broadwell (intel-6-79-1)"] == ["x", "x", "-", "ok", "ok", "x"]
    assert rows["Cascade Lake (intel-6-85-7)"] == ["x", "x", "x", "-", "ok", "x"]


def test_the_page_refers_to_nothing_outside_itself():
    text = novapool("report", PROD, "-o", "-").stdout
    assert text.lstrip().startswith("<!DOCTYPE html>")
    assert not re.search(r"""src=|href="[^#]|url\(|@import|<script|<link""", text)


def test_a_fleet_with_errors_still_gets_its_page(tmp_path):
    fleet = written(tmp_path, {"a": host(), "b": host(None)}, {"vcpu_type": "Skylake-Server"})
    assert novapool("report", fleet, "-o", tmp_path / "report.html").exit_code == 1
    text = (tmp_path / "report.html").read_text()
    assert "cpu_extra_flags: [-hle, -rtm]" in text
    assert "(no CPU facts)" in text


def test_a_fleet_without_hosts_gets_a_page(tmp_path):
    assert "<b>0</b> hosts" in page_of(written(tmp_path, {}), tmp_path).read_text()


def test_a_file_that_cannot_be_written_is_said_so(tmp_path):
    done = novapool("report", PROD, "-o", tmp_path / "absent" / "report.html")
    assert done.exit_code == 2
    assert "cannot write" in done.stderr


@pytest.mark.browser
def test_a_cell_gives_its_reasons(browser, tmp_path):
    page = page_of(PROD, tmp_path)
    browser.open(page)
    assert browser.evaluate(f"{OPEN} === null")
    browser.click('[title^="intel-6-85-7 to intel-6-79-1"]')
    reasons = browser.evaluate(f"{OPEN}.innerText")
    assert "AVX-512" in reasons
    assert "prd-03 → prd-01" in reasons
    browser.click('[title^="intel-6-79-1 to intel-6-85-7"]')
    assert "no known blocker" in browser.evaluate(f"{OPEN}.innerText")
    requests = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
    assert requests == [page.as_uri()]
    assert browser.seen("Log.entryAdded") == []


@pytest.mark.browser
def test_users_text_stays_text(browser, tmp_path):
    hosts = {"a": host(room=MARKUP), "b": host(room=f" {MARKUP}")}
    fleet = written(tmp_path, hosts, zones={"by": "label", "label": "room"})
    browser.open(page_of(fleet, tmp_path))
    assert MARKUP in browser.evaluate("document.querySelector('#zones').innerText")
    assert "<img src=x" in browser.evaluate("document.querySelector('#findings').innerText")
    assert browser.evaluate("document.images.length") == 0


@pytest.mark.browser
def test_500_mixed_hosts_fit_a_laptop_and_a_phone(browser, tmp_path):
    page = page_of(write_fleet(tmp_path / "fleet", 500), tmp_path)
    browser.open(page)
    assert browser.evaluate("document.querySelectorAll('.matrix button').length") == 25 * 25
    assert browser.evaluate("document.querySelector('.matrix').offsetWidth") < 1200
    assert browser.evaluate("document.querySelectorAll('.finding').length") < 30
    browser.click(".matrix .mixed")
    assert "blocked" in browser.evaluate(f"{OPEN}.innerText")
    assert browser.evaluate(FITS)
    browser.open(page, 390, 800)
    assert browser.evaluate(FITS)
