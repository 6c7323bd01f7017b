-- A file with a verdict or a frame that plausi cannot have written. DuckDB has checked the types, but takes NaN and null for any.
SELECT file FROM verdicts
WHERE NOT coalesce(
        sequence BETWEEN 0 AND $largest AND wall_us BETWEEN -$largest AND $largest AND monotonic_us IS NOT NULL
        AND accepted IS NOT NULL AND reason IS NOT NULL,
        false
    )
    OR latency_ns NOT BETWEEN 0 AND $largest
    OR NOT (isfinite(stamp) AND abs(score) < 3.5e38 AND isfinite(distance) AND isfinite(confidence) AND isfinite(probability))
    OR NOT (weight > 0 AND isfinite(weight))
    OR len(crop_box) <> 4 OR list_count(crop_box) <> 4 OR NOT isfinite(list_sum(crop_box))
    OR list_count(box) <> len(box) OR NOT isfinite(list_sum(box))
    OR len(attributes) IS DISTINCT FROM len(clarity)
    OR list_count(attributes) <> len(attributes) OR list_count(clarity) <> len(clarity) OR NOT isfinite(list_sum(clarity))
UNION ALL
SELECT file FROM frame_records
WHERE NOT coalesce(
        frame BETWEEN 0 AND $largest AND number BETWEEN 0 AND $largest AND wall_us BETWEEN -$largest AND $largest
        AND monotonic_us IS NOT NULL AND latency_ns BETWEEN 0 AND $largest AND elapsed BETWEEN 0 AND $largest
        AND health IS NOT NULL,
        false
    )
    OR NOT (isfinite(stamp) AND isfinite(visibility) AND width BETWEEN 1 AND $largest AND height BETWEEN 1 AND $largest)
    OR (picture IS NOT NULL AND (width IS NULL OR height IS NULL))
    OR overlooked_left_out NOT BETWEEN 0 AND $largest
    OR list_bool_or([
        list_count(one.box) <> 4 OR len(one.box) <> 4 OR NOT (isfinite(list_sum(one.box)) AND isfinite(one.confidence) AND isfinite(one.probability))
        FOR one IN overlooked
    ])
LIMIT 1;
