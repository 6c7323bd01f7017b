-- The events of one kind that the page has room for. Large and severe clusters get more places, but not all.
WITH ranked AS (
    SELECT
        sign, frame, pictured, severity, margin, cluster,
        count(*) OVER (PARTITION BY cluster) AS cluster_signs,
        row_number() OVER (PARTITION BY cluster ORDER BY pictured DESC, margin DESC NULLS FIRST, frame) AS place
    FROM events WHERE accepted = $accepted
),
chosen AS (
    SELECT *, place / sqrt(cluster_signs * (1 + severity)) AS turn FROM ranked ORDER BY turn, frame LIMIT $most
)
SELECT
    chosen.sign, frame, cluster, cluster_signs, severity, turn, last_frame,
    signs.frames AS frames, rejected, signs.track_state AS state,
    frames.* EXCLUDE (track_state)
FROM chosen JOIN signs USING (sign) JOIN frames ON frames.rowid = frame
ORDER BY turn, frame;
