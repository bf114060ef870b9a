"""A folder imports only from those below it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "topologies": {"topologies"},
    "core": {"topologies", "core"},
    "transport": {"topologies", "core", "transport"},
    "node": {"topologies", "core", "transport", "node"},
    "coordinator": {"topologies", "core", "transport", "coordinator"},
}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path, [*node.module.split("."), alias.name]) for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_down(folder):
    ours = [(path, parts) for path, parts in imports(folder) if parts[0] == "rootmesh"]
    assert ours
    assert [(path, parts) for path, parts in ours if parts[1] not in MAY_IMPORT[folder]] == []


@pytest.mark.parametrize("folder", ["app", "node", "coordinator", "core", "topologies"])
def test_only_the_transport_touches_zeromq(folder):
    assert [path for path, parts in imports(folder) if parts[0] == "zmq"] == []


@pytest.mark.parametrize("folder", ["core", "topologies"])
def test_the_mathematics_has_no_socket_and_no_clock(folder):
    assert [
        path for path, parts in imports(folder) if parts[0] in ("socket", "asyncio", "time")
    ] == []
