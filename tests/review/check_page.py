"""Run by .ci/log, which installs Chromium and Playwright. The browser opens local files only."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from toy_logs import drive, scripted, strange, writer

from plausi.data._dataset import open_dataset
from plausi.review._report import write_report

HOSTILE = '</script><img src=x onerror="document.title=1"><!--'
NAMES = ("red disc", "red ring", "red bar", "blue disc", "blue ring", HOSTILE)
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    scripted(folder, drive(*NAMES), NAMES)
    write_report([folder], folder / "report.html")
    return folder


@pytest.fixture
def visit(browser):
    """Every test also checks that the page asks for nothing and reports no error."""
    context, requests, errors, visited = browser.new_context(offline=True), [], [], set()
    context.on("request", lambda request: requests.append(request.url))
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda error: errors.append(error.error))

    def open_page(path):
        page = context.new_page()
        visited.add(path.as_uri())
        page.goto(path.as_uri())
        page.locator("#events").evaluate("events => events.scrollIntoView()")
        return page

    yield open_page
    context.close()
    assert ({url for url in requests if not url.startswith("data:")}, errors) == (visited, [])


@pytest.fixture
def page(visit, folder):
    return visit(folder / "report.html")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_name_that_looks_like_markup_stays_text_and_crops_show(page):
    for place in (".cluster .words b", ".card > b", "#detail h3", "#cards h4 b"):
        expect(page.locator(place).first).to_have_text(HOSTILE)
    press(page, "t")
    expect(page.locator("#choices")).to_contain_text(HOSTILE)
    assert page.title().startswith("Safety log review")
    widths = page.locator("img").evaluate_all("all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))")
    assert set(widths) == {12, 8}


def test_filters_narrow_the_events(page):
    cards = page.locator(".card")
    expect(cards).to_have_count(5)
    for name, value, count in ("reason", "bad_input", 1), ("camera", "front", 3), ("state", "rejected", 2):
        page.select_option(f"[name={name}]", value)
        expect(cards).to_have_count(count)
        page.select_option(f"[name={name}]", "")
    press(page, "/")
    page.keyboard.type("BLUE front")
    expect(cards.locator("> b")).to_have_text(["blue disc"])
    expect(page.locator("#marked")).to_have_text("0 marked")
    page.locator(".cluster").first.click()
    expect(cards).to_have_count(3)
    press(page, "Escape")
    expect(cards).to_have_count(5)
    page.get_by_text("Sampled accepts").click()
    page.select_option("[name=order]", "time")
    expect(cards.locator("> b")).to_have_text(["blue disc", "red disc"])


def test_an_event_shows_expected_beside_observed_and_its_score(page):
    verdict = strange()[1]
    expect(page.locator("#detail td:nth-child(2)")).to_have_text(["green", "bar"])
    expect(page.locator("#detail .seen")).to_contain_text(list(verdict.attributes.values()))
    expect(page.locator("#detail .score b")).to_have_text(f"{verdict.score:#.3g}")


def test_marks_from_the_keyboard_are_saved_loaded_and_become_data(page, folder, tmp_path, plausi):
    page.select_option("[name=order]", "time")
    press(page, "n", "f", "c", "ArrowLeft", "u", "ArrowRight", "t")
    page.keyboard.type("bar red")
    press(page, "Enter")
    badges = ["new sign", "false reject", "", "correct reject: red bar", ""]
    expect(page.locator(".badge")).to_have_text(badges)
    page.select_option("[name=mark]", "unmarked")
    expect(page.locator(".card")).to_have_count(2)
    page.get_by_text("Sampled accepts").click()
    press(page, "c", "m")
    expect(page.locator("#marked")).to_have_text("5 marked, not saved")
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as(tmp_path / "marks.json")
    kinds = [mark["mark"] for mark in json.loads((tmp_path / "marks.json").read_text())["marks"]]
    assert kinds == ["new_sign", "false_reject", "correct_reject", "correct_accept", "missed_error"]
    assert plausi("log", "dataset", folder, "--marks", tmp_path / "marks.json", "-o", tmp_path / "data").status == 0
    assert list(map(int, open_dataset(tmp_path / "data/labels.csv").labels)) == [-1] * 4 + [5] * 3 + [3] * 3 + [2]

    page.reload()
    expect(page.locator("#marked")).to_have_text("5 marked")
    page.evaluate("localStorage.clear()")
    page.reload()
    page.set_input_files("#marks-file", folder / "report.html")
    expect(page.locator("#marked")).to_have_text("That is not a file of marks")
    page.set_input_files("#marks-file", tmp_path / "marks.json")
    page.select_option("[name=order]", "time")
    expect(page.locator(".badge")).to_have_text(badges)


def test_many_events_load_as_they_are_reached_and_a_bar_picks_its_own(visit, tmp_path):
    scripted(tmp_path, [(None, strange()[1], {})] * 600)
    write_report([tmp_path], tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator(".card")).to_have_count(240)
    page.locator(".card").last.click()
    press(page, "ArrowDown")
    assert page.locator(".card").count() > 240
    page.locator("#timeline g").nth(2).click()
    expect(page.locator(".card")).to_have_count(20)
    expect(page.locator("#detail")).to_contain_text("verdict 40 of")


def test_an_empty_log_has_a_working_page(visit, tmp_path):
    writer(tmp_path).close()
    write_report([tmp_path], tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    press(page, "n", "ArrowDown", "ArrowRight")
    expect(page.locator("#cards")).to_have_text("No events match.")
