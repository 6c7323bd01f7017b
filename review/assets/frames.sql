-- A detector's box of a class that the monitor does not judge is neither accepted nor rejected.
CREATE MACRO is_rejection(accepted, reason) AS CASE WHEN reason <> 'unmonitored' THEN NOT accepted END;

-- Leads from a row of `verdicts` to a row of `frames`. A verdict whose frame's record is lost has none.
CREATE VIEW frame_of AS
SELECT verdicts.rowid AS verdict, framed.id
FROM verdicts JOIN files USING (file)
JOIN (SELECT frame_records.rowid AS id, run, frame FROM frame_records JOIN files USING (file)) framed USING (run, frame);

-- A frame lasts until the next of its source and camera, and the last as long as the one before. A pause counts for
-- 2 s at most, after which health calls a camera silent. Where crops came one by one, the record has only the first
-- one's latency.
CREATE TABLE frames AS
WITH totals AS (
    SELECT
        id, count(*) AS verdicts, count(*) FILTER (is_rejection(accepted, reason)) AS rejected,
        least(coalesce(sum(latency_ns), 0), 2 ** 53)::BIGINT AS summed_ns
    FROM frame_of JOIN verdicts ON verdicts.rowid = verdict WHERE sequence >= 0 GROUP BY id
),
paced AS (
    SELECT
        frame_records.rowid AS id, run, frame_records.* EXCLUDE (overlooked),
        CASE WHEN lead(number) OVER own = number + 1 THEN lead(elapsed) OVER own - elapsed END AS to_next,
        CASE WHEN lag(number) OVER own = number - 1 THEN elapsed - lag(elapsed) OVER own END AS from_last
    FROM frame_records JOIN files USING (file)
    WINDOW own AS (PARTITION BY run, source, camera ORDER BY frame_records.rowid)
)
SELECT
    paced.* EXCLUDE (to_next, from_last) REPLACE (greatest(latency_ns, summed_ns) AS latency_ns),
    least(coalesce(to_next, from_last, 0), 2) AS seconds,
    coalesce(verdicts, 0) AS verdicts, coalesce(rejected, 0) AS rejected
FROM paced LEFT JOIN totals USING (id) ORDER BY id;

-- A detector's boxes in the frames that have a picture. Only marks on these can go into a data set.
CREATE TABLE in_picture AS
SELECT verdict, id, {'file': frames.file, 'chunk': frames.chunk, 'sequence': frames.frame, 'width': width} AS picture
FROM frame_of JOIN frames USING (id) JOIN verdicts ON verdicts.rowid = verdict
WHERE frames.picture IS NOT NULL AND confidence IS NOT NULL AND verdicts.box_space = 'frame' AND len(box) = 4
    AND least(box[3], box[4], box[1] + box[3], box[2] + box[4], width - box[1], height - box[2]) > 0;
