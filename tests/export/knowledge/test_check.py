import pytest

from plausi.export._knowledge.check import check_sheet, listed
from plausi.export._knowledge.sheet import read_knowledge, read_sheet


@pytest.fixture
def check(tmp_path):
    def check(text, kind):
        """The level, rows and text of each finding of that kind."""
        check.path.write_text(text, encoding="utf-8")
        found = (finding for finding in check_sheet(read_sheet(check.path)) if finding.kind == kind)
        return [(finding.level, finding.rows, finding.message.partition(": ")[2]) for finding in found]

    check.path = tmp_path / "k.csv"
    return check


def colours(*cells):
    return "class,name,colour\n" + "".join(f"{row},thing {row},{cell}\n" for row, cell in enumerate(cells))


def test_every_error_has_the_row_that_a_spreadsheet_shows(check):
    found = check("Signs\n\nclass;name;shape\n0;stop;round\n\n0;yield;\n2;STOP;#REF!\n", "unusable")
    assert [(level, rows, text.partition(";")[0]) for level, rows, text in found] == [
        ("error", (6,), "class 0 is also on row 4"),
        ("error", (6,), "'shape' is empty"),
        ("error", (7,), "the name 'STOP' is also on row 4"),
        ("error", (7,), "'shape' is #REF!"),
    ]


def test_twins_and_classes_that_one_group_parts_are_listed(check):
    text = "class,name,shape,colour\n0,a,round,red\n1,b,Round,RED\n2,c,square,blue\n3,d,square,green\n4,e,star,white\n"
    assert [found[:2] for found in check(text, "identical")] == [("warning", (2, 3))]
    assert check(text, "one_group") == [("note", (4, 5), "'c' and 'd' differ only in 'colour'")]


def test_two_empty_cells_do_not_make_twins(check):
    assert check(colours("", "", "red"), "identical") == []


@pytest.mark.parametrize(
    ("usual", "slip"),
    [
        ("yellow", "yelow"),
        ("yellow", "yellwo"),
        ("yellow", "yellow."),
        ("grey", "gray"),
        ("red", "rde"),
        ("grün", "grun"),
        ("dark red", "dark-red"),
        ("красный", "красны"),
    ],
)
def test_a_slip_of_the_hand_is_found_on_the_rarer_spellings_row(check, usual, slip):
    assert check(colours(usual, slip, usual), "spelling") == [
        ("warning", (3,), f"in 'colour', the value {slip!r} is nearly {usual!r} of rows 2 and 4")
    ]


@pytest.mark.parametrize(
    "pair",
    [("limit 30", "limit 80"), ("type a", "type b"), ("car", "cat"), ("left", "right"), ("左折禁止", "右折禁止")],
)
def test_different_words_are_not_taken_for_slips(check, pair):
    assert check(colours(*pair), "spelling") == []


@pytest.mark.parametrize("cells", [("dark red", "Dark_Red"), ("Dark_Red", "dark red")])
def test_a_note_names_the_spelling_that_is_really_used(check, cells):
    [(level, _, text)] = check(colours(*cells), "spelling")
    assert (level, "'Dark_Red' is read as 'dark red'" in text) == ("note", True)
    assert read_knowledge(check.path).values == (("dark red",),)


def test_similar_names_are_found_but_not_similar_learned_values(check):
    text = "class,name,learned 1\n0,ahead only,like ahead only\n1,ahed only,like ahed only\n"
    [(level, _, text)] = check(text, "spelling")
    assert (level, text.startswith("the name")) == ("warning", True)


def test_a_group_with_one_value_is_pointed_out(check):
    assert check(colours("red", "Red"), "constant") == [("warning", (2, 3), "'colour' is 'red' for every class")]
    assert check(colours("red", "blue"), "constant") == []


def test_a_value_that_explanations_would_leave_out_is_pointed_out(check):
    [(level, rows, text)] = check("class,name,Striped\n0,horse,plain\n1,zebra,Striped\n", "unspoken")
    assert (level, rows, text.endswith("write 'yes'")) == ("warning", (3,), True)


def test_the_bundled_knowledge_base_has_only_notes():
    assert {(finding.level, finding.kind) for finding in check_sheet(read_sheet("gtsrb"))} == {("note", "one_group")}


def test_a_long_list_is_cut_short():
    assert [listed([1]), listed([1, 2, 3])] == ["1", "1, 2 and 3"]
    assert listed(range(1, 1026)).endswith("19, 20 and 1,005 more")
