"""The manual's Python runs in a fresh process, as does each release's."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import zarr
from pydicom import uid

import napari_nsst_fusion as nf
from napari_nsst_fusion.options import OPTIONS
from napari_nsst_fusion.plugin.phantom import head_phantom

ROOT = Path(__file__).parents[1]
#: The names that a page's fragments take from the text around them.
GIVEN = {
    'geometry': """
import napari_nsst_fusion as nf
from napari_nsst_fusion import geometry
t1, t2 = nf.read('t1.nii.gz'), nf.read('t2.nii.gz')
ct = t2
""",
    'large-data': """
import dask.array as da
import napari_nsst_fusion as nf
fused = da.from_zarr('a.zarr')
""",
    'metrics': """
import numpy as np
import napari_nsst_fusion as nf
mr, ct, fused = np.random.default_rng(0).uniform(0.3, 0.6, (3, 48, 48))
plane, pet_in_suv, pair1, pair2 = mr, 20 * ct, [mr, ct], [ct, fused]
my_method = lambda sources: np.mean(sources, axis=0)
""",
}
ARRAYS, IMAGES = (
    'pet = ct\n',
    't1, pet, tumour = map(nf.read, {})\n'.format(
        ['t1.nii.gz', 'pet.nii.gz', 'mask.nii.gz']
    ),
)


def given_for(page, text):
    if text.startswith('import napari_nsst_fusion') and page != 'metrics':
        return ''
    given = GIVEN.get(page, '')
    if page == 'metrics':
        given += IMAGES if 'fuse_images' in text else ARRAYS
    return given


def programs():
    """Return each distinct program by name, today's before a release's."""
    found = {}
    for page in [ROOT / 'README.md', *sorted(ROOT.glob('docs/*.md'))]:
        blocks = re.findall(
            r'^```python\n(.*?)^```', page.read_text('utf-8'), re.M | re.S
        )
        for number, text in enumerate(blocks, 1):
            found[text] = page.stem, f'{page.stem}-{number}'
    examples = {path.read_text('utf-8') for path in ROOT.glob('examples/*')}
    for release in sorted(ROOT.glob('tests/released/*.zip')):
        for file in zipfile.Path(release, 'programs/').iterdir():
            text, (page, name, _) = file.read_text(), file.name.split('.')
            if text not in examples:
                found.setdefault(text, (page, f'{release.stem}-{page}-{name}'))
    named = {
        name: given_for(page, text) + text
        for text, (page, name) in found.items()
    }
    # This one was printed without the line that a ViewerModel needs.
    named['format-1-napari-1'] = (
        'import npe2; npe2.PluginManager.instance().discover()\n'
        + named['format-1-napari-1']
    )
    return named


PROGRAMS = programs()


def write_series(folder, number, modality, volume):
    series = uid.generate_uid()
    for z, plane in enumerate(volume):
        file = pydicom.Dataset()
        file.file_meta = pydicom.FileMetaDataset()
        file.SOPClassUID, file.Modality = uid.MRImageStorage, modality
        file.StudyInstanceUID, file.FrameOfReferenceUID = '2.25.1', '2.25.2'
        file.SeriesInstanceUID, file.SeriesNumber = series, number
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.ImagePositionPatient, file.PixelSpacing = [0, 0, z], [1, 1]
        file.set_pixel_data(plane, 'MONOCHROME2', 16)
        file.save_as(folder / f'{number}-{z}.dcm', enforce_file_format=True)


def write_files(folder):
    """Write the files that the manual names."""
    t1, t2, _, pet = head_phantom(spacing=6)
    mask = nf.SpatialImage(t1.data > t1.data.mean(), t1.affine, t1.axes)
    images = {'t1': t1, 't2': t2, 'pet': pet, 'mask': mask, 'other_tool': t2}
    images |= dict.fromkeys(['axial', 'coronal', 'sagittal'], t1)
    for name, image in images.items():
        nf.write(folder / f'{name}.nii.gz', image)
    nf.write_transform(folder / 't2_to_t1.tfm', np.eye(4))
    (folder / 'study').mkdir()
    rng = np.random.default_rng(0)
    for name, number, modality in ('a', 7, 'MR'), ('b', 4, 'PT'):
        volume = rng.integers(0, 4096, (201, 16, 16), 'u2')
        zarr.create_array(folder / f'{name}.zarr', data=volume)
        write_series(folder / 'study', number, modality, volume[:3])


@pytest.fixture(scope='module')
def files(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp('manual'))
    return folder


@pytest.mark.parametrize('name', PROGRAMS)
def test_a_program_runs(files, tmp_path, name):
    run = subprocess.run(
        [sys.executable, '-c', PROGRAMS[name]],
        cwd=shutil.copytree(files, tmp_path / 'files'),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr


def test_the_manual_lists_every_option():
    text = (ROOT / 'docs/options.md').read_text('utf-8')
    assert [name for name in OPTIONS if f'| `{name}` |' not in text] == []


def test_the_manual_lists_every_public_name():
    text = (ROOT / 'docs/api.md').read_text('utf-8')
    assert [name for name in nf.__all__ if f'`{name}`' not in text] == []
