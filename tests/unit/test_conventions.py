"""Conventions of the source that ruff cannot check."""

import ast

from helpers import REPOSITORY_ROOT


def find_public_functions(module):
    """Yield the public functions of `module`, and the public methods, constructors and call methods of its classes."""
    nodes = list(module.body)
    for node in module.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            nodes += node.body
    for node in nodes:
        if not isinstance(node, ast.FunctionDef):
            continue
        is_override = any(ast.unparse(decorator) == "override" for decorator in node.decorator_list)
        is_public = not node.name.startswith("_") or node.name in ("__init__", "__call__")
        if is_public and not is_override:
            yield node


def has_parameters(function):
    names = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    return any(name not in ("self", "cls") and not name.startswith("_") for name in names)


def test_public_function_with_parameters_has_args_section():
    """Ruff's D417 checks that an Args section is complete, but it accepts a docstring that has none."""
    functions = [
        (path.name, function)
        for path in (REPOSITORY_ROOT / "drlinfluids").rglob("*.py")
        for function in find_public_functions(ast.parse(path.read_text()))
        if has_parameters(function)
    ]
    assert len(functions) > 100
    undocumented = [
        f"{file_name}: {function.name}"
        for file_name, function in functions
        if "Args:" not in (ast.get_docstring(function) or "")
    ]
    assert undocumented == []
