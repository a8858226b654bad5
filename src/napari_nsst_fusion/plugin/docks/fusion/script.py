"""Python that repeats a run. Names and paths appear only as literals."""

from __future__ import annotations

from typing import Any

from ...layers.edits import digest_of
from ...layers.job import Job


def is_as_read(job: Job) -> bool:
    """Tell whether reading the files gives these very sources."""
    return all(
        source.origin and source.origin.digest == digest_of(source.image)
        for source in job.sources
    )


def as_python(job: Job, *, to_disk: bool, **maps: bool) -> str:
    """Return a script that reads the files, or else one for the console."""
    keywords: dict[str, Any] = {
        name: _literal(value)
        for name, value in job.recipe.options().items()
        if value is not None
    }
    keywords |= {name: True for name in maps if maps[name]}
    if job.device != 'cpu':
        keywords['device'] = job.device
    output = 'fused.ome.zarr' if to_disk else 'fused.ome.tif'
    if job.sources[0].placement.anatomical and not to_disk:
        output = 'fused.nii.gz'
    origins = [source.origin for source in job.sources]
    if is_as_read(job):
        sources = [
            f'nf.read_all({path!r})[{series}]'
            for path, series, _ in filter(None, origins)
        ]
        call, start = 'result = nf.fuse_images(', []
        end = [f'# nf.write({output!r}, result.image)']
        keywords['lazy'] = to_disk
    else:
        sources = [f'viewer.layers[{s.image.name!r}]' for s in job.sources]
        call, start = 'layers = nf.fuse_layers(', ['    viewer=viewer,']
        end = []
        if to_disk:
            keywords['output'] = output
        if job.trusted & {s.foreign_path for s in job.sources}:
            keywords['trust_layers'] = True
    lines = [
        'import napari_nsst_fusion as nf',
        '',
        'sources = [',
        *(f'    {source},' for source in sources),
        ']',
        call,
        '    sources,',
        *start,
        *(f'    {name}={value!r},' for name, value in keywords.items()),
        ')',
        *end,
    ]
    return '\n'.join(lines) + '\n'


def _literal(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_literal, value))
    return value.to_dict() if hasattr(value, 'to_dict') else value
