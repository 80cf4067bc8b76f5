"""Imports run downward through the layout, and no modules import each other, even for types."""

import ast
import sys
from graphlib import TopologicalSorter

import pytest

from tests.helpers.paths import ROOT
from tests.helpers.servers import run

# Each may import only from those after it. The service's unlisted modules are at the bottom.
ORDER = [
    *(f"fenlei_training.{each}" for each in ("cli", "estimator", "label_encoding")),
    *(f"fenlei_training.{each}" for each in ("api", "analysis", "like", "inferred_options")),
    *(f"fenlei_training.{each}" for each in ("planning", "pipeline", "config")),
    *(f"fenlei_training.{each}" for each in ("architectures", "export", "fitting", "embeddings")),
    *(f"fenlei_training.{each}" for each in ("layers", "data", "settings")),
    *(f"fenlei.{each}" for each in ("__main__", "cli", "http", "serving", "evaluation")),
    *(
        f"fenlei.{each}"
        for each in ("prediction", "tables", "classifier", "inference", "tokenizer")
    ),
]
# These only re-export the public names.
PACKAGES = {"fenlei", "fenlei_training"}
FILES = {
    ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): path
    for top in (ROOT / "service", ROOT / "training")
    for path in top.rglob("*.py")
}


def imported_by(path):
    """Yields every module that a file names, inside functions and `TYPE_CHECKING` too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for each in node.names:
                submodule = f"{node.module}.{each.name}"
                yield submodule if submodule in FILES else node.module


IMPORTS = {name: set(imported_by(path)) for name, path in FILES.items()}


def depth(module):
    part = ".".join(module.split(".")[:2])
    if part in ORDER or part.startswith("fenlei_training"):
        return ORDER.index(part)
    return len(ORDER)


def test_imports_run_downward():
    upward = [
        (module, imported)
        for module in FILES.keys() - PACKAGES
        for imported in IMPORTS[module] & (FILES.keys() - PACKAGES)
        if depth(imported) < depth(module)
    ]
    assert upward == []


def test_no_modules_import_each_other():
    """A cycle raises `CycleError`, which names its modules."""
    assert set(TopologicalSorter(IMPORTS).static_order()) >= FILES.keys()


@pytest.mark.parametrize("framework", ["fastapi", "starlette", "uvicorn"])
def test_serving_knows_nothing_of_http(framework):
    serving = [module for module in FILES if module.startswith("fenlei.serving")]
    used = {imported.split(".")[0] for module in serving for imported in IMPORTS[module]}
    assert serving and framework not in used


def test_the_service_and_its_tests_import_without_torch():
    code = (
        "import importlib, sys, pytest; sys.modules['torch'] = None\n"
        "assert pytest.main(['--collect-only', '-p', 'no:cacheprovider', 'tests/service']) == 0\n"
        "for name in sys.argv[1:]: importlib.import_module(name)"
    )
    modules = [each for each in FILES if each.startswith("fenlei.") and "__main__" not in each]
    done = run("-c", code, *modules, program=[sys.executable], cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
