"""Whether logs are complete: every verdict of every run is there, and every run was closed."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..data._messages import warn
from ._mcap import Damage
from ._reading import Coverage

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

    @property
    def complete(self) -> bool:
        return not self.problems

    def warn(self) -> None:
        for problem in self.problems[:_MAX_WARNINGS]:
            warn(problem.text)
        if len(self.problems) > _MAX_WARNINGS:
            warn(f"and {len(self.problems) - _MAX_WARNINGS:,} more problems")


def _verdicts(span: range, run: str) -> str:
    if len(span) == 1:
        return f"verdict {span.start} of run {run}"
    return f"{len(span):,} verdicts of run {run} ({span.start} to {span.stop - 1})"


def _gaps(run: Sequence[Coverage]) -> Iterator[range]:
    marks = [range(at, at) for part in run for at in (part.next_sequence, part.file.first_sequence or 0)]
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
    read = dropped = missing = 0
    loss_known = True
    for name, parts in groupby(coverages, lambda coverage: coverage.file.run):
        run = list(parts)
        for part in run:
            read += sum(map(len, part.read))
            dropped += sum(map(len, part.dropped))
            problems += _flaws(part)
            problems += (Defect("dropped", f"the writer dropped {_verdicts(span, name)}") for span in part.dropped)
        for gap in _gaps(run):
            missing += len(gap)
            cause = ": an earlier file was deleted or not given" if gap.start == 0 and run[0].file.part else ""
            problems.append(Defect("gap", f"the log lacks {_verdicts(gap, name)}{cause}"))
        loss_known &= run[-1].last
        if not (run[-1].last or run[-1].flaws):
            problems.append(Defect("unclosed", f"run {name} goes on past {run[-1].file.path.name}, the last given"))
    return Integrity(read, dropped, missing, tuple(problems), loss_known)
