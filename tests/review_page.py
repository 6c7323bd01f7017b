"""Drives the review page as a reviewer does."""

import csv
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


def crowd():
    """600 tracks in 6 groups, which take turns."""
    return [rejected(track=str(track), class_id=track % 6, embedding=look(track % 6)) for track in range(600)]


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


def expect_selected(page, *places):
    """The cards at these places are ticked, and the panel counts them."""
    expect(page.locator("#selected")).to_have_text(f"{len(places)} selected")
    pressed = page.locator(".card").evaluate_all("cards => cards.map(card => card.ariaPressed)")
    assert [place for place, state in enumerate(pressed) if state == "true"] == list(places)


def expect_cursor(page, track):
    expect(page.locator("#detail .facts span").first).to_have_text(f"track {track}")


def save(page, path):
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as(path)
    page.get_by_text("Yes, I have the file").click()
    return json.loads(path.read_text())["marks"]


def labels(page, logs, folder, plausi):
    """Saves the marks, and gives the label of each verdict that `log dataset` then writes, by its sequence number."""
    save(page, folder / "marks.json")
    outcome = plausi("log", "dataset", logs, "--marks", folder / "marks.json", "-o", folder / "data")
    assert outcome.status == 0, outcome.err
    rows = csv.DictReader((folder / "data/labels.csv").read_text(encoding="utf-8").splitlines())
    return {int(row["path"][-13:-4]): row["label"] for row in rows}


def asks_before_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def reload(page):
    page.on("dialog", accept := lambda dialog: dialog.accept())
    page.reload()
    page.remove_listener("dialog", accept)
