CREATE VIEW for_parquet AS
SELECT
    run, sequence, make_timestamp(wall_us) AS wall_utc, monotonic_us, stamp, camera, track, track_state,
    box[1] AS box_x, box[2] AS box_y, box[3] AS box_width, box[4] AS box_height,
    class_id, label, accepted, reason, score, threshold, distance, consistent,
    CASE WHEN len(groups) = len(attributes) THEN map(groups, attributes) END AS attributes,
    CASE WHEN len(groups) = len(clarity) THEN map(groups, clarity) END AS clarity,
    problem, latency_ns, crop, host, model_sha256, monitor_sha256,
    subject, sample, weight, confidence, evidence, looks_like, box_space, frame, probability
FROM verdicts, ran
ORDER BY sequence;

-- A spreadsheet runs a cell that looks like a formula, unless an apostrophe comes first.
CREATE MACRO as_text(cell) AS
    CASE WHEN regexp_full_match(cell, getvariable('formula')) THEN '''' || cell ELSE cell END;

CREATE VIEW for_csv AS
SELECT * REPLACE (
    as_text(camera) AS camera, as_text(track) AS track, as_text(track_state) AS track_state, as_text(label) AS label,
    as_text(problem) AS problem, as_text(host) AS host, to_json(attributes) AS attributes, to_json(clarity) AS clarity,
    as_text(subject) AS subject, as_text(sample) AS sample, as_text(evidence) AS evidence, as_text(looks_like) AS looks_like,
    as_text(box_space) AS box_space
)
FROM for_parquet;
