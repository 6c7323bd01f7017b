-- For each chosen event, the bars of the timeline in which it has verdicts, and the numbers of those verdicts. The page
-- of another part of the log may have shown the event by any of them, most likely by one with a crop.
WITH own AS (
    SELECT
        object, accepted, verdict,
        row_number() OVER (PARTITION BY object, accepted ORDER BY pictured DESC, score DESC, verdict) AS place
    FROM members JOIN chosen USING (object, accepted) WHERE pictured OR NOT accepted
),
in_bars AS (SELECT DISTINCT object, accepted, verdict * $bars // $verdicts AS bar FROM own),
numbers AS (
    SELECT object, own.accepted, list(sequence) AS sequences
    FROM own JOIN verdicts ON verdicts.rowid = verdict WHERE place <= $most GROUP BY ALL
)
FROM (SELECT object, accepted, list_sort(list(bar)) AS bars FROM in_bars GROUP BY ALL) JOIN numbers USING (object, accepted);
