"""A report's tables as cells of text, which the page shows too, and the whole report for a terminal."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ...data._messages import one_line
from .against import CHANGES
from .examples import short_source
from .gate import FAILED, STATUSES, decision, number, percent, subject
from .judged import ACCEPTED, MONITOR, STAGES, TITLES, TRACK_OUTCOMES, Report
from .measures import CALIBRATION, MEASURES, MISSED, PHANTOMS, RANKING
from .slices import CLASS, SIZE, SLICED

_WORST_CLASSES = 8
_LISTED = 10  # classes or crops that got worse
_SCORE_COLUMNS = ("AUROC", "error ratio", "wrong accepted", "correct rejected")
_WIDTH = 110


class TextTable(NamedTuple):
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


def measures(report: Report) -> TextTable:
    track = report["words"]["track"]
    rows = [
        (name, _counted(of), f"{of['tracks']:,}", percent(of["by_track"]), percent(of["bound"]))
        for name, of in report["measures"].items()
    ]
    return TextTable("What a requirement can limit", ("", "counted", f"{track}s", f"by {track}", "95% bound"), rows)


def worst(report: Report, most: int | None = None) -> Iterator[TextTable]:
    """Lists the worst slices, at most so many for each measure."""

    def row(entry: Report) -> tuple[str, ...]:
        about, usual = MEASURES[entry["measure"]], report["measures"][entry["measure"]]["share"]
        cells = entry["slice"], f"{about.whole} {about.event}", _counted(entry), percent(usual)
        return *cells, "yes" if entry["certain"] else "unsure"

    if entries := [e for name in SLICED for e in [e for e in report["worst"] if e["measure"] == name][:most]]:
        header = "", "", "here", "overall", "beyond chance"
        yield TextTable("The worst classes and slices", header, [*map(row, entries)])


def slices(report: Report, column: str) -> TextTable:
    """Without tracks, the two kinds of column about them would repeat others."""
    track, tracked = report["words"]["track"], report["resampling"]["unit"] == "track"

    def line(name: str, items: str, tracks: str, *shares: tuple[str, str, str]) -> list[str]:
        cells = (cell for share in shares for cell in (share if tracked else share[::2]))
        return [name, items, *([tracks] if tracked else []), *cells]

    def cells(of: Report) -> tuple[str, str, str]:
        return _counted(of), percent(of["by_track"]), percent(of["bound"])

    rows = [
        line(row["value"], f"{row['frames']:,}", f"{row['tracks']:,}", *(cells(row[name]) for name in SLICED))
        for row in report["slices"][column]
    ]
    titles = ((title, f"by {track}", "bound") for title in ("errors accepted", "correct rejected"))
    return TextTable(f"By {column}", line("", report["words"]["items"], f"{track}s", *titles), rows)


def _stages(report: Report, title: str, rows: Sequence[tuple[str, Report]], footer: str = "") -> TextTable:
    """Each row has its figures in each of the STAGES. Those of the row PHANTOMS are no shares."""
    stages = STAGES if report["system"]["probability"] else STAGES[:2]

    def cells(name: str, of: Report) -> list[str]:
        write = number if of is report["system"][PHANTOMS] else percent
        shown = [f"{of[stage]['count']:,} = {write(of[stage]['share'])}" for stage in stages]
        return [name, f"{of[ACCEPTED]['of']:,}", *shown[:2], write(of[ACCEPTED]["bound"]), *shown[2:]]

    titles = [stage.replace("_", " ") for stage in stages]
    return TextTable(title, ("", "of", *titles[:2], "95% bound", *titles[2:]), [cells(*row) for row in rows], footer)


def system(report: Report, most: int | None = None) -> Iterator[TextTable]:
    """Sums up a detector's missed objects and phantoms, with at most so many classes. The worst come first."""
    if not (whole := report["system"]):
        return
    classes = sorted(whole["slices"][CLASS], key=lambda row: -row[ACCEPTED]["share"])
    rows = [("missed objects", whole[MISSED]), *((f"missed: {row['value']}", row) for row in classes[:most])]
    _, found, false = whole["overlooked"].values()
    footer = (
        f"The overlooked boxes find {found:,} of the missed objects, at {number(false / whole['frames'])} false alarms "
        "a frame. No requirement counts them as found."
    )
    rows.append(("phantoms a frame", whole[PHANTOMS]))
    yield _stages(report, "Missed objects and phantoms", rows, footer if whole["probability"] else "")


def missed(report: Report, columns: Collection[str]) -> Iterator[TextTable]:
    for column, rows in report["system"]["slices"].items() if report["system"] else ():
        if column in columns:
            yield _stages(report, f"Missed objects by {column}", [(row["value"], row) for row in rows])


def probability(report: Report) -> Iterator[TextTable]:
    scores, whole = ("confidence", "probability"), report["system"]
    if whole and (of := whole["probability"]):
        rows = [(name, *(figure(of[name][key], 3) for key in (CALIBRATION, "auroc", RANKING))) for name in scores]
        title = f"The probability: {of['right']:,} right boxes, against {of['wrong']:,} phantom, loose or duplicate"
        yield TextTable(title, ("", "calibration error", "AUROC", "error ratio"), rows)
    if followed := whole and {name: whole["tracks"][name] for name in scores if whole["tracks"][name]}:
        cells = "{start:g}", "{phantom_tracks:,} of {tracks:,}", "{phantom_boxes:,}", "{recall:.1%}", "{hota:.3f}"
        rows = [(name, *(cell.format(**of) for cell in cells)) for name, of in followed.items()]
        header = "it gets the", "starts at", "phantom tracks", "phantom boxes", "recall", "HOTA"
        footer = "The overlooked boxes come with the probability." if "probability" in followed else ""
        yield TextTable("The tracks of ByteTrack", header, rows, footer)


def baselines(report: Report) -> Iterator[TextTable]:
    titles = {"overall": f"All {report['words']['items']}"}
    if report["known"]:
        titles |= {"known": "Known classes", "unknown": "Unknown objects, against the correct predictions"}
    for key, title in titles.items():
        section = report[key]
        rows = [(TITLES.get(name, name), *_cells(of)) for name, of in section["scores"].items()]
        counts = f"{section['correct']:,} correct and {section['wrong']:,} wrong predictions"
        yield TextTable(f"{title}: {counts}", ("", *_SCORE_COLUMNS), rows)


def legend(report: Report) -> str:
    resampling, words = report["resampling"], report["words"]
    reference = TITLES.get(words["reference"], words["reference"])
    fixed = " The attribute check has no threshold to set." if "attributes" in report["thresholds"] else ""
    return (
        f"The AUROC error ratio is (1 - AUROC) / (1 - AUROC of {reference}): below 1 beats {reference}. Each baseline "
        "has the threshold that rejects as many correct predictions as the monitor does, or fewer where scores "
        f"tie.{fixed} "
        f"In brackets: {resampling['confidence']:.0%} intervals from {resampling['resamples']:,} paired resamples of "
        f"the {words['track']}s."
    )


def risks_and_costs(report: Report) -> Iterator[TextTable]:
    if costs := report["cost_us"]:
        rows = [
            (TITLES[name], figure(of["aurc"], 2, 1000), figure(of["augrc"], 2, 1000), f"{costs[name]:,.1f} µs")
            for name, of in report["overall"]["scores"].items()
        ]
        title = f"Risk over coverage, and time for one crop (the classifier takes {costs['classifier']:,.0f} µs)"
        yield TextTable(title, ("", "AURC x 1000", "AUGRC x 1000", "time"), rows)


def classes(report: Report) -> Iterator[TextTable]:
    def failures(entry: Report) -> tuple[int, int]:
        ours = entry["scores"][MONITOR]
        return ours["wrong_accepted"]["count"], ours["correct_rejected"]["count"]

    failing = sorted((c for c in report["classes"] if c["frames"] and any(failures(c))), key=failures, reverse=True)
    if failing:
        rows = [(c["label"], f"{c['frames']:,}", *_cells(c["scores"][MONITOR])) for c in failing[:_WORST_CLASSES]]
        header = "", report["words"]["items"], *_SCORE_COLUMNS
        yield TextTable("The classes where the monitor fails most (--by class shows all)", header, rows)


def _tracks(title: str, tracks: Report) -> TextTable:
    def row(outcome: str) -> tuple[str, ...]:
        count, median, most = tracks[outcome].values()
        crops = f"median {median:g}, at most {most:,}" if count else "-"
        return outcome.replace("_", " "), f"{count:,}", f"{count / tracks['signs']:.1%}", crops

    first = tracks["first_accepted_frame"]
    return TextTable(
        f"{title}, after the last crop of each of {tracks['signs']:,} tracks",
        ("", "tracks", "", "crops taken"),
        [*map(row, TRACK_OUTCOMES)],
        f"A wrong class was confirmed at some time for {tracks['ever_confirmed_wrong']:,}. "
        f"The first accepted crop is right for {first['right']:,} and wrong for {first['wrong']:,}.",
    )


def tracks(report: Report) -> Iterator[TextTable]:
    if followed := report["tracks"]:
        yield _tracks("Objects", followed)
        if followed["unknown"] and followed["unknown"]["signs"] < followed["signs"]:
            yield _tracks("The unknown objects among them", followed["unknown"])


def degraded(report: Report) -> Iterator[TextTable]:
    def row(kind: str, overall: Report) -> tuple[str, ...]:
        ours, theirs = (overall["scores"][name] for name in (MONITOR, report["words"]["reference"]))
        passed = theirs["wrong_accepted"]["count"]
        return kind, f"{overall['wrong']:,}", *_cells(ours), "-" if passed is None else f"{passed:,}"

    if kinds := report["degraded"]:
        header = "", "wrong", *_SCORE_COLUMNS, "softmax accepts"
        yield TextTable(
            "The monitor on degraded images", header, [row(kind, of["overall"]) for kind, of in kinds.items()]
        )
    if tracked := {kind: of["tracks"] for kind, of in kinds.items() if of["tracks"]}:
        rows = [(kind, *(f"{of[outcome]['count']:,}" for outcome in TRACK_OUTCOMES)) for kind, of in tracked.items()]
        yield TextTable("Degraded tracks", ("", *(outcome.replace("_", " ") for outcome in TRACK_OUTCOMES)), rows)


def _more(count: int) -> str:
    return f"And {count - _LISTED:,} more: see the JSON." if count > _LISTED else ""


def against(report: Report) -> Iterator[TextTable]:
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
    yield TextTable(f"Against {earlier['file']}: {kind}", ("", "", f"{track}s worse", f"{track}s better"), rows)
    if worse := earlier["classes"]:
        rows = [(c["label"], moved(c["added_errors"]), moved(c["lost_correct"])) for c in worse[:_LISTED]]
        yield TextTable("Classes that got worse", ("", "wrong accepted", "correct accepted"), rows, _more(len(worse)))
    if (crops := earlier["crops"]) and crops["count"]:
        rows = [
            (short_source(c["source"], report["data"]), c["true_label"], c["label"], c["before"], c["after"])
            for c in crops["first"][:_LISTED]
        ]
        yield TextTable("Crops that got worse", ("", "true", "predicted", "before", "now"), rows, _more(crops["count"]))


def latency(report: Report) -> Iterator[TextTable]:
    if bench := report["bench"]:
        times = bench["frame_us"]
        rows = [(name, *("-" if us is None else f"{us:,.0f}" for us in row.values())) for name, row in times.items()]
        header = "", *("observed maximum" if key == "max" else key for key in times["bare"])
        footer = f"Measured on {bench['date'][:10]}, with {bench['threads']} thread(s) for the model."
        yield TextTable(f"Microseconds for a frame on {bench['machine']}", header, rows, footer)


def table(*rows: Sequence[str]) -> Iterator[str]:
    rows = tuple([*map(one_line, row)] for row in rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def gate_lines(gate: Report) -> Iterator[str]:
    """What fails comes last, where the log of a CI job ends."""
    for result in sorted(gate["results"], key=lambda result: -STATUSES.index(result["status"])):
        status = result["status"] if result["status"] != FAILED else FAILED.upper()
        yield one_line(f"{status}: {subject(result)}")
        yield f"  {result['cause']}."
    for cause in gate["blocked"]:
        yield one_line(f"BLOCKED: {cause}")
    if gate["results"]:
        yield ": ".join(decision(gate))


def report_lines(report: Report) -> Iterator[str]:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in report["reasons"].items())
    split, unread = (report["tested"]["data"][key] for key in ("split", "unread"))
    data = report["data"] + (f" (the split {split!r})" if split else "")
    untested = f", without {unread['count']:,} images that could not be read" if unread["count"] else ""
    yield f"{report['overall']['frames']:,} {report['words']['items']} of {data}{untested}: {reasons}"
    yield f"The monitor accepts its {report['score']} score up to {report['tested']['monitor']['threshold']:.4g}."
    for part in (
        *baselines(report),
        *risks_and_costs(report),
        *classes(report),
        *tracks(report),
        *degraded(report),
        measures(report),
        *(slices(report, column) for column in report["by"]),
        *worst(report),
        *against(report),
        *latency(report),
        *probability(report),
        *missed(report, [SIZE, *report["by"]]),
        *system(report),
    ):
        yield from ("", part.title, *table(part.header, *part.rows))
        if part.footer:
            yield f"  {part.footer}"
    yield ""
    for note in (legend(report), *report["notes"]):
        yield from textwrap.wrap(note, _WIDTH, break_long_words=False, break_on_hyphens=False)
    if lines := list(gate_lines(report["gate"])):
        yield from ("", *lines)
