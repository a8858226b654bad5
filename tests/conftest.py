import os
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.phantom import head_phantom
from napari_nsst_fusion.registry import EXTENSIBLE, RULES


@pytest.fixture(scope='session')
def real_data():
    """The folder of real scans; tests that ask for it skip without one."""
    folder = os.environ.get('NSST_FUSION_DATA')
    if not folder or not Path(folder).is_dir():
        pytest.skip('set NSST_FUSION_DATA to the folder of real scans')
    return Path(folder).resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rules():
    """The registered rules. They and the methods are put back afterwards."""
    before = [(table, dict(table)) for table in EXTENSIBLE.values()]
    yield RULES
    for table, entries in before:
        table.clear()
        table.update(entries)


@pytest.fixture(scope='session')
def phantom():
    """T1, T2, CT and PET, read-only so that no call can change them."""
    images = head_phantom(spacing=8)
    for image in images:
        image.data.flags.writeable = False
    return images


@pytest.fixture
def texture(rng):
    """Make a read-only random pattern in 0.1..0.9."""

    def make(*shape, blur=1.0):
        values = gaussian_filter(rng.random(shape, np.float32), blur)
        values = 0.1 + 0.8 * (values - values.min()) / np.ptp(values)
        values.flags.writeable = False
        return values

    return make


@pytest.fixture
def stack(texture):
    """The sharp truth, and three frames that each show a third of it so."""
    sharp = texture(48, 120, blur=0.7)
    depth = np.arange(120) // 40
    blurred = gaussian_filter(sharp, 3)
    return sharp, np.stack(
        [np.where(depth == frame, sharp, blurred) for frame in range(3)]
    )


@pytest.fixture
def error_of():
    """Give the one line, with a cause and a remedy, that a call fails with."""

    def error_of(call, *arguments, **options):
        with pytest.raises(nf.FusionError) as caught:
            call(*arguments, **options)
        (line,) = str(caught.value).splitlines()
        assert '; ' in line
        return line

    return error_of
