"""Imports run one way."""

import ast
from pathlib import Path

LAYERS = [
    "__main__ cli serving __init__",
    "verification",
    "pipeline operations drafting",
    "loading reporting experiments",
    "rank price",
    "evaluation collaborative",
    "store feature_repo",
    "embeddings learning",
    "features",
    "tables",
    "shards processes",
    "spreading cluster simulate project schema",
    "config database progress arrays",
    "errors",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
PACKAGE = Path(__file__).parents[1] / "recsys"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "recsys":
            yield from node.module.split(".")[1:2] or [each.name for each in node.names]


def test_nothing_imports_from_a_layer_above():
    owners = {path: path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert [
        (path.name, name) for path, own in owners.items() for name in imported(path) if DEPTH[name] < DEPTH[own]
    ] == []
