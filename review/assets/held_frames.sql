-- Frames with all their boxes, in the order in which the page wants them: those with a picture, each lane's worst,
-- those of the cards, those that bins lead to or where health changes, and then any others.
WITH of_cards AS (SELECT id FROM chosen JOIN shown USING (object, accepted) JOIN in_frame USING (verdict)),
worst AS (SELECT arg_min(frame, (-trouble, -bins.rejected, frame)) AS id FROM bins JOIN every_frame ON id = frame GROUP BY lane),
ranked AS (
    SELECT
        id, lane, bin, place, start, health, visibility, latency_ns, explained_by, pictured, image, listed,
        CASE
            WHEN image IS NOT NULL THEN 0
            WHEN id IN (FROM worst) THEN 1
            WHEN id IN (SELECT frame FROM bins WHERE lane < 3) THEN 2
            WHEN id IN (FROM of_cards) THEN 3
            WHEN changed OR id IN (SELECT frame FROM bins) THEN 4
            ELSE 5
        END AS turn
    FROM moments LEFT JOIN held_pictures USING (id) WHERE lane < $lanes ORDER BY turn, hash(id) LIMIT $frames
),
wanted AS (FROM ranked QUALIFY sum(coalesce(listed, 0)) OVER (ORDER BY turn, hash(id)) <= $boxes),
boxed AS (
    SELECT id, list((
        sequence, [round(side) FOR side IN box], label, reason, round(confidence, 2), track,
        round(own_probability(probability, confidence), 2)
    ) ORDER BY sequence) AS boxes
    FROM wanted JOIN in_frame USING (id) JOIN verdicts ON verdicts.rowid = verdict WHERE sequence >= 0 GROUP BY id
)
SELECT
    wanted.id, lane, bin, place, own.number, round(start, 3) AS start, own.path, own.width, own.height, wanted.health,
    CASE WHEN wanted.health = cause.health THEN cause.explanation END AS explanation, own.problem,
    round(wanted.visibility, 2) AS visibility, round(wanted.latency_ns / 1e6, 2) AS latency_ms, pictured, image,
    [
        (
            CASE WHEN pictured THEN overlooked_sequence(record.frame, at_place) END, [round(side) FOR side IN one.box], one.label,
            'overlooked', round(one.confidence, 2), one.track, round(one.probability, 2)
        )
        FOR one, at_place IN coalesce(record.overlooked, [])
    ] AS overlooked,
    own.overlooked_left_out, coalesce(boxes, []) AS boxes
FROM wanted LEFT JOIN boxed USING (id) LEFT JOIN frames AS own USING (id) LEFT JOIN frames AS cause ON cause.id = explained_by
LEFT JOIN frame_records AS record ON record.rowid = wanted.id
ORDER BY turn, hash(wanted.id);
