import csv
import json
import re
import subprocess

import numpy as np
import pytest
from c_driver import WARNINGS
from PIL import Image
from toy_logs import messages

from plausi.export._knowledge.sheet import read_knowledge
from plausi.monitor import Monitor, attach

QUICK = "--score", "distance"
NAMES = ["rote Scheibe ä", "赤い輪", "красная полоса", "синий диск", "حلقة", "grüner Balken 🚦"]


@pytest.fixture(scope="module")
def data(toy, tmp_path_factory):
    return toy.save(tmp_path_factory.mktemp("data") / "data.npz", 270)


@pytest.fixture(scope="module")
def named(toy, tmp_path_factory):
    """Its labels are names, whose sorted order is not the model's."""
    labels = np.array(toy.NAMES)[toy.images(270)[1]]
    return toy.save(tmp_path_factory.mktemp("named") / "named.npz", 270, labels=labels)


@pytest.fixture(scope="module")
def manifest(toy, tmp_path_factory):
    """A folder of images, and the rows of a manifest for it."""
    folder, rows = tmp_path_factory.mktemp("images"), [["path", "label", "track"]]
    for number, (image, label, track) in enumerate(zip(*toy.images(108), strict=True)):
        Image.fromarray(image).save(folder / f"{number}.png")
        rows.append([f"{number}.png", toy.NAMES[label], f"sign {track}"])
    return folder, rows


def written(path, text):
    path.write_bytes(text.encode())
    return path


def rows_of(path):
    return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_check_fails_on_errors_only(plausi, toy, tmp_path):
    twins = written(tmp_path / "k.csv", "class,name,colour\n0,a,red\n1,b,red\n2,c,blue\n")
    outcome = plausi("knowledge", "check", twins)
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "3 classes: 0 errors, 1 warning, 1 note")
    gap = written(tmp_path / "k.csv", "class,name,colour\n0,a,red\n1,b,\n")
    outcome = plausi("knowledge", "check", gap, toy.model, tmp_path / "never opened.npz")
    assert (outcome.status, "the model is not tried" in outcome.err) == (1, True)
    assert outcome.out.startswith(f"error: {gap}, row 3: 'colour' is empty")


def test_check_counts_the_classifiers_real_confusions(plausi, toy, data, tmp_path):
    lines = (f"{row},{name},{name.split()[0]}\n" for row, name in enumerate(toy.NAMES))
    colours = written(tmp_path / "k.csv", "class,name,colour\n" + "".join(lines))
    report = json.loads(plausi("knowledge", "check", colours, toy.model, data, "--json").out)
    images, labels, _ = toy.images(270)
    with attach(toy.model, toy.monitor) as classifier:
        pairs = list(zip(labels.tolist(), (verdict.class_id for verdict in classifier.batch(images)), strict=True))
    errors = {pair: pairs.count(pair) for pair in pairs if pair[0] != pair[1]}
    assert {(error["true_id"], error["class_id"]): error["count"] for error in report["confusions"]} == errors
    hidden = sorted(sorted((a + 2, b + 2)) for a, b in errors if toy.NAMES[a].split()[0] == toy.NAMES[b].split()[0])
    assert sorted(finding["rows"] for finding in report["findings"] if finding["kind"] == "confused") == hidden
    assert [5, 6] in hidden


def test_check_tells_a_readable_attribute_from_one_that_is_not(plausi, toy, tmp_path):
    images, labels, _ = toy.images(540)
    blue = np.flatnonzero(np.isin(labels, (3, 4)))
    images[blue] = [toy.draw("blue disc", np.random.default_rng(row)) for row in blue]
    arguments = "knowledge", "check", toy.knowledge, toy.model, toy.save(tmp_path / "d.npz", 540, images=images)
    report = json.loads(plausi(*arguments, "--json").out)
    colour, shape = report["attributes"]
    assert colour["ridge"] > 0.98 > 0.9 > shape["ridge"]
    assert colour["images"] == sum(value["images"] for value in colour["values"]) < 540 / 2
    poor = [finding["rows"] for finding in report["findings"] if finding["kind"] == "poorly_read"]
    assert [3, 6] in poor
    assert [2, 3, 4] not in poor
    printed = plausi(*arguments).out
    assert f"  shape   {shape['ridge']:6.1%}" in printed
    assert "blue ring taken for blue disc: told apart by shape" in printed


def test_learn_finds_each_names_output_and_the_colour_families(plausi, toy, named, tmp_path):
    assert plausi("knowledge", "learn", toy.model, named, "-o", tmp_path / "k.csv").status == 0
    learned = read_knowledge(tmp_path / "k.csv")
    assert (learned.ids, learned.names) == (tuple(range(6)), tuple(toy.NAMES))
    family = [choices[0] for choices in learned.choices]
    assert family[0] == family[1] == family[2] != family[3] == family[4]
    assert "0 errors, 0 warnings" in plausi("knowledge", "check", tmp_path / "k.csv").out


def test_an_export_without_knowledge_is_an_export_with_the_learned_file(plausi, toy, named, tmp_path):
    flags = *QUICK, "--calibration", toy.save(tmp_path / "other.npz", 90, seed=1)
    plausi("knowledge", "learn", toy.model, named, "-o", tmp_path / "k.csv")
    assert plausi("export", toy.model, named, *flags, "-k", tmp_path / "k.csv", "-o", tmp_path / "a").status == 0
    assert plausi("export", toy.model, named, *flags, "-o", tmp_path / "b").status == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with attach(toy.model, tmp_path / "b") as classifier:
        explanation = classifier(toy.draw("green bar", np.random.default_rng(0))).explain()
    assert explanation.startswith("green bar ")
    assert " (learned attributes)" in explanation


@pytest.mark.parametrize(
    ("labels", "ids", "names"),
    [
        ([10, 20, 30, 40, 50, 60], (10, 20, 30, 40, 50, 60), ("class 10", "class 60")),
        ([0, 1, 2, 3, 4, -1], tuple(range(6)), ("class 0", "class 5")),
        (["f", "e", "d", "c", "b", "unknown"], tuple(range(6)), ("f", "unknown")),
        (["f", "e", "d", "c", "b", "-1"], tuple(range(6)), ("f", "class 5")),
    ],
)
def test_the_classes_come_from_the_labels(plausi, toy, tmp_path, labels, ids, names):
    data = toy.save(tmp_path / "d.npz", 108, labels=np.array(labels)[toy.images(108)[1]])
    assert plausi("knowledge", "learn", toy.model, data, "-o", tmp_path / "k.csv").status == 0
    learned = read_knowledge(tmp_path / "k.csv")
    assert (learned.ids, (learned.names[0], learned.names[-1])) == (ids, names)


def test_a_manifest_can_name_its_numbered_classes(plausi, toy, manifest, tmp_path):
    folder, rows = manifest
    text = "path,class id,class name\n" + "".join(f"{p},{toy.NAMES.index(n)},{n}\n" for p, n, _ in rows[1:])
    plausi("knowledge", "learn", toy.model, written(folder / "both.csv", text), "-o", tmp_path / "k.csv")
    assert read_knowledge(tmp_path / "k.csv").names == tuple(toy.NAMES)
    outcome = plausi("run", toy.model, toy.monitor, written(folder / "both.csv", text + "0.png,0,other\n"))
    assert (outcome.status, "row 110: class 0 is called 'other' here" in outcome.err) == (2, True)


def test_learn_completes_a_part_and_keeps_what_was_written(plausi, toy, named, tmp_path):
    text = "class;name;colour;note\n4;blue ring;blue;\n0;red disc;red;mine\n1;red ring;red;\n2;red bar;;check\n"
    part = written(tmp_path / "part.csv", text)
    outcome = plausi("knowledge", "learn", toy.model, named, "-k", part, "-o", tmp_path / "k.csv")
    assert (outcome.status, "filled 3 empty cells" in outcome.err) == (0, True)
    header, *rows = rows_of(tmp_path / "k.csv")
    assert header == ["class", "name", "colour", "learned 1", "note"]
    assert [row[1] for row in rows] == toy.NAMES
    assert [rows[row][2] for row in (0, 1, 4)] == ["red", "red", "blue"]
    note = "filled in by plausi: colour"
    assert [row[4] for row in rows] == ["mine", "", f"check; {note}", note, "", note]
    assert len(set(read_knowledge(tmp_path / "k.csv").choices)) == 6


@pytest.mark.parametrize(
    ("labels", "part", "cause"),
    [
        (None, None, "has no labels"),
        (np.full(54, -1), None, "no image of a known class"),
        (np.arange(54) % 7, None, "the model has 6 classes and .* has 7"),
        (np.array(["a", "b"] * 27), None, "has 2 .*add the others"),
        (np.arange(54) % 6 - 2, None, "labels from -2 to 3"),
        (np.arange(54) // 3 % 6, "class,name\n0,a\n0,b\n", "row 3: class 0 is also on row 2"),
        (np.arange(54) // 3 % 6, "class,name\n9,a\n", "do not show which"),
    ],
)
def test_learn_refuses_what_it_cannot_match_and_writes_nothing(plausi, toy, tmp_path, labels, part, cause):
    flags = ("-k", written(tmp_path / "part.csv", part)) if part else ()
    data = toy.save(tmp_path / "d.npz", 54, labels=labels)
    outcome = plausi("knowledge", "learn", toy.model, data, *flags, "-o", tmp_path / "k.csv")
    assert (outcome.status, outcome.out, (tmp_path / "k.csv").exists()) == (2, "", False)
    assert re.search(cause, outcome.err.splitlines()[-1])


def test_bad_usage_is_refused(plausi, toy, data, tmp_path):
    assert "MODEL needs DATA" in plausi("knowledge", "check", toy.knowledge, toy.model).err
    assert "has 6 classes and the knowledge base has 43" in plausi("knowledge", "check", "gtsrb", toy.model, data).err
    part = written(tmp_path / "k.csv", "class,name\n0,mine\n")
    assert plausi("knowledge", "learn", toy.model, data, "-k", part, "-o", part).status == 2
    assert part.read_text() == "class,name\n0,mine\n"


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def shouted(rows):
    """Some rows only, since a value is shown in its commonest spelling. A path and a name are taken as typed."""
    header, *body = rows
    for number in range(0, len(body), 4):
        cells = zip(header, body[number], strict=True)
        body[number] = [cell if column in ("path", "name") else cell.upper() for column, cell in cells]
    return [[column.upper() for column in header], *body]


SAVED = {
    "semicolons": lambda rows: joined(rows, ";"),
    "byte-order mark": lambda rows: "\ufeff" + joined(rows),
    "Windows line ends": lambda rows: joined(rows, end="\r\n"),
    "other case": lambda rows: joined(shouted(rows)),
    "stray spaces": lambda rows: joined([[f" {cell}\u00a0 " for cell in row] for row in rows]),
    "empty rows": lambda rows: joined(rows, end="\n\n,,\n"),
    "a title": lambda rows: "Our signs, by class and path\n" + joined(rows),
    "reordered": lambda rows: joined([rows[0], *rows[:0:-1]]),
}


def test_however_both_files_are_saved_the_monitor_has_the_same_bytes(plausi, toy, manifest, tmp_path):
    folder, rows = manifest

    def exported(save):
        data = written(folder / "m.csv", save(rows))
        knowledge = written(tmp_path / "k.csv", save(rows_of(toy.knowledge)))
        flags = *QUICK, "--scale", "0-1", "--channels", "rgb", "--resize", "linear"
        assert plausi("export", toy.model, data, "-k", knowledge, *flags, "-o", tmp_path / "m").status == 0
        return (tmp_path / "m").read_bytes()

    plain = exported(joined)
    assert [way for way, save in SAVED.items() if exported(save) != plain] == []


@pytest.mark.parametrize("cell", ["NaN", "NA", "#N/A", "#DIV/0!"])
def test_a_placeholder_is_not_taken_for_a_track(plausi, toy, manifest, cell):
    path = written(manifest[0] / "gap.csv", f"path,track\n0.png,1\n1.png,{cell}\n")
    outcome = plausi("run", toy.model, toy.monitor, path)
    assert (outcome.status, f"row 3: 'track' is '{cell}'" in outcome.err) == (2, True)


def test_names_in_any_script_reach_verdicts_the_log_the_report_and_c(plausi, toy, tmp_path):
    data = toy.save(tmp_path / "d.npz", 270, labels=np.array(NAMES)[toy.images(270)[1]])
    knowledge, monitor = tmp_path / "k.csv", tmp_path / "m.plausi"
    assert plausi("knowledge", "learn", toy.model, data, "-o", knowledge).status == 0
    assert knowledge.read_bytes().startswith(b"\xef\xbb\xbf")
    assert plausi("export", toy.model, data, "-k", knowledge, *QUICK, "-o", monitor).status == 0
    assert Monitor.load(monitor)._contents.knowledge == read_knowledge(knowledge)

    lines = plausi("run", toy.model, monitor, data, "--json", "--log", tmp_path / "log").out.splitlines()
    verdicts = list(map(json.loads, lines))
    assert {verdict["class_id"]: verdict["label"] for verdict in verdicts} == dict(enumerate(NAMES))
    assert {verdict["attributes"]["learned 2"] for verdict in verdicts} <= {f"like {name}" for name in NAMES}
    logged = messages(tmp_path / "log")["verdict"]
    assert [record["label"] for record in logged] == [verdict["label"] for verdict in verdicts]

    assert plausi("review", tmp_path / "log", "-o", tmp_path / "report.html").status == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = json.dumps(json.loads(re.search(r'id="data">(.*?)</script>', page)[1]), ensure_ascii=False)
    rejected = {verdict["label"] for verdict in verdicts if not verdict["accepted"]}
    assert {name for name in rejected if name in shown or name in page} == rejected != set()

    assert plausi("export-c", monitor, "-o", tmp_path / "c").status == 0
    subprocess.run(["cc", "-std=c99", *WARNINGS, *tmp_path.glob("c/*.c"), "-lm", "-o", tmp_path / "ex"], check=True)
    line = subprocess.check_output([tmp_path / "ex"], encoding="utf-8").splitlines()[-1]
    assert re.search(rf"\): ({'|'.join(NAMES)}) \w+ed: seen as .* \(learned attributes\)", line)
