"""Whether logs are complete: every verdict and frame of every run is there, and every run was closed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..data._messages import warn
from ._mcap import Damage
from ._reading import Coverage, Tally

_MAX_WARNINGS = 10


class Defect(NamedTuple):
    kind: str
    """`damaged`, `cut`, `dropped`, `gap` or `unclosed`."""
    text: str


class Integrity(NamedTuple):
    read: int
    dropped: int
    """Verdicts that the writer counted as not written."""
    missing: int
    """Verdicts of which there is no trace but a gap in the sequence."""
    problems: tuple[Defect, ...]
    loss_known: bool
    """False if the end of a run is lacking, so that any number of verdicts may be missing after the last one read."""
    frames: int = 0
    frames_dropped: int = 0
    frames_missing: int = 0

    @property
    def complete(self) -> bool:
        return not self.problems

    def warn(self) -> None:
        for problem in self.problems[:_MAX_WARNINGS]:
            warn(problem.text)
        if len(self.problems) > _MAX_WARNINGS:
            warn(f"and {len(self.problems) - _MAX_WARNINGS:,} more problems")


def _named(noun: str, span: range, run: str) -> str:
    if len(span) == 1:
        return f"{noun} {span.start} of run {run}"
    return f"{len(span):,} {noun}s of run {run} ({span.start} to {span.stop - 1})"


def _gaps(run: Sequence[Tally]) -> Iterator[range]:
    marks = [range(at, at) for part in run for at in part.reached]
    reached = 0
    for span in sorted(marks + [s for part in run for s in part.read + part.dropped], key=lambda span: span.start):
        if span.start > reached:
            yield range(reached, span.start)
        reached = max(reached, span.stop)


def _flaws(part: Coverage) -> Iterator[Defect]:
    for flaw in part.flaws:
        if isinstance(flaw, Damage):
            yield Defect("damaged", f"{part.file.path.name} is damaged from byte {flaw.start:,} to {flaw.end:,}")
        else:
            causes = "its writer was killed, ran out of disk or is still running, or the copy is partial"
            yield Defect("cut", f"{part.file.path.name} breaks off at byte {flaw.size:,}: {causes}")


def audit(coverages: Sequence[Coverage]) -> Integrity:
    """Takes them in the order of the logs' files."""
    problems: list[Defect] = []
    read, dropped, missing = Counter[str](), Counter[str](), Counter[str]()
    loss_known = True
    for name, parts in groupby(coverages, lambda coverage: coverage.file.run):
        run = list(parts)
        problems += (flaw for part in run for flaw in _flaws(part))
        for noun, tallies in ("verdict", [part.verdicts for part in run]), ("frame", [part.frames for part in run]):
            read[noun] += sum(len(span) for tally in tallies for span in tally.read)
            for span in (span for tally in tallies for span in tally.dropped):
                dropped[noun] += len(span)
                problems.append(Defect("dropped", f"the writer dropped {_named(noun, span, name)}"))
            for gap in _gaps(tallies):
                missing[noun] += len(gap)
                cause = ": an earlier file was deleted or not given" if gap.start == 0 and run[0].file.part else ""
                problems.append(Defect("gap", f"the log lacks {_named(noun, gap, name)}{cause}"))
        loss_known &= run[-1].last
        if not (run[-1].last or run[-1].flaws):
            problems.append(Defect("unclosed", f"run {name} goes on past {run[-1].file.path.name}, the last given"))
    return Integrity(
        read["verdict"],
        dropped["verdict"],
        missing["verdict"],
        tuple(problems),
        loss_known,
        read["frame"],
        dropped["frame"],
        missing["frame"],
    )
