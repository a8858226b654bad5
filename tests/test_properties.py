"""Odd shapes, types, layouts and values: a right answer, or a clear error."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import napari_nsst_fusion as nf
from napari_nsst_fusion.options import PRESETS

# Options are drawn at random, whether or not they suit the sources.
pytestmark = pytest.mark.filterwarnings(
    'ignore:.* has no effect',
    'ignore:.* could not be aligned',
    'ignore:To match',
    'ignore:.* possibly misaligned',
    'ignore:The transform of',
)

quick = settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate, Phase.shrink],
)
each_preset = pytest.mark.parametrize('preset', PRESETS)

KEEP_UNITS = 'focus', 'views'
DTYPES = [np.dtype(code) for code in '?bBhHiIqQefdg']
LAYOUTS = {
    'C': np.ascontiguousarray,
    'Fortran': np.asfortranarray,
    'swapped': lambda a: a.astype(a.dtype.newbyteorder()),
    'reversed': lambda a: np.flip(np.flip(a).copy()),
    'strided': lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    'unaligned': lambda a: np.frombuffer(
        b'\0' + a.tobytes(), a.dtype, offset=1
    ).reshape(a.shape),
}
layouts = st.sampled_from(list(LAYOUTS))
generators = st.integers(0, 999).map(np.random.default_rng)
sides = st.sampled_from([1, 2, 3, 5, 17, 32])
planes = st.tuples(sides, sides)
shapes = planes | st.tuples(st.integers(1, 3), sides, st.sampled_from([1, 7]))


@st.composite
def arrays(draw, shape, dtypes=DTYPES):
    """A read-only array with values anywhere in its type's range."""
    rng, dtype = draw(generators), np.dtype(draw(st.sampled_from(dtypes)))
    if dtype.kind == 'f':
        info = np.finfo(dtype)
        scale = draw(st.sampled_from([1, 1, 900, info.max, info.tiny, 0]))
        low = draw(st.sampled_from([0, -1]))
        array = (rng.uniform(low, 1, shape) * scale).astype(dtype)
        fault = draw(st.sampled_from([None, None, np.nan, np.inf, -np.inf]))
        if fault is not None:
            array[rng.random(shape) < draw(st.sampled_from([0.2, 1]))] = fault
    elif dtype.kind == 'b':
        array = rng.random(shape) < 0.5
    else:
        info = np.iinfo(dtype)
        low, high = draw(
            st.sampled_from(
                [(info.min, info.max), (0, 9), (info.max - 9, info.max)]
            )
        )
        array = rng.integers(low, high, shape, dtype, endpoint=True)
    array = LAYOUTS[draw(layouts)](array)
    array.flags.writeable = False
    return array


pairs = shapes.flatmap(lambda shape: st.tuples(arrays(shape), arrays(shape)))


def grey(preset):
    """Noise around 0 passes for a signed map, which `overlay` colours."""
    return {'preset': preset} | ({'grey': True} if preset == 'overlay' else {})


def or_refused(call, sources):
    """Return the answer, or None for an error that the sources justify."""
    try:
        return call()
    except nf.FusionError as error:
        message = str(error)
    assert '\n' not in message
    assert '; ' in message
    finite = [a[np.isfinite(a)].astype(np.longdouble) for a in sources]
    largest = max(abs(a).max(initial=0) for a in finite)
    causes = {
        'no finite values': not all(a.size for a in finite),
        'too large': largest > 1e30,
        'resampling in float32': any(a.itemsize >= 4 for a in sources),
        '8 and 16 bits': {a.dtype.name for a in sources}
        >= {'uint8', 'uint16'},
    }
    assert any(causes[words] for words in causes if words in message), message
    return None


def assert_sound(fused, sources, preset):
    assert fused.shape == sources[0].shape
    assert fused.dtype == np.float32
    present = np.isfinite(sources[0]) | np.isfinite(sources[1])
    assert np.array_equal(np.isfinite(fused), present)
    low, high = 0, 1
    if preset == 'focus':
        both = [
            np.where(np.isfinite(a), a, np.nan).astype('g') for a in sources
        ]
        slack = 1e-6 * np.fmax(*map(abs, both)) + 1e-37
        low, high = np.fmin(*both) - slack, np.fmax(*both) + slack
    elif preset == 'views':
        known = np.concatenate(
            [a[np.isfinite(a)].astype('g') for a in sources]
        )
        # A peak may be higher than in any view.
        slack = 1e-6 * abs(known).max(initial=0) + 1e-37
        low, high = known.min(initial=np.inf) - slack, np.inf
    assert ((low <= fused) & (fused <= high))[present].all()


@each_preset
@quick
@given(pairs)
def test_any_arrays_fuse_within_range(preset, sources):
    fused = or_refused(lambda: nf.fuse(sources, **grey(preset)), sources)
    if fused is not None:
        assert_sound(fused, sources, preset)


@each_preset
@settings(quick, max_examples=12)
@given(pairs, st.booleans())
def test_any_images_fuse_and_are_mapped(preset, sources, lazy):
    images = [
        nf.SpatialImage(da.from_array(a, 9) if lazy else a) for a in sources
    ]

    def call():
        return nf.fuse_images(
            images, **grey(preset), source_map=True
        ).compute()

    if result := or_refused(call, sources):
        assert_sound(result.image.data, sources, preset)
        assert set(np.unique(result.source_map.data)) <= {0, 1, 2}
        assert nf.Recipe.from_json(result.recipe.to_json()) == result.recipe


@each_preset
@quick
@given(shapes.flatmap(arrays))
def test_an_image_fused_with_itself_comes_back(preset, array):
    def call():
        images = [nf.SpatialImage(array)] * 2
        options = {'denoise': False, 'auto_curves': False}
        return nf.fuse_images(images, **grey(preset), **options)

    if result := or_refused(call, [array]):
        expected = np.where(np.isfinite(array), array, np.nan).astype('g')
        if preset not in KEEP_UNITS:
            low, high = map(np.longdouble, result.recipe.limits[0])
            expected = np.clip((expected - low) / (high - low), 0, 1)
        tolerance = 1e-37 if preset == 'focus' else 2e-5
        if preset == 'views':
            tolerance *= abs(np.nan_to_num(expected)).max() + 1e-32
        np.testing.assert_allclose(
            result.image.data, expected, 1e-6, tolerance
        )


@each_preset
@quick
@given(shapes, generators, st.sampled_from(DTYPES[1:]), layouts)
def test_type_and_layout_do_not_matter(preset, shape, rng, dtype, layout):
    plain = rng.integers(0, 100, (2, *shape)).astype(np.float32)
    odd = [LAYOUTS[layout](a.astype(dtype)) for a in plain]
    options = {'preset': preset, 'limits': (0, 128)}
    assert np.array_equal(
        nf.fuse(odd, **options), nf.fuse([*plain], **options)
    )


@each_preset
@quick
@given(
    shapes, generators, st.integers(-990, 990), st.integers(-(2**30), 2**30)
)
def test_units_do_not_matter(preset, shape, rng, octaves, offset):
    first, second = rng.integers(0, 100, (2, *shape)).astype(float)
    fused = nf.fuse([first, second], preset=preset)
    if preset in KEEP_UNITS:
        assume(min(shape[-2:]) > 2)
        gain = 2.0 ** max(octaves // 10, -64 if preset == 'focus' else -99)
        scaled = nf.fuse([first * gain, second * gain], preset=preset) / gain
    else:
        scaled = nf.fuse([first * 2.0**octaves, second], preset=preset)
        # Where 0 lies tells a role, and with it a curve.
        linear = partial(
            nf.fuse, preset=preset, roles=['anatomical'] * 2, auto_curves=False
        )
        moved = linear([(first + offset) * 2.0**octaves, second])
        np.testing.assert_allclose(moved, linear([first, second]), 1e-3, 1e-3)
    np.testing.assert_allclose(scaled, fused, rtol=1e-3, atol=1e-3)


@each_preset
@settings(quick, max_examples=12)
@given(pairs)
def test_a_source_map_picks_values_that_exist(preset, sources):
    def call():
        labels = nf.source_map(sources, preset=preset)
        return labels, nf.apply_source_map(labels, sources)

    if answer := or_refused(call, sources):
        labels, picked = answer
        expected = np.where(labels == 2, sources[1], sources[0])
        np.testing.assert_array_equal(picked, expected.astype(picked.dtype))
        assert np.isfinite(picked[labels > 0]).all()


@each_preset
@quick
@given(
    st.lists(
        shapes.map(lambda s: (1, *s)[-3:]).flatmap(arrays),
        min_size=2,
        max_size=3,
    ),
    st.fixed_dictionaries(
        {},
        optional={
            'three_plane': st.just(True),
            'reference': st.integers(0, 1),
            'plane_axes': st.sampled_from([(0, 1), (0, 2)]),
            'colormap': st.just('hot'),
            'directions': st.sampled_from([(2,), (4,) * 5]),
        },
    ),
)
def test_any_grids_fuse_onto_the_reference(preset, sources, options):
    assume(preset != 'views' or 'three_plane' not in options)
    # Each fills the same cube, whatever its shape.
    images = []
    for array in sources:
        affine = np.diag([*(1 / np.array(array.shape)), 1])
        affine[:3, 3] = np.diag(affine)[:3] / 2
        images.append(nf.SpatialImage(array, affine, 'xyz'))

    def call():
        return nf.fuse_images(images, preset=preset, **options)

    if result := or_refused(call, sources):
        fused = result.image.data
        shape = sources[result.recipe.reference].shape
        if result.recipe.grid == 'union':
            shape = tuple(np.max([source.shape for source in sources], axis=0))
        assert fused.shape[:3] == shape
        present = np.any([np.isfinite(s.data) for s in result.sources], axis=0)
        assert (np.isfinite(fused).T == present.T).all()
        assert preset in KEEP_UNITS or not ((fused < 0) | (fused > 1)).any()


@each_preset
@quick
@given(
    st.tuples(st.integers(2, 4), sides, sides, st.integers(1, 4)).flatmap(
        arrays
    )
)
def test_any_colour_stack_fuses(preset, stack):
    def call():
        # A slice that passed for uptake would be coloured by `overlay`.
        roles = ['anatomical'] * len(stack)
        options = {'stack_axis': 0, 'channel_axis': -1, 'roles': roles}
        return nf.fuse(stack, preset=preset, **options)

    if (fused := or_refused(call, stack)) is not None:
        assert fused.shape == stack.shape[1:]
        whole = np.isfinite(stack).all(axis=-1).any(axis=0)
        assert np.isfinite(fused[whole]).all()
        assert preset in KEEP_UNITS or not ((fused < 0) | (fused > 1)).any()


@settings(quick, max_examples=8)
@pytest.mark.parametrize('suffix', ['.nii.gz', '.nrrd', '.ome.tif'])
@given(array=shapes.flatmap(arrays))
def test_any_array_survives_a_file(tmp_path, suffix, array):
    path = tmp_path / f'image{suffix}'
    image = nf.SpatialImage(array, np.eye(4), 'xyz'[: array.ndim])
    try:
        nf.write(path, image)
    except nf.FusionError:
        assert array.dtype.char in 'lLqQg'
    else:
        saved = np.asarray(nf.read(path).data)
        np.testing.assert_array_equal(
            np.sort(saved, None), np.sort(array, None)
        )


@quick
@given(planes.flatmap(arrays))
def test_the_transform_restores_any_plane(plane):
    try:
        restored = nf.insst(nf.nsst(plane))
    except nf.FusionError:
        assert not (abs(plane.astype('g')) < 1e30).all()
    else:
        expected = plane.astype('g')
        slack = 1e-5 * abs(expected).max() + 1e-37
        assert (abs(restored - expected) <= slack).all()


@quick
@given(shapes.flatmap(arrays))
def test_a_perfect_fusion_scores_so(array):
    finite = array[np.isfinite(array)].astype('g')
    ends = finite.min(initial=0), finite.max(initial=1)
    try:
        scores = nf.score(
            [array, array], array, data_range=ends, channel_axis=None
        )
    except nf.FusionError:
        assert not finite.size or abs(finite).max() > 1e30
    else:
        assert 'ssim' in scores.reasons or scores['ssim'] == pytest.approx(1)
        assert {k for k in scores if np.isnan(scores[k])} <= {*scores.reasons}


@quick
@given(shapes.flatmap(arrays))
def test_resampling_by_whole_voxels_moves_the_values(array):
    image = nf.SpatialImage(array, np.eye(4))
    shifted = np.eye(4)
    shifted[0, 3] = len(array) > 1
    grid = nf.SpatialImage(array, shifted)
    moved = or_refused(
        lambda: np.asarray(nf.resample(image, grid).data), [array]
    )
    if moved is not None:
        expected = array[int(shifted[0, 3]) :].astype('g')
        known = abs(expected) < 1e38
        np.testing.assert_allclose(
            moved[: len(expected)][known], expected[known], 1e-6, 1e-37
        )


@pytest.mark.filterwarnings('ignore:.* reaches beyond the result')
def test_many_threads_get_the_results_of_one(rng):
    def job(preset, shape):
        sources = [*rng.random((2, *shape), np.float32)]
        coarse = nf.SpatialImage(sources[1], np.diag([1.5, 1.5, 1.5, 1]))
        images = [nf.SpatialImage(sources[0], np.eye(4)), coarse]
        return lambda: (
            nf.fuse(sources, preset=preset),
            nf.fuse_images(images, preset=preset).image.data,
        )

    shapes = [(45, 52), (2, 45, 52), (61, 38)]
    jobs = [job(preset, shape) for preset in PRESETS for shape in shapes]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda call: call(), jobs * 3))
    alone = [call() for call in jobs]
    np.testing.assert_equal(together, alone * 3)
