"""What the package declares is what it uses, and none of it is GPL."""

import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import npe2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from source_imports import PACKAGE, ROOT, imports, top

PROJECT = tomllib.loads((ROOT / 'pyproject.toml').read_text('utf-8'))[
    'project'
]
REQUIRED = [Requirement(line) for line in PROJECT['dependencies']]
#: Imported only when a user asks for what the extra of that name provides.
OPTIONAL_MODULES = {
    'cupy': 'gpu',
    'distributed': 'cluster',
}
#: Never imported by us: pydicom decodes with the first two, dask hashes with
#: the third.
PLUGINS = {'pyjpegls', 'python-gdcm', 'xxhash'}


def required_distributions():
    """Return the installed metadata of all that a plain install brings."""
    found, seen, waiting = {}, set(), list(REQUIRED)
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        extras = frozenset({'', *requirement.extras})
        if (name, extras) in seen:
            continue
        seen.add((name, extras))
        found[name] = metadata.metadata(name)
        waiting += [
            needed
            for needed in map(Requirement, metadata.requires(name) or ())
            if needed.marker is None
            or any(needed.marker.evaluate({'extra': e}) for e in extras)
        ]
    return found


def licence(fields):
    classifiers = fields.get_all('Classifier', ())
    return (
        fields.get('License-Expression')
        or ' '.join(c for c in classifiers if c.startswith('License ::'))
        or fields.get('License', '')
    )


def test_imports_and_declared_dependencies_agree():
    modules = {top(name) for _, name in imports()} - {PACKAGE}
    modules -= {*sys.stdlib_module_names, *OPTIONAL_MODULES}
    providers = metadata.packages_distributions()
    imported = {canonicalize_name(providers[name][0]) for name in modules}
    assert imported | PLUGINS == {canonicalize_name(r.name) for r in REQUIRED}
    assert {*OPTIONAL_MODULES.values()} <= {*PROJECT['optional-dependencies']}


def test_every_dependency_has_a_lower_bound():
    assert [r.name for r in REQUIRED if '>=' not in str(r.specifier)] == []


def test_nothing_required_is_gpl_or_a_qt_binding():
    found = required_distributions()
    assert len(found) > len(REQUIRED)
    assert [name for name in found if re.match(r'py(qt|side)\d', name)] == []
    licences = {name: licence(fields) for name, fields in found.items()}
    assert {n: text for n, text in licences.items() if 'GPL' in text} == {}


def test_the_root_manifest_is_the_installed_one():
    installed = npe2.PluginManifest.from_distribution(PROJECT['name'])
    at_root = npe2.PluginManifest.from_file(ROOT / 'napari.yaml')
    assert installed.contributions.commands
    assert at_root.contributions == installed.contributions


@pytest.mark.skipif(os.name != 'posix', reason='moves the home folder')
def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    # Files in the place of the cache folders stop root from writing too.
    (tmp_path / '__pycache__').touch()
    (tmp_path / 'home').touch()
    script = tmp_path / 'kernel.py'
    script.write_text(
        f'from {PACKAGE}.compiled.kernels import compiled\n'
        '@compiled\n'
        'def answer():\n'
        '    return 42\n'
        'print(answer(), answer.stats.cache_path)\n'
    )
    folders = ('HOME', 'XDG_CACHE_HOME', 'NUMBA_CACHE_DIR')
    run = subprocess.run(
        [sys.executable, script],
        env=os.environ | dict.fromkeys(folders, str(tmp_path / 'home')),
        capture_output=True,
        text=True,
    )
    assert run.stdout.split() == ['42', 'None'], run.stderr
