"""No mark is lost, or lands on the wrong event. Run by .ci/log."""
# ruff: noqa: F811

import json

import pytest
from browser import browser, visit  # noqa: F401
from playwright.sync_api import expect
from review_logs import accepted, look, marks_file, recognised, rejected, run_of, written
from review_page import (
    asks_before_leaving,
    at_events,
    crowd,
    expect_marks,
    expect_selected,
    labels,
    name,
    press,
    reload,
    report,
    save,
    street,
)
from toy_logs import GOLDEN, chunk_spans

from plausi.review._report import write_report

FORBIDDEN = "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"
FILL_STORAGE = """for (let size = 1 << 22, n = 0; size; ) {
    try { localStorage.setItem(n++, "x".repeat(size)) } catch { size >>= 1 }
}"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return report(tmp_path_factory.mktemp("street"), street())


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return report(tmp_path_factory.mktemp("large"), crowd(), chunk=100)


@pytest.fixture
def run(path):
    return run_of(next(path.parent.glob("*.mcap")))


@pytest.fixture
def page(visit, path):
    return at_events(visit(path))


def expect_progress(page, text):
    expect(page.locator("#marked")).to_have_text(text)


def test_groups_are_named_from_the_keyboard_and_become_data(page, path, tmp_path, plausi):
    press(page, "g", "x", "x")
    name(page, "Cycle  path")
    press(page, "g")
    name(page, "limit 40", "ArrowDown")
    press(page, "g", "c")
    expect_marks(page, "", "", *["Cycle path"] * 6, *["speed limit 40"] * 4, *["ice or snow"] * 3)
    expect_progress(page, "13 of 15 marked, not saved")
    expect(page.locator(".cluster .marked")).to_have_text(
        ["6 of 8 marked: Cycle path", "4 of 4 marked: speed limit 40"]
    )
    expect(page.locator("#cards h4 small").first).to_have_text("8 events, 6 marked, 2 dropped")
    kinds = {mark["sequence"]: mark["mark"] for mark in save(page, tmp_path / "marks.json")}
    assert [kinds[at] for at in (0, 8, 9, 12)] == ["new_sign", "correct_reject", "false_reject", "correct_accept"]
    given = labels(page, path.parent, tmp_path, plausi)
    assert list(given.values()) == ["new:Cycle path"] * 6 + ["3"] * 4 + ["4"] * 3


def test_groups_and_ranges_are_named_with_the_mouse(page):
    cards = page.locator(".card")
    page.locator(".cluster").first.click()
    for place in 0, 1, 4, 4:
        cards.nth(place).locator(".tick").click()
    cards.nth(2).click(modifiers=["Control"])
    expect_selected(page, 3, 4, 5, 6, 7)
    page.get_by_text("Class or new name…").click()
    page.get_by_role("option", name="ice or snow").click()
    cards.nth(8).click()
    cards.nth(9).click(modifiers=["Shift"])
    cards.nth(0).click(modifiers=["Control"])
    page.get_by_role("button", name="No class").click()
    expect_marks(page, "no class", "", "", *["ice or snow"] * 5, "no class", "no class")
    page.get_by_role("button", name="Select", exact=True).first.click()
    expect_selected(page, 3, 4, 5, 6, 7)  # neither the dropped, nor the one that has a mark of its own


def test_a_typed_name_is_stored_as_typed(page):
    name(page, "no parking")
    press(page, "ArrowRight")
    for text in "parking", "?", "1", "stop sign", "speed", "#hash":
        name(page, text)
        expect_marks(page, "no parking", text)
    for text, known in ("No  Parking", "no parking"), ("speed_limit_40", "speed limit 40"), ("40", "speed limit 40"):
        name(page, text)
        expect_marks(page, "no parking", known)


def test_a_slip_of_the_shift_key_can_be_mended(page):
    name(page, "pARKING")
    name(page, "Parking")
    expect_marks(page, "Parking")


def test_a_group_is_renamed_without_its_dropped_cards(page):
    page.locator(".cluster").first.click()
    press(page, "x", "x", "x")
    name(page, "parkign")
    page.locator(".card").first.click()
    name(page, "own")
    page.locator(".cluster").first.click()
    name(page, "parking")
    expect_marks(page, "own", "", "", *["parking"] * 5)


@pytest.mark.parametrize("place", [90, 150], ids=["in the group", "in another group"])
def test_a_click_selects_that_card_alone(visit, large, place):
    page = visit(large)
    page.locator(".cluster").first.click()
    page.locator(".card").nth(place).click()
    press(page, "n")
    expect_marks(page, *[""] * place, "no class")


def test_the_panel_leaves_a_card_that_is_dropped_by_mouse(page):
    page.locator(".cluster").first.click()
    page.locator(".card .tick").first.click()
    expect(page.locator(".card[aria-current]")).to_have_attribute("aria-pressed", "true")
    press(page, "ArrowLeft")
    expect(page.locator("#detail .marked")).to_have_text("Dropped from its group. Not selected")


def test_only_the_marked_cards_become_data_though_a_track_has_two(visit, tmp_path, plausi):
    """Track 0 has a dropped card in the group, and track 1 a card in another group."""
    records = [rejected(track=str(track), embedding=look(1)) for track in range(4)]
    records += [accepted(track="0", embedding=look(1, 0.7)), accepted(track="1", embedding=look(2))]
    page = at_events(visit(report(tmp_path, records)))
    press(page, "g", "x")
    name(page, "parking")
    expect_marks(page, "", *["parking"] * 4)
    assert labels(page, tmp_path, tmp_path, plausi) == dict.fromkeys(range(4), "new:parking")


def test_a_card_that_is_dropped_from_a_named_group_loses_the_name(page):
    press(page, "g")
    name(page, "parking")
    page.locator(".card .tick").nth(1).click()
    expect_marks(page, "parking", "", *["parking"] * 6)
    press(page, "Control+z")
    expect_marks(page, *["parking"] * 8)


def test_a_card_that_is_taken_out_of_a_range_keeps_its_mark(page):
    press(page, "f", "Shift+ArrowRight")
    page.locator(".card").first.click(modifiers=["Control"])
    press(page, "n")
    expect_marks(page, "stop", "no class")


def test_a_double_click_on_a_tile_selects_the_whole_group(visit, large):
    page = visit(large)
    page.locator(".cluster").first.dblclick(position={"x": 130, "y": 20}, delay=60)
    expect_selected(page, *range(100))


@pytest.mark.parametrize("step", ["undo", "reload", "escape", "filter"])
def test_drops_are_kept(page, step):
    press(page, "g", "x", "x")
    if step == "undo":
        press(page, "n", "g", "Control+z")
    elif step == "reload":
        reload(page)
    elif step == "escape":
        press(page, "Escape", "a")
    else:
        page.select_option("[name=camera]", "front")
        press(page, "a")
    expect_selected(page, *range(2, 8))


def test_undo_takes_back_a_drop_and_not_the_group_before(page):
    press(page, "g", "n", "g", "x", "x", "Control+z", "Control+z")
    expect_marks(page, *["no class"] * 8)
    expect_selected(page, *range(8, 12))
    press(page, "Control+y")
    expect_selected(page, *range(9, 12))


def test_drops_travel_in_the_file(page, visit, path, tmp_path):
    press(page, "g", "x", "x", "n")
    save(page, tmp_path / "marks.json")
    other = at_events(visit(path, FORBIDDEN))
    other.set_input_files("#marks-file", tmp_path / "marks.json")
    expect(other.locator("#notice")).to_contain_text("Added 6 marks and 2 drops")
    press(other, "a")
    expect_selected(other, *range(2, 8))


def test_arrows_stay_in_a_group_until_it_is_marked_and_no_group_is_skipped(page):
    press(page, "g", *["ArrowRight"] * 9, "n", "g")
    expect_marks(page, *["no class"] * 8)
    expect_selected(page, *range(8, 12))
    press(page, "n", "ArrowRight")
    expect_selected(page, 9)


def test_every_key_answers_on_accepts_and_rejections_together(visit, tmp_path):
    records = [record(class_id=0, track=str(record), embedding=look(1)) for record in (rejected, accepted)]
    page = at_events(visit(report(tmp_path, records)))
    press(page, "a")
    for key, words in ("c", "both accepts and rejections"), ("m", "only an accept"):
        press(page, key)
        expect(page.locator("#notice")).to_contain_text(words)
    expect_marks(page)
    press(page, "f")
    assert {mark["mark"] for mark in save(page, tmp_path / "marks.json")} == {"false_reject", "correct_accept"}


def test_marks_stay_unsaved_when_the_browser_refuses_the_download(browser, path):
    with browser.new_context(offline=True, accept_downloads=False) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        press(at_events(page), "n")
        with page.expect_download() as download:
            press(page, "s")
        assert download.value.failure()
        expect_progress(page, "1 of 15 marked, not saved")
        assert asks_before_leaving(page)


def test_a_file_does_not_count_for_marks_that_came_after_it(page, visit, path):
    other = at_events(visit(path))
    with page.expect_download():
        press(page, "n", "s")
    press(other, "ArrowRight", "n")
    expect_marks(page, "no class", "no class")
    page.get_by_text("Yes, I have the file").click()
    expect_progress(page, "2 of 15 marked, not saved")


def test_the_picker_offers_the_names_that_the_monitor_has_learnt(visit, tmp_path):
    log = GOLDEN.with_name("v1-log-subjects.mcap")
    write_report([log], tmp_path / "report.html")
    page = at_events(visit(tmp_path / "report.html"))
    press(page, "t")
    page.keyboard.type("green")
    expect(page.get_by_role("option", name="learnt name")).to_contain_text("green disc")


def test_confirming_a_recognised_group_gives_it_its_name(visit, tmp_path, plausi):
    records = [recognised("parking")] * 3 + [rejected(), accepted()]
    records = [record | {"track": str(track), "embedding": look(1)} for track, record in enumerate(records)]
    page = at_events(visit(report(tmp_path, records)))
    press(page, "a", "c")
    expect_marks(page, *["parking"] * 5)
    assert labels(page, tmp_path, tmp_path, plausi) == dict.fromkeys(range(5), "new:parking")


def test_a_step_is_undone_and_redone_whole(page):
    press(page, "Shift+ArrowRight", "Shift+ArrowRight", "n", "u")
    expect_marks(page)
    press(page, "Control+z")
    expect_marks(page, *["no class"] * 3)
    press(page, "f", "Control+z", "Control+z")
    expect_marks(page)
    press(page, "Control+Shift+z", "Control+y")
    expect_marks(page, *["stop"] * 3)


def test_two_keys_in_a_row_act_on_one_event(page):
    page.get_by_text("Sampled accepts").click()
    press(page, "m")
    expect_marks(page, "wrong")
    name(page, "stop")
    expect_marks(page, "stop")
    press(page, "u")
    expect_marks(page)


def test_the_picker_prefers_names_to_ids_and_follows_the_arrow_keys(page):
    for text, keys, chosen in [
        ("4", [], "speed limit 4"),
        ("#4", [], "ice or snow"),
        ("speed", ["ArrowDown"] * 3, "speed limit 140"),
        ("speed limit 14", [], "speed limit 14"),
        ("SPEED limit 140", [], "speed limit 140"),
        ("ice", ["ArrowUp"], "ice or snow"),
    ]:
        name(page, text, *keys)
        expect_marks(page, chosen)


def test_a_key_changes_nothing_out_of_sight(page):
    press(page, "f")
    page.evaluate("scrollBy(0, 260)")
    expect(page.locator(".card").last).to_be_in_viewport()
    press(page, "n")
    expect_marks(page, "stop")
    expect(page.locator("#notice")).to_contain_text("Nothing was changed")
    press(page, "n")
    expect_marks(page, "no class")


def test_a_name_typed_while_the_event_is_out_of_sight_is_not_taken_for_keys(page):
    page.evaluate("scrollBy(0, 260)")
    name(page, "fun canal")
    expect_marks(page, "fun canal")
    expect(page.locator(".card").first).to_be_in_viewport()


def test_two_tabs_share_their_marks_and_undo_only_their_own(page, visit, path):
    other = at_events(visit(path))
    press(page, *["Shift+ArrowRight"] * 4, "n")
    other.locator(".card").nth(5).click()
    press(other, "f")
    for tab in page, other:
        expect_progress(tab, "6 of 15 marked, not saved")
    other.locator(".card").first.click()
    press(other, "f")
    expect_marks(page, "stop", *["no class"] * 4, "stop")
    press(page, "Control+z", "Control+y")
    reload(page)
    expect_marks(page, "stop", *["no class"] * 4, "stop")


def test_marks_count_as_unsaved_until_a_file_has_them(page, tmp_path):
    press(page, "n")
    reload(page)
    expect_progress(page, "1 of 15 marked, not saved")
    assert asks_before_leaving(page)
    save(page, tmp_path / "marks.json")
    reload(page)
    expect_progress(page, "1 of 15 marked")
    assert not asks_before_leaving(page)


@pytest.mark.parametrize("before", [FORBIDDEN, FILL_STORAGE], ids=["forbidden", "full"])
def test_without_storage_the_page_says_so_and_marks_can_be_saved(visit, path, tmp_path, before):
    page = at_events(visit(path, before))
    expect(page.locator("#no-draft")).to_be_visible()
    press(page, "a", "n")
    assert asks_before_leaving(page)
    assert len(save(page, tmp_path / "marks.json")) == 8
    expect_progress(page, "8 of 15 marked")


def test_a_loaded_file_replaces_no_mark_unasked(page, run, tmp_path):
    press(page, "n")
    older = marks_file(tmp_path / "older.json", run, (2, "false_reject", None), (5, "correct_reject", 4))
    page.set_input_files("#marks-file", older)
    expect(page.locator("#notice")).to_contain_text("Added 1 mark. The file disagrees with 1 mark")
    expect_marks(page, "no class", "ice or snow")
    page.get_by_text("Use the file's").click()
    expect_marks(page, "stop", "ice or snow")
    press(page, "Control+z", "Control+z")
    expect_marks(page, "no class")


def test_the_marks_that_a_loaded_file_disagrees_with_can_be_shown(page, run, tmp_path):
    press(page, "a", "n")
    older = marks_file(tmp_path / "older.json", run, (2, "new_sign", None), (5, "correct_reject", 4))
    page.set_input_files("#marks-file", older)
    page.get_by_text("Show them").click()
    expect(page.locator(".dispute")).to_have_text(["file: ice or snow"])
    expect_marks(page, "no class")
    page.get_by_text("Use the file's").click()
    expect_marks(page, "ice or snow")
    reload(page)
    expect(page.locator(".card")).to_have_count(15)


def test_marks_of_another_log_are_left_out_and_those_of_unshown_events_can_be_removed(page, run, tmp_path):
    page.set_input_files("#marks-file", marks_file(tmp_path / "other.json", "0" * 16, (2, "new_sign", None)))
    expect(page.locator("#notice")).to_contain_text("Left out 1 mark of other logs")
    page.set_input_files("#marks-file", marks_file(tmp_path / "later.json", run, (500, "new_sign", None)))
    expect(page.locator("#elsewhere")).to_have_text("+ 1 not on this page")
    expect_progress(page, "0 of 15 marked")
    assert [mark["sequence"] for mark in save(page, tmp_path / "marks.json")] == [500]
    page.click("#elsewhere")
    page.get_by_text("Remove them").click()
    assert save(page, tmp_path / "marks.json") == []


def test_a_mark_made_on_a_part_of_the_log_shows_on_the_whole(visit, tmp_path):
    """The whole log shows the track by its last verdict, which has the highest score."""
    log = written(tmp_path / "whole", [rejected(track="1", score=at, embedding=look(1)) for at in range(10)])
    written(tmp_path / "whole", [rejected(embedding=look(2))])
    (tmp_path / log.name).write_bytes(log.read_bytes()[: chunk_spans(log)[1].stop])
    write_report([tmp_path / log.name], tmp_path / "part.html")
    write_report([tmp_path / "whole"], tmp_path / "whole.html")
    press(at_events(visit(tmp_path / "part.html")), "n")
    page = at_events(visit(tmp_path / "whole.html"))
    page.get_by_title("no class").click()
    expect(page.locator("#detail")).to_contain_text("verdict 9 of")
    press(page, "f")
    assert [(mark["sequence"], mark["mark"]) for mark in save(page, tmp_path / "m.json")] == [(9, "false_reject")]


def test_the_page_refuses_the_files_that_the_dataset_command_refuses(page, path, run, tmp_path, plausi):
    malformed = [(2, "correct_reject", "stop"), (-1, "new_sign", None), (2, "false_reject", -1), (2, "fine", None)]
    malformed += [(2, "new_sign", None, name) for name in ("", " ", "a\nb", "x" * 61, 7, "\ud800")]
    for index, mark in enumerate([*malformed, (2, "false_reject", 0, "named")]):
        file = marks_file(tmp_path / f"{index}.json", run, (1, "new_sign", None), mark)
        press(page, "Escape")
        page.set_input_files("#marks-file", file)
        expect(page.locator("#notice:visible")).to_contain_text("Nothing was loaded: mark 2")
        assert "mark 2 is malformed" in plausi("log", "dataset", path.parent, "--marks", file, "-o", tmp_path / "d").err
    page.set_input_files("#marks-file", path)
    expect(page.locator("#notice")).to_contain_text("not a file of marks")
    expect_marks(page)


@pytest.mark.parametrize("version", [1, 2])
def test_the_golden_marks_load_and_are_saved_as_they_were(visit, tmp_path, version):
    write_report([GOLDEN], tmp_path / "report.html")
    page, golden = visit(tmp_path / "report.html"), GOLDEN.with_name(f"v{version}-marks.json")
    marks = [{"name": None} | mark for mark in json.loads(golden.read_text())["marks"]]
    page.set_input_files("#marks-file", golden)
    expect_progress(page, f"{len(marks)} of 8 marked")
    assert save(page, tmp_path / "marks.json") == marks


def test_the_draft_of_a_released_page_is_taken_over(visit, tmp_path):
    write_report([GOLDEN], tmp_path / "report.html")
    draft = json.dumps(GOLDEN.with_name("v1-marks.json").read_text())
    page = visit(tmp_path / "report.html", f"localStorage.setItem('plausi-marks-9f9f5111f7b27a78', {draft})")
    expect_progress(page, "6 of 8 marked, not saved")
