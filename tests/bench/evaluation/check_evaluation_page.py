"""Run by .ci/log, which installs Chromium and Playwright. The browser opens local files only."""

# ruff: noqa: F811
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import toy
import toy_evaluation
from browser import browser, visit  # noqa: F401
from PIL import Image

from plausi.bench import evaluate
from plausi.monitor import Monitor
from plausi.monitor._file import encode

HOSTILE = '</style><img src=x onerror="document.title=1"><!--{{ 7 * 7 }}'
A4_INSIDE_MARGINS = 688, 1016  # CSS pixels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A lax monitor against an earlier one, with hostile text in a class, a column, a value and the files' names."""
    folder, contents = tmp_path_factory.mktemp("page"), Monitor.load(toy.monitor)._contents
    knowledge = replace(contents.knowledge, names=(HOSTILE, *contents.knowledge.names[1:]))
    monitor, earlier, listing = folder / "lax.plausi", folder / "<i>earlier.json", folder / "<i>list.csv"
    monitor.write_bytes(encode(replace(contents, knowledge=knowledge, threshold=contents.threshold + 8)))
    field, rows = toy_evaluation.field(120, seed=1), ["path,label,track,<i>weather"]
    field["labels"][:30] = np.roll(field["labels"][:30], 3)
    for row, (image, label, track, weather) in enumerate(zip(*field.values(), strict=True)):
        Image.fromarray(image).save(folder / f"<i>{row}.png")
        rows.append(f"<i>{row}.png,{label},{track},<i>{weather}")
    listing.write_text("\n".join(rows))
    earlier.write_text(json.dumps(evaluate(toy.model, toy.monitor, listing)))
    limits = ["false_rejects[class=*]<=50%", f"errors_accepted[class={HOSTILE}]<=1%", "risk<=1%"]
    evaluate(toy.model, monitor, listing, out=folder, require=limits, against=earlier, by="<i>weather", degrade="fog")
    return folder


@pytest.fixture(scope="module")
def report(folder):
    return json.loads((folder / "evaluation.json").read_text())


@pytest.fixture
def page(visit, folder):
    """`visit` fails the test if the page makes a request or reports an error."""
    return visit(folder / "evaluation.html")


def cells(table):
    return table.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.innerText))")


def titled(page, title):
    return cells(page.locator("section", has=page.locator("h3", has_text=title)).last)


def numbers(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


def counted(of):
    """The numbers that stand for a measure, as far as the page rounds them."""
    return pytest.approx([of["count"], of["of"], 100 * of["share"], 100 * of["bound"]] if of["of"] else [], abs=0.051)


def test_the_page_loads_nothing_and_shows_every_picture(page):
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert min(widths) > 0
    assert len(widths) > 2


def test_hostile_names_stay_text(page):
    assert page.locator("i, script, img:not([src^='data:'])").count() == 0
    assert page.title() == "Evaluation of toy.onnx on <i>list.csv"
    for part in "#more-requirements", "#tested", "#matrix", "#slices":
        assert HOSTILE in page.locator(part).text_content()
    for part, text in {"#slices": "<i>rain", "#examples": ".png", "#against": "<i>earlier.json"}.items():
        assert text in page.locator(part).text_content()


def test_the_figures_equal_the_jsons(page, report):
    for name, count, _, _, bound in cells(page.locator("#measures")):
        assert numbers(f"{count} {bound}") == counted(report["measures"][name])
    for name in "errors_accepted", "false_rejects", "risk", "model_errors":
        share, count, of, bound = numbers(page.locator(f"#{name}").inner_text())
        assert [count, of, share, bound] == counted(report["measures"][name])
    for column in "class", "<i>weather", "brightness":
        for shown, row in zip(titled(page, f"By {column}"), report["slices"][column], strict=True):
            assert shown[0] == row["value"]
            assert numbers(" ".join(shown[1:3])) == [row["frames"], row["tracks"]]
            for (count, mean, bound), of in (shown[3:6], row["errors_accepted"]), (shown[6:], row["false_rejects"]):
                assert numbers(f"{count} {bound}") == counted(of)
                assert numbers(mean) == pytest.approx([100 * of["by_track"]] if of["of"] else [], abs=0.051)
    for shown, figures in zip(titled(page, "All crops"), report["overall"]["scores"].values(), strict=True):
        area = figures["auroc"]
        assert numbers(shown[1]) == pytest.approx([area["value"], *area["interval"]], abs=5.1e-5)
    assert all(of["sha256"] in page.inner_text("#tested") for of in [*report["tested"].values()][:3])


def test_the_matrix_holds_every_error(page, report):
    columns = page.locator("#matrix thead th").all_text_contents()[1:]
    shown = {
        (true, predicted): numbers(cell)
        for true, *row in cells(page.locator("#matrix"))
        for predicted, cell in zip(columns, row, strict=True)
        if cell
    }
    assert shown == {(c["true_label"], c["label"]): [c["wrong"], c["accepted"]] for c in report["confusions"]}
    passed = report["overall"]["scores"]["monitor"]["wrong_accepted"]["count"]
    assert np.sum([*shown.values()], axis=0).tolist() == [report["overall"]["wrong"], passed]
    assert numbers(" ".join(cells(page.locator("#outcomes"))[1]))[:2] == [report["overall"]["wrong"], passed]


def test_the_first_page_says_whether_to_ship_and_why(page, report):
    results = report["gate"]["results"]
    shown = [(status, cause) for status, _, cause in cells(page.locator(".requirements").last)]
    assert sorted(shown) == sorted((result["status"], f"{result['cause']}.") for result in results)
    assert page.inner_text("#decision").startswith("Do not ship")
    assert shown[0][0] == "failed"
    page.emulate_media(media="print")
    page.set_viewport_size(dict(zip(("width", "height"), A4_INSIDE_MARGINS, strict=True)))
    assert page.locator("#summary").bounding_box()["height"] <= A4_INSIDE_MARGINS[1]
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_INSIDE_MARGINS[0]


def test_a_phone_shows_the_names_of_slices_and_the_model_whole(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    widths = page.locator(".part td:first-child").evaluate_all("cells => cells.map(cell => cell.offsetWidth)")
    assert min(widths) >= 100
    assert page.locator("#decision").evaluate("box => box.scrollWidth <= box.clientWidth")
