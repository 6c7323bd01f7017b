-- For each chosen object, the crops of its rejections and of its accepts: a few of each, spread over time.
WITH wanted AS (
    SELECT object, accepted, verdict, ntile($most) OVER (PARTITION BY object, accepted ORDER BY verdict) AS stretch
    FROM members WHERE pictured AND object IN (SELECT object FROM chosen)
),
spread AS (SELECT object, max(verdict) AS verdict FROM wanted GROUP BY object, accepted, stretch)
SELECT object, accepted, file, chunk, sequence, label, crop, crop_box, box, picture
FROM spread LEFT JOIN in_picture USING (verdict) JOIN verdicts ON verdicts.rowid = verdict ORDER BY verdict;
