"""RTSTRUCT and SEG, against volumes that follow from their geometry."""

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes

import napari_nsst_fusion as nf
from napari_nsst_fusion.io.labels import regions_of

PIXELS = {'PixelSpacing': [1, 1], 'SliceThickness': 2}


def box(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


RING = [box(1.5, 21.5), box(6.5, 16.5)]
KEYHOLE = [[*RING[0], RING[0][0], RING[1][0], *RING[1][::-1]]]


def item(**tags):
    made = Dataset()
    made.update(tags)
    return made


def save_contours(path, regions, frame='1.2.3', turn=0, lean=0):
    """`regions` gives each name its heights, outlines, and kind of contour."""
    cos, sin = np.cos(turn), np.sin(turn)
    ds = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality='RTSTRUCT',
        StructureSetROISequence=[],
        ROIContourSequence=[],
    )
    for number, (name, (heights, outlines, *kind)) in enumerate(
        regions.items(), 7
    ):
        contours = [
            item(
                ContourGeometricType=kind[0] if kind else 'CLOSED_PLANAR',
                ContourData=np.round(
                    [(x, y * cos + z * lean, z + y * sin) for x, y in outline],
                    3,
                )
                .ravel()
                .tolist(),
            )
            for z in heights
            for outline in outlines
        ]
        ds.StructureSetROISequence.append(
            item(
                ROINumber=number,
                ROIName=name,
                ReferencedFrameOfReferenceUID=frame,
            )
        )
        drawn = item(ReferencedROINumber=number, ContourSequence=contours)
        drawn.ROIDisplayColor = [255, number, 0]
        ds.ROIContourSequence.insert(0, drawn)
    ds.file_meta = FileMetaDataset()
    ds.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    ds.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture
def save_scan(save_slice):
    """A CT whose value is its column, and 100 more in the ring's hole."""

    def save(heights, turn=0, lean=0, **tags):
        plane = np.tile(np.arange(25), (25, 1))
        plane[7:17, 7:17] += 100
        for number, z in enumerate(heights, 1):
            path = save_slice(
                f'scan/{number}.dcm',
                plane,
                InstanceNumber=number,
                ImagePositionPatient=[0, round(z * lean, 5), z],
                ImageOrientationPatient=np.round(
                    [1, 0, 0, 0, np.cos(turn), np.sin(turn)], 6
                ).tolist(),
                **PIXELS | tags,
            )
        return path.parent

    return save


def volumes(table):
    return dict(zip(table.region, 1000 * table.volume_ml, strict=True))


@pytest.mark.parametrize('outlines', [RING, KEYHOLE])
@pytest.mark.parametrize(
    'tilt', [{}, {'turn': 0.3}, {'turn': 0.3, 'lean': -np.tan(0.3)}]
)
def test_holes_stay_open_at_any_tilt(save_scan, tmp_path, outlines, tilt):
    scan = save_scan(range(0, 12, 2), **tilt)
    regions = {'ring': ([2, 4, 6], outlines)}
    path = save_contours(tmp_path / 'rs.dcm', regions, **tilt)
    (row,) = nf.measure(scan, path).itertuples()
    voxel = abs(np.linalg.det(nf.read(scan).affine))
    assert (row.max, row.mean) == (21, pytest.approx(11.5))
    assert 1000 * row.volume_ml == pytest.approx(900 * voxel, 1e-3)
    alone = nf.read(path)
    size = alone.data.sum() * abs(np.linalg.det(alone.affine))
    assert size == pytest.approx(900 * voxel, 0.02)


def test_regions_overlap_or_are_empty_beside_their_scan(save_scan):
    scan = save_scan(range(0, 20, 2))
    regions = {
        'body': (range(0, 20, 2), RING[:1]),
        'nodes': ([2, 4, 14], RING[1:]),
        'centre': ([4], [[(9, 9)]], 'POINT'),
        'line': ([4], [box(2, 9)], 'OPEN_PLANAR'),
    }
    path = save_contours(scan / 'rs.dcm', regions)
    expected = {'body': 8000, 'nodes': 600, 'centre': 0, 'line': 0}
    for given in scan, path, nf.read(path):
        assert volumes(nf.measure(scan, given)) == pytest.approx(expected)
    ct, labels = nf.read_all(scan)
    assert nf.read(scan).shape == ct.shape
    assert nf.read(scan, series='rtstruct').shape == labels.shape
    assert regions_of(labels)[1] == (2, 'nodes', 'FF0800', 1)


def test_uneven_slices_reach_halfway_to_the_next(save_scan, tmp_path):
    heights = [0, 2, 4, 6, 8, 13, 18, 23]
    scan = save_scan(heights)
    path = save_contours(tmp_path / 'rs.dcm', {'a': (heights[2:7], RING[1:])})
    for given in path, nf.read(path):
        found = volumes(nf.measure(scan, given))
        assert found == pytest.approx({'a': 100 * (20.5 - 3)})


def test_contours_of_thick_slices_fill_a_thinner_scan(save_scan, tmp_path):
    path = save_contours(tmp_path / 'rs.dcm', {'a': ([3, 6, 9], RING[1:])})
    table = nf.measure(save_scan(range(13)), path)
    assert volumes(table) == pytest.approx({'a': 900})


def test_another_frame_of_reference_is_refused(save_scan):
    scan = save_scan([0, 2, 4])
    path = save_contours(scan / 'rs.dcm', {'a': ([2], RING)}, frame='1.2.4')
    with pytest.raises(nf.FusionError, match='another DICOM frame'):
        nf.measure(scan, path)
    with pytest.raises(nf.FusionError, match='another DICOM frame'):
        nf.resample(path, scan)
    with pytest.warns(nf.FusionWarning, match='another DICOM frame'):
        assert len(nf.read_all(scan)) == 1


@pytest.mark.filterwarnings('ignore::UserWarning')
@pytest.mark.parametrize(
    ('kind', 'heights', 'tilt'),
    [
        ('BINARY', range(0, 20, 2), {}),
        ('BINARY', [0, 2, 4, 6, 8, 10, 12, 17, 22, 27], {}),
        ('FRACTIONAL', range(0, 20, 2), {'turn': 0.3}),
        ('LABELMAP', range(0, 20, 2), {}),
    ],
)
def test_segments_lie_on_their_slices(save_scan, kind, heights, tilt):
    about = dict.fromkeys(['StudyID', 'AccessionNumber', 'PatientSex'], '')
    about |= dict.fromkeys(['StudyDate', 'StudyTime', 'PatientBirthDate'], '')
    scan = save_scan(heights, **tilt, **about)
    masks = np.zeros((10, 25, 25, 3), 'f4' if kind == 'FRACTIONAL' else 'u1')
    masks[[1, 2, 7], 7:17, 7:17, 0] = 1
    masks[2 if kind != 'LABELMAP' else 3, 10:12, 3:9, 1] = 1
    if kind == 'FRACTIONAL':
        masks = 0.7 * masks + 0.2 * masks[:, ::-1]
    described = [
        highdicom.seg.SegmentDescription(
            number,
            name,
            codes.SCT.Tissue,
            codes.SCT.Tissue,
            'MANUAL',
            display_color=highdicom.color.CIELabColor.from_rgb(255, 0, 0),
        )
        for number, name in enumerate(['mass', 'node', 'none'], 1)
    ]
    slices = [pydicom.dcmread(scan / f'{n}.dcm') for n in range(1, 11)]
    ids = uid.generate_uid(), 9, uid.generate_uid(), 1
    highdicom.seg.Segmentation(
        slices, masks, kind, described, *ids, 'a', 'b', '1', '1'
    ).save_as(scan / 'seg.dcm')
    thick = np.gradient(heights) * np.cos(tilt.get('turn', 0))
    expected = {'mass': 100 * thick[[1, 2, 7]].sum(), 'node': 12 * thick[2]}
    table = nf.measure(scan, scan / 'seg.dcm')
    assert volumes(table) == pytest.approx(expected | {'none': 0}, 1e-3)
    assert table['mean'][0] == pytest.approx(111.5)
    assert regions_of(nf.read_all(scan)[1])[0].colour == 'FF0000'


def test_real_contours_give_their_published_mask(real_data):
    mask = nf.read(real_data / 'volumes/sts002/ct_tumour_mask.nii.gz')
    contours = real_data / 'regions/sts002_ct_contours.dcm'
    ours = np.asarray(nf.resample(contours, mask).data)
    assert 2 * (ours & mask.data).sum() / (ours.sum() + mask.data.sum()) > 0.98
    pet = real_data / 'volumes/sts002/dicom/pet'
    volume = mask.data.sum() * mask.spacing.prod() / 1000
    assert nf.measure(pet, contours).volume_ml[0] == pytest.approx(
        volume, 0.02
    )
