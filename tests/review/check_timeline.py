"""The timeline and the frame view, in Chromium. Run by .ci/log."""
# ruff: noqa: F811

import re
import shutil

import numpy as np
import pytest
from browser import browser, visit  # noqa: F401
from playwright.sync_api import expect
from review_logs import accepted, boxes, rejected, written
from review_page import at_events, expect_cursor, press, report
from toy_logs import GOLDEN, filmed, foggy_drive, seen, strange

from plausi.review import _timeline
from plausi.review._report import write_report

HOSTILE = '</script><img src=x onerror="document.title=1"><!--'
BLIND = {"health": "blind", "visibility": 0.1}
RED, GREEN = "rgb(187, 45, 34)", "rgb(21, 115, 71)"


def page_of(folder, frames=None):
    if frames:
        filmed(folder, frames)
    write_report([folder], folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def foggy(tmp_path_factory):
    return page_of(tmp_path_factory.mktemp("foggy"), foggy_drive())


@pytest.fixture
def page(visit, foggy):
    return visit(foggy)


def click_at(page, share, row="health", pixels=0):
    chart = page.locator(f"#lanes svg.{row}").first
    chart.click(position={"x": share * chart.bounding_box()["width"] + pixels, "y": 4})


def expect_frame(page, number):
    expect(page.locator("#viewer-title")).to_have_text(f"drive.mp4, frame {number}")


def narrow(page):
    page.set_viewport_size({"width": 390, "height": 800})
    return page


def test_the_head_states_the_blind_time_and_has_nothing_green(page):
    expect(page.locator(".tiles strong").first).to_have_text("Blind for 2 s")
    expect(page.locator("#health strong")).to_have_css("color", RED)
    expect(page.locator("#integrity strong")).to_have_text("Complete")
    expect(page.locator("#integrity strong")).not_to_have_css("color", GREEN)
    expect(page.locator("#latency strong")).to_have_text("12 ms")


def test_a_page_without_tracks_does_not_speak_of_them_and_gives_each_labels_guarantee(page):
    assert "track" not in page.inner_text("body").lower() + page.get_attribute("[name=text]", "placeholder")
    expect(page.locator("footer")).to_contain_text(re.compile(r"% for \w+, [\d.]+% for \w+"))


def test_the_timeline_covers_the_frames_with_no_box(page):
    expect(page.locator("#lanes .times span").last).to_have_text("6 s")
    whole, blind = (page.locator(f"#lanes {part}").bounding_box() for part in ("svg.health", "path.blind"))
    assert ((blind["x"] - whole["x"]) / whole["width"], blind["width"] / whole["width"]) == pytest.approx(
        (3 / 6, 2 / 6), abs=0.02
    )
    click_at(page, 40.5 / 60)
    expect_frame(page, 40)
    expect(page.locator("#frame-health")).to_have_text("Health: blindit is blind")
    expect(page.locator("#frame-facts span")).to_contain_text(["at 4 s", "visibility 10%", "no box"])


@pytest.mark.parametrize("width", [390, 1400])
def test_a_click_shows_the_picture_with_every_box_in_its_place(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    click_at(page, 0.5 / 60)
    image, verdicts = seen("vehicle", "person", "lamp")
    expect(page.locator(".outline")).to_have_count(len(verdicts))
    expect(page.locator(".outline.rejected")).to_have_count(sum(not verdict for verdict in verdicts))
    whole = page.locator("#scene > img").bounding_box()
    drawn = [list(outline.bounding_box().values()) for outline in page.locator(".outline").all()]
    found = (np.array(drawn) - [whole["x"], whole["y"], 0, 0]) * image.shape[1] / whole["width"]
    for verdict in verdicts:
        assert np.abs(found - verdict.box).max(axis=1).min() < 0.6
    assert page.locator("html, #viewer").evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")


def test_a_frame_without_a_picture_says_so_and_the_step_to_a_picture_takes_that_frames_boxes(page):
    click_at(page, 29.5 / 60)
    expect_frame(page, 29)
    expect(page.locator("#viewer-note")).to_contain_text("The log has no picture of this frame")
    expect(page.locator("#scene > img")).to_have_count(0)
    expect(page.locator(".outline.rejected img")).to_have_count(2)
    page.get_by_text("Later picture").click()
    expect_frame(page, 30)
    expect(page.locator("#scene > img")).to_be_visible()
    expect(page.locator(".outline")).to_have_count(0)


def test_overlooked_boxes_stand_apart_in_their_frame_and_each_box_has_its_probability(visit, tmp_path):
    shutil.copy(GOLDEN.with_name("v1-log-overlooked.mcap"), tmp_path)
    page = visit(page_of(tmp_path))
    page.locator(".card:not(.accepted, .overlooked)").click()
    expect(page.locator("#detail .facts")).to_contain_text("probability 0.06")
    page.evaluate("scrollTo(0, 0)")
    click_at(page, 0.25)
    expect(page.locator("#frame-facts span")).to_contain_text(["2 boxes, 1 rejected", "2 overlooked"])
    expect(page.locator("#boxes .accepted")).to_contain_text("probability 0.93")
    page.locator(".outline.overlooked").last.click()
    press(page, "ArrowUp", "z")
    expect(page.locator("#boxes [aria-current=true] > *")).to_have_text(
        ["person", "overlooked", "probability 0.60 · confidence 0.03 · track 7"]
    )
    expect(page.locator("#enlarged img")).to_have_attribute("alt", "person overlooked")
    press(page, "ArrowRight")
    expect(page.locator(".outline.overlooked")).to_have_count(8)
    expect(page.locator("#frame-facts")).to_contain_text("10 overlooked, of which the log has the likeliest 8")


def test_a_phantoms_track_is_one_card_which_comes_before_single_boxes(visit, tmp_path):
    box = dict.fromkeys(["attributes", "clarity"]) | {"confidence": 0.4, "reason": "background"}
    written(tmp_path, [rejected(**box, score=9), rejected(**box, score=1, track="5")] * 3, task="detector")
    page = visit(page_of(tmp_path))
    expect(page.locator(".card > small")).to_have_text(["rejected ×3", *["rejected"] * 3])


def test_a_probability_that_only_repeats_the_confidence_is_not_shown(page):
    click_at(page, 0.5 / 60)
    expect(page.locator("#boxes button").first).to_contain_text("confidence")
    assert "probability" not in page.inner_text("body")


def test_a_click_near_a_dot_shows_its_picture(page):
    click_at(page, 29.5 / 60, "marks")
    expect_frame(page, 30)


def test_the_keyboard_leads_from_the_timeline_to_a_frame_and_back_and_marks_nothing(page):
    page.focus("[href='#ran']")
    press(page, "Tab", "Shift+ArrowRight")
    expect(page.locator("#lanes .readout")).to_have_text("at 3 s · blind · visibility 10% · no box judged")
    press(page, "Enter", "ArrowLeft", "n", "x")
    expect_frame(page, 29)
    press(page, "Escape")
    expect(page.locator("#lanes .plot")).to_be_focused()
    expect(page.locator(".card[data-mark]:not([data-mark=''])")).to_have_count(0)


def test_a_card_leads_to_its_frame_and_a_box_to_its_card(page):
    at_events(page).select_option("[name=order]", "time")
    card = page.locator(".card:not(.accepted)").first
    card.click()
    number = int(card.locator(".origin").inner_text().rpartition("#")[2])
    expect(page.locator("#frame-link > b")).to_have_text(f"drive.mp4, frame {number}")
    press(page, "v")
    expect_frame(page, number)
    expect(page.locator(".outline[aria-current=true]")).to_have_class("outline rejected")
    page.locator(".outline.accepted").last.click()
    press(page, "Enter")
    expect(page.locator(".card[aria-current]")).to_have_class(re.compile("accepted"))
    page.locator(".card[aria-current]").click()
    press(page, "v", "ArrowRight")
    page.locator(".outline.rejected").last.click()
    press(page, "Enter")
    expect(page.locator(".card[aria-current]")).to_contain_text("rejected ×30")  # it stays in its place


def test_the_cards_of_one_frame_are_linked_and_a_bar_counts_only_judged_boxes(visit, tmp_path):
    page = visit(page_of(boxes(tmp_path).parent))
    page.locator("#lanes .plot").hover()
    expect(page.locator("#lanes .readout")).to_contain_text("2 of 3 boxes rejected (67%)")
    expect(page.locator(".card.same-frame")).to_have_count(2)
    page.locator("#frame-link .others button").last.click()
    expect(page.locator(".card.accepted")).to_have_attribute("aria-current", "true")


def test_a_log_without_frame_records_says_what_it_lacks(visit, tmp_path):
    page = visit(page_of(boxes(tmp_path).parent))
    expect(page.locator("#health strong")).to_have_text("Not logged")
    expect(page.locator("#lanes h3")).to_contain_text("Frames with no box are not in this log")
    click_at(page, 0.5, "rejections")
    expect(page.locator(".outline")).to_have_count(4)
    expect(page.locator("#viewer-note")).to_contain_text("of unknown size")


def test_without_visibility_a_lane_has_health_and_rejections_only(visit, tmp_path):
    page = visit(page_of(tmp_path, foggy_drive(visibility=None)))
    expect(page.locator("#lanes .chart small")).to_have_text(["Health", "Rejected, to 100%", ""])


def test_one_blind_frame_in_a_long_drive_shows_and_takes_a_click_on_a_narrow_page(visit, tmp_path):
    clear = [{"visibility": 0.9}] * 3001
    page = narrow(visit(page_of(tmp_path, [*clear, BLIND, *clear])))
    expect(page.locator("#lanes h3")).to_contain_text("blind for 0.1 s")
    assert page.locator("#lanes path.blind").bounding_box()["width"] >= 3
    click_at(page, 0.5, pixels=3)
    expect_frame(page, 3001)


def test_of_a_thousand_sources_the_blind_one_comes_first_and_any_can_be_found(visit, tmp_path):
    frames = [{"source": f"day/{n:03}.mp4"} | (BLIND if n == 700 else {}) for n in range(1000) for _ in range(2)]
    page = narrow(visit(page_of(tmp_path, frames)))
    expect(page.locator("body > header")).to_contain_text("1,000 sources")
    expect(page.locator("#lanes h3 span:first-child")).to_have_text(["700.mp4", "000.mp4", "001.mp4", "002.mp4"])
    page.click("#more-lanes")
    press(page, "ArrowDown", "Enter")
    expect(page.locator("#viewer-title")).to_have_text("004.mp4, frame 0")
    press(page, "Escape")
    page.locator("#lane-search").press_sequentially("day/999.m")
    expect(page.locator("#lanes h3 span:first-child")).to_have_text(["999.mp4"])


def test_names_of_sources_and_cameras_stay_text(visit, tmp_path):
    page = visit(page_of(tmp_path, foggy_drive(source=HOSTILE.replace("/", ""), camera=HOSTILE)))
    click_at(page, 0.1)
    for place in "#lanes h3", "#viewer-title", "#frame-link":
        expect(page.locator(place)).to_contain_text(f"{HOSTILE.replace('/', '')}, camera {HOSTILE}")
    assert page.title().startswith("Safety log review")


def test_a_page_that_lacks_frames_and_pictures_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(_timeline, "_MAX_PICTURES", 1)
    monkeypatch.setattr(_timeline, "_MAX_FRAMES", 1)
    page = visit(page_of(tmp_path, foggy_drive()))
    expect(page.locator("#left-out")).to_contain_text(re.compile(r"holds 1 of 60 frames, 1 of \d pictures"))
    click_at(page, 10.5 / 60)
    expect(page.locator("#viewer-note")).to_contain_text("no room for the frame at 1 s")
    press(page, "Escape", "v")
    expect(page.locator("#viewer-note")).to_contain_text("shows only this box")
    expect(page.locator(".outline")).to_have_count(1)


def test_a_search_for_a_label_finds_its_classes_and_no_other_text(visit, tmp_path):
    """The toy's label `vehicle` covers its class `car`."""
    page = at_events(visit(page_of(tmp_path, [{"kinds": ("vehicle", "bin"), "source": "vehicle.mp4"}] * 40)))
    labels = page.locator(".card > b").all_text_contents()
    page.fill("[name=text]", "vehicle")
    found = page.locator(".card > b").all_text_contents()
    assert found == [label for label in labels if label == "car"]
    assert 0 < len(found) < len(labels)


def test_cards_are_ordered_by_brightness_and_a_dark_one_is_enlarged_and_brightened(visit, tmp_path):
    image, verdict = strange()
    records = [rejected(track=str(dimmed), real=(image // dimmed, verdict)) for dimmed in (2, 9, 1)]
    page = at_events(visit(report(tmp_path, records, ())))
    page.select_option("[name=order]", "brightness")
    page.locator(".card").first.click()
    expect_cursor(page, 9)
    page.click(".lead > img")
    press(page, "b", "b")
    expect(page.locator("#enlarged img")).to_have_css("filter", "brightness(4)")
    assert page.locator("#enlarged img").bounding_box()["width"] >= 300


def test_the_rejection_nearest_to_the_threshold_is_the_likeliest_false_one(visit, tmp_path):
    records = [rejected(track="0", score=9), rejected(track="1", score=None), accepted(track="2")]
    written(tmp_path, [*records, rejected(track="3", score=4)])
    page = at_events(visit(page_of(tmp_path)))
    page.select_option("[name=order]", "false_reject")
    page.locator(".card").first.click()
    for track in 3, 0, 1, 2:
        expect_cursor(page, track)
        press(page, "ArrowRight")
