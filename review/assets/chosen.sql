-- The events of one kind that the page has room for. Large and severe clusters get more places, but not all.
-- A cluster's rejections are drawn evenly, so that they show it fairly. Its most doubtful accepts come first.
-- A detector's tracks go before its single boxes, which no tracker followed. Its clusters get places by their lesson.
WITH ranked AS (
    SELECT
        object, verdict, severity, cluster, round(oddness, 4) AS oddness, doubt, teaches,
        sum(lesson) OVER (PARTITION BY cluster) AS lessons, CASE WHEN teaches = 0 THEN doubt END AS urgency,
        count(*) OVER (PARTITION BY cluster) AS size,
        row_number() OVER (PARTITION BY cluster ORDER BY teaches > 0 DESC, pictured DESC, urgency DESC, goes_first DESC, hash(verdict)) AS place
    FROM events JOIN (SELECT object, tracked AND getvariable('of_detector') AS goes_first FROM objects) USING (object)
    WHERE accepted = $accepted
),
chosen AS (
    SELECT *, place / (sqrt(size) + round(4 * lessons, 4)) / sqrt(1 + severity) * (1.01 - coalesce(urgency, 0)) AS turn
    FROM ranked ORDER BY turn, verdict LIMIT $most
)
SELECT
    object, verdict, cluster, severity, oddness, doubt, teaches, picture, turn, seen AS verdicts, rejected, objects.track_state AS state,
    logged.* EXCLUDE (track_state, embedding, frame) REPLACE (own_probability(probability, confidence) AS probability),
    id AS frame, source, number, path
FROM chosen JOIN objects USING (object) JOIN verdicts AS logged ON logged.rowid = verdict
JOIN in_frame USING (verdict) LEFT JOIN (SELECT id, source, number, path FROM frames) USING (id)
LEFT JOIN (SELECT verdict, picture FROM in_picture) USING (verdict)
ORDER BY turn, verdict;
