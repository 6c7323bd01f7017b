"""A report's tables as cells of text. The terminal and the page show the same ones."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._crops.tracks import OUTCOMES
from .against import CHANGES
from .examples import short_source
from .gate import percent
from .judged import MONITOR, TITLES, Report
from .measures import MEASURES
from .slices import SLICED

_WORST_CLASSES = 8
_LISTED = 10  # classes or crops that got worse
_SCORE_COLUMNS = ("AUROC", "missed area", "wrong accepted", "correct rejected")


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: str = ""


def figure(estimate: dict[str, Any], digits: int, scale: float = 1, unit: str = "") -> str:
    if estimate["value"] is None:
        return "-"
    value, *bounds = (f"{scale * number:.{digits}f}" for number in (estimate["value"], *(estimate["interval"] or ())))
    return value + unit + (f" ({'-'.join(bounds)})" if bounds else "")


def _share(estimate: dict[str, Any]) -> str:
    return "-" if estimate["value"] is None else f"{estimate['count']:,} = {figure(estimate, 1, 100, '%')}"


def _cells(of: Report) -> list[str]:
    shares = [_share(of[name]) for name in ("wrong_accepted", "correct_rejected")]
    return [figure(of["auroc"], 4), figure(of["missed_area"], 2), *shares]


def _counted(of: Report) -> str:
    return f"{of['count']:,} of {of['of']:,} = {percent(of['share'])}" if of["of"] else "-"


def _bounded(of: Report) -> tuple[str, str]:
    return _counted(of), percent(of["bound"])


def measures(report: Report) -> Table:
    track = report["words"]["track"]
    rows = [
        (name, _counted(of), f"{of['tracks']:,}", percent(of["by_track"]), percent(of["bound"]))
        for name, of in report["measures"].items()
    ]
    return Table("What a requirement can limit", ("", "counted", f"{track}s", f"by {track}", "95% bound"), rows)


def worst(report: Report, most: int | None = None) -> Iterator[Table]:
    """With at most so many slices for each measure."""

    def row(entry: Report) -> tuple[str, ...]:
        about, usual = MEASURES[entry["measure"]], report["measures"][entry["measure"]]["share"]
        cells = f"{entry['column']}={entry['value']}", f"{about.whole} {about.event}", _counted(entry), percent(usual)
        return *cells, "yes" if entry["certain"] else "unsure"

    if entries := [e for name in SLICED for e in [e for e in report["worst"] if e["measure"] == name][:most]]:
        header = "", "", "here", "overall", "beyond chance"
        yield Table("The worst classes and slices", header, [*map(row, entries)])


def slices(report: Report, column: str) -> Table:
    rows = [
        (row["value"], f"{row['frames']:,}", *(cell for name in SLICED for cell in _bounded(row[name])))
        for row in report["slices"][column]
    ]
    bound = f"bound by {report['words']['track']}"
    header = "", report["words"]["items"], "errors accepted", bound, "correct rejected", bound
    return Table(f"By {column}", header, rows)


def baselines(report: Report) -> Iterator[Table]:
    titles = {"overall": f"All {report['words']['items']}"}
    if report["known"]:
        titles |= {"known": "Known classes", "unknown": "Unknown objects, against the correct predictions"}
    for key, title in titles.items():
        section = report[key]
        rows = [(TITLES.get(name, name), *_cells(of)) for name, of in section["scores"].items()]
        counts = f"{section['correct']:,} correct and {section['wrong']:,} wrong predictions"
        yield Table(f"{title}: {counts}", ("", *_SCORE_COLUMNS), rows)


def legend(report: Report) -> str:
    resampling, words = report["resampling"], report["words"]
    reference = TITLES.get(words["reference"], words["reference"])
    fixed = " The attribute check has no threshold to set." if "attributes" in report["thresholds"] else ""
    return (
        f"Missed area is (1 - AUROC) / (1 - AUROC of {reference}): below 1 beats {reference}. Each baseline has the "
        f"threshold that rejects as many correct predictions as the monitor does, or fewer where scores tie.{fixed} "
        f"In brackets: {resampling['confidence']:.0%} intervals from {resampling['resamples']:,} paired resamples of "
        f"the {words['track']}s."
    )


def risks_and_costs(report: Report) -> Iterator[Table]:
    if costs := report["cost_us"]:
        rows = [
            (TITLES[name], figure(of["aurc"], 2, 1000), figure(of["augrc"], 2, 1000), f"{costs[name]:,.1f} µs")
            for name, of in report["overall"]["scores"].items()
        ]
        title = f"Risk over coverage, and time for one crop (the classifier takes {costs['classifier']:,.0f} µs)"
        yield Table(title, ("", "AURC x 1000", "AUGRC x 1000", "time"), rows)


def classes(report: Report) -> Iterator[Table]:
    def failures(entry: Report) -> tuple[int, int]:
        ours = entry["scores"][MONITOR]
        return ours["wrong_accepted"]["count"], ours["correct_rejected"]["count"]

    failing = sorted((c for c in report["classes"] if c["frames"] and any(failures(c))), key=failures, reverse=True)
    if failing:
        rows = [(c["label"], f"{c['frames']:,}", *_cells(c["scores"][MONITOR])) for c in failing[:_WORST_CLASSES]]
        header = "", report["words"]["items"], *_SCORE_COLUMNS
        yield Table("The classes where the monitor fails most (--by class shows all)", header, rows)


def _tracks(title: str, tracks: Report) -> Table:
    def row(outcome: str) -> tuple[str, ...]:
        count, median, most = tracks[outcome].values()
        crops = f"median {median:g}, at most {most:,}" if count else "-"
        return outcome.replace("_", " "), f"{count:,}", f"{count / tracks['signs']:.1%}", crops

    first = tracks["first_accepted_frame"]
    return Table(
        f"{title}, after the last crop of each of {tracks['signs']:,} tracks",
        ("", "tracks", "", "crops taken"),
        [*map(row, OUTCOMES)],
        f"A wrong class was confirmed at some time for {tracks['ever_confirmed_wrong']:,}. "
        f"The first accepted crop is right for {first['right']:,} and wrong for {first['wrong']:,}.",
    )


def tracks(report: Report) -> Iterator[Table]:
    if followed := report["tracks"]:
        yield _tracks("Objects", followed)
        if followed["unknown"] and followed["unknown"]["signs"] < followed["signs"]:
            yield _tracks("The unknown objects among them", followed["unknown"])


def degraded(report: Report) -> Iterator[Table]:
    def row(kind: str, overall: Report) -> tuple[str, ...]:
        ours, theirs = (overall["scores"][name] for name in (MONITOR, report["words"]["reference"]))
        passed = theirs["wrong_accepted"]["count"]
        return kind, f"{overall['wrong']:,}", *_cells(ours), "-" if passed is None else f"{passed:,}"

    if kinds := report["degraded"]:
        header = "", "wrong", *_SCORE_COLUMNS, "softmax accepts"
        yield Table("The monitor on degraded images", header, [row(kind, of["overall"]) for kind, of in kinds.items()])
    if tracked := {kind: of["tracks"] for kind, of in kinds.items() if of["tracks"]}:
        rows = [(kind, *(f"{of[outcome]['count']:,}" for outcome in OUTCOMES)) for kind, of in tracked.items()]
        yield Table("Degraded tracks", ("", *(outcome.replace("_", " ") for outcome in OUTCOMES)), rows)


def _more(count: int) -> str:
    return f"And {count - _LISTED:,} more: see the JSON." if count > _LISTED else ""


def against(report: Report) -> Iterator[Table]:
    def moved(of: Report) -> str:
        return f"{of['before']:,} -> {of['after']:,}" + (", beyond chance" if of["significant"] else "")

    if not (earlier := report["against"]):
        return
    track, tested = report["words"]["track"], report["tested"]
    other = [name for name in ("model", "monitor") if earlier[f"{name}_sha256"] != tested[name]["sha256"]]
    rows: list[Sequence[str]] = [
        (CHANGES[name].counted, moved(of), f"{of['tracks_worse']:,}", f"{of['tracks_better']:,}")
        for name, of in earlier["changes"].items()
    ]
    kind = f"another {' and '.join(other)}" if other else "the same model and monitor"
    yield Table(f"Against {earlier['file']}: {kind}", ("", "", f"{track}s worse", f"{track}s better"), rows)
    if worse := earlier["classes"]:
        rows = [(c["label"], moved(c["added_errors"]), moved(c["lost_correct"])) for c in worse[:_LISTED]]
        yield Table("Classes that got worse", ("", "wrong accepted", "correct accepted"), rows, _more(len(worse)))
    if (crops := earlier["crops"]) and crops["count"]:
        rows = [
            (short_source(c["source"], report["data"]), c["true_label"], c["label"], c["before"], c["after"])
            for c in crops["first"][:_LISTED]
        ]
        yield Table("Crops that got worse", ("", "true", "predicted", "before", "now"), rows, _more(crops["count"]))


def latency(report: Report) -> Iterator[Table]:
    if bench := report["bench"]:
        times = bench["frame_us"]
        rows = [(name, *("-" if us is None else f"{us:,.0f}" for us in row.values())) for name, row in times.items()]
        header = "", *("observed maximum" if key == "max" else key for key in times["bare"])
        footer = f"Measured on {bench['date'][:10]}, with {bench['threads']} thread(s) for the model."
        yield Table(f"Microseconds for a frame on {bench['machine']}", header, rows, footer)
