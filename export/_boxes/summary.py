"""What a detector is, for JSON and for a person."""

from pathlib import Path
from typing import Any

from .graph import candidate_maps, read_detector_graph


def describe_detector(path: Path, size: tuple[int, int] | None) -> tuple[dict[str, Any], list[str]] | None:
    """None for a model whose outputs are not those of a family that plausi knows."""
    graph = read_detector_graph(path, size)
    if not graph.readings or graph.is_classifier:
        return None
    input, maps = graph.flow.input, candidate_maps(path, graph, ())
    families = list(dict.fromkeys(reading.decoding.family for reading in graph.readings))
    facts = {
        "format": graph.format,
        "task": "detector",
        "input": {"name": input.name, "shape": list(input.shape), "layout": input.layout, "dtype": input.dtype},
        "families": families,
        "taps": [{"name": t.name, "shape": list(t.shape), "layout": t.layout, "dtype": t.dtype} for t in maps],
    }
    return facts, [
        f"format   {graph.format}",
        f"input    {input.name} ({' x '.join(map(str, input.shape))} {input.layout} {input.dtype})",
        f"output   a detector's boxes; the export tries these layouts: {', '.join(families)}",
        "feature maps that the export chooses its taps from:",
        *("  {} ({} channels, {} x {})".format(tensor.name, *tensor.extent) for tensor in maps),
    ]
