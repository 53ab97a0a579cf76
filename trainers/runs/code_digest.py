"""Tells one version of a user's workload file from another."""

import ast
import hashlib
import json
from pathlib import Path
from typing import Any


def digest(path: str) -> str:
    """Changes with the code, but not with its comments or layout, nor with Python's version."""
    return f"tree:{_hashed(json.dumps(_outline(_parsed(path)), sort_keys=True))}"


def first_release_digest(path: str) -> str:
    """What runs of release 0.1.0 hold. Pythons differ in how they unparse f-strings."""
    return f"sha256:{_hashed(ast.unparse(_parsed(path)))}"


def _outline(node: Any) -> Any:
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Early releases of 3.12 add empty parts.
        return [part for part in _outline(node.values) if part != "''"]
    if isinstance(node, ast.AST):  # A field that a later Python adds is empty in older code.
        fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value}
        return {type(node).__name__: fields}
    return [_outline(child) for child in node] if isinstance(node, list) else node


def _parsed(path: str) -> ast.Module:
    return ast.parse(Path(path).read_bytes())


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
