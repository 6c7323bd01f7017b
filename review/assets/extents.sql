-- For each chosen event, the bins of the timeline in which it has verdicts, and the numbers of those verdicts. The page
-- of another part of the log may have shown the event by any of them, most likely by one with a crop.
WITH own AS (
    SELECT
        object, accepted, verdict,
        row_number() OVER (PARTITION BY object, accepted ORDER BY pictured DESC, score DESC, verdict) AS place
    FROM members JOIN chosen USING (object, accepted) WHERE pictured OR NOT accepted
),
in_bins AS (SELECT DISTINCT object, accepted, bin FROM own JOIN in_frame USING (verdict) JOIN moments USING (id)),
numbers AS (
    SELECT object, own.accepted, list(sequence) AS sequences
    FROM own JOIN verdicts ON verdicts.rowid = verdict WHERE place <= $most GROUP BY ALL
)
FROM (SELECT object, accepted, list_sort(list(bin)) AS bins FROM in_bins GROUP BY ALL) JOIN numbers USING (object, accepted);
