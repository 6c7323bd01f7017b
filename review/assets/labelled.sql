-- Every crop of a marked sign. Where its rejections and its accepts have a mark each, each keeps its own.
-- Of two marks on one event, the later holds.
WITH placed AS (
    SELECT turn, marks.label, frames.rowid AS frame
    FROM frames JOIN files USING (file) JOIN marks USING (run, sequence)
),
marked AS (SELECT turn, label, sign, accepted FROM placed JOIN members USING (frame)),
labelled AS (
    SELECT frame, sign, label
    FROM members JOIN marked USING (sign) WHERE pictured
    QUALIFY row_number() OVER (PARTITION BY frame ORDER BY members.accepted = marked.accepted DESC, turn DESC) = 1
)
SELECT sign, labelled.label, run, file, chunk, sequence, accepted
FROM labelled JOIN frames ON frames.rowid = frame JOIN files USING (file)
ORDER BY frame;
