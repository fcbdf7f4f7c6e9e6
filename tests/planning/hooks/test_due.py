"""Which hooks a plan has, given the record. The server is taken to accept everything."""

from dataclasses import replace as with_fields

import pytest
from msgspec.structs import replace

from reconciler.model.hook_progress import HookProgress, Round, Run
from reconciler.model.objects import Key
from reconciler.model.operation import REPAIR, REVERT, ROLLBACK, SYNC
from reconciler.model.record import HOOK_MARK
from reconciler.model.release import Edition, Release
from reconciler.observe import pipeline
from reconciler.planning.desired.chart_objects import Terms
from reconciler.planning.hooks.due import Prospect, next_round
from reconciler.source.parse.manifests import from_bodies
from reconciler.source.parse.parsed import combine
from tests.manifests import config, inside, job, namespace_named
from tests.planning.replay import SHOP, Replay, Situation, key_of, rendered

RESOURCES = [
    ("v1", "ConfigMap", "configmaps", True),
    ("batch/v1", "Job", "jobs", True),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True),
    ("v1", "Namespace", "namespaces", False),
]
EDITION = Edition("shop/web", "chart", "files", "objects")


def helm(name, events, make=job, **more):
    return make(name, annotations={"helm.sh/hook": events, **more})


class Counting(Replay):
    asked = ()

    def predict(self, intents, found, app_namespace):
        self.asked = (*self.asked, *(intent.key.name for intent in intents))
        return super().predict(intents, found, app_namespace)


def plan_chart(manifests, release, operation=SYNC):
    situation = Situation(RESOURCES, [namespace_named(SHOP)], {}, {SHOP: []})
    chart = combine([from_bodies(((body, "a.yaml", 1) for body in manifests), in_chart=True)])
    target, observer = (
        with_fields(situation.target(operation), rendered=chart, chart=Terms(release, "shop")),
        Counting(situation),
    )
    return pipeline.plan_with(observer, target, situation.state(SHOP)), observer.asked


CHART = [
    helm("seed", "post-install"),
    helm("backup", "pre-upgrade"),
    helm("heavy", "pre-install,pre-upgrade", **{"helm.sh/hook-weight": "10"}),
    helm("z-settings", "pre-upgrade", config),
    helm("placed", "pre-upgrade,post-upgrade", **{"reconciler/wave": "3"}),
]


@pytest.mark.parametrize(
    ("release", "operation", "names"),
    [
        (Release(EDITION, finished=False), SYNC, ["heavy", "seed"]),
        (Release(EDITION, "upgrade", finished=False), SYNC, ["z-settings", "backup", "heavy", "placed"]),
        (Release(EDITION, "upgrade"), SYNC, []),
        *((Release(EDITION, "upgrade", finished=False), back, []) for back in (REVERT, ROLLBACK, REPAIR)),
    ],
)
def test_only_the_hooks_of_the_occasion_are_planned_or_dry_run(release, operation, names):
    plan, asked = plan_chart(CHART, release, operation)
    assert [turn.key.name for turn in plan.turns] == names
    assert (sorted(asked), plan.steps) == (sorted(names), ())


def test_dropped_hooks_are_no_mass_deletion():
    kept, hooks = inside(SHOP, config()), [inside(SHOP, config(f"hook-{n}")) for n in range(7)]
    for mark, held in (HOOK_MARK, False), ("", True):
        inventory = [(key_of(kept), "", ""), *((key_of(hook), "", mark) for hook in hooks)]
        labelled = {"labels": {"reconciler/app": SHOP}, "resourceVersion": "1"}
        objects = [
            one | {"metadata": one["metadata"] | labelled | {"uid": str(n)}} for n, one in enumerate([kept, *hooks])
        ]
        outcome = (
            Situation(RESOURCES, [*objects, namespace_named(SHOP)], {SHOP: inventory}, {SHOP: [kept]}).plan().outcome
        )
        assert [change.held for change in outcome.changes if change.action == "delete"] == [held] * 7


PLAIN = Prospect(rendered([config()]), None, None)
INSTALL = Prospect(PLAIN.rendered, Release(EDITION, finished=False), "install")
KEY = Key("batch", "Job", SHOP, "a")
PASSED, STARTED = Run(KEY, "a", "passed"), Run(KEY, "b", "started")
ONCE, ONCE_STARTED = replace(PASSED, once=True), replace(STARTED, once=True)


@pytest.mark.parametrize(
    ("prospect", "last", "number", "is_owed", "runs"),
    [
        (PLAIN, None, 5, False, ()),
        (PLAIN, Round(4, PLAIN.subject, True, (PASSED, STARTED)), 4, True, (PASSED, STARTED)),
        (PLAIN, Round(4, "other", True, (PASSED,)), 5, True, ()),
        (PLAIN, Round(4, "other", True, (STARTED,)), 4, True, ()),
        (PLAIN, Round(4, PLAIN.subject, True, (PASSED, STARTED), failed=True), 5, True, ()),
        (PLAIN, Round(4, "other", True, failed=True, reverted_to="a third"), 5, True, ()),
        (PLAIN, Round(4, "other", True, failed=True, reverted_to=PLAIN.subject), 5, False, ()),
        (INSTALL, Round(4, "other", False, (ONCE, ONCE_STARTED), failed=True), 5, False, (ONCE,)),
        (INSTALL, Round(4, "other", False, (PASSED, ONCE_STARTED)), 4, False, (ONCE_STARTED,)),
    ],
)
def test_a_round_is_resumed_or_begun_anew(prospect, last, number, is_owed, runs):
    found = next_round(prospect, HookProgress(last, rounds=4), changes_app=False)
    assert (found.number, found.changes_app, found.runs, found.failed) == (number, is_owed, runs, False)
