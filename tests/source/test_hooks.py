import json

import pytest

from reconciler.kube import annotations
from reconciler.model.hook import Hook
from reconciler.source.parse.manifests import from_bodies, parse
from tests.manifests import config, job

ARGO, HELM, OWN = "argocd.argoproj.io/hook", "helm.sh/hook", "reconciler/hook"


@pytest.mark.parametrize(
    ("make", "given", "in_chart", "hook"),
    [
        (job, {HELM: "pre-install"}, False, None),
        (
            job,
            {HELM: "Post-Upgrade, pre-install", ARGO: "Skip"},
            True,
            Hook("helm", ("pre-install", "post-upgrade"), True),
        ),
        (config, {HELM: "pre-install", f"{HELM}-weight": "1.5"}, True, Hook("helm", ("pre-install",), False)),
        (job, {OWN: "after", ARGO: "PreSync"}, True, Hook("own", ("after",), True)),
        (job, {ARGO: "SyncFail"}, False, Hook("argo", (), True)),
        (config, {ARGO: "PreSync", f"{ARGO}-delete-policy": "BeforeHookCreation"}, False, None),
        (
            config,
            {ARGO: "Sync", f"{ARGO}-delete-policy": "HookFailed"},
            False,
            Hook("argo", ("Sync",), False, 0, ("failure",)),
        ),
    ],
)
def test_annotations_say_what_hook_an_object_is(make, given, in_chart, hook):
    (manifest,) = from_bodies([(make(annotations=given), "a.yaml", 1)], in_chart=in_chart).manifests
    assert manifest.hook == hook


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"name": "a", "annotations": {OWN: "pre"}}, "reconciler/hook must be before or after"),
        ({"name": "a", "annotations": {OWN: True}}, "must be a string"),
        ({"generateName": "a-", "annotations": {HELM: "pre-install"}}, "generateName would make a new object"),
        ({"generateName": "a/", "annotations": {OWN: "after"}}, "Rename it"),
        ({"generateName": "", "annotations": {OWN: "after"}}, "metadata.name is missing"),
    ],
)
def test_a_faulty_hook_is_an_error_at_its_place(metadata, words):
    (error,) = parse(json.dumps(job() | {"metadata": metadata}).encode(), "a.yaml").errors
    assert (error.file, error.line, words in error.message) == ("a.yaml", 1, True)


def test_a_wave_orders_our_hooks_within_their_event_and_places_helms_anywhere():
    body = job(annotations={"reconciler/wave": "2"})
    assert annotations.wave_at(job(), "before") < annotations.wave_at(body, "before") < 0
    assert annotations.wave_at(body, "pre-upgrade") == 2
