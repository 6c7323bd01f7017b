"""Mutation tests: changes one operator or statement at a time in a copy of the source, and lists what no test notices.

usage: python benchmarks/mutants.py crops|boxes|tracking|loader|thresholds [LINE ...]
"""

import ast
import copy
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGETS = {
    "crops": (
        ["monitor/_crops/kernel/rule.py", "monitor/_crops/kernel/fused.py", "monitor/_jit/kernel/python.py"],
        [
            *(
                f"tests/monitor/{name}"
                for name in ("format/test_golden.py", "kernel", "test_check.py", "test_attach.py")
            ),
            "--ignore=tests/monitor/kernel/test_start.py",  # which notices any change of the source
        ],
    ),
    "boxes": (
        ["monitor/_boxes/kernel/rule.py", "monitor/_boxes/kernel/probability.py"],
        [f"tests/detection/test_{name}.py" for name in ("rule", "probability", "detector")],
    ),
    "tracking": (
        [f"monitor/_tracking/{name}.py" for name in ("rule", "tracker", "health", "watch")],
        [
            *(f"tests/monitor/tracking/test_{name}.py" for name in ("tracker", "health")),
            "tests/detection/test_frames.py",
            "tests/monitor/log/test_log_samples.py",
        ],
    ),
    "loader": (
        ["monitor/_format/sections.py", "monitor/_format/fields.py", "monitor/_crops/section.py", "monitor/_file.py"],
        ["tests/monitor/format", "tests/monitor/kernel/test_conformance.py"],
    ),
    "thresholds": (
        ["export/_calibration/thresholds.py"],
        ["tests/export/calibration/test_thresholds.py", "-k", "not confidence"],
    ),
}
SWAPS = {
    **{ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.And: ast.Or, ast.Or: ast.And},
}
PATIENCE = 300  # seconds, after which a mutant counts as stuck, and so as noticed


def changed(node: ast.AST) -> Iterator[ast.AST]:
    """Each operator's neighbour, a refusal or an early return left out, and min for max."""
    if isinstance(node, ast.Compare):
        for index, operator in enumerate(node.ops):
            if type(operator) in SWAPS:
                operators = [*node.ops[:index], SWAPS[type(operator)](), *node.ops[index + 1 :]]
                yield ast.Compare(node.left, operators, node.comparators)
    elif isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign) and type(node.op) in SWAPS:
        other = copy.copy(node)
        other.op = SWAPS[type(node.op)]()
        yield other
    elif isinstance(node, ast.Name) and node.id in ("min", "max"):
        yield ast.Name("min" if node.id == "max" else "max")
    elif isinstance(node, ast.Raise | ast.Return | ast.Expr):
        text = ast.unparse(node)
        if text == "return" or text.startswith(("raise", "data.require", "self.require")):
            yield ast.Pass()


def mutants(source: str) -> Iterator[tuple[int, str, str]]:
    """The line, the change, and the changed source. Only functions are changed."""
    raw = source.encode()
    starts = [0, *(index + 1 for index, byte in enumerate(raw) if byte == ord("\n"))]
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    nodes = (node for function in functions for part in function.body for node in ast.walk(part))
    for node in dict.fromkeys(node for node in nodes if isinstance(node, ast.expr | ast.stmt)):
        for other in changed(node):
            start, end = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
            text = f"({ast.unparse(other)})" if isinstance(other, ast.expr) else ast.unparse(other)
            yield (
                node.lineno,
                f"{ast.unparse(node)[:90]} -> {text[:90]}",
                (raw[:start] + text.encode() + raw[end:]).decode(),
            )


def passes(folder: Path, tests: list[str]) -> bool:
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "-p", "no:cacheprovider", *tests]
    environment = os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "numba")}
    try:
        return not subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, timeout=PATIENCE).returncode
    except subprocess.TimeoutExpired:
        return False


def main(target: str, *lines: str) -> None:
    files, tests = TARGETS[target]
    with tempfile.TemporaryDirectory() as name:
        folder, tried, survivors = Path(name), 0, 0
        for package in ("monitor", "data", "export"):
            shutil.copytree(ROOT / package, folder / "plausi" / package, ignore=shutil.ignore_patterns("__pycache__"))
        if not passes(folder, tests):
            sys.exit("the tests fail without a mutation")
        for file in files:
            path = folder / "plausi" / file
            source = path.read_text()
            for line, change, mutant in mutants(source):
                if not lines or str(line) in lines:
                    path.write_text(mutant)
                    tried += 1
                    if passes(folder, tests):
                        survivors += 1
                        print(f"{file}:{line}: {change}", flush=True)
            path.write_text(source)
    print(f"{survivors} of {tried} mutants survived")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
