"""Adding to a result how well its sources were aligned."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..errors import FusionWarning
from ..geometry.alignment import Layout
from ..geometry.registration import is_checked
from ..geometry.registration.checking import AlignmentCheck, check_alignment
from ..methods.roles import declared_role
from ..spatial.warps import linear_part
from .result import FusionResult
from .survey import Plan


def checked(result: FusionResult, plan: Plan) -> FusionResult:
    """Check the sources against the reference, and note any that is off."""
    layout = plan.alignment.layout
    # The frames of a focus stack differ too much in blur to be judged.
    frames = plan.method.fuses_stacks or layout.registration != 'none'
    if frames and not is_checked(layout.registration):
        return result
    following = _following(layout)
    checks = _checks(layout, following)
    notes = tuple(filter(None, _doubts(layout, following, checks)))
    return replace(result, alignment=tuple(checks), notes=result.notes + notes)


def _following(layout: Layout) -> list[int]:
    """Return each source's leader, or itself where the two moved apart."""
    matrices = list(map(linear_part, layout.transforms))
    return [
        leader if np.allclose(matrices[n], matrices[leader]) else n
        for n, leader in enumerate(layout.leaders or range(len(matrices)))
    ]


def _doubts(
    layout: Layout, following: list[int], checks: list[AlignmentCheck]
) -> Iterator[FusionWarning | None]:
    base = following[layout.reference]
    for index, check in enumerate(checks):
        leader = following[index]
        is_told = leader != index and check == replace(
            checks[leader], name=check.name
        )
        # Tiles need not all touch, and the plan has refused sources that must.
        if check.overlaps and not is_told:
            # A warp would bend uptake to look like the anatomy.
            roles = {declared_role(layout.images[n]) for n in (index, base)}
            tried = {'rigid': False, 'deformable': True}
            yield check.warning(
                fitted=layout.registration != 'none',
                bends=None
                if 'functional' in roles
                else tried.get(layout.registration),
            )


def _checks(layout: Layout, following: list[int]) -> list[AlignmentCheck]:
    """Judge scans that moved as one by their leader, and against it."""
    images, transforms = layout.images, layout.transforms
    base = following[layout.reference]
    checks = check_alignment(
        images, reference=base, transforms=transforms, region=layout.region
    )
    for index, leader in enumerate(following):
        if leader not in (index, base):
            name = checks[index].name
            own = check_alignment([images[leader], images[index]])[1]
            is_off = own.suspect and own.overlaps
            checks[index] = replace(
                own if is_off else checks[leader], name=name
            )
    return checks
