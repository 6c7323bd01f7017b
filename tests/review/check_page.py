"""What the page shows, and how a reviewer moves in it. Run by .ci/log."""
# ruff: noqa: F811

import pytest
from browser import browser, visit  # noqa: F401
from playwright.sync_api import expect
from review_logs import accepted, boxes, look, recognised, rejected, written
from review_page import at_events, crowd, expect_cursor, expect_marks, name, press, reload, report, save, street
from toy_logs import chunk_spans, drive, scripted, strange, writer

from plausi.review import _cards
from plausi.review._report import write_report

HOSTILE = '</script><img src=x onerror="document.title=1"><!--'


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return report(tmp_path_factory.mktemp("small"), street())


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return report(tmp_path_factory.mktemp("large"), crowd(), chunk=100)


@pytest.fixture
def page(visit, small):
    return at_events(visit(small))


def test_names_that_look_like_markup_stay_text_and_crops_show(visit, tmp_path):
    page = at_events(visit(report(tmp_path, street(), (HOSTILE,))))
    for place in (".cluster .words b", ".card > b", "#detail h3", "#cards h4 b"):
        expect(page.locator(place).first).to_have_text(HOSTILE)
    name(page, "<img src=y>")
    for place in (".badge", "#notice", ".cluster .marked", "#detail .marked"):
        expect(page.locator(place).first).to_contain_text("<img src=y>")
    press(page, "t")
    expect(page.locator("#choices")).to_contain_text(HOSTILE)
    assert page.title().startswith("Safety log review")
    assert page.locator(".card img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 12


def test_an_event_shows_expected_beside_observed_and_its_score(visit, tmp_path):
    page, verdict = visit(report(tmp_path, [rejected()], ())), strange()[1]
    expect(page.locator("#detail td:nth-child(2)")).to_have_text(["green", "bar"])
    expect(page.locator("#detail .seen")).to_contain_text(list(verdict.attributes.values()))
    expect(page.locator("#detail .score b")).to_have_text(f"{verdict.score:#.3g}")
    expect(page.locator("#grouping-note")).to_contain_text("--model")


def test_the_largest_group_comes_first_and_its_odd_members_first_in_it(page):
    expect(page.locator("#cards h4 small")).to_have_text([f"{size} events, 0 marked" for size in (8, 4, 3)])
    expect(page.locator("#cards h4 span").nth(1)).to_contain_text("Predicted speed limit 40 and 2 other classes")
    expect_cursor(page, 2)
    press(page, "ArrowRight")
    expect_cursor(page, 5)


def test_escape_empties_the_search_and_shows_all_events(page):
    press(page, "/")
    page.keyboard.type("stop")
    expect(page.locator(".card")).to_have_count(8)
    press(page, "Escape")
    expect(page.locator("[type=search]")).to_have_value("")
    expect(page.locator(".card")).to_have_count(15)


@pytest.mark.parametrize("how", ["key", "button"])
def test_all_filters_are_cleared_at_once_wherever_the_focus_is(page, how):
    page.select_option("[name=camera]", "rear")
    page.select_option("[name=mark]", "unmarked")
    page.fill("[type=search]", "speed")
    page.locator(".card").last.click()
    if how == "key":
        press(page, "Escape")
    else:
        page.get_by_text("Clear filters").click()
    expect(page.locator(".card")).to_have_count(15)
    expect(page.locator("[name=mark]")).to_have_value("")
    expect(page.locator("#clear")).to_be_hidden()


def test_the_bars_of_the_timeline_take_the_keyboard(visit, tmp_path):
    records = [rejected(track=str(at)) if at % 20 == 0 else accepted(crop=None) for at in range(60)]
    page = visit(report(tmp_path, records))
    page.focus("[href='#ran']")
    press(page, "Tab", "End", *["ArrowLeft"] * 39, "Enter", "r")
    expect(page.locator(".card")).to_have_count(1)
    expect_cursor(page, 20)


def test_recognised_subjects_raise_no_alarm_and_come_last(visit, tmp_path):
    records = [recognised("parking", embedding=look(1))] * 20 + [rejected(embedding=look(2))] * 3
    page = visit(report(tmp_path, records + [accepted(crop=None)] * 27))
    expect(page.locator("#rate strong")).to_have_text("10.0%")
    expect(page.locator("#rate strong")).to_have_css("color", "rgb(27, 34, 48)")
    expect(page.locator("#rate")).to_contain_text("46.0% with the 20 recognised")
    for place in ".cluster .finding", "#cards h4 span":
        expect(page.locator(place)).to_contain_text(["weak evidence", "recognised as parking"])


def test_a_narrow_page_cuts_no_name_and_squeezes_no_heading(visit, tmp_path):
    model = {"name": "traffic-signs-mobilenet-v3-int8.onnx", "sha256": "0" * 64}
    page = visit(report(tmp_path, street(), model=model))
    page.set_viewport_size({"width": 390, "height": 800})
    press(at_events(page), "g", "x")
    for place in "html", ".tiles strong":
        assert page.locator(place).evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")
    assert page.locator("#cards h4 span").first.bounding_box()["width"] > 200


def test_a_search_finds_phrases_and_whole_numbers(page):
    found = {"Speed  Limit 40": 2, "speed limit 4": 0, "limit 40": 2, "speed": 3, "track 1": 1, "14": 1, "top": 0}
    for text, count in (found | {"speed, camera rear": 3, "speed, front": 0, "(": 0}).items():
        page.fill("[type=search]", text)
        expect(page.locator(".card")).to_have_count(count)


def test_a_bar_shows_only_the_events_with_a_rejection_in_it_and_headings_count_those(visit, tmp_path):
    """Track 0 is rejected before and after the bar of track 3."""
    records = [accepted(track="0", crop=None)] * 60
    for at, track in (0, 0), (1, 1), (2, 2), (25, 3), (59, 0):
        records[at] = rejected(track=str(track), embedding=look(1))
    page = visit(report(tmp_path, records))
    plot = page.locator("#lanes .rejections")
    plot.click(position={"x": plot.bounding_box()["width"] * 25.5 / 60, "y": 5})
    page.get_by_text("Show 1 rejection card from here").click()
    expect(page.locator(".card")).to_have_count(1)
    expect_cursor(page, 3)
    expect(page.locator("#cards h4 small")).to_have_text("1 of 4 events, 0 marked")
    press(page, "Escape")
    expect(page.locator(".card")).to_have_count(4)


def test_the_loss_of_a_cut_log_is_unknown(visit, tmp_path):
    log = written(tmp_path, street())
    log.write_bytes(log.read_bytes()[: chunk_spans(log)[2].stop])
    write_report([log], tmp_path / "report.html")
    expect(visit(tmp_path / "report.html").locator("#integrity")).to_contain_text("an unknown number missing")


def test_a_reject_rate_far_above_the_calibrated_one_is_red(page, visit, tmp_path):
    usual = visit(report(tmp_path, [rejected()] + [accepted(crop=None)] * 29))
    expect(page.locator("#rate")).to_contain_text("9 times the 9.2% of calibration")
    expect(page.locator("#rate strong")).to_have_css("color", "rgb(187, 45, 34)")
    expect(usual.locator("#rate strong")).to_have_css("color", "rgb(27, 34, 48)")


def test_cameras_filter_and_the_same_id_in_two_is_two_objects(visit, tmp_path):
    scripted(tmp_path, drive())
    write_report([tmp_path], tmp_path / "report.html")
    page = at_events(visit(tmp_path / "report.html"))
    page.get_by_text("Rejections 5").click()
    for field, value, count in ("reason", "bad_input", 1), ("camera", "front", 3), ("state", "rejected", 2):
        page.select_option(f"[name={field}]", value)
        expect(page.locator(".card")).to_have_count(count)
        page.select_option(f"[name={field}]", "")
    page.select_option("[name=camera]", "rear")
    press(page, "a", "n")
    page.select_option("[name=camera]", "")
    page.fill("[type=search]", "track 1")
    assert sorted(page.locator(".badge").all_text_contents()) == ["", "no class"]
    expect(page.locator("footer dt", has_text="camera")).to_have_text(["camera front", "camera rear"])


def test_the_list_of_reasons_offers_only_those_of_the_view(page):
    expect(page.locator("[name=reason] option")).to_have_text(["Any reason", "low confidence", "accepted"])
    page.select_option("[name=reason]", "low_confidence")
    page.get_by_text("Sampled accepts").click()
    expect(page.locator("[name=reason]")).to_be_hidden()
    expect(page.locator(".card")).to_have_count(3)


def test_the_accept_among_rejected_look_alikes_comes_first(visit, tmp_path):
    page = at_events(visit(report(tmp_path, [*street(), accepted(track="99", class_id=0, embedding=look(1))])))
    page.get_by_text("Sampled accepts").click()
    expect_cursor(page, 99)


def test_the_link_to_the_monitor_reaches_it(visit, large):
    page = visit(large)
    page.click("[href='#ran']")
    page.wait_for_timeout(300)
    expect(page.get_by_text("What ran")).to_be_in_viewport()


def test_the_place_survives_a_filter_a_reload_and_going_back(visit, large):
    page = at_events(visit(large))
    page.select_option("[name=order]", "time")
    page.locator(".card").nth(400).click()

    def expect_place():
        expect_cursor(page, 400)
        expect(page.locator(".card[aria-current]")).to_be_in_viewport()
        expect(page.locator("[name=order]")).to_have_value("time")

    press(page, "/")
    page.keyboard.type("stop")
    press(page, "Escape")
    expect_place()
    page.wait_for_timeout(300)
    reload(page)
    expect_place()
    page.locator(".cluster").nth(2).dispatch_event("click")
    expect(page.locator("#selected")).to_have_text("100 selected")
    page.go_back()
    expect_place()


def test_a_click_on_a_group_keeps_the_filter_of_marks_and_space_does_not_jump(visit, large):
    page = visit(large)
    page.select_option("[name=mark]", "unmarked")
    page.locator(".cluster").nth(3).click()
    top = page.evaluate("scrollY")
    press(page, "Space")
    expect(page.locator("#selected")).to_have_text("99 selected")
    expect(page.locator("[name=mark]")).to_have_value("unmarked")
    assert page.evaluate("scrollY") == top


def test_keys_go_where_the_focus_is(page, tmp_path):
    page.focus("[name=view]:checked")
    press(page, "ArrowRight")
    expect(page.locator("[value=rejections]")).to_be_checked()
    expect_cursor(page, 2)
    page.focus("[name=mark]")
    press(page, "n")
    expect(page.locator("[name=mark]")).to_have_value("")
    expect_marks(page, "no class")
    page.evaluate("scrollTo(0, 0)")
    assert len(save(page, tmp_path / "marks.json")) == 1


@pytest.mark.parametrize("width", [840, 960, 1400])
def test_the_filters_cover_neither_the_detail_nor_the_cursor(visit, large, width):
    page = visit(large)
    page.set_viewport_size({"width": width, "height": 700})
    page.locator(".card").nth(300).click()
    press(page, *["ArrowUp"] * 6)
    bar, *below = (page.locator(part).bounding_box() for part in ("#filters", "#detail", ".card[aria-current]"))
    assert all(box["y"] >= bar["y"] + bar["height"] - 1 for box in below)


def test_a_page_past_its_cap_says_so_and_marks_only_what_it_shows(visit, tmp_path):
    count = _cards.MAX_EVENTS[False] + 500
    records = [rejected(track=str(track), embedding=look(int(track < 20), track % 7 / 20)) for track in range(count)]
    page = visit(report(tmp_path, records, chunk=500))
    expect(page.locator("#count")).to_have_text("4,000 of 4,000 events on this page, chosen from 4,500")
    page.locator(".cluster").first.click()
    name(page, "parking")
    expect(page.locator("#cards h4 small")).to_have_text(["3,980 of 4,480 events, 3,980 marked", "20 events, 0 marked"])
    reload(page)
    expect(page.locator("#marked")).to_have_text("3,980 of 4,000 marked, not saved")


def test_a_detectors_boxes_are_marked_one_by_one(visit, tmp_path):
    write_report([boxes(tmp_path)], tmp_path / "report.html")
    page = at_events(visit(tmp_path / "report.html"))
    expect(page.locator("#rate")).to_contain_text("Boxes rejected 66.7%")
    expect(page.locator("#detail")).to_contain_text("looks like background")
    expect(page.locator("#detail")).to_contain_text("confidence 0.40")
    page.get_by_role("button", name="Background", exact=False).last.click()
    expect_marks(page, "background", "", "")


def test_an_empty_log_has_a_working_page(visit, tmp_path):
    writer(tmp_path).close()
    write_report([tmp_path], tmp_path / "report.html")
    page = at_events(visit(tmp_path / "report.html"))
    press(page, "n", "t", "a", "g", "x", "ArrowDown", "Shift+ArrowRight", "Control+z")
    expect(page.locator("#cards")).to_have_text("No events match.")
