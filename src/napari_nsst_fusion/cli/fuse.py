"""``nsst-fusion fuse``."""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np

from .. import io
from ..errors import FusionError
from ..fusion.result import FusionResult
from ..fusion.stacks import are_tiles
from ..geometry.transform_files import check_name, write_transform
from ..image import SpatialImage
from ..io.formats.dicom.suv import to_suv
from ..methods import method_for
from ..methods.roles import declared_role
from ..metrics import Scores, table
from ..recipe import Recipe
from ..workflow.comparison.findings_kept import with_findings
from ..workflow.files import fuse_to_file, score_file, with_transforms
from ..workflow.outputs import OutputGuard, check_plain_file
from ..workflow.regions import labels_for, measured, sources_of
from .figures import check_figure_flags, save_figures
from .options import per_source, read_sources, recipe_from, recipe_inputs
from .terminal import running, say


def run(args: Namespace) -> None:
    recipe = recipe_from(args)
    _check_outputs(args, recipe)
    replacing = partial(io.atomic.replacing, overwrite=args.overwrite)
    with running(args):
        images = _tiles_in(args, recipe) or read_sources(args)
        if args.injection:
            images = _in_suv(images, *args.injection)
        mask = labels_for(args.regions, images) if args.regions else None
        result = fuse_to_file(
            images,
            with_transforms(recipe, args.transforms or (), images),
            args.output,
            source_map=args.source_map,
            height_map=args.height_map,
            overwrite=args.overwrite,
            device=args.device,
        )
        if args.save_recipe:
            with replacing(args.save_recipe) as temporary:
                result.recipe.save(temporary)
        if args.save_transforms:
            _save_transforms(args.save_transforms, result, args.overwrite)
        result.warn()
        if not args.quiet:
            say(f'wrote {args.output}')
            if result.recipe.stack_axis is None:
                _say_choices(_names(args.sources, images), result)
        if args.figure:
            save_figures(args, result, mask)
        scores, rows = Scores(), []
        if args.scores:
            scores = score_file(images, result, args.output)
        if mask:
            rows = [row.cells for row in measured(sources_of(result), mask)]
            scores = with_findings(scores, result, mask)
    scored = table.row(scores, fused=args.output)
    if args.scores in ('csv', 'json'):
        rows = [row | scored for row in rows or [{}]]
        print(table.FORMATS[args.scores](rows), end='')
    elif scores:
        print(
            *map(table.to_text, filter(None, (rows, [scored]))),
            sep='\n',
            end='',
        )


def _in_suv(
    images: list[SpatialImage], weight: float, dose: float, minutes: float
) -> list[SpatialImage]:
    pets = [image for image in images if declared_role(image) == 'functional']
    if len(pets) != 1:
        raise FusionError(
            f'--injection is for one PET, and {len(pets)} sources look like '
            "one; put 'pet' in that file's name alone."
        )
    suv = to_suv(pets[0], weight=weight, dose=dose, minutes=minutes)
    return [suv if image is pets[0] else image for image in images]


def _tiles_in(args: Namespace, recipe: Recipe) -> list[SpatialImage]:
    """Read a lone file whole, if it is one image or a tile scan."""
    path, *others = args.sources
    if others or args.series or not method_for(recipe).joins_tiles:
        return []
    images = io.read_all(path)
    return images if len(images) == 1 or are_tiles(images) else []


def _names(paths: list[str], images: list[SpatialImage]) -> list[str]:
    return paths if len(paths) == len(images) else [i.name for i in images]


def _check_outputs(args: Namespace, recipe: Recipe) -> None:
    guard = OutputGuard(
        filter(None, [*args.sources, args.regions, *recipe_inputs(args)])
    )
    for path in filter(None, (args.output, args.source_map, args.height_map)):
        guard.claim(path)
        io.check_writable(path, overwrite=args.overwrite)
    transforms = list(filter(None, args.save_transforms or ()))
    check_figure_flags(args)
    for path in filter(None, (args.save_recipe, *transforms, *args.figure)):
        guard.claim(path)
        check_plain_file(path, overwrite=args.overwrite)
    if not transforms:
        return
    given = args.transforms or recipe.transforms or ()
    if recipe.registration == 'none' and not any(given):
        raise FusionError(
            'There will be no transforms to save; add --registration rigid.'
        )
    if len(args.sources) > 1:
        per_source(args.save_transforms, args.sources, '--save-transforms')
    for path in transforms:
        check_name(Path(path), bends=recipe.registration == 'deformable')


def _save_transforms(
    paths: list[str | None], result: FusionResult, overwrite: bool
) -> None:
    transforms, images = result.recipe.transforms or (), result.inputs
    paths = per_source(paths, transforms, '--save-transforms')
    write = partial(
        write_transform, reference=images[result.recipe.reference or 0]
    )
    for path, transform, image in zip(paths, transforms, images, strict=True):
        if path is not None:
            with io.atomic.replacing(path, overwrite=overwrite) as temporary:
                write(temporary, transform or np.eye(4), image=image)


def _say_choices(sources: list[str], result: FusionResult) -> None:
    """Show the roles, ranges and grid, which may have come from the data."""
    recipe = result.recipe
    roles = recipe.per_source('roles', len(sources))
    limits = recipe.per_source('limits', len(sources))
    curves = recipe.per_source('curves', len(sources))
    transforms = recipe.per_source('transforms', len(sources))
    for index, source in enumerate(sources):
        facts = [
            roles[index],
            limits[index] and 'limits {:g} {:g}'.format(*limits[index]),
            curves[index] and 'with a curve',
            str(result.alignment[index])
            if result.alignment and index != recipe.reference
            else transforms[index] and 'moved by a transform',
            'gives the grid' * (index == recipe.reference),
            str(result.coverage[index]),
        ]
        if any(facts):
            say(f'  {source}: {", ".join(filter(None, facts))}')
