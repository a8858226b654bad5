"""Adding to a result how well its sources were aligned."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..geometry.alignment import Layout
from ..geometry.registration import is_checked
from ..geometry.registration.checking import AlignmentCheck, check_alignment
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
    checks = _checks(layout)
    # Tiles need not all touch, and the plan has refused sources that must.
    fitted = layout.registration != 'none'
    notes = filter(
        None, (c.warning(fitted=fitted) for c in checks if c.overlaps)
    )
    return replace(
        result, alignment=tuple(checks), notes=(*result.notes, *notes)
    )


def _checks(layout: Layout) -> list[AlignmentCheck]:
    """Judge scans that moved as one by their leader, and against it."""
    images, transforms = layout.images, layout.transforms
    matrices = list(map(linear_part, transforms))
    following = [
        leader if np.allclose(matrices[n], matrices[leader]) else n
        for n, leader in enumerate(layout.leaders or range(len(images)))
    ]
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
