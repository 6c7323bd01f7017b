"""The manual's links lead somewhere, its commands exist, and its examples run."""

import re
import shlex
from pathlib import Path

import pytest

from plausi.cli._main import _parser_for

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("plausi ")]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        target = PAGES[page].parent / (name or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_every_command_is_understood(page):
    for words in commands(page):
        assert callable(_parser_for(words).parse_args(words).run)


def test_the_readme_lists_every_page():
    assert set(re.findall(r"docs/(\w+\.md)", PAGES["README.md"].read_text(encoding="utf-8"))) == {*PAGES} - {
        "README.md"
    }


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "python.md", "library.md"])
def test_the_examples_run_in_the_demos_folder(plausi, tmp_path, monkeypatch, capsys, page):
    assert plausi("demo", "--out", tmp_path).status == 0
    monkeypatch.chdir(tmp_path)
    for words in commands(page):
        outcome = plausi(*words)
        assert outcome.status == 0, outcome.err
    [code] = blocks(page, "python")
    exec(code, {})
    assert "speed limit 50" in capsys.readouterr().out
