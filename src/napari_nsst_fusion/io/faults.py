"""Turning what goes wrong with files into one line for the user."""

from __future__ import annotations

import errno
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from ..errors import Cancelled, FusionError, Keyword

MAX_AXIS_LENGTH = 2**24
MAX_BYTES = 2**44
MAX_FILES = 100_000
#: For what can only be decoded in one piece.
MAX_DECODED_BYTES = 2**32

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
#: Failures that say nothing about the file.
_OF_THE_SYSTEM = (
    *(errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ESTALE),
    *(errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, *_FULL),
)
#: How libraries say that they lack a codec or a layout.
_LACKS = re.compile('not supported|unsupported', re.IGNORECASE)
_PASSED_ON = (FusionError, Cancelled, ImportError, Warning)
_LOSSES: ContextVar[list[str] | None] = ContextVar('losses', default=None)


class LossWarning(UserWarning):
    """The chosen format could not hold everything in the image."""


def report_losses(losses: Sequence[str]) -> None:
    """Warn whoever called the calling function, unless they are collected."""
    if (collected := _LOSSES.get()) is not None:
        collected += losses
        return
    for loss in losses:
        warnings.warn(loss, LossWarning, stacklevel=3)


@contextmanager
def collected_losses() -> Iterator[list[str]]:
    """Gather this thread's losses, for a caller that tells of them itself.

    A filter of warnings would reach every other thread too.
    """
    token = _LOSSES.set(losses := list[str]())
    try:
        yield losses
    finally:
        _LOSSES.reset(token)


def damaged(path: Path, cause: object) -> FusionError:
    return FusionError(
        f'{path} is truncated or damaged ({_detail(cause)}); copy or export '
        'it again.'
    )


def unsupported(what: object, cause: object) -> FusionError:
    return FusionError(
        f'{what} is of a kind that cannot be read ({_detail(cause)}); export '
        'it in another format, such as OME-TIFF.'
    )


def _detail(cause: object) -> str:
    text = ' '.join(str(cause).split()) or type(cause).__name__
    return text[:160].rstrip('.')


def exists(path: Path) -> FusionError:
    return FusionError(
        f'{path} exists; choose another name, or pass ',
        Keyword('overwrite', True),
        '.',
    )


def check_size(
    path: Path, shape: Sequence[int], dtype: np.dtype, limit: int = MAX_BYTES
) -> int:
    """Return the bytes that a header claims, unless they are absurd."""
    size = math.prod(map(int, shape)) * dtype.itemsize
    claim = f'{path} claims {" x ".join(map(str, shape))} values'
    if min(shape, default=0) < 1:
        raise FusionError(f'{claim}, which is no image; export it again.')
    if size > limit or max(shape) > MAX_AXIS_LENGTH:
        raise FusionError(
            f'{claim}, past the limit of {limit >> 30} GiB and '
            f'{MAX_AXIS_LENGTH} along an axis; if its header is not damaged, '
            'convert it to OME-Zarr in parts.'
        )
    return size


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure of a decoder as a fault of the file."""
    try:
        yield
    except _PASSED_ON:
        raise
    except MemoryError:
        raise FusionError(
            f'{path} does not fit in memory; convert it to OME-Zarr, which '
            'is read piece by piece.'
        ) from None
    except FileNotFoundError as error:
        raise FusionError(
            f'{error.filename or path} does not exist; check the path, and '
            'keep a header and its data file together.'
        ) from None
    except PermissionError as error:
        cause = 'may not be read; check its permissions'
        if sys.platform == 'win32':
            # Windows reports a locked file in the same way.
            cause = f'is open in another program, or {cause}'
        raise FusionError(f'{error.filename or path} {cause}.') from None
    except Exception as error:
        if isinstance(error, NotImplementedError) or _LACKS.search(str(error)):
            raise unsupported(path, error) from error
        if isinstance(error, OSError) and error.errno in _OF_THE_SYSTEM:
            raise FusionError(
                f'{path} cannot be read now ({error.strerror}); check its '
                'disk or connection, and try again.'
            ) from error
        raise damaged(path, error) from error


@contextmanager
def interpreting(what: object) -> Iterator[None]:
    """Blame the reader, and not the file, once that is known to be whole."""
    try:
        yield
    except (*_PASSED_ON, MemoryError, OSError):
        raise
    except Exception as error:
        raise unsupported(what, error) from error


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        if error.errno in _FULL:
            raise FusionError(
                f'The disk is full, or a size limit was reached, while '
                f'writing {path}; free some space or write elsewhere.'
            ) from error
        raise FusionError(
            f'Cannot write {path} ({error.strerror or error}); check the '
            'folder, its free space and its permissions.'
        ) from error
