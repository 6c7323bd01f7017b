-- A few verdicts of each event that have an embedding, or else a crop from which one can be computed.
-- The label is that of the event's card, since a track may change its own.
WITH picked AS (
    SELECT shown.verdict AS event, members.verdict
    FROM members JOIN shown USING (object, accepted) WHERE embedded OR members.pictured
    QUALIFY row_number() OVER (PARTITION BY shown.verdict ORDER BY embedded DESC, hash(members.verdict)) <= $most
)
SELECT files.monitor, own_label, event, embedding, file, chunk, sequence
FROM picked JOIN verdicts ON verdicts.rowid = verdict JOIN files USING (file)
JOIN (SELECT rowid AS event, class_id AS event_class FROM verdicts) USING (event)
LEFT JOIN classes ON classes.monitor = files.monitor AND classes.class_id = event_class
WHERE embedding IS NOT NULL OR list_contains($computable::VARCHAR[], files.monitor)
ORDER BY files.monitor, own_label, event, sequence;
