-- Groups `verdicts` into objects, and each object's verdicts into at most two events: its rejections and its accepts.
-- The large tables hold only numbers, which DuckDB can sort and group on the disk.
-- Text becomes a number by MD5: DuckDB's own hash collides on texts that differ in two digits.

-- A box that is not judged, or whose monitor has no probability, repeats its confidence there. That is no second opinion.
CREATE MACRO own_probability(probability, confidence) AS nullif(probability, confidence);

-- An object is a track until it pauses for as long as `Tracker` remembers it, since ids are used again. Without a
-- track, it is the crops that follow each other closely in sensor time and have the same attributes, or else a single
-- crop. A detector's boxes have a confidence, and `chains` joins those that have no track.
-- A track's overlooked boxes are an object of their own. A box `teaches` if its frame has a picture.
CREATE TABLE members AS
WITH keyed AS (
    SELECT
        verdicts.rowid AS verdict,
        CASE
            WHEN track IS NOT NULL THEN md5_number_lower(concat_ws(chr(0), run, camera, 'track', track, sequence < 0))
            WHEN stamp IS NOT NULL AND confidence IS NULL
                THEN md5_number_lower(concat_ws(chr(0), run, camera, class_id, attributes, accepted))
            ELSE hash(coalesce(chain, verdicts.rowid))
        END AS identity,
        coalesce(stamp, CASE WHEN live THEN monotonic_us / 1e6 ELSE 0 END) AS seconds,
        track IS NOT NULL AS tracked,
        accepted,
        in_picture.verdict IS NOT NULL AS teaches,
        crop IS NOT NULL OR teaches AS pictured,
        embedding IS NOT NULL AS embedded,
        coalesce(score, 0)::FLOAT AS score,
        CASE WHEN accepted THEN hash(class_id) ELSE md5_number_lower(concat_ws(chr(0), class_id, attributes)) END AS look
    FROM verdicts JOIN files USING (file)
    LEFT JOIN in_picture ON in_picture.verdict = verdicts.rowid LEFT JOIN chains ON chains.verdict = verdicts.rowid
    WHERE (track IS NOT NULL OR pictured OR NOT accepted) AND is_rejection(accepted, reason) IS NOT NULL
),
paused AS (
    SELECT *, abs(seconds - lag(seconds) OVER (PARTITION BY identity ORDER BY verdict)) AS pause FROM keyed
)
SELECT
    verdict, tracked, accepted, pictured, teaches, embedded, score, look,
    max(CASE WHEN pause IS NULL OR pause > CASE WHEN tracked THEN 2 ELSE 0.5 END THEN verdict END)
        OVER (PARTITION BY identity ORDER BY verdict ROWS UNBOUNDED PRECEDING) AS object
FROM paused;

CREATE TABLE objects AS
WITH totals AS (
    SELECT
        object, bool_or(tracked) AS tracked, count(*) AS seen, count(*) FILTER (NOT accepted) AS rejected,
        max(verdict) AS last_verdict
    FROM members GROUP BY object
)
SELECT totals.*, track_state, sequence < 0 AS overlooked FROM totals JOIN verdicts ON verdicts.rowid = last_verdict;

-- One verdict stands for an event: of its commonest look that has a crop, the one with the highest score.
CREATE TABLE shown AS
WITH looks AS (
    SELECT
        object, accepted, count(*) AS seen, bool_or(pictured) AS pictured, count(*) FILTER (teaches) AS teaches,
        arg_max(verdict, pictured::INTEGER * 1e7 + score - verdict * 1e-9) AS verdict
    FROM members WHERE pictured OR NOT accepted GROUP BY object, accepted, look
)
SELECT
    object, accepted, bool_or(pictured) AS pictured, sum(teaches)::BIGINT AS teaches,
    arg_max(verdict, (pictured::BIGINT << 62) + (least(seen, 999999) << 40) - verdict) AS verdict
FROM looks GROUP BY object, accepted;
