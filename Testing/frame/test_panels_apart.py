"""A panel reads the case, and never another panel."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MODULES = sorted(folder.parent for folder in ROOT.glob("*/*Lib"))
SOURCES = [path for module in MODULES for path in sorted(module.rglob("*.py")) if "selftests" not in path.parts]
HOST_METHODS = {"show", "getModuleWidget", "getModuleGui", "widgetRepresentation"}


def called_name(node):
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def asks_for_slicer_s_own(call):
    """Such as the Segment Editor."""
    name = getattr(call.args[0], "value", None) if call.args and called_name(call) != "show" else None
    return isinstance(name, str) and name not in {module.name for module in MODULES}


def reaches(source):
    """The lines that get hold of another panel. A module may only be told to show one, and the result dropped."""
    tree = ast.parse(source)
    allowed = {node for node in ast.walk(tree) if called_name(node) and asks_for_slicer_s_own(node)}
    for statement in (node for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Lambda)):
        call = statement.value if isinstance(statement, ast.Expr) else statement.body
        if called_name(call) == "show":
            allowed |= {call, getattr(call.func, "value", None)}
    return [
        node.lineno
        for node in ast.walk(tree)
        if (isinstance(node, ast.Attribute) and (node.attr == "panels" or node.attr in widget_names()))
        or (called_name(node) in HOST_METHODS and isinstance(node.func, ast.Attribute) and node not in allowed)
    ]


def widget_names():
    return {f"{module.name}Widget" for module in MODULES}


def test_no_panel_reads_another():
    assert {"NeedleGuidance", "NeedleLocalization", "NeedlePlanning", "ProbingAnalysis"} <= {m.name for m in MODULES}
    found = [f"{path.name}:{line}" for path in SOURCES for line in reaches(path.read_text(encoding="utf-8"))]
    assert found == []


@pytest.mark.parametrize(
    ("source", "is_allowed"),
    [
        ("self.module.panels['Plan'].settings()", False),
        ("plan = self.module.show('Plan')", False),
        ("slicer.util.getModuleWidget('NeedlePlanning').show('Plan').use(points)", False),
        ("host = slicer.util.getModuleWidget('NeedlePlanning')", False),
        ("slicer.modules.NeedlePlanningWidget.tabs", False),
        ("slicer.util.getModuleWidget('NeedlePlanning').show('Plan')", True),
        ("editor = slicer.util.getModuleWidget('SegmentEditor').editor", True),
        ("on_click(button, lambda: self.module.show('Plan'))", True),
    ],
)
def test_the_check_tells_reading_from_showing(source, is_allowed):
    assert (not reaches(source)) == is_allowed
