"""Writing a derived series into the study of one of its sources."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from ....errors import FusionError
from ....geometry.orientation import as_volume, nearest_orientation
from ....geometry.transforms import LPS_TO_RAS
from ....image import SpatialImage
from ....lazy.execution import compute, report
from ... import annotation
from .headers import NOTE_TAG, header_of, stored_note
from .levels import Levels, decimal, decimals
from .provenance import inherit, source_headers

#: Every slice repeats the note.
_MAX_NOTE_BYTES = 1_000_000
_PACKAGE = 'napari-nsst-fusion'
_MAX_SIDE = 2**16 - 1
#: Added to the source's series number, clear of those that scanners give.
_SERIES_NUMBER_OFFSET = 9000


def write(folder: Path, image: SpatialImage) -> list[str]:
    """Write a folder with a Secondary Capture file for each slice.

    Returns a sentence for each thing that was lost.
    """
    sources = source_headers(image)
    image = _as_displayed(image)
    (values,) = compute(image.data, stage='Writing')
    losses = _layout_losses(image)
    tilt = _gantry_tilt(image, sources[0])
    # dcm2niix corrects a tilt only in signed pixels.
    levels = Levels(values, image, losses, signed=bool(tilt))
    frames = values.reshape(-1, *values.shape[image.spatial_axes[0] :])
    ds = _first_slice(image, sources, levels, levels.stored(frames[0, 0]))
    if tilt:
        ds.GantryDetectorTilt = decimal(tilt)

    affine = LPS_TO_RAS @ image.affine_in('mm')
    count = frames.shape[0] * frames.shape[1]
    folder.mkdir()
    for done, (frame, z) in enumerate(np.ndindex(frames.shape[:2])):
        report('Saving slices', done / count)
        ds.SOPInstanceUID = uid.generate_uid(prefix=None)
        ds.InstanceNumber = done + 1
        if image.has_geometry:
            ds.ImagePositionPatient = decimals(affine[:3] @ (z, 0, 0, 1))
        if len(frames) > 1:
            ds.NumberOfTemporalPositions = len(frames)
            ds.TemporalPositionIdentifier = frame + 1
        ds.PixelData = levels.stored(frames[frame, z]).tobytes()
        # Writing to a file, pydicom would hide why a write failed.
        encoded = BytesIO()
        with warnings.catch_warnings(action='ignore'):
            ds.save_as(encoded, enforce_file_format=True)
        (folder / f'{done + 1:06}.dcm').write_bytes(encoded.getbuffer())
    return losses


def check_holds(image: SpatialImage) -> None:
    """Refuse an image that cannot be written as a derived series."""
    if not image.metadata.get('dicom_reference'):
        raise FusionError(
            'DICOM output joins the study of a DICOM source, and there is '
            'none; write NIfTI, NRRD or OME-TIFF instead.'
        )
    shown = _as_displayed(image)
    down, across = (shown.affine[:3, 1:3] / shown.spacing[1:]).T
    if abs(down @ across) > 1e-3:
        raise FusionError(
            'DICOM cannot hold slices whose rows and columns are not at right '
            'angles; choose a reference without that shear, or write NIfTI.'
        )
    if max(shown.spatial_shape[1:]) > _MAX_SIDE:
        raise FusionError(
            f'A DICOM slice has at most {_MAX_SIDE} pixels a side; write '
            'OME-Zarr or OME-TIFF instead.'
        )


def check_replaceable(path: Path) -> None:
    """Refuse to replace anything but a series that this package wrote."""
    entries = path.iterdir() if path.is_dir() else ()
    if not all(e.name == '.DS_Store' or _is_derived(e) for e in entries):
        raise FusionError(
            f'{path} holds files that are not from an earlier fusion, and '
            'they would be lost; choose another name.'
        )


def _is_derived(file: Path) -> bool:
    if file.is_file():
        with suppress(FusionError), header_of(file) as ds:
            return bool(stored_note(ds))
    return False


def _as_displayed(image: SpatialImage) -> SpatialImage:
    """Return the same slices in the radiological view, in normal order."""
    normal = 'z' if len(image.spatial_axes) == 3 else None
    image = as_volume(image)
    normal = normal or image.axes[image.spatial_axes[0]]
    turn = nearest_orientation(image)
    turn = turn.with_first(turn.order.index(normal))
    if not image.has_geometry:
        return turn.apply(image)
    # Rows run to the back or the feet, and columns to the left or the back.
    flipped = set(turn.flipped) ^ set(turn.order[1:])
    shown = replace(turn, flipped=''.join(flipped)).apply(image)
    if np.linalg.det(shown.affine[:3, 2::-1]) > 0:
        return shown
    return replace(turn, flipped=''.join(flipped ^ {normal})).apply(image)


def _layout_losses(image: SpatialImage) -> list[str]:
    losses = []
    frames = dict(zip(image.axes, image.shape, strict=True))
    if frames.get('c', 1) > 1 or frames.get('q', 1) > 1:
        losses.append('Channels and other frames were stored as time points.')
    if frames.get('s') == 4:
        losses.append('DICOM has no transparency, so alpha was dropped.')
    return losses


def _first_slice(
    image: SpatialImage,
    sources: list[Dataset],
    levels: Levels,
    plane: np.ndarray,
) -> Dataset:
    """Return a dataset with the attributes that all the slices share."""
    import highdicom

    affine = LPS_TO_RAS @ image.affine_in('mm')
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    step, down, across = (affine[:3, :3] / spacing).T
    number = sources[0].get('SeriesNumber')
    number = abs(number) % 10**6 if isinstance(number, int) else 0
    ds: Any = highdicom.sc.SCImage(
        pixel_array=plane.view(f'u{plane.itemsize}'),
        photometric_interpretation='RGB' if levels.colour else 'MONOCHROME2',
        bits_allocated=8 * plane.itemsize,
        coordinate_system='PATIENT',
        patient_orientation=(_towards(across), _towards(down)),
        study_instance_uid=uid.generate_uid(prefix=None),
        series_instance_uid=uid.generate_uid(prefix=None),
        series_number=_SERIES_NUMBER_OFFSET + number,
        series_description='NSST fusion',
        sop_instance_uid=uid.generate_uid(prefix=None),
        instance_number=1,
        manufacturer=_PACKAGE,
        software_versions=version(_PACKAGE),
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
    )
    # Any script can be written in UTF-8, whatever the source used.
    ds.SpecificCharacterSet = 'ISO_IR 192'
    with warnings.catch_warnings(action='ignore'):
        inherit(ds, sources, image)
    ds.DerivationDescription = 'Derived by image fusion software.'

    if image.units != 'pixel':
        ds.PixelSpacing = decimals(spacing[1:])
    if image.has_geometry:
        ds.ImageOrientationPatient = decimals([*across, *down])
        pitch = spacing[0] * abs(step @ np.cross(across, down))
        ds.SliceThickness = ds.SpacingBetweenSlices = decimal(pitch)
        # There is none if every DICOM source was moved by registration.
        frame = image.metadata.get('frame_of_reference')
        ds.FrameOfReferenceUID = frame or uid.generate_uid(prefix=None)
        ds.PositionReferenceIndicator = None
    else:
        ds.PatientOrientation = None
    if not levels.colour:
        levels.describe(ds, image.metadata.get('value_units'))
    else:
        image = replace(
            image, metadata=image.metadata | {'value_range': [0, 255]}
        )
    group, creator, element = NOTE_TAG
    ds.private_block(group, creator, create=True).add_new(
        element, 'UT', annotation.to_text(image, _MAX_NOTE_BYTES)
    )
    return ds


def _gantry_tilt(image: SpatialImage, source: Dataset) -> float:
    """Return the degrees by which the stack leans from the slices' normal."""
    step, down, across = (image.affine[:3, :3] / image.spacing).T
    along = abs(step @ np.cross(across, down))
    tilt = round(-math.degrees(math.atan2(step @ down, along)), 2)
    # Manufacturers differ on the sign, so the source's is kept.
    return math.copysign(tilt, source.get('GantryDetectorTilt') or tilt)


def _towards(direction: np.ndarray) -> str:
    axis = int(np.argmax(abs(direction)))
    return ('RL', 'AP', 'FH')[axis][int(direction[axis] > 0)]
