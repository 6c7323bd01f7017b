-- For each of some signs, the crops of its rejections and of its accepts: a few of each, spread over its frames.
WITH wanted AS (
    SELECT sign, accepted, frame, ntile($most) OVER (PARTITION BY sign, accepted ORDER BY frame) AS stretch
    FROM members WHERE pictured AND sign IN (FROM chosen_signs)
),
spread AS (SELECT sign, max(frame) AS frame FROM wanted GROUP BY sign, accepted, stretch)
SELECT sign, accepted, file, chunk, sequence, label, score
FROM spread JOIN frames ON frames.rowid = frame ORDER BY frame;
