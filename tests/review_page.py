"""Drives the review page as a reviewer does."""

import json

from playwright.sync_api import expect
from review_logs import accepted, look, rejected, written

from plausi.review._report import write_report

# Class 2 has "4" in its name, and class 4 has not.
NAMES = ("stop", "no stopping", "speed limit 4", "speed limit 40", "ice or snow", "speed limit 140")


def report(folder, records, names=NAMES, **options):
    written(folder, records, names, **options)
    write_report([folder], folder / "report.html")
    return folder / "report.html"


def street():
    """Tracks 0-7 look alike, and 2 and 5 are the oddest of them. Tracks 8-11 are another kind, and 12-14 a third."""
    tilts = [0, 0.1, 0.8, 0, 0.1, -0.6, 0, 0]
    first = [rejected(class_id=0, embedding=look(1, tilt), camera="front") for tilt in tilts]
    second = [rejected(class_id=known, embedding=look(2), camera="rear") for known in (1, 3, 3, 5)]
    third = [accepted(class_id=4, embedding=look(3), camera="left")] * 3
    return [record | {"track": str(track)} for track, record in enumerate(first + second + third)]


def at_events(page):
    page.locator("#events").evaluate("events => events.scrollIntoView()")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def name(page, text, *keys):
    press(page, "t")
    page.keyboard.type(text)
    press(page, *keys, "Enter")


def expect_marks(page, *first):
    """The first cards show these marks, and the others none."""
    expect(page.locator(".badge")).to_have_text([*first, *[""] * (page.locator(".card").count() - len(first))])


def expect_cursor(page, track):
    expect(page.locator("#detail .facts span").first).to_have_text(f"track {track}")


def save(page, path):
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as(path)
    return json.loads(path.read_text())["marks"]


def asks_before_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def reload(page):
    page.on("dialog", accept := lambda dialog: dialog.accept())
    page.reload()
    page.remove_listener("dialog", accept)
