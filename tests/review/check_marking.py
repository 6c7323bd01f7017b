"""No mark is lost, or lands on the wrong event. Run by .ci/log."""
# ruff: noqa: F811

import csv
import json

import pytest
from browser import browser, visit  # noqa: F401
from playwright.sync_api import expect
from review_logs import look, marks_file, rejected, run_of, written
from review_page import asks_before_leaving, at_events, expect_marks, name, press, reload, report, save, street
from toy_logs import GOLDEN, chunk_spans

from plausi.review._report import write_report

FORBIDDEN = "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"
FILL_STORAGE = """for (let size = 1 << 22, n = 0; size; ) {
    try { localStorage.setItem(n++, "x".repeat(size)) } catch { size >>= 1 }
}"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return report(tmp_path_factory.mktemp("street"), street())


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
    name(page, "limit 40")
    press(page, "g", "c")
    expect_marks(page, "", "", *["Cycle path"] * 6, *["speed limit 40"] * 4, *["ice or snow"] * 3)
    expect_progress(page, "13 of 15 marked, not saved")
    expect(page.locator(".cluster .marked")).to_have_text(
        ["6 of 8 marked: Cycle path", "4 of 4 marked: speed limit 40"]
    )
    expect(page.locator("#cards h4 small").first).to_have_text("8 events, 6 marked")
    kinds = {mark["sequence"]: mark["mark"] for mark in save(page, tmp_path / "marks.json")}
    assert [kinds[at] for at in (0, 8, 9, 12)] == ["new_sign", "correct_reject", "false_reject", "correct_accept"]
    assert plausi("log", "dataset", path.parent, "--marks", tmp_path / "marks.json", "-o", tmp_path / "d").status == 0
    labels = [row["label"] for row in csv.DictReader((tmp_path / "d/labels.csv").read_text().splitlines())]
    assert labels == ["new:Cycle path"] * 6 + ["3"] * 4 + ["4"] * 3


def test_groups_and_ranges_are_named_with_the_mouse(page):
    cards = page.locator(".card")
    page.locator(".cluster").first.click()
    cards.nth(0).click()
    cards.nth(2).click(modifiers=["Shift"])
    expect(page.locator("#selected")).to_have_text("5 selected")
    page.get_by_text("Class or new name…").click()
    page.get_by_role("option", name="ice or snow").click()
    cards.nth(8).click()  # which ends the selection that was marked
    cards.nth(9).click(modifiers=["Shift"])
    cards.nth(0).locator(".tick").dispatch_event("click")
    page.get_by_role("button", name="No class").click()
    expect_marks(page, "no class", "", "", *["ice or snow"] * 5, "no class", "no class")
    page.get_by_role("button", name="Select", exact=True).first.click()
    expect(page.locator("#selected")).to_have_text("2 selected")  # those that have no mark yet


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
        ("speed", ["ArrowDown", "ArrowDown"], "speed limit 140"),
        ("speed limit 14", [], "speed limit 14"),
        ("SPEED limit 14", [], "speed limit 14"),
        ("ice", ["ArrowUp"], "ice"),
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
