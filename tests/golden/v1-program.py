"""Uses every public name of the first release. v1-program.txt is what that release printed. Never change either."""

import numpy as np
import onnx
import onnxruntime

from plausi.monitor import Classifier, Health, InputError, Log, Monitor, Tracker, TrackVerdict, Verdict, attach


def show(verdict):
    assert isinstance(verdict, Verdict)
    assert verdict.explain()
    numbers = [None if value is None else round(value, 1) for value in (verdict.score, verdict.distance)]
    print(bool(verdict), verdict.accepted, verdict.reason, verdict.class_id, verdict.label, numbers)
    print(verdict.consistent, verdict.attributes, sorted(verdict.clarity or ()))
    if verdict.track is not None:
        assert isinstance(verdict.track, TrackVerdict)
        print(bool(verdict.track), verdict.track.state, verdict.track.class_id, verdict.track.label)


def main(golden, folder, crops):
    model, path = golden / "toy.onnx", golden / "v1-fused.plausi"
    log = Log(folder, crops=False, max_bytes=10**7)
    with attach(str(model), str(path), channels="bgr", threads=1, log=log, providers=None) as classifier:
        assert isinstance(classifier, Classifier)
        for number, crop in enumerate(crops):
            show(classifier(crop[..., ::-1], track=number // 3, stamp=number / 30, camera="front", box=(0, 0, 12, 12)))
        for verdict in classifier.batch([crops[0][..., ::-1], crops[0][:0]], tracks=[8, 9], stamp=0.5, boxes=None):
            show(verdict)
        health = classifier.health
        assert isinstance(health, Health)
        assert health.explain()
        print(bool(health), health.state, health.dropped, health.reject_rate is not None)
    classifier.close()
    print(log.crops, log.max_bytes, len(list(log.folder.glob("*.mcap"))))

    monitor, graph = Monitor.load(path), onnx.load(model)
    print(round(monitor.threshold, 3), [tuple(tap) for tap in monitor.taps])
    graph.graph.output.extend(onnx.ValueInfoProto(name=tap.name) for tap in monitor.taps)
    session, tracker = onnxruntime.InferenceSession(graph.SerializeToString()), Tracker(forget_after=1.0)

    def run(batch):
        return session.run(["logits", *(tap.name for tap in monitor.taps)], {session.get_inputs()[0].name: batch})

    monitor.verify(*run(monitor.probe()))
    for number, crop in enumerate(crops[:3]):
        show(verdict := monitor.check(*run(crop.transpose(2, 0, 1)[None].astype(np.float32) / 255)))
        print(tracker.update("a", verdict, stamp=number / 30).state)

    try:
        attach(golden / "toy.tflite", monitor, delegates=None)
    except InputError as error:
        print(isinstance(error, ValueError))
