"""Adding to a result how well its sources were aligned."""

from __future__ import annotations

from dataclasses import replace

from ..geometry.registration import is_checked
from ..geometry.registration.checking import check_alignment
from .plan import Plan
from .result import FusionResult


def with_alignment_checks(result: FusionResult, plan: Plan) -> FusionResult:
    """Check the sources against the reference, and note any that is off."""
    layout = plan.alignment.layout
    # The frames of a focus stack differ too much in blur to be judged.
    frames = plan.method.fuses_stacks or layout.registration != 'none'
    if len(layout.images) < 2 or (
        frames and not is_checked(layout.registration)
    ):
        return result
    checks = check_alignment(
        layout.images, reference=layout.reference, transforms=layout.transforms
    )
    # Tiles need not all touch, and the plan has refused sources that must.
    fitted = layout.registration != 'none'
    notes = filter(
        None, (c.warning(fitted=fitted) for c in checks if c.overlaps)
    )
    return replace(
        result, alignment=tuple(checks), notes=(*result.notes, *notes)
    )
