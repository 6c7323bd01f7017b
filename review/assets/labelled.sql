-- A mark that calls the prediction right and gives no class means the predicted class.
CREATE TABLE marked AS
SELECT
    turn, name, object, members.accepted, whole_object, dropped, class_id AS marked_prediction,
    coalesce(true_class, CASE WHEN predicted_right THEN class_id END) AS true_class
FROM verdicts JOIN files USING (file) JOIN marks USING (run, sequence) JOIN members ON verdicts.rowid = verdict;

-- Every verdict of a marked event. A mark with no scope also covers the object's other event, unless that has its own
-- mark or was dropped. Of two marks on one event, the later holds.
CREATE TABLE labelled AS
SELECT verdict, object, true_class, name, marked_prediction, whole_object
FROM members JOIN marked USING (object)
WHERE whole_object OR members.accepted = marked.accepted
QUALIFY row_number() OVER (PARTITION BY verdict ORDER BY members.accepted = marked.accepted DESC, turn DESC) = 1
    AND NOT dropped;
