-- Groups `frames` into signs, and each sign's frames into at most two events: its rejections and its accepts.
-- The large tables hold only numbers, which DuckDB can sort and group on the disk.
-- Text becomes a number by MD5: DuckDB's own hash collides on texts that differ in two digits.

-- A sign is a track until it pauses for as long as `Tracker` remembers it, since ids are used again. Without a track,
-- it is the frames that follow each other closely in sensor time and look the same, or else a single frame.
CREATE TABLE members AS
WITH keyed AS (
    SELECT
        frames.rowid AS frame,
        CASE
            WHEN track IS NOT NULL THEN md5_number_lower(concat_ws(chr(0), run, camera, 'track', track))
            WHEN stamp IS NOT NULL THEN md5_number_lower(concat_ws(chr(0), run, camera, class_id, attributes, accepted))
            ELSE hash(frames.rowid)
        END AS identity,
        coalesce(stamp, CASE WHEN live THEN monotonic_us / 1e6 ELSE 0 END) AS seconds,
        track IS NOT NULL AS tracked,
        accepted,
        crop IS NOT NULL AS pictured,
        coalesce(score, 0)::FLOAT AS score,
        CASE WHEN accepted THEN hash(class_id) ELSE md5_number_lower(concat_ws(chr(0), class_id, attributes)) END AS look
    FROM frames JOIN files USING (file)
    WHERE track IS NOT NULL OR crop IS NOT NULL OR NOT accepted
),
paused AS (
    SELECT *, abs(seconds - lag(seconds) OVER (PARTITION BY identity ORDER BY frame)) AS pause FROM keyed
)
SELECT
    frame, tracked, accepted, pictured, score, look,
    max(CASE WHEN pause IS NULL OR pause > CASE WHEN tracked THEN 2 ELSE 0.5 END THEN frame END)
        OVER (PARTITION BY identity ORDER BY frame ROWS UNBOUNDED PRECEDING) AS sign
FROM paused;

CREATE TABLE signs AS
WITH totals AS (
    SELECT
        sign, bool_or(tracked) AS tracked, count(*) AS frames, count(*) FILTER (NOT accepted) AS rejected,
        max(frame) AS last_frame
    FROM members GROUP BY sign
)
SELECT totals.*, track_state FROM totals JOIN frames ON frames.rowid = last_frame;

-- One frame stands for an event: of its commonest look that has a crop, the one with the highest score.
CREATE TABLE shown AS
WITH looks AS (
    SELECT
        sign, accepted, count(*) AS frames, bool_or(pictured) AS pictured,
        arg_max(frame, pictured::INTEGER * 1e7 + score - frame * 1e-9) AS frame
    FROM members WHERE pictured OR NOT accepted GROUP BY sign, accepted, look
)
SELECT sign, accepted, arg_max(frame, (pictured::BIGINT << 62) + (least(frames, 999999) << 40) - frame) AS frame
FROM looks GROUP BY sign, accepted;
