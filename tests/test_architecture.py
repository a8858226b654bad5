"""Imports run one way, and only the plugin needs a GUI."""

import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from source_imports import PACKAGE, imported_names, imports, top

#: From the top down. A part may import only itself and the rows below it.
LAYERS = [
    {'__init__', '__main__'},
    {'cli', 'plugin'},
    {'workflow'},
    {'fusion'},
    {'io'},
    {'geometry', 'metrics'},
    {'methods'},
    {'statistics'},
    {'transform'},
    {'recipe'},
    {'found'},
    {'options'},
    {'registry', 'spatial'},
    {'image'},
    {'lazy'},
    {'compiled'},
    {'device'},
    {'errors', 'scratch'},
]
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row}
TASK_MODULES = 'dask.task_spec', 'dask._', 'dask.highlevelgraph', 'dask.core'
GUI_COMMAND = 'cli.gui'
GUI_LIBRARIES = {
    *('napari', 'npe2', 'magicgui', 'vispy', 'superqt', 'pyqtgraph'),
    *('qtpy', 'PyQt5', 'PyQt6', 'PySide2', 'PySide6'),
}


def test_the_scan_finds_relative_imports_inside_functions():
    source = (
        'import a.b\ndef f():\n    from .. import io\n    from .c import d'
    )
    assert set(imported_names(source, 'p.q')) == {'a.b', 'p.io', 'p.q.c.d'}


def test_every_part_has_a_layer():
    assert {top(module) for module, _ in imports()} <= set(DEPTH)


def test_imports_run_downwards():
    def allowed(module, name):
        own, other = top(module), name.split('.')[1]
        return (
            own == other
            or DEPTH[own] < DEPTH.get(other, 0)
            or (module, other) == (GUI_COMMAND, 'plugin')
        )

    inside = [pair for pair in imports() if top(pair[1]) == PACKAGE]
    assert inside
    assert [pair for pair in inside if not allowed(*pair)] == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {module.removesuffix('.__init__') for module, _ in imports()}
    needs = defaultdict(set)
    for module, name in imports():
        # What is imported is a module, or else a name in one.
        name = name.removeprefix(f'{PACKAGE}.')
        other = name if name in modules else name.rpartition('.')[0]
        if other in modules:
            needs[module.removesuffix('.__init__')].add(other)
    assert 'lazy.layers' in needs['lazy.memory']
    TopologicalSorter(needs).prepare()


def test_only_lazy_builds_dask_tasks():
    builders = {
        top(module)
        for module, name in imports()
        if name.startswith(TASK_MODULES) or name.endswith('.from_tasks')
    }
    assert builders == {'lazy'}


def test_only_the_plugin_and_the_gui_command_import_a_gui():
    users = {
        module if module == GUI_COMMAND else top(module)
        for module, name in imports()
        if top(name) in GUI_LIBRARIES
    }
    assert users == {'plugin', GUI_COMMAND}


@pytest.mark.parametrize(
    'statement',
    [f'import {PACKAGE}', f"from {PACKAGE}.cli import main; main(['--help'])"],
)
def test_starting_loads_no_heavy_library(statement):
    script = (
        'import atexit, sys; before = set(sys.modules); atexit.register('
        'lambda: print(*set(sys.modules) - before, file=sys.stderr)); '
    )
    run = subprocess.run(
        [sys.executable, '-c', script + statement],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = set(map(top, run.stderr.split())) - sys.stdlib_module_names
    assert loaded == {PACKAGE, 'lazy_loader'}
