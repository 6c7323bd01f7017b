"""Logs in which a test chooses every field, and the data of the page that is made of them."""

import base64
import json
import re

import numpy as np
import toy
from toy_logs import EPOCH_NS, good, monitor, strange

from plausi.monitor._log.crops import Crop
from plausi.monitor._log.files import LogFiles
from plausi.monitor._log.format import encoded
from plausi.monitor._log.pictures import crop_fields
from plausi.monitor._log.records import Entry, start_fields, verdict_fields
from plausi.review._report import write_report


def look(kind, tilt=0.0):
    """An embedding. Those of two kinds are unrelated, and `tilt` moves one away from its kind's usual look."""
    usual, other = np.random.default_rng(kind).choice([-1, 1], (2, 96))
    return base64.b64encode(np.rint(60 * (usual + tilt * other)).astype(np.int8).tobytes()).decode()


def rejected(**fields):
    return {"accepted": False} | fields


def accepted(**fields):
    return {"accepted": True} | fields


def written(folder, records, names=(), chunk=5, **start):
    """Each record changes the fields of a real verdict. None leaves a field out, and `crop=None` also the image.

    `real` is an image and its verdict, in place of the usual ones.
    """
    start = start_fields(monitor(*names), toy.model, crops=True, live=True) | start
    files = LogFiles(folder, start, monitor(*names)._bytes, None)
    for sequence, record in enumerate(records):
        image, verdict = record.get("real") or (good(*names) if record["accepted"] else strange(*names))
        entry = Entry(sequence, EPOCH_NS + sequence * 10**7, sequence * 10**7, verdict, Crop(image, True), *[None] * 6)
        fields = verdict_fields(entry) | {"embedding": None} | record | {"real": None}
        if "class_id" in record:
            fields["label"] = monitor(*names)._contents.knowledge.names[record["class_id"]]
        crop = encoded(crop_fields(entry, entry.crop, False)) if fields["crop"] else None
        files.add(sequence, encoded({k: v for k, v in fields.items() if v is not None}), crop, entry.wall_ns)
        if (sequence + 1) % chunk == 0:
            files.commit()
    files.commit(last=True)
    [path] = folder.glob(f"*{files._start['run']}*")
    return path


def recognised(subject, **fields):
    return rejected(reason="unknown_subject", subject=subject, **fields)


def boxes(folder, unmonitored_is_accepted=False):
    """A detector's log: two rejected boxes and an accepted one in one frame, and one that is not monitored."""
    box = dict.fromkeys(["attributes", "clarity", "distance", "consistent"])
    box |= {"stamp": 1.0, "confidence": 0.4, "box": [50, 60, 4, 4], "crop_box": [4, 4, 4, 4], "class_id": 0}
    phantom = rejected(**box, reason="background", evidence="size")
    unmonitored = rejected(**box, reason="unmonitored", score=None, crop=None)
    unmonitored["accepted"] = unmonitored_is_accepted
    return written(folder, [phantom, phantom, accepted(**box), unmonitored], task="detector")


def run_of(log):
    return log.name.split("-")[2]


def marks_file(path, run, *marks, version=2):
    """A mark is (sequence, kind, true class), or (sequence, "new_sign", None, name)."""
    names = ["run", "sequence", "mark", "true_class", "name"]
    fields = [dict(zip(names, [run, *mark], strict=False)) for mark in marks]
    path.write_text(json.dumps({"plausi_marks": version, "marks": fields}))
    return path


def reviewed(folder, *options):
    """The summary, and the data that the page's script gets."""
    summary = write_report([folder], folder / "report.html", *options)
    page = (folder / "report.html").read_text(encoding="utf-8")
    return summary, json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
