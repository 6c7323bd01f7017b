from itertools import count
from types import SimpleNamespace

from plausi.data import _messages
from plausi.data._messages import counting_down, progress, showing_progress, skip


def test_a_bar_shows_the_time_that_remains_of_all_tasks(monkeypatch):
    seconds, shown = count(step=2), []
    monkeypatch.setattr(_messages, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    monkeypatch.setattr(_messages.tqdm, "set_postfix_str", lambda _, text, refresh: shown.append(text))
    with showing_progress(True), counting_down(100):
        assert list(progress(range(10), "first", "image")) == list(range(10))
        list(progress(range(5), "between", "tap"))
        skip(50)
        list(progress(range(10), "second", "image"))
    assert (len(shown), shown[9], shown[19]) == (20, "up to 03:00 left in all", "up to 01:00 left in all")
