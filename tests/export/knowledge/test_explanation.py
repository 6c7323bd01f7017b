"""What the cells of a knowledge base become in an explanation."""

import pytest

from plausi.export._knowledge.sheet import read_knowledge
from plausi.monitor._crops.verdict import explain
from plausi.monitor._format.codes import OK

SIGNS = "class,name,Pictogram,Number,{}\n0,limit 30,{},30,no\n1,no cars,cars,none,yes\n"


@pytest.fixture
def explained(tmp_path):
    def explained(text, predicted, looks_like):
        (tmp_path / "k.csv").write_text(text)
        knowledge = read_knowledge(tmp_path / "k.csv")
        seen = [(choice, 1.0) for choice in knowledge.choices[looks_like]]
        return explain(knowledge, OK, predicted, predicted, seen).partition(": ")[2]

    return explained


@pytest.mark.parametrize("value", ["number", "Number", "NUMBER"])
def test_a_value_that_names_a_group_is_left_out(explained, value):
    assert explained(SIGNS.format("crossed out", value), 0, 0) == "seen as 30"
    assert explained(SIGNS.format("crossed out", "digits"), 0, 0) == "seen as digits, 30"


def test_yes_no_and_none_are_said_with_their_group(explained):
    text = SIGNS.format("crossed out", "digits")
    assert explained(text, 0, 1) == "seen as cars, no number, crossed out"
    assert explained(text, 1, 0) == "seen as digits, 30, not crossed out"


@pytest.mark.parametrize(("group", "remark"), [("Learned 1", " (learned attributes)"), ("unlearned 1", "")])
def test_one_learned_group_marks_the_explanation_until_it_is_renamed(explained, group, remark):
    assert explained(SIGNS.format(group, "digits"), 0, 0) == f"seen as digits, 30{remark}"
