"""What a model is, for JSON and for a person."""

from typing import Any

from ...monitor._format.tensor import Tensor
from .model import Graph


def _described(tensor: Tensor) -> dict[str, Any]:
    return {"name": tensor.name, "shape": list(tensor.shape), "layout": tensor.layout, "dtype": tensor.dtype}


def graph_summary(graph: Graph) -> dict[str, Any]:
    return {
        "format": graph.format,
        "input": _described(graph.input),
        "classes": graph.output.size,
        "logits": graph.logits.name,
        "other_heads": list(graph.heads[1:]),
        "taps": [_described(tap) | {"width": tap.size} for tap in graph.taps],
    }


def graph_lines(facts: dict[str, Any]) -> list[str]:
    def shape(tensor: dict[str, Any]) -> str:
        return f"{' x '.join(str(side or 'free') for side in tensor['shape'])} {tensor['layout']} {tensor['dtype']}"

    return [
        f"format   {facts['format']}",
        f"input    {facts['input']['name']} ({shape(facts['input'])})",
        f"logits   {facts['logits']} ({facts['classes']:,} classes)",
        *([f"heads    --head also takes: {', '.join(facts['other_heads'])}"] if facts["other_heads"] else []),
        "taps, from the last hidden layer back:",
        *(f"{tap['width']:>7,}  {tap['name']} ({shape(tap)})" for tap in facts["taps"]),
    ]
