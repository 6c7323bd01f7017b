"""What handing a verdict to the log costs a frame, timed directly, as a share of the classifier's own time.

    python benchmarks/log_handover.py MODEL MONITOR [SECONDS]

8 crops a frame at 30 Hz, one by one and with all metadata, so each hand-over meets the cold caches that the model left.
The crops are those of $PLAUSI_DATA's calibration set, and then Belgian ones, of which half are rejected.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from plausi.monitor import Monitor
from plausi.monitor._pipeline import Pipeline
from plausi.monitor._session import Session

SLOTS, RATE = 8, 30


def measure(model: Path, monitor: Monitor, data: str, seconds: int) -> str:
    images = np.load(Path(os.environ["PLAUSI_DATA"], "data", data))["images"]
    session, clock, samples = Session(model, monitor._contents), time.perf_counter_ns, []
    with tempfile.TemporaryDirectory() as folder:
        pipeline = Pipeline(monitor, False, folder, "steady", model)
        log = pipeline.log
        assert log
        thread, process = time.thread_time(), time.process_time()
        for index, row in enumerate(np.random.default_rng(0).integers(len(images), size=seconds * RATE * SLOTS)):
            if index % SLOTS == 0:
                time.sleep(-time.monotonic() % (1 / RATE))
                stamp = time.time()
            crop, track = images[row], index // (RATE * SLOTS) * SLOTS + index % SLOTS
            session.fill([crop])
            started = clock()
            session.backend.run()
            ran = clock()
            result = session.check([crop])
            result.stamp, result.camera, result._pixel_sample = stamp, "front", None
            found = pipeline._watch.add(result, [track], time.monotonic())
            checked = clock()
            pipeline.hand_over(log, result, (crop,), [(10, 20, 32, 32)], None, found, checked - started)
            written = clock()
            samples.append((ran - started, written - checked, clock() - written))
        log.close()
        writing = time.process_time() - process - (time.thread_time() - thread)
    classifier, write, idle = np.median(samples, axis=0) / 1e3
    p99 = np.percentile(samples, 99, axis=0)[1] / 1e3
    return (
        f"{data}: hand-over {write - idle:.2f} µs at the median ({p99 - idle:.1f} µs at p99), classifier "
        f"{classifier:.0f} µs: {(write - idle) / classifier:.2%}. The writer's thread used "
        f"{1e6 * writing / len(samples):.0f} µs of CPU a verdict, and dropped {log.dropped}."
    )


def main() -> None:
    model, monitor, *seconds = sys.argv[1:]
    for data in ("gtsrb/calibration.npz", "field/belgium.npz"):
        print(measure(Path(model), Monitor.load(monitor), data, int(seconds[0]) if seconds else 20), flush=True)


if __name__ == "__main__":
    main()
