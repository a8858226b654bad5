"""Keeping this machine's folders out of what is passed on."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

#: A path from a drive, a server, the root or the folder above.
_ANY_FOLDERS = r'(?:[A-Za-z]:|\.\.)?(?:[\\/]+[^\s\\/]+)+'


def without_folders(text: str, paths: Iterable[Path] = ()) -> str:
    """Leave only the names of files. Known `paths` may have spaces in them."""
    folders = {
        spelling
        for path in paths
        for form in (path, path.absolute(), Path(os.path.realpath(path)))
        for folder in (form, *form.parents)
        if folder.name
        for spelling in (
            str(folder),
            folder.as_posix(),
            repr(str(folder))[1:-1],
        )
    }
    known = map(re.escape, sorted(folders, key=len, reverse=True))
    start = '|'.join([*known, _ANY_FOLDERS])
    below = r'(?:[\\/]+[^\s\\/]+)*[\\/]+'
    return re.sub(rf'(?<![\w\\/])(?:{start}){below}(?=\S)', '', text)
