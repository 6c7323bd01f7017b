import pytest

from plausi.bench._evaluation.requirements import gather, parse
from plausi.monitor import InputError


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("false_rejects<=0.05", ("false_rejects", 0.05, ())),
        (" False-Rejects ≤ 5 % ", ("false_rejects", 0.05, ())),
        ("errors accepted <= 0,5%", ("errors_accepted", 0.005, ())),
        ("risk [ weather = light rain ] <= 1e-3", ("risk", 0.001, (("weather", "light rain"),))),
        ("rejects[stop]<=.2", ("rejects", 0.2, (("class", "stop"),))),
        ("rejects[class=a<=b [30]]<=1", ("rejects", 1, (("class", "a<=b [30]"),))),
        ("risk[left,red]<=1%", ("risk", 0.01, (("class", "left,red"),))),
        ("risk[left,red, time = night]<=1%", ("risk", 0.01, (("class", "left,red"), ("time", "night")))),
        ("auroc>=0.99", ("auroc", 0.99, ())),
        ("missed_area<=1.5", ("missed_area", 1.5, ())),
    ],
)
def test_a_requirement_is_read_as_people_type_it(text, meaning):
    assert parse(text)[1:] == meaning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("false_reject<=0.05", "did you mean 'false_rejects'"),
        ("speed<=0.05", "use one of 'errors_accepted'"),
        ("false_rejects", "write NAME<=VALUE"),
        ("false_rejects<0.05", "write NAME<=VALUE"),
        ("false_rejects=0.05", "write NAME<=VALUE"),
        ("risk<=0.1, rejects<=0.2", "write NAME<=VALUE"),
        ("false_rejects>=0.05", "lower false_rejects is better"),
        ("auroc<=0.9", "higher auroc is better"),
        ("false_rejects<=5", "write 5% as 0.05"),
        ("false_rejects<=nan", "no limit"),
        ("false_rejects<=-0.1", "no limit"),
        ("false_rejects<=", "no limit"),
        ("lost_correct[stop]<=0.1", "remove the brackets"),
        ("lost_correct<=0.1", "give one with --against"),
        ("risk" + " " * 2000 + "<=0.1", "one short line"),
        (0.05, "one short line"),
    ],
)
def test_a_misspelt_requirement_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        gather([text], [], compared=False)


def test_a_file_may_have_comments_and_windows_line_ends(tmp_path):
    path = tmp_path / "limits.txt"
    path.write_bytes("\ufeff# limits\r\n\r\n  risk <= 1%  # see [3]\r\nrejects[camera=no #2]<=0.5\r\n".encode())
    found = gather(["auroc>=0.9"], [path], compared=False)
    assert [r.text for r in found] == ["risk <= 1%", "rejects[camera=no #2]<=0.5", "auroc>=0.9"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# nothing\n", "holds no requirement"),
        (b"risk<=1%\nrisc<=1%", "line 2: .* did you mean 'risk'"),
        ("risk<=1%".encode("utf-16"), "not UTF-8"),
        (b"\n" * 20_000, "over 10,000 lines"),
    ],
    ids=["empty", "misspelt", "utf-16", "long"],
)
def test_a_bad_file_never_opens_the_gate(tmp_path, content, cause):
    (tmp_path / "limits.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        gather([], [tmp_path / "limits.txt"], compared=False)
