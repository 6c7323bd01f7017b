-- The overlooked boxes of the frames that have a picture join the verdicts, so that they can be marked. Their sequence
-- numbers are negative. `reported` leaves them out again, for whatever counts verdicts.
CREATE MACRO overlooked_sequence(frame, place) AS -1 - (32 * frame + place - 1);

INSERT INTO verdicts BY NAME
SELECT
    file, chunk, frame, wall_us, monotonic_us, stamp, camera, box_space, true AS accepted, 'overlooked' AS reason,
    overlooked_sequence(frame, place) AS sequence, unnest(one)
FROM (
    SELECT rowid AS id, *, unnest(overlooked) AS one, generate_subscripts(overlooked, 1) AS place
    FROM frame_records WHERE picture IS NOT NULL
)
WHERE place <= 32 AND one.box IS NOT NULL AND one.confidence IS NOT NULL AND frame < 2 ** 47 ORDER BY id, place;

CREATE VIEW reported AS SELECT rowid AS verdict, * FROM verdicts WHERE sequence >= 0;
