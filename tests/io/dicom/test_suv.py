"""The cases of the SUV manual by Vácha et al., on made-up series."""

import tarfile
from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset

import napari_nsst_fusion as nf
from napari_nsst_fusion import FusionError
from napari_nsst_fusion.geometry.orientation import to_world_axes
from napari_nsst_fusion.workflow.comparison import compare_images

STORED, GRAMS, DOSE, HALF_LIFE = 1000, 81_250, 3e8, 6586.2
TRACER = {
    'RadionuclideTotalDose': DOSE,
    'RadionuclideHalfLife': HALF_LIFE,
    'RadiopharmaceuticalStartTime': '101743',
    'RadiopharmaceuticalStartDateTime': None,
    'RadionuclideCodeSequence': None,
}
SCAN = {
    'Modality': 'PT',
    'Units': 'BQML',
    'CorrectedImage': ['ATTN', 'DECY'],
    'DecayCorrection': 'START',
    'PatientWeight': GRAMS / 1000,
    'PatientSize': 1.8,
    'PatientSex': 'M',
    'SeriesDate': '20240229',
    'SeriesTime': '111743',
    'AcquisitionDate': '20240229',
    'AcquisitionTime': '111743',
    'FrameReferenceTime': 0,
    'ActualFrameDuration': 600_000,
}
PHILIPS = {'Manufacturer': 'Philips Medical Systems', 'Units': 'CNTS'}
#: The voxels are 2 x 3 x 9 mm.
VOXEL_ML = 0.054


def suv(seconds=3600, half_life=HALF_LIFE, activity=STORED):
    return activity * GRAMS / (DOSE * 2 ** (-seconds / half_life))


def uncorrected(start, duration=600):
    """SUV from the dose's mean over a frame, found numerically."""
    return 1 / np.mean(1 / suv(start + np.linspace(0, duration, 2001)))


def nuclide(code):
    item = Dataset()
    item.CodeValue = code
    return [item]


@pytest.fixture
def save_pet(save_slice):
    def save(z=0, name='pet', **tags):
        tracer = Dataset()
        own = {key: tags.pop(key, value) for key, value in TRACER.items()}
        tracer.update({k: v for k, v in own.items() if v is not None})
        header = SCAN | {'RadiopharmaceuticalInformationSequence': [tracer]}
        return save_slice(f'scan/{name}{z}', STORED, z, **header | tags).parent

    return save


CASES = {
    'start': ({}, suv()),
    'slope': ({'RescaleSlope': 0.5}, suv() / 2),
    'weight in grams': ({'PatientWeight': GRAMS}, suv()),
    'dose in MBq': ({'RadionuclideTotalDose': 300}, suv()),
    'admin': (
        {'DecayCorrection': 'ADMIN', 'RadiopharmaceuticalStartTime': None},
        suv(0),
    ),
    'no decay correction': ({'DecayCorrection': 'NONE'}, uncorrected(3600)),
    'series time replaced': (
        {
            'SeriesTime': '150000',
            'AcquisitionTime': '112743',
            'FrameReferenceTime': 898_421,
        },
        suv(),
    ),
    'series time replaced at GE': (
        {
            'Manufacturer': 'GE MEDICAL SYSTEMS',
            'SeriesTime': '150000',
            'AcquisitionTime': '112743',
            'FrameReferenceTime': 600_000,
        },
        suv(),
    ),
    'only the series time': (
        {'AcquisitionTime': '112743', 'FrameReferenceTime': None},
        suv(),
    ),
    'GE scan time': (
        {
            'Manufacturer': 'GE MEDICAL SYSTEMS',
            'private': {0x0009100D: ('DT', '20240229104743.00')},
        },
        suv(1800),
    ),
    'GE scan time of unknown type': (
        {
            'Manufacturer': 'GE MEDICAL SYSTEMS',
            'private': {0x0009100D: ('UN', b'20240229104743.00 ')},
        },
        suv(1800),
    ),
    'Siemens decay time': (
        {
            'Manufacturer': 'Siemens Healthineers',
            'private': {0x00711022: ('DT', '20240229104743')},
        },
        suv(1800),
    ),
    'Siemens decay time in another block, with no maker': (
        {
            'private': {
                0x00710011: ('LO', 'SIEMENS MED PT'),
                0x00711122: ('DT', '20240229104743'),
            },
        },
        suv(1800),
    ),
    'acquired at the series time': ({'FrameReferenceTime': 1e6}, suv()),
    'mouse': (
        {'PatientWeight': 0.025, 'RadionuclideTotalDose': 7.5},
        suv() * (25 / GRAMS) * (300 / 7.5),
    ),
    'low dose': ({'RadionuclideTotalDose': 2e7}, suv() * 15),
    'enhanced': (
        {
            'DecayCorrection': None,
            'DecayCorrected': 'YES',
            'DecayCorrectionDateTime': '20240229104743',
        },
        suv(1800),
    ),
    'only a date and time': (
        {
            'RadiopharmaceuticalStartTime': None,
            'RadiopharmaceuticalStartDateTime': '20240229101743',
        },
        suv(),
    ),
    'shifted date': (
        {'RadiopharmaceuticalStartDateTime': '20240301101743'},
        suv(),
    ),
    'time zone': (
        {
            'RadiopharmaceuticalStartDateTime': '20240229081743+0000',
            'TimezoneOffsetFromUTC': '+0200',
        },
        suv(),
    ),
    'midnight': (
        {
            'RadiopharmaceuticalStartTime': '2330',
            'SeriesTime': '0030',
            'AcquisitionTime': '0030',
        },
        suv(),
    ),
    'scan starts first': (
        {'RadiopharmaceuticalStartTime': '111813'},
        suv(-30),
    ),
    'gallium': ({'RadionuclideHalfLife': 4057.7}, suv(half_life=4057.7)),
    'half-life by code': (
        {
            'RadionuclideHalfLife': None,
            'RadionuclideCodeSequence': nuclide('C-111A1'),
        },
        suv(),
    ),
    'zirconium': (
        {
            'RadionuclideHalfLife': 282_276,
            'RadiopharmaceuticalStartDateTime': '20240225101743',
        },
        suv(4 * 86_400 + 3600, 282_276),
    ),
    'Philips SUV factor': (
        PHILIPS | {'private': {0x70531000: ('DS', '0.002')}},
        2,
    ),
    'Philips activity factor': (
        PHILIPS
        | {'private': {0x70531000: ('DS', '0'), 0x70531009: ('DS', '3')}},
        3 * suv(),
    ),
    'calibrated counts': (
        {'Units': 'CNTS', 'CorrectedImage': ['ATTN', 'DCAL']},
        suv() / 600 / VOXEL_ML,
    ),
    'calibrated rate': (
        {'Units': 'CPS', 'CorrectedImage': ['ATTN', 'DCAL']},
        suv() / VOXEL_ML,
    ),
    'rate': (
        {'Units': 'CPS', 'DoseCalibrationFactor': 4},
        4 * suv() / VOXEL_ML,
    ),
    'surface area': ({'Units': 'CM2ML'}, STORED * GRAMS / 20_095),
}


@pytest.mark.parametrize('name', CASES)
def test_a_case_of_the_manual(name, save_pet):
    tags, expected = CASES[name]
    pet = nf.read(save_pet(**tags))
    assert nf.can_convert_to_suv(pet)
    converted = nf.to_suv(pet)
    assert converted.metadata['value_units'] == 'SUV (g/ml)'
    np.testing.assert_allclose(converted.data, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ('kind', 'sex', 'kilograms'),
    [
        ('LBM', 'M', 64.925),
        ('LBM', 'F', 56.782),
        ('LBMJAMES128', 'M', 63.295),
        ('LBMJANMA', 'M', 62.264),
        ('LBMJANMA', 'F', 50.554),
        ('IBW', 'M', 77.68),
        ('IBW', 'F', 70.98),
        ('IBW', 'O', 74.33),
    ],
)
def test_other_kinds_of_suv(kind, sex, kilograms, save_pet):
    pet = nf.read(save_pet(Units='GML', SUVType=kind, PatientSex=sex))
    assert pet.metadata['value_units'] == f'SUV {kind} (g/ml)'
    np.testing.assert_allclose(
        nf.to_suv(pet).data, GRAMS / kilograms, rtol=1e-4
    )


@pytest.mark.parametrize(
    ('tags', 'named'),
    [
        ({'PatientWeight': None}, r'PatientWeight \(0010,1030\)'),
        ({'PatientWeight': 0}, 'PatientWeight'),
        ({'PatientWeight': 1}, 'PatientWeight.*implausible'),
        ({'PatientWeight': 812}, 'PatientWeight.*implausible'),
        ({'PatientWeight': 1.8}, 'high for its PatientWeight'),
        ({'RadionuclideTotalDose': 20}, 'TotalDose.*low.*mCi'),
        ({'RadionuclideTotalDose': 8.1e6}, 'TotalDose.*low.*mCi'),
        ({'RadionuclideTotalDose': 300_000}, 'TotalDose.*low'),
        ({'RadionuclideTotalDose': 8100}, 'TotalDose.*high'),
        (
            {'CorrectedImage': None, 'AttenuationCorrected': 'NO'},
            'AttenuationCorrected',
        ),
        ({'RadionuclideTotalDose': None}, 'RadionuclideTotalDose'),
        ({'RadionuclideHalfLife': None}, 'RadionuclideHalfLife'),
        ({'RadionuclideHalfLife': 282_276}, 'StartDateTime'),
        ({'RadiopharmaceuticalStartTime': None}, 'StartTime'),
        ({'RadiopharmaceuticalStartTime': '1400'}, 'StartTime.*after the'),
        ({'RadiopharmaceuticalInformationSequence': None}, 'InformationSeq'),
        ({'DecayCorrection': None}, 'DecayCorrection'),
        ({'AcquisitionTime': None}, 'AcquisitionTime'),
        ({'SeriesTime': '15', 'FrameReferenceTime': None}, 'FrameReference'),
        ({'DecayCorrection': 'NONE', 'ActualFrameDuration': None}, 'Duration'),
        ({'RescaleIntercept': 5}, 'RescaleIntercept'),
        ({'CorrectedImage': 'DECY'}, 'attenuation'),
        ({'Units': None}, 'Units'),
        ({'Units': 'PROPCPS'}, 'Units.*PROPCPS'),
        ({'Units': 'CNTS'}, 'DoseCalibrationFactor'),
        ({'Units': 'CM2ML', 'PatientSize': None}, 'PatientSize'),
        ({'Units': 'CM2ML', 'PatientSize': 180}, 'PatientSize.*metres'),
        ({'Units': 'GML', 'SUVType': 'IBW', 'PatientSex': None}, 'PatientSex'),
        ({'Modality': 'CT'}, 'no PET header'),
    ],
)
def test_what_a_header_lacks_is_named(tags, named, save_pet):
    pet = nf.read(save_pet(**tags))
    assert not nf.can_convert_to_suv(pet)
    with pytest.raises(FusionError, match=named):
        nf.to_suv(pet)


def test_suv_is_left_as_it_is(save_pet):
    converted = nf.to_suv(nf.read(save_pet()))
    stored = nf.read(save_pet(Units='GML', PatientWeight=None))
    for image in converted, stored:
        assert nf.can_convert_to_suv(image)
        assert nf.to_suv(image) is image


def test_lazy_stays_lazy_and_no_file_is_opened(save_pet):
    folder = save_pet()
    pet = nf.read(folder)
    loaded = replace(pet, data=np.asarray(pet.data))
    (folder / 'pet0').unlink()
    assert hasattr(nf.to_suv(pet).data, 'dask')
    assert isinstance(nf.to_suv(loaded).data, np.ndarray)
    assert nf.to_suv(pet).data.dtype == np.float32


def test_one_bed_at_the_series_time_does_not_make_it_the_start(save_pet):
    for z, time in enumerate(['111743', '112743']):
        folder = save_pet(
            z,
            Manufacturer='GE',
            SeriesTime='112743',
            AcquisitionTime=time,
            FrameReferenceTime=600_000 * z,
        )
    np.testing.assert_allclose(nf.to_suv(nf.read(folder)).data, suv(), 1e-4)


def test_enhanced_frames_have_their_own_times(save_pet):
    frame, content = Dataset(), Dataset()
    content.FrameAcquisitionDateTime = '20240229114743'
    content.FrameAcquisitionDuration = 120_000.0
    frame.FrameContentSequence = [content]
    classic = 'CorrectedImage', 'DecayCorrection', 'ActualFrameDuration'
    folder = save_pet(
        **dict.fromkeys(classic),
        AttenuationCorrected='YES',
        DecayCorrected='NO',
        PerFrameFunctionalGroupsSequence=[frame],
    )
    np.testing.assert_allclose(
        nf.to_suv(nf.read(folder)).data, uncorrected(5400, 120), rtol=1e-4
    )


def test_each_bed_and_frame_has_its_own_factor(save_pet):
    expected = np.empty((2, 3))
    for t, z in np.ndindex(2, 3):
        minutes = 20 * t + 5 * z
        expected[t, z] = uncorrected(3600 + 60 * minutes)
        folder = save_pet(
            z,
            t,
            DecayCorrection='NONE',
            AcquisitionTime=f'11{17 + minutes}43',
            FrameReferenceTime=60_000 * minutes,
        )
    pet = nf.read(folder)
    converted = nf.to_suv(pet)
    np.testing.assert_allclose(converted.data[..., 0, 0], expected, rtol=1e-4)

    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = 2
    turned = replace(
        pet,
        data=pet.data[:, ::-1].T,
        axes='xyzt',
        affine=(pet.affine @ flip)[:, [2, 1, 0, 3]],
    )
    np.testing.assert_array_equal(
        to_world_axes(nf.to_suv(turned)).data, to_world_axes(converted).data
    )
    for part in pet.data[:, 1:], pet.data[:1]:
        with pytest.raises(FusionError, match='convert it first'):
            nf.to_suv(replace(pet, data=part))


@pytest.mark.filterwarnings('ignore::napari_nsst_fusion.LossWarning')
@pytest.mark.parametrize(
    'suffix',
    ['.dcm', '.nii', '.nrrd', '.ome.tif', '.tif', '.ome.zarr', '.png', '.jpg'],
)
def test_weight_and_times_reach_no_output(suffix, save_pet, tmp_path):
    pet = nf.read(save_pet())
    for number, image in enumerate([pet, nf.to_suv(pet)]):
        out = tmp_path / f'{number}{suffix}'
        nf.write(out, image)
        files = [f for f in (out, *out.rglob('*')) if f.is_file()]
        written = b''.join(file.read_bytes() for file in files)
        # ImageJ's text is UTF-16.
        written += written.replace(b'\0', b'')
        assert b'modality' in written
        for secret in (
            b'81.25',
            b'300000000.0',
            b'101743',
            b'111743',
            b'20240229',
        ):
            assert secret not in written + repr(image.metadata).encode()
        assert 'suv_factors' not in nf.read(out).metadata


def test_the_reference_objects(real_data, tmp_path):
    with tarfile.open(real_data / 'suv' / 'reference_objects.tar.xz') as file:
        file.extractall(tmp_path, filter='data')
    mask = to_world_axes(nf.read(tmp_path / 'mask.nii.gz'))
    inside = np.asarray(mask.data) > 0
    folders = sorted(tmp_path.glob('DRO_*'))
    assert len(folders) == 11
    for folder in folders:
        converted = to_world_axes(nf.to_suv(nf.read(folder)))
        np.testing.assert_allclose(converted.affine, mask.affine)
        found = np.percentile(np.asarray(converted.data)[inside], [0, 50, 100])
        expected = [0.2, 1, 4]
        if folder.name == 'DRO_2_3':
            # It stores 5, 26 and 105 hundredths of an SUV by surface area,
            # which are the targets rounded down to steps of 0.038.
            step = 0.01 * 70_000 / 18_481
            expected = step * np.floor(np.divide(expected, step))
        np.testing.assert_allclose(
            found, expected, atol=0.01, err_msg=folder.name
        )


def test_the_option_gives_one_window_for_any_weight(save_pet):
    def fused(kilograms, **options):
        pet = nf.read(save_pet(PatientWeight=kilograms))
        mr = replace(pet, data=np.zeros(pet.shape), metadata={})
        limits = [(0, 1), (0, 2 * suv())]
        return [mr, pet], nf.fuse_images([mr, pet], limits=limits, **options)

    for kilograms, level in ((GRAMS / 2000, 0.25), (GRAMS / 1000, 0.5)):
        sources, result = fused(kilograms, suv=True)
        np.testing.assert_allclose(result.sources[1].data, level, rtol=1e-4)
    assert result.recipe.for_other_sources().suv
    scored = compare_images(sources, result.image)
    np.testing.assert_allclose(scored.sources[1], 0.5, rtol=1e-4)
    with pytest.raises(FusionError, match='Weight'):
        fused(None, suv=True)
    with pytest.raises(FusionError, match='needs a PET'):
        nf.fuse_images([sources[0]] * 2, suv=True)
    with pytest.raises(FusionError, match='header'):
        nf.fuse([np.eye(8)] * 2, suv=True)
