"""The JSON note that outputs carry, for what their format has no field for."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from ..image import UNSTATED_Z_STEP, SpatialImage
from ..recipe import FORMAT_VERSION
from .channels import CHANNEL_KEYS
from .faults import report_losses

KEY = 'nsst_fusion'
#: An imported warp can be far longer, and libxml2 refuses a text of 10 MB.
_MAX_NOTE_BYTES = 8_000_000
#: Only these keys are saved, since others may name a patient or a local path.
STORED_METADATA = (
    'recipe',
    'modality',
    'value_units',
    'value_range',
    'padding_value',
    'time_step',
    *CHANNEL_KEYS,
    'space',
    'nifti_space',
    'labels',
    'regions',
    'brightness_factors',
    *UNSTATED_Z_STEP,
)


def describe(image: SpatialImage) -> dict[str, Any]:
    """Return the note for an image that is laid out as the file is."""
    note = {
        'format_version': FORMAT_VERSION,
        'axes': image.axes,
        'shape': image.shape,
        'affine': image.affine,
        'units': image.units,
        'has_geometry': image.has_geometry,
        'metadata': {
            key: image.metadata[key]
            for key in STORED_METADATA
            if image.metadata.get(key) is not None
        },
    }
    return json.loads(json.dumps(note, default=_plain))


def _plain(value: Any) -> Any:
    if hasattr(value, 'to_dict'):
        return value.to_dict()
    return np.asarray(value).tolist()


def to_text(image: SpatialImage, limit: int = _MAX_NOTE_BYTES) -> str:
    """Return the note as one line of ASCII, without a recipe over `limit`."""
    note = describe(image)
    recipe = json.dumps(note['metadata'].get('recipe'))
    if len(recipe) > limit:
        del note['metadata']['recipe']
        loss = f'The recipe takes {len(recipe) / 1e6:.1f} MB, and is left out'
        report_losses([f'{loss}; OME-Zarr or a recipe file keeps it.'])
    return json.dumps({KEY: note})


def from_text(text: str | bytes | None) -> dict[str, Any]:
    """Return the note in a comment; other programs' comments give {}."""
    try:
        return dict(json.loads(text or '')[KEY])
    except (ValueError, TypeError, KeyError):
        return {}


def metadata_in(note: dict[str, Any]) -> dict[str, Any]:
    stored = note.get('metadata', {})
    return {key: stored[key] for key in STORED_METADATA if key in stored}


def restored(image: SpatialImage, note: dict[str, Any]) -> SpatialImage:
    """Give an image what its note adds to the format's own fields.

    A program that cropped or recalibrated the image may have copied the note
    unchanged, so the note's affine is used only if it agrees with the fields.
    """
    stated = {k: v for k, v in image.metadata.items() if v is not None}
    found, image = image, replace(image, metadata=metadata_in(note) | stated)
    # Without the note's affine, its world does not apply either.
    of_affine = {
        key: stated.get(key)
        for key in UNSTATED_Z_STEP
        if key in image.metadata
    }
    without_affine = replace(
        image,
        metadata=image.metadata | of_affine | {'space': stated.get('space')},
    )
    if (note.get('axes'), note.get('shape')) != (image.axes, [*image.shape]):
        return without_affine
    noted = replace(
        image, **{k: note[k] for k in ('affine', 'units', 'has_geometry')}
    )
    return (
        noted
        if not found.has_geometry or _agree(found, noted)
        else without_affine
    )


def _agree(found: SpatialImage, noted: SpatialImage) -> bool:
    """Compare what OME stores: units, steps, and the origin along the axes."""
    count = len(found.spatial_axes)
    directions = found.affine[:3, :count] / found.spacing
    ours, theirs = (directions.T @ i.affine[:3] for i in (found, noted))
    # Only a store with anatomical axes says which way they run.
    is_oriented = found.metadata.get('space') == 'RAS'
    return (
        found.units == noted.units
        and np.allclose(found.spacing, noted.spacing, atol=0)
        and np.allclose(ours[:, 3], theirs[:, 3], atol=0)
        and (not is_oriented or (theirs.diagonal() > 0).all())
    )


def flattened(image: SpatialImage, note: dict[str, Any]) -> SpatialImage:
    """Drop the z axis of length one that a format forced on a plane."""
    if 'z' not in note.get('axes', 'z') and image.spatial_shape[2:] == (1,):
        return image.sliced('z')
    return image
