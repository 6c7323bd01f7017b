"""Converts logs to Parquet or CSV: one table file for each log file, so that a repeat replaces and never adds."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..data._messages import progress
from ..data._table import FORMULA
from ..monitor._format.errors import InputError
from ..monitor._format.files import replacing
from ..monitor._log.format import file_name
from ._database import asset, scratch_database
from ._integrity import Integrity, audit
from ._logs import LogFile, open_logs
from ._reading import Coverage

_CONNECT_TIMEOUT = 10  # seconds


class _Job(NamedTuple):
    file: LogFile
    groups: list[str]
    output: Path


def _convert(job: _Job) -> Coverage:
    file, start = job.file, job.file.start
    ran = {"run": file.run, "host": start.get("device", {}).get("host"), "monitor_sha256": file.monitor}
    ran["model_sha256"] = start.get("model", {}).get("sha256")
    job.output.parent.mkdir(parents=True, exist_ok=True)
    with scratch_database() as database, replacing(job.output) as scratch:
        [coverage] = database.load([file])
        columns = dict.fromkeys(ran, "VARCHAR") | {"threshold": "DOUBLE", "groups": "VARCHAR[]"}
        database.add_table("ran", columns, [[*ran.values(), start.get("threshold"), job.groups]])
        database.connection.execute("SET VARIABLE formula = ?", [FORMULA])
        database.connection.execute(asset("table.sql"))
        table = database.folder / "table"  # DuckDB takes only paths that are UTF-8
        if job.output.suffix == ".csv":
            database.connection.table("for_csv").write_csv(str(table), header=True)
        else:
            database.connection.table("for_parquet").write_parquet(str(table), compression="zstd")
        shutil.copyfile(table, scratch)
    return coverage


def _on_cluster(jobs: Sequence[_Job], address: str) -> list[Coverage]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}): check the address") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no workers: start some") from None
        futures = client.map(_convert, jobs, pure=False, retries=1)
        try:
            return [future.result() for future in progress(futures, "converting", "file")]
        except FileNotFoundError as error:
            raise InputError(f"a worker cannot see {error.filename}: mount the folders at the same paths") from None
        except KilledWorker:
            raise InputError("workers died while converting: give each plausi[fleet] and 1 GB of memory") from None


def write_table(paths: Sequence[Path], folder: Path, csv: bool = False, scheduler: str | None = None) -> Integrity:
    """The files go to `folder/date=YYYY-MM-DD/`, by the day in UTC on which their run started."""
    logs, jobs = open_logs(paths), []
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder to write")
    for file in logs.files:
        day = f"date={file.started[:4]}-{file.started[4:6]}-{file.started[6:8]}"
        output = folder.absolute() / day / file_name(file.started, file.run, file.part)
        absolute = replace(file, path=file.path.absolute())
        jobs.append(_Job(absolute, logs.groups(file), output.with_suffix(".csv" if csv else ".parquet")))
    if scheduler:
        return audit(_on_cluster(jobs, scheduler))
    return audit([_convert(job) for job in progress(jobs, "converting", "file")])
