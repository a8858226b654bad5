import importlib
import sys

from napari_nsst_fusion.compiled import kernels

KERNEL = """
from napari_nsst_fusion.compiled.kernels import compiled
from .inner import shifted
from .numbers import GAIN

@compiled
def kernel(x):
    return GAIN * shifted(x)
"""
INNER = """
from napari_nsst_fusion.compiled.kernels import inlined

@inlined
def shifted(x):
    return x + {}
"""


def test_cached_code_follows_the_files_it_is_made_from(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, 'dont_write_bytecode', True)
    package = tmp_path / 'sample'
    package.mkdir()
    (package / 'outer.py').write_text(KERNEL)

    def run(shift, gain):
        """Import the package afresh, as a new process would."""
        (package / 'inner.py').write_text(INNER.format(shift))
        (package / 'numbers.py').write_text(f'GAIN = {gain}')
        kernels._fingerprint.cache_clear()
        kernel = importlib.import_module('sample.outer').kernel
        found = kernel(1), len(kernel.stats.cache_hits)
        for name in [n for n in sys.modules if n.split('.')[0] == 'sample']:
            del sys.modules[name]
        return found

    assert run(1, 10) == (20, 0)
    assert run(2, 10) == (30, 0)
    assert run(2, 100) == (300, 0)
    assert run(2, 100) == (300, 1)
