"""Putting images on one grid: orientation, resampling and registration."""

from ..spatial.warps import Warp
from .registration import register, register_all
from .registration.checking import AlignmentCheck, check_alignment
from .resampling import resample
from .transform_files import read_transform, write_transform

__all__ = [
    'AlignmentCheck',
    'Warp',
    'check_alignment',
    'read_transform',
    'register',
    'register_all',
    'resample',
    'write_transform',
]
