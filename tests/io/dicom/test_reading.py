import pickle
import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

import napari_nsst_fusion as nf
from napari_nsst_fusion import FusionError
from napari_nsst_fusion.io.formats import dicom
from napari_nsst_fusion.io.formats.dicom.reading import SkippedSeriesWarning


def column(image):
    return image.data[..., 0, 0].compute().tolist()


def item(**tags):
    ds = Dataset()
    ds.update(tags)
    return [ds]


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def test_order_and_spacing_come_from_positions(save_series):
    image = dicom.read(save_series([5, 0, 7.5, 2.5], folder='Été 1'))
    assert (image.axes, image.data.dtype) == ('zyx', np.int16)
    assert column(image) == [0, 25, 50, 75]
    np.testing.assert_allclose(
        image.affine[:3], [[0, 0, -3, 10], [0, -2, 0, 20], [2.5, 0, 0, 0]]
    )
    assert image.metadata['value_units'] == 'HU'


def test_a_file_is_one_plane(save_slice):
    image = dicom.read(save_slice('A.DCM', 7, z=4))
    assert image.axes == 'yx'
    np.testing.assert_allclose(
        image.affine[:3], [[0, -3, 0, 10], [-2, 0, 0, 20], [0, 0, 9, 4]]
    )


def test_strays_and_copies_are_ignored(save_series):
    folder = save_series([0, 1, 2])
    first = next(folder.iterdir())
    shutil.copy(first, folder / 'copy.dcm')
    (folder / 'notes.txt').write_text('hello')
    (folder / '._a.dcm').write_bytes(b'resource fork')
    report = pydicom.dcmread(first, stop_before_pixels=True)
    report.SOPClassUID = uid.BasicTextSRStorage
    report.save_as(folder / 'report.dcm', enforce_file_format=True)
    assert dicom.is_dicom(folder)
    assert not dicom.is_dicom(folder / 'notes.txt')
    assert column(dicom.read(folder)) == [0, 10, 20]


def test_a_file_without_preamble_or_extension(save_slice, tmp_path):
    ds = pydicom.dcmread(save_slice('a.dcm', 7))
    ds.preamble = None
    del ds.file_meta
    ds.save_as(tmp_path / 'IM1', implicit_vr=False)
    assert dicom.is_dicom(tmp_path / 'IM1')
    assert column(dicom.read(tmp_path / 'IM1')) == 7


@pytest.mark.parametrize(
    'syntax',
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_syntaxes_decode_and_notice_truncation(syntax, save_slice, rng):
    pixels = rng.integers(-999, 999, (2, 200, 200))
    path = save_slice('a.dcm', pixels, syntax=syntax, SpacingBetweenSlices=1)
    np.testing.assert_array_equal(dicom.read(path).data, pixels)
    cut(path, -500)
    with pytest.raises(FusionError, match='a.dcm is truncated'):
        dicom.read(path)


@pytest.mark.parametrize(
    ('units', 'shown'), [('BQML', 'Bq/ml'), ('GML', 'SUV (g/ml)')]
)
def test_each_slice_has_its_own_slope(units, shown, save_slice, tmp_path):
    for z, slope in enumerate([0.5, 4, 1]):
        tags = {'Units': units, 'RescaleType': 'SUV', 'RescaleIntercept': 1}
        save_slice(f'{z}', 10, z, Modality='PT', RescaleSlope=slope, **tags)
    image = dicom.read(tmp_path)
    assert column(image) == [6, 41, 11]
    assert image.metadata['value_units'] == shown


def test_padding_is_given_in_the_units_of_the_values(save_slice):
    path = save_slice(
        'a', -2000, PixelPaddingValue=-2000, RescaleIntercept=-1024
    )
    image = dicom.read(path)
    assert column(image) == image.metadata['padding_value'] == -3024


@pytest.mark.parametrize(('modality', 'value'), [('CR', 4088), ('NM', 7)])
def test_monochrome1_is_inverted_unless_measured(modality, value, save_slice):
    tags = {'PixelRepresentation': 0, 'BitsStored': 12, 'HighBit': 11}
    path = save_slice(
        'a',
        7,
        Modality=modality,
        PhotometricInterpretation='MONOCHROME1',
        **tags,
    )
    assert column(dicom.read(path)) == value


def test_a_palette_gives_colour(save_slice):
    tags = {
        'PhotometricInterpretation': 'PALETTE COLOR',
        'PixelRepresentation': 0,
    }
    for colour, top in ('Red', 65535), ('Green', 200), ('Blue', 0):
        table = f'{colour}PaletteColorLookupTable'
        tags[f'{table}Descriptor'] = [3, 0, 16]
        tags[f'{table}Data'] = np.array([0, 255, top], '<u2').tobytes()
    image = dicom.read(
        save_slice(
            'a',
            [1, 2],
            Modality='US',
            FrameTime=9,
            ImagePositionPatient=None,
            **tags,
        )
    )
    assert image.axes == 'tyxs'
    assert image.data[:, 0, 0].compute().tolist() == [[0, 0, 0], [255, 0, 0]]


@pytest.mark.parametrize('order', '<>')
@pytest.mark.parametrize('kind', ['palette', 'segmented', 'modality'])
def test_tables_are_read_in_either_byte_order(kind, order, save_slice):
    words = [0x1001, 0x2002, 0x3003]
    if kind == 'modality':
        table = item(ModalityLUTType='US')
        table[0].add_new('LUTDescriptor', 'US', [3, 0, 16])
        table[0].add_new(
            'LUTData', 'OW', np.array(words, f'{order}u2').tobytes()
        )
        tags, expected = {'ModalityLUTSequence': table}, 0x3003
    else:
        tags = {'PhotometricInterpretation': 'PALETTE COLOR'}
        prefix, words = (
            ('Segmented', [0, 3, *words])
            if kind == 'segmented'
            else ('', words)
        )
        for colour in 'Red', 'Green', 'Blue':
            name = f'{colour}PaletteColorLookupTable'
            tags[f'{name}Descriptor'] = [3, 0, 16]
            tags[f'{prefix}{name}Data'] = np.array(
                words, f'{order}u2'
            ).tobytes()
        expected = 0x30
    path = save_slice(
        'a',
        2,
        syntax=uid.ExplicitVRBigEndian
        if order == '>'
        else uid.ExplicitVRLittleEndian,
        Modality='US',
        PixelRepresentation=0,
        PixelData=np.full((4, 5), 2, f'{order}u2').tobytes(),
        **tags,
    )
    assert np.unique(np.asarray(dicom.read(path).data)).tolist() == [expected]


@pytest.mark.parametrize('signed', [0, 1])
def test_twelve_bit_jpeg_is_decoded(signed, save_slice):
    path = save_slice(
        'a', [0, 0], BitsStored=12, HighBit=11, PixelRepresentation=signed
    )
    ds = pydicom.dcmread(path)
    ds.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    ds.PixelData = pydicom.encaps.encapsulate(
        [
            imagecodecs.jpeg8_encode(
                np.full((4, 5), value, 'u2'), level=100, bitspersample=12
            )
            for value in (1000, 4000)
        ]
    )
    ds.save_as(path)
    assert column(dicom.read(path)) == [1000, -96 if signed else 4000]


def mapping(first, last, units='Bq/ml', **tags):
    (ds,) = item(
        MeasurementUnitsCodeSequence=item(CodeValue=units),
        **{f'RealWorldValue{name}': value for name, value in tags.items()},
    )
    ds.add_new('RealWorldValueFirstValueMapped', 'SS', first)
    ds.add_new('RealWorldValueLastValueMapped', 'SS', last)
    return ds


@pytest.mark.parametrize(
    ('mappings', 'values', 'units'),
    [
        ([mapping(0, 99, Slope=0.25, Intercept=1)], [1.25, 1.5, 2], 'Bq/ml'),
        ([mapping(1, 3, 'ms', LUTData=[7, 9, 8])], [7, 9, np.nan], 'ms'),
        (
            [mapping(0, 1, Slope=5), mapping(2, 9, Slope=2, Intercept=1)],
            [5, 5, 9],
            'Bq/ml',
        ),
        (
            [mapping(0, 9, 'g/ml{SUVbw}', Slope=2), mapping(0, 9, Slope=7)],
            [2, 4, 8],
            'SUV (g/ml)',
        ),
    ],
    ids=['line', 'table', 'pieces', 'alternatives'],
)
def test_a_real_world_mapping_replaces_the_slope(
    mappings, values, units, save_slice
):
    path = save_slice(
        'a',
        [1, 2, 4],
        Modality='MR',
        PhotometricInterpretation='MONOCHROME1',
        RescaleSlope=100,
        RealWorldValueMappingSequence=mappings,
    )
    image = dicom.read(path)
    np.testing.assert_array_equal(column(image), values)
    assert image.metadata['value_units'] == units


def test_enhanced_frames_carry_their_own_mapping(save_slice):
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
            RealWorldValueMappingSequence=[mapping(0, 9, Slope=z)],
        )[0]
        for z in (2, 4)
    ]
    path = save_slice('a', [3, 3], PerFrameFunctionalGroupsSequence=frames)
    assert column(dicom.read(path)) == [6, 12]


def test_gantry_tilt_gives_a_sheared_grid(save_series):
    tilt = [1, 0, 0, 0, 0.96, -0.28]
    image = dicom.read(save_series([0, 3, 6], ImageOrientationPatient=tilt))
    np.testing.assert_allclose(
        image.affine[:3] @ (2, 1, 0, 1), (10, 20 - 1.92, 6 - 0.56)
    )


def test_uneven_steps_are_resampled(save_series):
    image = dicom.read(save_series([0, 2, 4, 6, 11, 16]))
    assert image.spacing[0] == 2
    np.testing.assert_allclose(column(image), np.arange(0, 161, 20), atol=0.01)


@pytest.mark.parametrize('heights', [[0, 2, 6, 8], [0, 4, 6], [0, 2, 4, 10]])
def test_a_missing_slice_is_refused(heights, save_series):
    with pytest.raises(FusionError, match='is missing [12] slice'):
        dicom.read(save_series(heights, [z // 2 + 1 for z in heights]))
    assert dicom.read(save_series(heights, folder='whole')).spacing[0] == 2


def test_slices_off_one_line_are_refused(save_series, save_slice):
    save_slice('scan/odd', 0, ImagePositionPatient=[0, 0, 1])
    with pytest.raises(FusionError, match='along one line'):
        dicom.read(save_series([0, 2]))


def test_dynamic_pet_is_ordered_by_time(save_slice, tmp_path):
    for t, z in np.ndindex(3, 2):
        tags = {'FrameReferenceTime': 30_000 * t, 'InstanceNumber': 9 - t}
        path = save_slice(f'{9 - t}{z}', 10 * t + z, z, Modality='PT', **tags)
    image = dicom.read(tmp_path)
    assert (image.axes, image.metadata['time_step']) == ('tzyx', 30)
    assert column(image) == [[0, 1], [10, 11], [20, 21]]
    path.unlink()
    with pytest.raises(FusionError, match='missing or repeated'):
        dicom.read(tmp_path)


def test_enhanced_frames_carry_their_own_geometry(save_slice):
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[x, 0, 0]),
            PixelValueTransformationSequence=item(RescaleSlope=x),
        )[0]
        for x in (2, 6, 4)
    ]
    shared = item(
        PlaneOrientationSequence=item(
            ImageOrientationPatient=[0, 1, 0, 0, 0, -1]
        ),
        PixelMeasuresSequence=item(PixelSpacing=[0.5, 0.7]),
    )
    path = save_slice(
        'a',
        [1, 1, 1],
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=shared,
    )
    image = dicom.read(path)
    assert column(image) == [6, 4, 2]
    np.testing.assert_allclose(
        image.affine[:3], [[2, 0, 0, -6], [0, 0, -0.7, 0], [0, -0.5, 0, 0]]
    )


@pytest.mark.parametrize('step', [4, -4])
def test_spect_is_placed_by_its_detector(step, save_slice):
    path = save_slice(
        'a',
        [50, 50 + step, 50 + 2 * step],
        Modality='NM',
        ImageType=['ORIGINAL', 'PRIMARY', 'RECON TOMO', 'EMISSION'],
        SliceVector=[1, 2, 3],
        SpacingBetweenSlices=step,
        ImagePositionPatient=None,
        ImageOrientationPatient=None,
        DetectorInformationSequence=item(
            ImagePositionPatient=[0, 0, 50],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        ),
    )
    image = dicom.read(path)
    assert column(image) == [image.affine[2] @ (k, 0, 0, 1) for k in range(3)]


def test_frames_that_nothing_places_have_no_geometry(save_slice):
    path = save_slice('a', [1, 2, 3], SliceThickness=None)
    assert not dicom.read(path).has_geometry


def test_frames_with_only_a_thickness_are_stacked_by_it(save_slice):
    image = dicom.read(save_slice('a', [1, 2, 3], z=5, SliceThickness=0.5))
    assert (image.axes, column(image)) == ('zyx', [1, 2, 3])
    np.testing.assert_allclose(image.affine[2], [0.5, 0, 0, 5])
    assert dicom.read(save_slice('b', [1, 2, 3], FrameTime=40)).axes == 'tyx'


def test_several_series_are_listed_and_chosen(save_series, tmp_path):
    save_series([0, 1], SeriesDescription='Head 5mm')
    save_series(
        [0, 1, 2], Modality='PT', SeriesInstanceUID='1.5', SeriesNumber=7
    )
    with pytest.raises(
        FusionError, match=r'series=.*2 \(CT Head 5mm, 2 slices\), 7'
    ):
        dicom.read(tmp_path)
    assert [i.name for i in dicom.read_all(tmp_path)] == [
        'CT 2 Head 5mm',
        'PT 7',
    ]
    for choice in 7, '7', 'pt', '1.5':
        assert dicom.read(tmp_path, choice).shape[0] == 3
    with pytest.raises(FusionError, match="no series matching 'MR'"):
        dicom.read(tmp_path, 'MR')


def test_echoes_are_separate_images(save_series):
    for echo in 1, 2:
        folder = save_series([0, echo], Modality='MR', EchoNumbers=echo)
    assert sorted(i.spacing[0] for i in dicom.read_all(folder)) == [1, 2]
    assert dicom.read(folder, '2.2').name == 'MR 2.2'


def test_a_scout_inside_a_series_is_passed_over(save_series, save_slice):
    save_slice('scan/scout', 0, ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    assert column(dicom.read(save_series([0, 1, 2]))) == [0, 10, 20]


@pytest.mark.parametrize('keep', [0, 140, 400, 620, -60, -10])
def test_a_truncated_last_slice_is_never_dropped(
    keep, save_series, save_slice
):
    cut(save_slice('scan/last.dcm', 30, 3), keep)
    with pytest.raises(FusionError, match='last.dcm is truncated'):
        dicom.read(save_series([0, 1, 2]))


def test_a_damaged_series_does_not_hide_the_others(save_series, tmp_path):
    save_series([0, 1, 3], [1, 2, 4])
    save_series([0, 1], SeriesInstanceUID='1.5', SeriesNumber=7)
    with pytest.warns(SkippedSeriesWarning, match='missing 1 slice'):
        assert [image.name for image in dicom.read_all(tmp_path)] == ['CT 7']


@pytest.mark.parametrize(
    ('tags', 'message'),
    [
        ({'Rows': 65535, 'Columns': 65535}, 'past the limit'),
        ({'NumberOfFrames': 2 * 10**9}, 'limit is 200000'),
        ({'Rows': 4000}, 'truncated or damaged'),
        ({'ImageOrientationPatient': [0] * 6}, 'directions are not valid'),
        ({'ImageType': ['ORIGINAL', 'MOSAIC']}, 'mosaic.*dcm2niix'),
        ({'ImageType': ['ORIGINAL', 'VFRAME']}, 'United Imaging.*dcm2niix'),
        (
            {'Manufacturer': 'Siemens', 'private': {0x0019100A: ('US', 30)}},
            'mosaic',
        ),
        ({'TotalPixelMatrixRows': 64}, 'whole slide'),
        (
            {'SOPClassUID': uid.VLWholeSlideMicroscopyImageStorage},
            'whole slide',
        ),
    ],
)
def test_unusable_headers_are_refused(tags, message, save_slice):
    with pytest.raises(FusionError, match=message):
        dicom.read(save_slice('a', 1, **tags))


@pytest.mark.parametrize('text', ['T1 MÜLLER', 'x_40771_ct', 'headTestcase'])
def test_patient_details_stay_in_the_file(text, save_series):
    image = dicom.read(save_series([0, 1], SeriesDescription=text))
    assert image.name == 'CT 2'
    everything = pickle.dumps(image).lower()
    assert b'testcase' not in everything
    assert b'x-40771' not in everything


@pytest.mark.parametrize(
    ('patient', 'text', 'kept'),
    [
        ('Øster^Åse', 't2_tse_sag Oester, Aase', 't2 tse sag'),
        ('Petrov^Ivan', 'ПЕТРОВ FDG 2.5 mm', 'FDG 2.5 mm'),
        ('', 'FLAIR 4 Mar 61 b1961', 'FLAIR'),
        ('', 'T1 4.3.5mm', 'T1'),
        ('', 'T1 Ⓐⓝⓝ', 'T1'),
        ('', 'T1 A.B.\\second value', 'T1'),
        ('Lung^Mei=龍^美', 'CT LUNG', ''),
        ('Doe^Jo', 't1_mprage_sag', 't1_mprage_sag'),
    ],
)
def test_only_safe_words_of_a_description_are_kept(
    patient, text, kept, save_slice
):
    path = save_slice(
        'a',
        1,
        SpecificCharacterSet='ISO_IR 192',
        PatientName=patient,
        SeriesDescription=text,
    )
    assert dicom.read(path).name == f'CT 2 {kept}'.strip()
    with pytest.raises(FusionError) as error:
        dicom.read(path, 'MR')
    assert f'2 ({f"CT {kept}".strip()}, 1 slice)' in str(error.value)


def test_a_series_is_chosen_by_its_whole_description(save_series, tmp_path):
    save_series([0, 1], SeriesDescription='Head Br40')
    save_series(
        [0, 1, 2],
        SeriesDescription='Head Br64',
        SeriesInstanceUID='1.5',
        SeriesNumber=3,
    )
    for choice in 'head br64', 'CT 3 Head Br64':
        assert dicom.read(tmp_path, choice).shape[0] == 3


def test_data_is_lazy_and_named_by_its_files(save_series, save_slice):
    folder = save_series([0, 1])
    save_slice('scan/last', 20, 2)
    image = dicom.read(folder)
    assert image.data.name == dicom.read(folder).data.name
    assert column(pickle.loads(pickle.dumps(image))) == [0, 10, 20]
    save_slice('scan/last', 99, 2, StudyID='longer')
    assert image.data.name != dicom.read(folder).data.name
    with pytest.raises(FusionError, match='has changed'):
        image.data.compute()


def test_video_is_refused_when_opened(save_slice):
    path = save_slice('a', 1, syntax=uid.RLELossless)
    ds = pydicom.dcmread(path)
    ds.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    ds.save_as(path)
    with pytest.raises(FusionError, match='MPEG2.*export it uncompressed'):
        dicom.read(path)


@pytest.mark.parametrize(('thickness', 'units'), [(None, 'plane'), (3, 'mm')])
def test_unplaced_slices_have_heights_only_with_a_thickness(
    save_series, thickness, units
):
    folder = save_series(
        [1, 2, 3], ImagePositionPatient=None, SliceThickness=thickness
    )
    fused = nf.fuse_images(nf.read(folder), preset='focus', height_map=True)
    assert fused.height_map.metadata['value_units'] == units
