-- A mark that calls the prediction right and gives no class means the predicted class.
CREATE TABLE marked AS
SELECT
    turn, name, object, members.accepted, class_id AS marked_prediction,
    coalesce(true_class, CASE WHEN predicted_right THEN class_id END) AS true_class
FROM verdicts JOIN files USING (file) JOIN marks USING (run, sequence) JOIN members ON verdicts.rowid = verdict;

-- Every verdict of a marked object. Where its rejections and its accepts have a mark each, each keeps its own.
-- Of two marks on one event, the later holds.
CREATE TABLE labelled AS
SELECT verdict, object, pictured, true_class, name, marked_prediction
FROM members JOIN marked USING (object)
QUALIFY row_number() OVER (PARTITION BY verdict ORDER BY members.accepted = marked.accepted DESC, turn DESC) = 1;
