import numpy as np
import pytest

from plausi.export._knowledge.sheet import problems, read_knowledge, read_sheet
from plausi.monitor._format.errors import InputError
from plausi.monitor._format.knowledge import Knowledge

CLEAN = "class,name,colour,number\n3,Straße,grün,30\n7,止まれ,red,none\n2147483647,twin,grün,30\n"
EXPECTED = Knowledge(
    ids=(3, 7, 2**31 - 1),
    names=("Straße", "止まれ", "twin"),
    groups=("colour", "number"),
    values=(("grün", "red"), ("30", "none")),
    choices=((0, 0), (1, 1), (0, 0)),
)


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "k.csv").write_text(text, encoding="utf-8")
        return tmp_path / "k.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "class,name,colour,number\n2147483647,twin, GRU\u0308N,30.0\n07,止まれ,red,none\n3.0,Straße,grün,30\n",
        "Signs\nName;Colour;ClassId;Notes;NUMBER\nStraße;grün;3;;30,0\n止まれ;red;7;new;none\ntwin;grün;2147483647;;30",
    ],
)
def test_order_and_spelling_do_not_change_the_knowledge(write, text):
    assert read_knowledge(write(text)) == EXPECTED


def test_a_value_takes_its_commonest_spelling(write):
    assert read_knowledge(write("class,name,c\n0,a,RED\n1,b,red\n2,c,red\n")).values == (("red",),)


def test_prototypes_are_one_hot_in_each_group():
    assert EXPECTED.offsets == (0, 2, 4)
    assert EXPECTED.prototypes().dtype == np.float32
    assert EXPECTED.prototypes().tolist() == [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]]


def test_gtsrb_is_bundled_and_not_hidden_by_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gtsrb").mkdir()
    knowledge = read_knowledge("gtsrb")
    assert knowledge.names[14] == "stop"
    assert np.unique(knowledge.prototypes(), axis=0).shape == (43, 49)
    with pytest.raises(InputError, match=r"no knowledge base gtsbr: .*\(coco, gtsrb\)"):
        read_knowledge("gtsbr")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "8,x,,30", "row 5: 'colour' is empty"),
        (CLEAN + "8,,red,30", "row 5: the name is empty"),
        (CLEAN + "8,x\x1b,red,30", "row 5: the name holds a control character"),
        (CLEAN + "3.0,x,red,30", "row 5: class 3 is also on row 2"),
        (CLEAN + "8,STRASSE,red,30", "row 5: the name 'STRASSE' is also on row 2"),
        (CLEAN + "-1,x,red,30", "row 5: the class is '-1'"),
        (CLEAN + "2147483648,x,red,30", "row 5: the class is '2147483648'"),
        (CLEAN + "1.5,x,red,30", "row 5: the class is '1.5'"),
        ("class,name,colour\n0,a,red", "fewer than two classes"),
        ("name,colour\na,red", "no header row with 'class' and 'name'"),
    ],
)
def test_a_mistake_is_refused_with_its_row(write, text, message):
    with pytest.raises(InputError, match=message):
        read_knowledge(write(text))


def test_every_problem_can_be_listed(write):
    found = list(problems(read_sheet(write(CLEAN + "3,x,,30\ny,twin,red,30"))))
    assert [problem.split(", ")[1][:5] for problem in found] == ["row 5", "row 5", "row 6", "row 6"]


def test_the_limits_hold_exactly(write):
    full = "class,name,g\n" + "".join(f"{i},n{i},v{i}\n" for i in range(4096))
    assert read_knowledge(write(full)).offsets == (0, 4096)
    classes, values = problems(read_sheet(write(full + "4096,last,new")))
    assert "row 4098: the limit is 4096 classes" in classes
    assert "row 4098: the limit of 4096 attribute values" in values
