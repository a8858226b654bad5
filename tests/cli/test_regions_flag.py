import base64
import csv
import json
import re
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_nsst_fusion as nf
from napari_nsst_fusion.io.labels import Region, with_regions


@pytest.fixture(autouse=True)
def mask(head, scans):
    """Two boxes on the PET's grid, of which the first holds its maximum."""
    pet = head['pet']
    data = np.zeros(pet.shape, 'u1')
    hottest = np.unravel_index(pet.data.argmax(), pet.shape)
    data[tuple(slice(i - 1, i + 3) for i in hottest)] = 1
    data[hottest[0], 8:10, 8:10] = 2
    regions = Region(1, '=<b>', '00FF00'), Region(2, 'node')
    made = with_regions(replace(pet, data=data, metadata={}), regions)
    nf.write('mask-a.nii', made)
    return made


def rows_of(name):
    with open(f'out/{name}.csv', encoding='utf-8-sig') as file:
        return list(csv.DictReader(file))


def test_a_batch_measures_and_outlines(run, head, mask):
    Path('c.csv').write_text(
        'case,source1,source2,Mask\na,t1.nii,pet.nii,mask-a.nii\n'
        'mask,t2.nii,pet.nii,\n'
    )
    command = 'batch c.csv -o out --preset overlay'
    run(command)
    assert 'no files of regions' in run(f'{command} --regions mask', 1).err
    values = head['pet'].data
    done, failed = rows_of('metrics')
    assert float(done['pet_mean']) == pytest.approx(
        values[mask.data > 0].mean()
    )
    assert float(done['finding_dice']) > 0
    assert (failed['status'], failed['pet_mean']) == ('failed', '')
    rows = rows_of('regions')
    assert [row['source'] for row in rows] == ['source1', 'pet'] * 2
    assert (rows[1]['region'], float(rows[1]['max'])) == (
        "'=<b>",
        values.max(),
    )
    page = Path('out/report.html').read_text('utf-8')
    assert '=&lt;b&gt;' in page
    jpeg = base64.b64decode(re.search('base64,([^"]+)', page)[1])
    red, green, blue = np.asarray(Image.open(BytesIO(jpeg)), int).T
    assert (green - np.maximum(red, blue) > 150).sum() > 50

    pattern = f"{command} --regions '*-{{case}}.nii'"
    assert '1 skipped, 1 failed' in run(pattern, 1).err
    assert rows_of('regions') == rows
    assert 'no part {x}' in run(f"{command} --regions '{{x}}'", 1).err


def test_fuse_prints_suv_and_draws_outlines(run, head):
    printed = run(
        'fuse t1.nii pet.nii -o out.nii --regions mask-a.nii --scores json '
        '--injection 70 350 0 --preset overlay --figure f.svg'
    ).out
    row = json.loads(printed)[1]
    assert row['max'] == pytest.approx(head['pet'].data.max() / 5000)
    assert {'qabf', 'finding_contrast'} < row.keys()
    assert 'stroke: #00ff00' in Path('f.svg').read_text('utf-8')


def test_an_outline_lies_around_its_region_in_every_panel(head, mask):
    painted = replace(mask, data=(mask.data == 1) * 1.0, metadata={})
    result = nf.fuse_images([painted, painted], preset='overlay')
    page = nf.figure(result, regions=painted)
    panels = [axes for axes in page.axes if axes.collections]
    assert len(panels) == 9
    for axes in panels:
        (picture,), (lines,) = axes.images, axes.collections
        grey = picture.get_array()[..., 0]
        left, right, bottom, top = picture.get_extent()
        pixels = np.argwhere(grey > 128)
        box = np.array([pixels.min(axis=0), pixels.max(axis=0) + 1])
        shares = (box / grey.shape)[:, ::-1]
        expected = (left, top) + shares * (right - left, bottom - top)
        ends = np.vstack(lines.get_segments())
        found = ends.min(axis=0), ends.max(axis=0)
        np.testing.assert_allclose(found, np.sort(expected, 0), atol=1e-6)
