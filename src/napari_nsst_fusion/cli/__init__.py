"""The ``nsst-fusion`` command.

Each subcommand is a module with a `run` function, imported only when it is
chosen, so that asking for help loads no numerical library.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from ..errors import FusionError, FusionWarning
from .parser import UsageError, build_parser
from .terminal import describe, say, show_warning

FAILED, BAD_USAGE, INTERRUPTED, TERMINATED = 1, 2, 130, 143
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_SECONDS_BEFORE_COLLECTING = 2


class _Terminated(KeyboardInterrupt):
    """SIGTERM, raised so that the command cleans up as it does on Ctrl+C."""


def _terminate(*_: object) -> None:
    raise _Terminated


def _own_process() -> None:
    """Set what a library or a window, which shares its process, may not."""
    signal.signal(signal.SIGTERM, _terminate)
    # Loading and compiling make millions of objects that stay, and looking
    # through them for garbage took a fifth of a short job.
    gc.disable()
    later = threading.Timer(_SECONDS_BEFORE_COLLECTING, gc.enable)
    later.daemon = True
    later.start()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Our matrices are small, and BLAS's idle threads would take dask's cores.
    os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    debug = False
    # Windows gives redirected output a code page, which holds few letters.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding='utf-8', errors='backslashreplace')
    try:
        args = build_parser().parse_args(argv)
        debug = args.debug
        if argv is None and args.command != 'gui':
            _own_process()
        command = importlib.import_module(f'.{args.command}', __name__)
        with warnings.catch_warnings():
            warnings.simplefilter('always', FusionWarning)
            warnings.showwarning = show_warning
            return command.run(args) or 0
    except UsageError as error:
        say(f'error: {error}')
        return BAD_USAGE
    except _Terminated:
        say('terminated')
        return TERMINATED
    except KeyboardInterrupt:
        say('interrupted')
        return INTERRUPTED
    except Exception as error:
        if debug:
            raise
        expected = isinstance(error, FusionError | OSError | MemoryError)
        hint = '' if expected else ' Run again with --debug, and report it.'
        say(f'error: {describe(error)}{hint}')
        return FAILED
