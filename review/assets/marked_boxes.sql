-- A detector's marked boxes in the frames that have a picture.
SELECT id, object, monitor, class_id, marked_prediction, true_class, name, box
FROM labelled JOIN in_picture USING (verdict) JOIN verdicts ON verdicts.rowid = verdict JOIN files USING (file)
ORDER BY id, verdict;
