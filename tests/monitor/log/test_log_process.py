"""The log in a process that takes signals, forks, and forgets to close."""

import gc
import multiprocessing
import os
import signal
import threading

import pytest
from toy_logs import good, messages, monitor

from plausi.monitor import attach

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_child(work):
    """The exit code, or None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    code = child.exitcode
    child.kill()
    child.join()
    return code


def cameras_by_run(folder):
    runs = {}
    for path in list(folder.iterdir()):
        (own := folder / path.stem).mkdir()
        path.rename(own / path.name)
        found = messages(own)
        assert found["end"] == [
            {"next_sequence": len(found["verdict"]), "next_frame": len(found["frame"]), "last": True}
        ]
        runs[found["start"][0]["run"]] = [record["camera"] for record in found["verdict"]]
    return sorted(runs.values())


def test_a_signal_handler_may_close_in_the_middle_of_a_frame(toy, tmp_path):
    crop = good()[0]

    def work():
        classifier = attach(toy.model, monitor(), log=tmp_path)
        signal.signal(signal.SIGTERM, lambda *_: (classifier.close(), os._exit(7)))
        classifier.batch([crop] * 5, camera="front")
        classifier._session.backend.run = lambda: signal.raise_signal(signal.SIGTERM)
        classifier(crop)

    assert in_child(work) == 7
    assert cameras_by_run(tmp_path) == [["front"] * 5]


def test_the_frame_that_a_closing_handler_interrupts_is_a_fault_and_counts_as_dropped(toy, tmp_path):
    crop = good()[0]

    def work():
        classifier = attach(toy.model, monitor(), log=tmp_path)
        run = classifier._session.backend.run
        signal.signal(signal.SIGTERM, lambda *_: classifier.close())
        classifier._session.backend.run = lambda: (signal.raise_signal(signal.SIGTERM), run())
        assert (classifier(crop).reason, classifier.health.dropped) == ("fault", 1)

    assert in_child(work) == 0


def test_close_finishes_the_log_while_another_thread_hangs_in_the_model(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("plausi.monitor._pipeline._CLOSE_TIMEOUT", 0.01)
    classifier, hanging, freed = attach(toy.model, monitor(), log=tmp_path), threading.Event(), threading.Event()
    classifier(good()[0], camera="front")
    classifier._session.backend.run = lambda: (hanging.set(), freed.wait(30))
    thread = threading.Thread(target=classifier, args=(good()[0],))
    thread.start()
    hanging.wait(30)
    classifier.close()
    assert thread.is_alive()
    assert cameras_by_run(tmp_path) == [["front"]]
    freed.set()
    thread.join()


def test_a_forked_child_logs_a_run_of_its_own(toy, tmp_path):
    crop = good()[0]
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        classifier.batch([crop] * 3, camera="parent")
        assert in_child(lambda: classifier.batch([crop] * 1000, camera="child")) == 0
        assert in_child(classifier.close) == 0
        classifier(crop, camera="parent")
    assert cameras_by_run(tmp_path) == [["child"] * 1000, ["parent"] * 4]


def test_a_discarded_classifier_ends_its_thread_and_its_file(toy, tmp_path):
    crop, before = good()[0], set(threading.enumerate())
    attach(toy.model, monitor(), log=tmp_path)(crop, camera="front")
    gc.collect()
    assert set(threading.enumerate()) <= before
    assert cameras_by_run(tmp_path) == [["front"]]
