-- The labelled crops. Where the log has no weights, a run's crops of one kind share its verdicts of that kind equally.
WITH shares AS (
    SELECT run, accepted, count(*) / count(crop) AS share
    FROM reported JOIN files USING (file) WHERE is_rejection(accepted, reason) IS NOT NULL GROUP BY ALL
)
SELECT
    object, true_class, name, whole_object, run, file, chunk, sequence, accepted, crop_box, coalesce(weight, share) AS weight
FROM labelled JOIN verdicts ON verdicts.rowid = verdict JOIN files USING (file) JOIN shares USING (run, accepted)
WHERE crop IS NOT NULL
ORDER BY verdict;
