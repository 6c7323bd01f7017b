import csv
import json

import duckdb
from toy_logs import GOLDEN, drive, good, scripted, strange


def test_parquet_is_partitioned_by_day_and_a_repeat_adds_nothing(tmp_path, plausi):
    [log] = scripted(tmp_path / "log", drive())
    assert plausi("log", "table", log, "-o", tmp_path / "table").status == 0
    assert plausi("log", "table", log, GOLDEN, "-o", tmp_path / "table")[:2] == (
        1,
        f"wrote 40 verdicts to {tmp_path / 'table'}\n",
    )
    table = duckdb.read_parquet(str(tmp_path / "table/*/*.parquet"), hive_partitioning=True)
    assert table.aggregate("count(*), count(DISTINCT (run, sequence)), count(DISTINCT date)").fetchall() == [
        (40, 40, 2)
    ]
    golden = table.filter("date = '2023-11-14' AND sequence = 0").select("wall_utc::VARCHAR, box_width, track")
    assert golden.fetchall() == [("2023-11-14 22:13:20", 12, "1")]
    verdict, first = strange()[1], table.filter("date > '2023-11-14' AND sequence = 0")
    assert first.select("label, score, attributes").fetchall() == [(verdict.label, verdict.score, verdict.attributes)]


def test_text_that_a_spreadsheet_would_run_stays_text_in_csv(tmp_path, plausi):
    name = '=SUM(1,"2")'
    frames = [(*good(name), {"camera": text, "track": text}) for text in ("@a", "+1+1", " =1", "-1-1", "-1", "a\nb")]
    scripted(tmp_path / "log", frames, [name])
    assert plausi("log", "table", tmp_path / "log", "-o", tmp_path / "table", "--csv").status == 0
    with next(tmp_path.glob("table/*/*.csv")).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["label"] for row in rows} == {"'" + name}
    for column in ("camera", "track"):
        assert [row[column] for row in rows] == ["'@a", "'+1+1", "' =1", "'-1-1", "-1", "a\nb"]
    assert (float(rows[0]["score"]), json.loads(rows[0]["attributes"])) == (good()[1].score, good()[1].attributes)
