-- A cluster is the events of one monitor that `placed` has in one group of look-alikes. Events with no embedding share
-- a cluster if they have the same prediction and the same departures from its prototype. An attribute that was unclear
-- is a departure, whichever value led: that is how an unknown pictogram looks.
-- A detector's look-alikes are also parted by label and by verdict, so that one word suits a whole cluster.
-- An event's lesson is what a mark on it would teach: most where the monitor gives even odds of a phantom.
CREATE TABLE clustered AS
WITH compared AS (
    SELECT
        object, shown.accepted, verdict, files.monitor, verdicts.class_id, shown.pictured, teaches,
        score - threshold AS margin, coalesce(severity, 0) AS severity, look_alikes, oddness, subject, looks_like,
        CASE WHEN confidence IS NOT NULL THEN concat_ws(chr(0), own_label, shown.accepted, sequence < 0) END AS part,
        CASE WHEN sequence < 0 THEN probability ELSE 1 / (1 + exp(-greatest(score + own_limit, -50))) END AS chance,
        coalesce(sqrt(teaches) * CASE WHEN sequence < 0 THEN 1 ELSE 4 END * greatest(chance * (1 - chance), 0), 0) AS lesson,
        CASE WHEN shown.accepted OR attributes IS NULL THEN reason END AS plain_reason,
        CASE WHEN NOT shown.accepted AND subject IS NULL THEN [
            CASE WHEN clarity[i] < getvariable('unclear') THEN '' WHEN attributes[i] <> expected[i] THEN attributes[i] END
            FOR i IN range(1, len(attributes) + 1)
        ] END AS saw
    FROM shown
    JOIN verdicts ON verdicts.rowid = shown.verdict
    JOIN files USING (file)
    LEFT JOIN placed USING (verdict)
    LEFT JOIN classes ON classes.monitor = files.monitor AND classes.class_id = verdicts.class_id
)
SELECT
    object, accepted, verdict, class_id, pictured, teaches, lesson, margin, severity, oddness, md5_number_lower(subject) AS subject,
    md5_number_lower(CASE
        WHEN look_alikes IS NOT NULL THEN concat_ws(chr(0), monitor, 'alike', look_alikes, part)
        ELSE concat_ws(chr(0), monitor, class_id, plain_reason, saw, subject, looks_like)
    END) AS cluster
FROM compared;

-- An accept's doubt, from 0 to 1, is the mean of three hints that it is an error: the share of its cluster that was
-- rejected, the share that has another prediction, and the rank of its score among the accepts.
CREATE TABLE events AS
SELECT
    *,
    count(*) OVER (PARTITION BY cluster, class_id, accepted) AS agreeing,
    2 * count(subject) OVER (PARTITION BY cluster, subject) > count(*) OVER (PARTITION BY cluster) AS has_usual_subject,
    CASE WHEN accepted THEN round((
        avg((NOT accepted)::INTEGER) OVER (PARTITION BY cluster)
        + 1 - count(*) OVER (PARTITION BY cluster, class_id) / count(*) OVER (PARTITION BY cluster)
        + percent_rank() OVER (PARTITION BY accepted ORDER BY margin)
    ) / 3, 4) END AS doubt
FROM clustered;

-- One name for a cluster settles all its rejections, and also its accepts to the degree that it is contested.
-- A cluster is recognised if the monitor gave most of its events one name. It has little to teach, so it comes later.
-- The typical event is the least odd of the commonest prediction, among the rejections if there are any. It has the
-- name of a recognised cluster, and otherwise no name if possible.
CREATE TABLE clusters AS
WITH totals AS (
    SELECT
        cluster, count(*) FILTER (NOT accepted) AS rejections, count(*) FILTER (accepted) AS accepts,
        sum(rejected) FILTER (NOT accepted)::BIGINT AS rejected, count(DISTINCT class_id) AS predictions,
        max(severity) AS severity, max(doubt) AS doubt, round(sum(lesson), 4) AS lesson, count(oddness) > 0 AS alike,
        bool_or(has_usual_subject) AS recognised,
        arg_max(
            verdict,
            ((NOT accepted)::BIGINT << 40) + (has_usual_subject::BIGINT << 38) + ((subject IS NULL)::BIGINT << 36)
                + agreeing * 4 - coalesce(oddness, verdict * 1e-9)
        ) AS typical
    FROM events JOIN objects USING (object) GROUP BY cluster
)
SELECT
    *,
    row_number() OVER (
        ORDER BY
            rejections = 0 AND lesson = 0, recognised, severity DESC, lesson DESC,
            rejections + accepts * rejections / (accepts + rejections) DESC,
            doubt DESC, typical
    ) AS place
FROM totals;
