"""What has been found about a dock's sources, kept from job to job."""

from __future__ import annotations

from dataclasses import replace

from ..fusion.outline import Outline, outline
from ..fusion.plan import plan
from ..fusion.run import run
from ..recipe import Recipe
from .layers.conversion import Snapshot
from .layers.edits import digest_of
from .layers.headers import check_positions
from .layers.job import Job
from .layers.levels import is_huge
from .overview import Overview, Prepared, Screen


class Session:
    """Lets previews and runs share a registration, ranges and roles."""

    def __init__(self) -> None:
        #: The latest job that was planned, and its recipe with what was found.
        self._found: tuple[Job, Recipe] | None = None
        #: Of the sources' values, when that was found.
        self._digests: list[object] = []
        self._lazy: tuple[Job, Prepared] | None = None
        #: The latest job that was too large to plan whole, and its outline.
        self._huge: tuple[Job, Outline] | None = None
        self._overview = Overview(())

    def note(self, job: Job, found: Recipe) -> None:
        self._found = job, found

    def resolved(self, job: Job) -> Job:
        """Return a job with whatever has been found for that very job."""
        if (found := self._found) is None or found[0] != job:
            return job
        return replace(job, recipe=found[1])

    def prepared(self, job: Job, screen: Screen) -> Prepared:
        """Plan a job for previews, unless that is done. Takes a while.

        Huge sources are planned on a level that suits the `screen`.
        """
        if self._lazy is not None and self._lazy[0] == job:
            return self._lazy[1]
        if self._huge is None or self._huge[0] != job:
            if self._found_for(job) is None:
                self._lazy = None
                check_positions(job.sources, job.trusted)
                self._digests = [digest_of(s.image) for s in job.sources]
            if self._overview.sources is not job.sources:
                self._huge, self._overview = None, Overview(job.sources)
            whole = outline(job.images, job.recipe)
            if not is_huge(job, whole.layout.grid):
                return self._prepared_whole(job)
            self._huge = job, whole
        known = replace(job, recipe=self._reused(job))
        return self._overview.prepared(known, self._huge[1], screen)

    def _prepared_whole(self, job: Job) -> Prepared:
        planned = plan(job.images_to_fuse(), self._reused(job))
        found = planned.recipe
        if planned.alignment.unregistered:
            # A run is to meet the failure too, and tell of it.
            found = found.replace(transforms=None)
        self.note(job, found)
        self._lazy = job, Prepared(planned, run(planned, device=job.device))
        return self._lazy[1]

    def for_run(self, job: Job, fresh: tuple[Snapshot, ...]) -> Job:
        """Return a job on copies of the layers as they are now.

        That takes a while.
        """
        digests = [digest_of(source.image) for source in fresh]
        unedited = digests == self._digests
        recipe = self._reused(job) if unedited else job.recipe
        if not unedited:
            self._found, self._lazy, self._digests = None, None, digests
        return replace(job, sources=fresh, recipe=recipe).frozen(digests)

    def _found_for(self, job: Job) -> Recipe | None:
        """Return the latest plan's recipe, if it is about a job's sources."""
        # Read once, as a run may forget them from another thread.
        found = self._found
        return found[1] if found and found[0].sources is job.sources else None

    def _reused(self, job: Job) -> Recipe:
        found = self._found_for(job)
        return job.recipe.reusing(found) if found else job.recipe
