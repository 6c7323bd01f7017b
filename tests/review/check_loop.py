"""From a video with no labels to the second report, as docs/no-labels.md has it. Run by .ci/log."""
# ruff: noqa: F811

import json
import re
import shlex
from pathlib import Path

import toy_video
from browser import browser, visit  # noqa: F401
from playwright.sync_api import expect
from review_page import at_events, name, press, save
from toy_logs import GOLDEN

from plausi.data._datasets.dataset import open_frames

GUIDE = Path(__file__).parents[2] / "docs/no-labels.md"
SCENES = range(24)


def selected_kinds(page):
    cards = page.evaluate("board.targets().map(({box, number}) => [box, number])")
    return {toy_video.kind_at(box, number, SCENES) for box, number in cards}


def rejected_kinds(page):
    cards = page.evaluate("data.events.filter(card => !card.accepted).map(({box, number}) => [box, number])")
    return {toy_video.kind_at(box, number, SCENES) for box, number in cards}


def test_the_guides_loop_teaches_the_monitor_a_phantom_that_the_model_always_sees(visit, plausi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_video.write_model("yolox.onnx", coco=True)
    toy_video.write_model("retrained.onnx", coco=True, seed=1)
    toy_video.video("drive.mp4", SCENES)
    lines = re.findall(r"^plausi (.*)", GUIDE.read_text(encoding="utf-8"), re.MULTILINE)
    commands = [shlex.split(line, comments=True) for line in lines]

    def run(*commands):
        for words in commands:
            outcome = plausi(*words)
            assert outcome.status == 0, outcome.err

    run(*commands[:3])
    page = visit(tmp_path / "report.html")
    expect(page.locator("#caveat")).to_have_text("its labels came from the model")
    assert rejected_kinds(page) == {"lamp"}
    page.locator(".cluster").first.click()
    while not page.get_by_text("No group from here on").is_visible():
        [kind] = selected_kinds(page)
        if kind == "lamp":
            page.get_by_role("button", name="Phantom").click()
        else:
            press(page, "p" if kind == "bin" else "r")
        press(page, "g")
    save(page, tmp_path / "marks.json")

    run(*commands[3:])
    for model, monitor in ("yolox.onnx", "adapted.plausi"), ("retrained.onnx", "retrained.plausi"):
        run(
            ["run", model, monitor, "drive.mp4", "--log", f"{monitor}-log"],
            ["review", f"{monitor}-log", "-o", "2.html"],
        )
        assert rejected_kinds(visit(tmp_path / "2.html")) == {"lamp", "bin"}


def test_a_box_takes_a_label_and_an_overlooked_one_a_mark(visit, plausi, tmp_path):
    log = GOLDEN.with_name("v1-log-looks.mcap")
    assert plausi("review", log, "-o", tmp_path / "report.html").status == 0
    page = at_events(visit(tmp_path / "report.html"))
    card = page.locator(".card:not(.overlooked)", has=page.get_by_text("car", exact=True)).first
    card.click()
    for typed, badge in ("vehicle", "real"), ("background", "phantom"), ("dog", "phantom"), ("person", "person"):
        name(page, typed)
        expect(card.locator(".badge")).to_have_text(badge)
    name(page, "lorry")
    expect(page.locator("#choices")).to_have_text("No label or class has this name.")
    press(page, "Escape")
    (overlooked := page.locator(".card.overlooked").first).click()
    press(page, "v")
    expect(page.locator("#boxes [aria-current=true]")).to_contain_text("overlooked")
    press(page, "Enter", "r")
    expect(overlooked.locator(".badge")).to_have_text("real")
    page.locator("[name=mark]").select_option("other_label")
    expect(page.locator(".card")).to_have_count(1)

    save(page, marks := tmp_path / "marks.json")
    assert json.loads(marks.read_text())["plausi_marks"] == 3
    assert plausi("log", "dataset", log, "--marks", marks, "-o", tmp_path / "field").status == 0
    frames = open_frames(tmp_path / "field")
    assert [box.label for boxes in frames.phantoms for box in boxes] == ["vehicle"]
    assert len([box for boxes in frames.boxes for box in boxes]) == 2
