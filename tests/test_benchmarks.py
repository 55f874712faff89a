"""The benchmarks are too slow to run here, and would otherwise break unseen when code moves."""

import ast
import pkgutil


def test_what_they_import_from_the_package_exists(pytestconfig):
    names = {
        f"{node.module}.{alias.name}"
        for path in pytestconfig.rootpath.glob("benchmarks/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ctr_infer")
        for alias in node.names
    }
    assert "ctr_infer.Ranker" in names
    for name in sorted(names):
        pkgutil.resolve_name(name)
