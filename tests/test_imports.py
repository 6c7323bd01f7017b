"""Imports run one way, between packages, between their folders and between files."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

from plausi.monitor._jit.stamp import SOURCES

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "monitor": set(),
    "data": {"monitor"},
    "ros": {"data", "monitor"},
    "export": {"data", "monitor"},
    "review": {"data", "monitor"},
    "bench": {"export", "review", "data", "monitor"},
    "cli": {"bench", "data", "export", "monitor", "review", "ros"},
}
KINDS = {"_crops", "_boxes"}
KIND_TEST = re.compile(
    r".* (==|!=|in|not in) \W*'(classifier|detector)'.*"
    r"|isinstance\(.*, .*((Crop|Box)(Task|Rule|Verdict)|Classifier|Detector).*\)"
)


def imports_under(root, packages):
    """For each module, the modules of plausi that it imports, also inside functions and for type checking."""
    paths = [path.relative_to(root) for package in packages for path in (root / package).rglob("*.py")]
    modules = {".".join(["plausi", *path.with_suffix("").parts]).removesuffix(".__init__"): path for path in paths}
    graph = {}
    for module, path in modules.items():
        graph[module] = found = set()
        for node in ast.walk(ast.parse((root / path).read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = resolve_name("." * node.level + (node.module or ""), ".".join(["plausi", *path.parent.parts]))
                found |= {name if (name := f"{source}.{item.name}") in modules else source for item in node.names}
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert "plausi" not in ast.unparse(node), f"{path} should import relatively"
    return graph


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def by_folder(graph):
    """Each subfolder counts as one module."""

    def folder(module):
        return ".".join(module.split(".")[:3])

    folders = {folder(module): set() for module in graph}
    for module, edges in graph.items():
        folders[folder(module)] |= set(map(folder, edges)) - {folder(module)}
    return folders


@pytest.fixture(scope="module")
def graph():
    return imports_under(ROOT, MAY_IMPORT)


def imported_by(graph, prefix):
    return {edge for module, edges in graph.items() if f"{module}.".startswith(f"{prefix}.") for edge in edges}


def reached_from(graph, prefix):
    """All that it imports, directly or not."""
    reached = sorted(imported_by(graph, prefix))
    for module in reached:
        reached += graph.get(module, set()) - set(reached)
    return reached


def kinds_in(modules):
    return {part for module in modules for part in module.split(".")[2:3]} & KINDS


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_packages_import_one_way(graph, package):
    assert {edge.split(".")[1] for edge in imported_by(graph, f"plausi.{package}")} - {package} == MAY_IMPORT[package]


def test_no_files_and_no_folders_import_each_other(graph):
    assert cycle_in(graph) is None
    assert cycle_in(by_folder(graph)) is None


@pytest.mark.parametrize("package", ["monitor", "export", "bench"])
@pytest.mark.parametrize("kind", sorted(KINDS))
def test_crops_and_boxes_never_import_each_other(graph, package, kind):
    assert kinds_in(imported_by(graph, f"plausi.{package}.{kind}")) == {kind}


def test_no_shared_folder_imports_crops_or_boxes(graph):
    folders = {".".join(module.split(".")[:3]) for module in graph if module.count(".") > 2}
    for folder in (folder for folder in folders if not kinds_in([folder])):
        in_runtime = folder.startswith("plausi.monitor")
        assert not kinds_in((reached_from if in_runtime else imported_by)(graph, folder)), folder


def test_only_loading_and_choosing_the_exporter_ask_for_the_kind_of_model(graph):
    asking = set()
    for module in (module for module in graph if not kinds_in([module])):
        path = ROOT.joinpath(*module.split(".")[1:])
        tree = ast.parse(
            (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
        )
        tests = [node for node in ast.walk(tree) if isinstance(node, ast.Compare | ast.Call)]
        if any(KIND_TEST.fullmatch(ast.unparse(node)) for node in tests):
            asking.add(module.removeprefix("plausi."))
    assert asking == {"review._logs"}  # which reads it from a log. All others that load look the kind up in a table.


def test_the_exporter_is_no_tower(graph):
    folders = {folder: edges for folder, edges in by_folder(graph).items() if folder.startswith("plausi.export.")}
    floors = {}
    for folder in TopologicalSorter(
        {folder: edges & folders.keys() for folder, edges in folders.items()}
    ).static_order():
        floors[folder] = 1 + max((floors[below] for below in folders[folder] & folders.keys()), default=0)
    assert max(floors.values()) <= 6


def test_a_cycle_through_a_subfolder_and_a_function_would_be_found(tmp_path):
    (tmp_path / "monitor/_deep").mkdir(parents=True)
    (tmp_path / "monitor/_top.py").write_text("from ._deep import inner")
    (tmp_path / "monitor/_deep/inner.py").write_text("def late():\n    from .._top import thing")
    assert set(cycle_in(imports_under(tmp_path, ["monitor"]))) == {"plausi.monitor._top", "plausi.monitor._deep.inner"}


def test_the_format_imports_no_other_folder_and_no_numba(graph):
    assert {edge.split(".")[2] for edge in imported_by(graph, "plausi.monitor._format")} == {"_format"}
    for path in (ROOT / "monitor/_format").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        assert not any("numba" in ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom))


def test_the_latency_benchmark_needs_nothing_of_the_exporter(graph):
    assert not [module for module in reached_from(graph, "plausi.bench._measure") if module.startswith("plausi.export")]


def test_every_package_is_installed(graph):
    listed = {line.strip() for line in (ROOT / "setup.cfg").read_text(encoding="utf-8").splitlines()}
    folders = {path.parent.relative_to(ROOT) for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")}
    assert {".".join(["plausi", *folder.parts]) for folder in folders} - listed == set()


def test_only_kernels_import_numba_and_the_stamp_covers_all_that_they_import(graph):
    stamped = {path for pattern in SOURCES for path in (ROOT / "monitor").glob(pattern)}
    for module, edges in graph.items():
        paths = [ROOT.joinpath(*name.split(".")[1:]).with_suffix(".py") for name in (module, *edges)]
        if ".kernel." in module:
            assert set(paths) <= stamped, module
        elif paths[0].exists():
            assert not any(".kernel" in edge for edge in edges), module
            assert not re.search(r"(import|from) (numba|llvmlite)\b", paths[0].read_text(encoding="utf-8")), module
