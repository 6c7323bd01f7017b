-- Puts each frame into a lane, which is one source and camera of one run, and into a bin of that lane.

-- Verdicts that have no frame record get a frame without health: the verdicts of one call share its stamp and latency.
CREATE TABLE regrouped AS
WITH keyed AS (
    SELECT
        verdicts.rowid AS verdict,
        md5_number_lower(concat_ws(
            chr(0), run, camera, stamp, latency_ns, CASE WHEN stamp IS NULL AND latency_ns IS NULL THEN verdicts.rowid END
        )) AS identity
    FROM verdicts JOIN files USING (file) ANTI JOIN frame_of ON verdict = verdicts.rowid
),
parted AS (SELECT verdict, identity IS DISTINCT FROM lag(identity) OVER (ORDER BY verdict) AS starts FROM keyed)
SELECT verdict, (SELECT count(*) FROM frames) + max(verdict) FILTER (starts) OVER (ORDER BY verdict ROWS UNBOUNDED PRECEDING) AS id
FROM parted;

CREATE VIEW in_frame AS SELECT verdict, id FROM frame_of UNION ALL FROM regrouped;

-- `clock` is null for files without stamps, whose frames have an order but no time.
CREATE TABLE every_frame AS
WITH counts AS (
    SELECT
        id, min(verdict) AS first_verdict, count(*) AS listed, count(is_rejection(accepted, reason)) AS judged, count(subject) AS recognised,
        count(*) FILTER (is_rejection(accepted, reason)) AS rejections, sum(latency_ns)::DOUBLE AS spent
    FROM in_frame JOIN verdicts ON verdicts.rowid = verdict WHERE sequence >= 0 GROUP BY id
),
united AS (
    SELECT
        id, file, source, camera, CASE WHEN live OR stamp IS NOT NULL THEN elapsed END AS clock, seconds, health,
        visibility, latency_ns, explanation IS NOT NULL AS explained, picture IS NOT NULL AS pictured,
        getvariable('of_detector') OR width IS NOT NULL AS whole
    FROM frames JOIN files USING (file)
    UNION ALL BY NAME
    SELECT id, file, camera, coalesce(stamp, CASE WHEN live THEN monotonic_us / 1e6 END) AS clock, spent AS latency_ns
    FROM counts ANTI JOIN frames USING (id) JOIN verdicts ON verdicts.rowid = first_verdict JOIN files USING (file)
),
keyed AS (
    SELECT
        united.*, md5_number_lower(to_json([run, source, camera, (health IS NULL)::VARCHAR])) AS identity,
        listed, coalesce(judged, 0) AS judged, coalesce(rejections, 0) AS rejected, coalesce(recognised, 0) AS recognised
    FROM united JOIN files USING (file) LEFT JOIN counts USING (id)
)
SELECT
    *, row_number() OVER lane - 1 AS place, lead(clock) OVER lane - clock AS step,
    health IS DISTINCT FROM lag(health) OVER lane AS changed, max(id) FILTER (explained) OVER lane AS explained_by,
    CASE health WHEN 'blind' THEN 3 WHEN 'fault' THEN 2 WHEN 'ok' THEN 0 ELSE (health IS NOT NULL)::INTEGER END AS trouble
FROM keyed WINDOW lane AS (PARTITION BY identity ORDER BY id ROWS UNBOUNDED PRECEDING);

-- The lanes with the most trouble come first. One whose clock stands still or runs backwards is measured in frames.
-- The cameras of one source share their time, so that one which stops early is seen to.
CREATE TABLE lanes AS
WITH totals AS (
    SELECT
        identity, min(file) AS file, any_value(source) AS source, any_value(camera) AS camera, count(*) AS frames,
        count(health) > 0 AS recorded, count(*) FILTER (trouble = 3) AS blind_frames,
        sum(trouble) AS trouble, sum(rejected) / (sum(judged) + 1) AS rate, min(id) AS id, max(step) AS longest_step,
        min(clock) AS earliest, max(clock) AS latest,
        count(clock) = count(*) AND coalesce(min(step) >= 0 AND latest - earliest BETWEEN 1e-6 AND 1e9, false) AS timed,
        coalesce(approx_quantile(step, 0.5) FILTER (step BETWEEN 1e-9 AND 1e9), 0) AS usual_step
    FROM every_frame GROUP BY identity
),
shared AS (
    SELECT totals.*, min(earliest) OVER together AS began, max(latest) OVER together AS ended
    FROM totals JOIN files USING (file)
    WINDOW together AS (PARTITION BY run, source, CASE WHEN NOT recorded THEN identity END)
)
SELECT
    * EXCLUDE (trouble, id), CASE WHEN timed THEN ended - began + usual_step ELSE frames END AS length,
    recorded AND greatest(longest_step, ended - latest, 0) > getvariable('silence') AS has_gap,
    row_number() OVER (ORDER BY blind_frames DESC, trouble DESC, has_gap DESC, rate DESC, id) - 1 AS lane
FROM shared;

-- `start` and `span` are in the lane's unit. After a frame that has a `pause`, none came for that many seconds.
-- A classifier that is given only crops has no pauses, since it sees nothing while the road is empty.
CREATE VIEW moments AS
SELECT
    every_frame.* EXCLUDE (identity), lane, timed, recorded,
    CASE WHEN timed THEN clock - began ELSE place END AS start,
    coalesce(step, ended - clock) AS wait, wait > greatest(getvariable('silence'), 3 * usual_step) AS is_gap,
    CASE WHEN whole AND is_gap THEN wait END AS pause,
    CASE WHEN NOT timed THEN 1 WHEN is_gap THEN usual_step ELSE coalesce(seconds, least(coalesce(step, usual_step), 1.5 * usual_step)) END AS span,
    lane * getvariable('lane_bins') + floor((start / length + 1e-9) * (
        SELECT greatest(8, least(getvariable('lane_bins') - 1, getvariable('page_bins') // (count(*) + 1))) FROM lanes
    ))::BIGINT AS bin
FROM every_frame JOIN lanes USING (identity);
