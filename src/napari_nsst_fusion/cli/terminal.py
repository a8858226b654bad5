"""Messages and progress, on standard error."""

from __future__ import annotations

import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import Keyword, Message
from ..lazy.execution import execution
from .options import flag_name, typed

_BAR = '{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}'


def say(message: str) -> None:
    """Print one line, above the progress bar if there is one."""
    from tqdm import tqdm

    tqdm.write(f'nsst-fusion: {" ".join(message.splitlines())}', sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    text = describe(message) if isinstance(message, Message) else message
    say(f'warning: {text}')


def describe(error: BaseException) -> str:
    if isinstance(error, Message):
        return error.worded(_as_flag)
    if isinstance(error, MemoryError):
        return 'There is not enough memory; write to .ome.zarr, which streams.'
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f'{error.filename}: {error.strerror}.'
    return f'{type(error).__name__}: {str(error).rstrip(".")}.'


def _as_flag(keyword: Keyword) -> str:
    flag, value = flag_name(keyword.name), keyword.value
    return flag if value is None or value is True else f'{flag} {typed(value)}'


@contextmanager
def running(args: Namespace) -> Iterator[None]:
    """Run on the chosen workers, with a progress bar on a terminal."""
    bar: Any = None
    caller = threading.current_thread()

    def show(stage: str, fraction: float) -> None:
        nonlocal bar
        # A task reports its own part only.
        if threading.current_thread() is not caller:
            return
        if bar is None:
            from tqdm import tqdm

            bar = tqdm(
                desc=stage, total=1.0, bar_format=_BAR, miniters=0, leave=False
            )
        elif bar.desc != stage or fraction < bar.n:
            bar.set_description_str(stage, refresh=False)
            bar.reset()
        bar.update(fraction - bar.n)

    visible = sys.stderr.isatty() and not args.quiet
    try:
        with execution(
            workers=args.workers,
            scheduler=args.scheduler,
            progress=show if visible else None,
        ):
            yield
    finally:
        if bar is not None:
            bar.close()
