"""Every time here comes from a clock that moves only when the test moves it."""

from itertools import groupby

import numpy as np
import pytest

from plausi.bench._latency.timing import (
    Clock,
    fewest_samples,
    histogram,
    interleave,
    ratios,
    stream,
    summarise,
    timer_cost,
)

MS = 1_000_000


class Time:
    def __init__(self, sleep_factor=1.0):
        self.ns = 0
        self.clock = Clock(lambda: self.ns, lambda seconds: self.spend(max(round(seconds * 1e9 * sleep_factor), 1)))

    def spend(self, ns):
        self.ns += ns


def test_a_stall_shows_in_every_paced_frame_that_waited_behind_it():
    time = Time()
    costs = [2 * MS, 35 * MS, 2 * MS, 2 * MS, 2 * MS, 2 * MS, 2 * MS]
    late, done = np.array(list(stream(time.spend, iter(costs), 100, time.clock))).T / MS
    assert late.tolist() == [0, 0, 25, 17, 9, 1, 0]
    assert done.tolist() == [2, 35, 27, 19, 11, 3, 2]


def test_without_a_rate_a_stall_shows_once():
    time = Time()
    assert [done for _, done in stream(time.spend, iter([2, 35, 2]), None, time.clock)] == [2, 35, 2]


def test_a_lane_that_cannot_keep_up_falls_ever_further_behind():
    time = Time()
    done = [done / MS for _, done in stream(time.spend, iter([12 * MS] * 100), 100, time.clock)]
    assert done == list(range(12, 212, 2))


def test_waking_late_counts_and_waking_early_gains_nothing():
    late, early = Time(sleep_factor=1.1), Time(sleep_factor=0.5)
    assert next(stream(late.spend, iter([MS]), 100, late.clock)) == (MS, 2 * MS)
    assert next(stream(early.spend, iter([MS]), 100, early.clock)) == (0, MS)


@pytest.mark.parametrize("count", [1, 7, 403])
def test_lanes_time_the_same_frames_and_never_the_cold_one_after_a_switch(count):
    time, calls = Time(), []

    def lane(name):
        def run(frame):
            time.spend(frame + (1000 if calls[-1:] != [name] else 0))
            calls.append(name)

        return run

    samples = interleave({name: lane(name) for name in "abc"}, [1, 2, 3, 4, 5], count, time.clock)
    assert {name: list(times) for name, times in samples.items()} == {
        name: [1 + i % 5 for i in range(count)] for name in "abc"
    }


def test_each_lane_follows_each_other_lane():
    calls = []
    interleave({name: lambda _, name=name: calls.append(name) for name in "abc"}, [0], 400, Time().clock)
    order = "".join(name for name, _ in groupby(calls))
    assert min(order.count(pair) for pair in ("ab", "ac", "ba", "bc", "ca", "cb")) > 20


def test_the_timer_cost_is_the_gap_between_two_readings():
    assert timer_cost(Clock(iter(range(0, 10**6, 70)).__next__)) == 70


def test_percentiles_are_samples_of_the_nearest_rank():
    samples = np.random.default_rng(0).permutation(np.arange(1, 10_001)) * 1000
    assert summarise(samples) == {"count": 10_000, "p50": 5000, "p90": 9000, "p99": 9900, "p99.9": 9990, "max": 10_000}


@pytest.mark.parametrize(("name", "share", "fewest"), [("p50", 0.5, 5), ("p99", 0.99, 299), ("p99.9", 0.999, 2995)])
def test_a_percentile_is_withheld_until_a_sample_is_likely_to_lie_above_it(name, share, fewest):
    assert fewest_samples(share) == fewest
    assert share**fewest <= 0.05 < share ** (fewest - 1)
    assert summarise([1000] * (fewest - 1))[name] is None
    assert summarise([1000] * fewest)[name] == 1


def test_no_samples_give_no_figures_and_no_ratios():
    assert set(summarise([]).values()) == {0, None}
    assert ratios(summarise([3000] * 5), summarise([2000] * 50)) == {"p50": 1.5} | dict.fromkeys(
        ["p90", "p99", "p99.9"]
    )


@pytest.mark.parametrize("samples", [[0], [7] * 9, [1000] * 999 + [10**9]])
def test_the_histogram_loses_no_sample(samples):
    assert sum(histogram(samples)["counts"]) == len(samples)
