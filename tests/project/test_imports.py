"""Imports run one way: algorithms, then core's workflows, then io, reports and the mathematics."""

import ast
import sys
from importlib.util import resolve_name

import pytest
from support.scenes import ROOT

SOURCES = sorted(
    [ROOT / "__init__.py", ROOT / "plugin.py", *ROOT.glob("core/**/*.py"), *ROOT.glob("algorithms/**/*.py")]
)
ON_DEMAND = {"scipy", "matplotlib", "jinja2", "dask", "distributed", "processing"}
BANNED = {"pickle", "multiprocessing", "random", "subprocess", "xml"}
MAY_IMPORT = {
    "plugin": {"plugin", "algorithms", "qgis"},
    "algorithms": {"algorithms", "core", "workflows", "io", "reports", "mathematics", "qgis", "processing", "numpy"},
    "core": {"workflows", "io", "mathematics"},
    "workflows": {"workflows", "io", "reports", "mathematics", "numpy"},
    "io": {"io", "mathematics", "numpy", "osgeo", "distributed"},
    "reports": {"reports", "mathematics", "numpy", "scipy", "jinja2", "matplotlib"},
    "mathematics": {"mathematics", "numpy", "scipy"},
}


def layer_of(module):
    top, area, part = (*module.split("."), "", "")[:3]
    if top != "thematica":
        return top
    if area != "core":
        return "algorithms" if area == "algorithms" else "plugin"
    if not (ROOT / "core" / part).is_dir() and not (ROOT / "core" / f"{part}.py").exists():
        return "core"
    return {"": "core", "__init__": "core", "workflows": "workflows", "io": "io", "reports": "reports"}.get(
        part, "mathematics"
    )


def imports_of(path):
    """Each imported module, and whether it is loaded with the file."""
    package = ".".join(["thematica", *path.relative_to(ROOT).parent.parts])
    tree = ast.parse(path.read_text(), feature_version=(3, 9))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            assert node.level or not module.startswith("thematica"), "the plugin's folder may have any name"
            yield from ((f"{module}.{alias.name}", node in tree.body) for alias in node.names)


@pytest.mark.skipif(sys.version_info < (3, 10), reason="Python 3.9 has no list of its standard modules")
@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_import_rules(path):
    own = layer_of(".".join(["thematica", *path.relative_to(ROOT).with_suffix("").parts]))
    for module, at_load in imports_of(path):
        target = layer_of(module)
        is_standard = not module.startswith("thematica") and target in sys.stdlib_module_names
        assert target not in BANNED if is_standard else target in MAY_IMPORT[own], f"{own} imports {module}"
        assert not (at_load and target in ON_DEMAND), f"{module} must be imported where it is used"
        assert not (own == "mathematics" and target in ("pathlib", "shutil", "tempfile")), "mathematics knows no files"
