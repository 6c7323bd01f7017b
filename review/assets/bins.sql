-- A bin has the worst health and the lowest visibility of its frames, so that a short blind stretch never vanishes.
-- It leads to a frame that shows them, and if possible to one whose picture the page holds.
CREATE TABLE bins AS
SELECT
    lane, bin, round(min(start), 3) AS start, round(max(start + span), 3) AS "end", count(*) AS frames,
    arg_max(health, trouble) AS health, round(sum(span) FILTER (trouble = 3), 5) AS blind, round(sum(pause), 1) AS pause,
    round(avg(visibility), 2) AS visibility, round(min(visibility), 2) AS lowest,
    sum(judged)::BIGINT AS judged, sum(rejected)::BIGINT AS rejected, sum(recognised)::BIGINT AS recognised,
    arg_min(id, (-trouble, round(4 * coalesce(visibility, 0)), image IS NULL, -rejected, id)) AS frame
FROM moments LEFT JOIN held_pictures USING (id) WHERE lane < $lanes GROUP BY lane, bin;
