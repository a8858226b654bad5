from dataclasses import replace

import numpy as np
import pytest
from engine_scenes import anatomy, disc, field, noisy, uptake
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.fusion.plan import plan
from napari_nsst_fusion.methods.roles import modality_of
from napari_nsst_fusion.plugin.phantom import head_phantom

ROLES = ('anatomical', 'functional')
ALIKE = ('anatomical', 'anatomical')


def roles_of(*sources, **options):
    images = [
        s if isinstance(s, nf.SpatialImage) else nf.SpatialImage(s)
        for s in sources
    ]
    return plan(images, nf.Recipe(denoise=False, **options)).recipe.roles


def scan(data, size, units='mm', **about):
    return nf.SpatialImage(
        data, np.diag([size, size, 1, 1]), units=units, **about
    )


def body_pet(side, blur):
    tumour = disc((side, side), side / 12)
    return 1 + 12 * ndimage.gaussian_filter(1.0 * tumour, blur)


def test_roles_come_from_the_content_even_under_noise():
    assert roles_of(anatomy(), uptake()) == ROLES
    assert roles_of(noisy(uptake()), noisy(anatomy(), seed=1)) == ROLES[::-1]
    assert roles_of(anatomy(), anatomy(1)) == ALIKE
    assert roles_of(anatomy(), np.zeros((128, 128))) == ALIKE


@pytest.mark.parametrize('limits', [None, (0.45, 0.5), (-50, 50)])
def test_the_range_has_no_say(limits):
    assert roles_of(anatomy(), uptake(), limits=[None, limits]) == ROLES
    assert roles_of(anatomy(), anatomy(1), limits=[None, limits]) == ALIKE


@pytest.mark.parametrize('threshold', [0, 2.5, 9])
def test_a_threshold_does_not_make_uptake_anatomy(threshold):
    fine, coarse = body_pet(128, 4), body_pet(32, 1)
    fine[fine < threshold] = coarse[coarse < threshold] = 0
    assert roles_of(anatomy(), fine) == ROLES
    assert roles_of(scan(anatomy(), 1), scan(coarse, 4)) == ROLES


def test_a_lesion_that_the_sample_misses_is_still_uptake():
    volume = np.broadcast_to(anatomy(), (64, 128, 128))
    lesion = np.zeros(volume.shape, 'f4')
    lesion[0, 60:64, 60:64] = 5
    assert roles_of(volume, lesion) == ROLES


@pytest.mark.parametrize('spacing', [2, 3, 6])
def test_a_brain_pet_has_no_hot_spot_and_is_still_uptake(spacing):
    *scans, pet = (
        replace(image, name='', metadata={})
        for image in head_phantom(spacing=spacing)
    )
    for own in scans:
        assert roles_of(own, pet) == ROLES
    assert set(roles_of(*scans)) == {'anatomical'}


def test_coarse_voxels_alone_do_not_make_anatomy_uptake():
    halved = anatomy(1)[::2, ::2]
    assert roles_of(scan(anatomy(), 0.7), scan(halved, 1.4)) == ALIKE


def test_smoothed_anatomy_on_a_fine_grid_is_not_uptake():
    smooth = 1200 * ndimage.gaussian_filter(anatomy(1), 1.3)
    assert roles_of(scan(anatomy(), 1), scan(smooth, 1)) == ALIKE


def test_faint_uptake_is_known_by_its_coarse_voxels():
    faint = 3 + field(2, 0.7, (32, 32)) / 2
    assert roles_of(scan(anatomy(), 1), scan(faint, 3.9)) == ROLES


def test_hot_spots_tell_uptake_on_the_anatomys_own_coarse_grid():
    hot = noisy(body_pet(64, 0.7), 0.2)
    assert roles_of(scan(anatomy(0, (64, 64)), 5), scan(hot, 5)) == ROLES


def test_a_statistical_map_is_known_by_its_name():
    assert roles_of(anatomy(), scan(anatomy(1), 1, name='spmT_0001')) == ROLES


def test_microscope_channels_are_alike():
    spots = ndimage.gaussian_filter(1.0 * (field(3, 0.1, (128, 128)) > 3), 1)
    assert roles_of(anatomy(), 0.002 + spots) == ALIKE
    channels = [scan(data, 0.3, 'um') for data in (anatomy(), uptake())]
    assert roles_of(*channels) == ALIKE


def test_metadata_outranks_the_name_which_outranks_the_content():
    sharp, soft = scan(anatomy(), 1, name='pet'), scan(uptake(), 1, name='t1')
    assert roles_of(sharp, soft) == ROLES[::-1]
    sharp = replace(sharp, metadata={'modality': 'MR'})
    soft = replace(soft, metadata={'value_units': 'Bq/ml'})
    assert roles_of(sharp, soft) == ROLES


def test_hounsfield_units_outrank_the_name():
    ct = np.where(disc((128, 128), 50), 200 * uptake() - 50, -1000)
    assert roles_of(anatomy(), scan(ct, 1, name='pet_mu')) == ALIKE


@pytest.mark.parametrize(
    ('name', 'modality'),
    [
        ('sub-01_trc-FDG_space-T1w_pet', 'PT'),
        ('PET_to_T1', 'PT'),
        ('t1_in_pet_space', 'MR'),
        ('SUV', 'PT'),
        ('CTres', 'CT'),
        ('case12_T2w', 'MR'),
        ('4012_spect', 'NM'),
        ('PET-CT', None),
        ('petri dish spectrum', None),
    ],
)
def test_names_are_read_word_by_word(name, modality):
    assert modality_of(nf.SpatialImage(np.ones((2, 2)), name=name)) == modality


def test_real_scans_need_neither_name_nor_metadata(real_data):
    for patient in sorted(real_data.glob('volumes/sts*')):
        *scans, pet = (
            replace(nf.read(patient / f'{name}.nii.gz'), name='', metadata={})
            for name in ('ct', 't1', 'pet')
        )
        values = np.asarray(pet.data)
        for data in values, values * (values > 2.5):
            for own in scans:
                assert roles_of(own, replace(pet, data=data)) == ROLES
