-- A cluster is the events of one monitor with one prediction and the same departures from its prototype.
-- A group that was unclear is a departure, whichever value led: that is how an unknown pictogram looks.
CREATE TABLE events AS
WITH compared AS (
    SELECT
        sign, shown.accepted, frame, files.monitor, frames.class_id, crop IS NOT NULL AS pictured,
        score - threshold AS margin, coalesce(severity, 0) AS severity,
        CASE WHEN shown.accepted OR attributes IS NULL THEN reason END AS plain_reason,
        CASE WHEN NOT shown.accepted THEN [
            CASE WHEN clarity[i] < $unclear THEN '' WHEN attributes[i] <> expected[i] THEN attributes[i] END
            FOR i IN range(1, len(attributes) + 1)
        ] END AS saw
    FROM shown
    JOIN frames ON frames.rowid = frame
    JOIN files USING (file)
    LEFT JOIN classes ON classes.monitor = files.monitor AND classes.class_id = frames.class_id
)
SELECT
    sign, accepted, frame, pictured, margin, severity,
    md5_number_lower(concat_ws(chr(0), monitor, class_id, plain_reason, saw)) AS cluster
FROM compared;
