"""Layers to images and back, with the geometry that each really has."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import FusionError
from ...geometry.orientation import is_anatomical
from ...image import MILLIMETRES_PER_UNIT, UNSTATED_Z_STEP, Array, SpatialImage
from ...io import faults
from ...io.formats.registry import format_by_name
from ...lazy.execution import is_lazy
from .contrast import contrast_limits
from .placement import ANATOMICAL_LABELS, Placement, Slider

LayerData = tuple[Any, dict[str, Any], str]

#: Keys of `layer.metadata`, beside those of the image's own metadata.
FUSION_KEY = 'nsst_fusion'
PLACEMENT_KEY = f'{FUSION_KEY}_placement'
ORIGIN_KEY = f'{FUSION_KEY}_origin'
#: Of a source map: the result that it maps, and the layers that were fused.
MAPPED_KEY = f'{FUSION_KEY}_mapped'
#: What a layer that the plugin made is: 'fused', 'preview' and so on.
MADE_KEY = f'{FUSION_KEY}_made'
#: For a channel of an image: what tells that image, and the channel's name.
CHANNEL_KEY = f'{FUSION_KEY}_channel'

_LOOK = ('contrast_limits', 'gamma', 'colormap')
_FRAME_LABELS = {'t': 't', 'time': 't', 'c': 'c', 'channel': 'c', 'q': 'q'}
#: A layer drawn over a scan inherits its transform but not its metadata, so
#: the scan's exact affine is looked up here, among the grids still in use.
_SCAN_GRIDS: weakref.WeakKeyDictionary[Placement, None] = (
    weakref.WeakKeyDictionary()
)


class Origin(NamedTuple):
    """What `read_all` gave an image from, and the digest of its values."""

    path: str
    series: int
    digest: object


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A layer as it was at one moment; safe to hand to another thread."""

    image: SpatialImage
    placement: Placement
    #: The file behind a layer that some other plugin's reader opened.
    foreign_path: str | None = None
    #: Where it was read from, unless it has been moved or given other data.
    origin: Origin | None = None
    #: The layer's contrast limits, gamma and colormap.
    look: Mapping[str, Any] = field(default_factory=dict)
    blending: str = 'translucent'
    #: Equal for layers that were cut from one file or array.
    cut_from: Hashable = None
    #: What the file calls the channel that it shows.
    channel: str = ''
    #: The further levels of a pyramid, with the layer's axes.
    coarser: Sequence[Any] = ()
    #: The layer's `unique_id`, which outlasts renaming.
    layer_id: Hashable = None


def layer_to_image(layer: Any) -> SpatialImage:
    """Return an Image or Labels layer as an image, without copying it.

    The affine is the exact one, followed by whatever the user has done to the
    layer's transform. Axes are in the order of the file that was read.
    """
    return _snapshot(*layer.as_layer_data_tuple()[:2]).image


def finest_level(layer: LayerData) -> Array:
    data, keywords, _ = layer
    return data[0] if keywords['multiscale'] else data


def snapshot_of(data: Any, state: Mapping[str, Any]) -> Snapshot:
    """Return what napari hands a writer as a snapshot."""
    from napari.utils.colormaps import ensure_colormap

    look = {}
    if 'rgb' in state:
        look = {name: state[name] for name in _LOOK}
        look['colormap'] = ensure_colormap(look['colormap'])
    return replace(
        _snapshot(data, state), look=look, channel=_channel(state['metadata'])
    )


def layers_to_images(layers: Sequence[Any]) -> list[SpatialImage]:
    """Return layers as images that share one world, as they do on screen."""
    return [snapshot.image for snapshot in snapshots(layers)]


def snapshots(layers: Sequence[Any]) -> list[Snapshot]:
    states = [layer.as_layer_data_tuple()[:2] for layer in layers]
    taken = [_snapshot(data, state) for data, state in states]
    if any(s.placement.anatomical for s in taken):
        taken = [_snapshot(data, state, True) for data, state in states]
    placed = [s for s in taken if s.image.has_geometry]
    if placed:
        leader = max(placed, key=lambda s: s.image.units != 'pixel')
        taken = [_in_world_of(leader, snapshot) for snapshot in taken]
    return [
        replace(
            snapshot,
            image=_with_file_metadata(snapshot.image, _foreign_path(layer)),
            foreign_path=_foreign_path(layer),
            layer_id=layer.unique_id,
            origin=_origin(layer, snapshot),
            look={a: getattr(layer, a) for a in _LOOK if hasattr(layer, a)},
            blending=layer.blending,
            coarser=tuple(layer.data)[1:] if layer.multiscale else (),
            cut_from=_cut_from(layer),
            channel=_channel(layer.metadata),
        )
        for snapshot, layer in zip(taken, layers, strict=True)
    ]


def image_to_layer_data(
    image: SpatialImage,
    *,
    like: Placement | None = None,
    labels: bool = False,
    look: Mapping[str, Any] | None = None,
    coarser: Sequence[Array] = (),
) -> LayerData:
    """Return (data, keywords, layer type), without copying the data.

    An image on the grid of `like` is shown exactly where that is. `look` has
    keywords for an Image layer, its contrast limits among them. `coarser`
    has the further levels of a pyramid.
    """
    data, placement = placement_for(image, like).show(image)
    levels = [replace(image, data=level) for level in coarser]
    if levels:
        data = [data, *(placement.show(level)[0] for level in levels)]
    if placement.anatomical:
        _SCAN_GRIDS[placement] = None
    keywords = {
        'name': image.name or None,
        'metadata': image.metadata | {PLACEMENT_KEY: placement},
        'multiscale': bool(levels),
        **placement.keywords(),
    }
    if levels and len(image.spatial_axes) == 2:
        # napari would keep all that was ever in view, in a quarter of memory.
        keywords['cache'] = False
    if labels:
        return data, keywords, 'labels'
    look = look or {'contrast_limits': contrast_limits([image, *levels][-1])}
    return data, {**keywords, **look, 'rgb': image.is_colour}, 'image'


def placement_for(image: SpatialImage, like: Placement | None) -> Placement:
    if like is not None and like.holds(image):
        return like
    if like is not None and (carried := like.carried_to(image)):
        return carried
    anatomical = like.anatomical if like else is_anatomical(image)
    nearest = Placement.nearest(image, anatomical)
    return nearest.on_sliders_of(like) if like else nearest


def _snapshot(
    data: Any, state: Mapping[str, Any], anatomical: bool = False
) -> Snapshot:
    # NumPy would quietly take the coarsest level of a pyramid.
    data = data[0] if state.get('multiscale') else data
    metadata = {
        key: value
        for key, value in state['metadata'].items()
        if not str(key).startswith(FUSION_KEY)
    }
    placement = state['metadata'].get(PLACEMENT_KEY)
    colour = bool(state.get('rgb'))
    if (
        placement is None
        or len(placement.axes) != len(data.shape)
        or placement.axes.endswith('s') != colour
        or (anatomical and not placement.anatomical)
    ):
        placement = _plain_placement(data.shape, state, anatomical)
        display, units = _display_matrix(state, placement)
        placement = _scan_grid_under(placement, display) or placement
    else:
        display, units = _display_matrix(state, placement)
        shape = tuple(data.shape[i] for i in placement.spatial_positions)
        if shape != placement.shape:
            placement = placement.regridded(display, shape)
    steps = (np.linalg.norm(m[:, 0]) for m in (display, placement.display))
    if not math.isclose(*steps):
        # The user has given the layer a z step.
        for key in UNSTATED_Z_STEP:
            metadata.pop(key, None)
    placement = _on_own_sliders(placement.moved_to(display, units), state)
    if 't' in placement.axes.replace(placement.spanned, ''):
        axis = placement.axes.index('t')
        step = placement.slider('t').step * state['units'][axis]
        if step.is_compatible_with('s'):
            metadata['time_step'] = step.m_as('s')
    metadata['space'] = 'RAS' if placement.anatomical else 'picture'
    metadata.pop('labels', None)
    if 'rgb' not in state:
        metadata['labels'] = True
    return Snapshot(placement.image(data, state['name'], metadata), placement)


def _plain_placement(
    shape: tuple[int, ...], state: Mapping[str, Any], anatomical: bool
) -> Placement:
    labels = [str(label).lower() for label in state['axis_labels']]
    named = [_FRAME_LABELS.get(label) for label in labels]
    if named.count(None) < 2 or any(named.count(a) > 1 for a in 'qtc'):
        named = [None] * len(labels)
    spatial = 'zyx'[-named.count(None) :]
    extra = named.count(None) - len(spatial)
    spare = [a for a in 'tcq' if a not in named]
    if extra > len(spare):
        raise FusionError(
            f'{state["name"]!r} has {len(labels)} axes, and at most six can '
            'be used; split it first.'
        )
    unnamed = [text for text, a in zip(labels, named, strict=True) if not a]
    views = {label: a for a, label in ANATOMICAL_LABELS.items()}
    if len(views.keys() & set(unnamed[extra:])) == len(spatial):
        anatomical = True
        spatial = ''.join(views[label] for label in unnamed[extra:])
    letters = iter([*spare[:extra], *spatial])
    axes = ''.join(letter or next(letters) for letter in named)
    return Placement.plain(
        axes + 's' * bool(state.get('rgb')), shape, anatomical
    )


def _scan_grid_under(
    plain: Placement, display: np.ndarray
) -> Placement | None:
    """Return the one scan grid that a layer covers voxel for voxel."""
    if not (plain.anatomical or display[:-1, -1].any()):
        return None
    grids = [
        grid
        for reference in _SCAN_GRIDS.keyrefs()
        if (grid := reference()) is not None
        and grid.orientation.names in plain.axes
        and grid.shape == plain.shape
        and np.allclose(grid.display, display, rtol=1e-9, atol=0)
    ]
    if grids and np.allclose(
        [grid.exact for grid in grids], grids[-1].exact, atol=1e-3
    ):
        return replace(grids[-1], axes=plain.axes)
    return None


def scan_grid_around(mask: SpatialImage) -> Placement | None:
    """Return the latest scan's grid that a mask was cropped from.

    A tilted crop, laid along the axes by itself, would slide off its scan.
    """
    for reference in reversed(_SCAN_GRIDS.keyrefs()):
        grid = reference()
        if grid and grid.units == mask.units and grid.carried_to(mask):
            count = len(grid.shape)
            middle = [*np.divide([*mask.spatial_shape, 0][:3], 2), 1]
            at = np.linalg.solve(grid.exact, mask.affine @ middle)[:count]
            if ((at >= 0) & (at <= grid.shape)).all():
                return grid
    return None


def _layer_matrix(state: Mapping[str, Any]) -> np.ndarray:
    from napari.utils.transforms import CompositeAffine

    physical = CompositeAffine(
        state['scale'],
        state['translate'],
        rotate=np.array(state['rotate']),
        shear=np.array(state['shear']),
    )
    return state['affine'] @ physical.affine_matrix


def _on_own_sliders(
    placement: Placement, state: Mapping[str, Any]
) -> Placement:
    """Follow the scale, offset and unit that a layer gives its frames."""
    frames = {a: i for i, a in enumerate(placement.axes) if a in 'tcq'}
    if not frames:
        return placement
    matrix = _layer_matrix(state)
    sliders = {
        a: Slider(
            placement.slider(a).label,
            matrix[i, i] or 1.0,
            matrix[i, -1],
            str(state['units'][i]),
        )
        for a, i in frames.items()
    }
    if all(sliders[a] == placement.slider(a) for a in sliders):
        return placement
    return replace(placement, sliders=sliders)


def _display_matrix(
    state: Mapping[str, Any], placement: Placement
) -> tuple[np.ndarray, str]:
    """Compose a layer's transforms over its spatial axes, in one unit."""
    kept = [*placement.spatial_positions, -1]
    matrix = _layer_matrix(state)[np.ix_(kept, kept)]
    units = [state['units'][axis] for axis in placement.spatial_positions]
    lengths = [unit.is_compatible_with('mm') for unit in units]
    if not any(lengths):
        return matrix, 'pixel'
    if not all(lengths):
        raise FusionError(
            f'{state["name"]!r} has a length unit on only some spatial axes; '
            "give each a unit, or label the others 't' or 'c'."
        )
    millimetres = np.array([(1.0 * unit).m_as('mm') for unit in units])
    known = MILLIMETRES_PER_UNIT
    common = next(
        (u for u in known if np.isclose(known[u], millimetres[-1], atol=0)),
        'mm',
    )
    matrix[:-1] *= (millimetres / known[common])[:, None]
    return matrix, common


def _in_world_of(leader: Snapshot, snapshot: Snapshot) -> Snapshot:
    """Give a layer that lacks units or a position the ones it is shown in."""
    image, placement = snapshot.image, snapshot.placement
    units = leader.image.units
    if image.has_geometry and (image.units != 'pixel' or units == 'pixel'):
        return snapshot
    grid = leader.placement
    same_shape = placement.shape == grid.shape
    if image.has_geometry or units == 'pixel':
        placement = replace(placement, units=units, has_geometry=True)
    elif same_shape and not grid.anatomical:
        placement = placement.moved_to(grid.display, units)
    else:
        # Left without geometry, for the header check or `require_positions`.
        return snapshot
    data, _ = snapshot.placement.show(image)
    return Snapshot(
        placement.image(data, image.name, image.metadata), placement
    )


def _origin(layer: Any, snapshot: Snapshot) -> Origin | None:
    origin, as_read = layer.metadata.get(ORIGIN_KEY, (None, None))
    data = layer.data[0] if layer.multiscale else layer.data
    unmoved = snapshot.placement is layer.metadata.get(PLACEMENT_KEY)
    return origin if unmoved and data is as_read else None


def _channel(metadata: Mapping[str, Any]) -> str:
    return metadata.get(CHANNEL_KEY, (None, ''))[1]


def _cut_from(layer: Any) -> Hashable:
    if CHANNEL_KEY in layer.metadata:
        return layer.metadata[CHANNEL_KEY][0]
    if origin := layer.source.path or layer.source.sample:
        return origin
    data = layer.data[0] if layer.multiscale else layer.data
    if is_lazy(data):
        needs = getattr(data.dask, 'dependencies', {data.name: ()})
        return frozenset(name for name in needs if not needs[name])
    # All of NumPy's views name the array that owns the memory.
    owner = getattr(data, 'base', None)
    return id(data if owner is None else owner)


def _with_file_metadata(image: SpatialImage, path: str | None) -> SpatialImage:
    """Add what another reader has dropped, such as a colour profile."""
    if path is None or (kind := format_by_name(Path(path))) is None:
        return image
    try:
        with faults.reading(Path(path)):
            found = kind.read_metadata(Path(path))
    except FusionError:
        # The layer outlives its file.
        return image
    found = {key: value for key, value in found.items() if value}
    return replace(image, metadata=found | image.metadata)


def _foreign_path(layer: Any) -> str | None:
    if PLACEMENT_KEY in layer.metadata:
        return None
    # A duplicate or a converted layer names its parent, by weak reference.
    parent = layer.source.parent and layer.source.parent()
    return layer.source.path or (parent and _foreign_path(parent))
