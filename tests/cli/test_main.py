"""How any command ends."""

import signal
import subprocess
import sys

import pytest

from plausi.monitor._format.files import replacing

COMMAND = [sys.executable, "-m", "plausi.cli"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["judge"], "invalid choice"),
        (["run", "m.onnx"], "MONITOR"),
        (["inspect", "absent.onnx"], "absent.onnx"),
        (["inspect", "m.onnx", "--js"], "--js"),
    ],
)
def test_bad_usage_is_one_line(plausi, arguments, cause):
    outcome = plausi(*arguments)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err


def test_a_missing_extra_is_named(toy):
    code = "import sys; sys.modules['onnx'] = None; from plausi.cli._main import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "inspect", toy.model], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("needs onnx: run pip install '.[export]' in plausi's folder\n")


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_a_closed_pipe_and_ctrl_c_end_quietly_with_a_whole_log(plausi, toy, tmp_path, ending):
    frames = toy.save(tmp_path / "frames.npz", 900)  # their verdicts overfill a pipe
    command = [*COMMAND, "run", toy.model, toy.monitor, frames, "--json", "--log", tmp_path / "log"]

    def interruptible():  # a shell starts its background jobs deaf to Ctrl-C
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=interruptible) as child:
        child.stdout.readline()
        if ending == signal.SIGINT:
            child.send_signal(ending)
            child.stdout.read()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 128 + ending)
    assert plausi("review", tmp_path / "log", "-o", tmp_path / "report.html").status == 0


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    def interrupted():
        with replacing(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "old")]
