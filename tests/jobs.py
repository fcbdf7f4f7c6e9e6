"""The Jobs that a namespace runs, even those that are deleted as soon as they end."""

from contextlib import contextmanager

from reconciler.cluster.client import Query
from reconciler.cluster.watch import WatchCache
from reconciler.model.objects import Resource
from tests.harness import eventually
from tests.manifests import job

JOBS = Resource("batch/v1", "Job", "jobs", True)


@contextmanager
def jobs_run(site):
    """Yields a function that returns the names of the Jobs created since it was last called, in order."""
    names, marks = {}, []

    def note(seen):
        names.setdefault(seen.live.uid, seen.live.key.name)

    def since():
        # A watch keeps its order, so all earlier Jobs have been seen once this one has.
        marks.append(f"mark-{len(marks)}")
        site.client.create(
            JOBS, job(marks[-1], suspend=True) | {"metadata": {"name": marks[-1], "namespace": site.namespace}}
        )
        eventually(lambda: marks[-1] in list(names.values()))
        every = list(names.values())
        return every[every.index(marks[-2]) + 1 if len(marks) > 1 else 0 : every.index(marks[-1])]

    with WatchCache(site.client, Query(JOBS, site.namespace), note):
        yield since
