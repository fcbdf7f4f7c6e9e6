"""Which changes of a commit may lift a refusal. The server's answers are given, in the wording of Kubernetes 1.34."""

from dataclasses import replace

import msgspec
import pytest

from reconciler.kube import refusals
from reconciler.observe import pipeline
from reconciler.observe.observer import Observer
from tests.harness import said
from tests.manifests import config, custom, deployment, inside, job, meta, namespace_named, service, wave
from tests.planning.replay import SHOP, Replay, key_of
from tests.planning.test_properties import GROUP, situation_of, stored

DENIED = 'admission webhook "check.example.com" denied the request: no'
SKIP = {"argocd.argoproj.io/sync-options": "SkipDryRunOnMissingResource=true"}
HOOK = {"name": "check.example.com", "clientConfig": {"service": {"namespace": SHOP, "name": "hook"}}}
WEBHOOK = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": meta("check"),
    "webhooks": [HOOK],
}
API = {
    "apiVersion": "apiregistration.k8s.io/v1",
    "kind": "APIService",
    "metadata": meta("v1.down.example.com"),
    "spec": {"service": {"namespace": SHOP, "name": "api"}},
}
OPERATOR = deployment("operator", annotations=wave(-1))


class _Answering(Replay):
    """It answers for kinds that are not served as the real observer does."""

    def __init__(self, situation):
        super().__init__(situation)
        self.catalog = msgspec.structs.replace(self.catalog, unavailable=frozenset(["down.example.com"]))

    def _prediction(self, intent):
        return super()._prediction(intent) if intent.resource.plural else Observer._unserved(self, intent)


def verdict(subject, others, message=None):
    """The subject's errors, or else why it is unverified."""
    hook = inside(SHOP, service("hook"))
    objects = [stored(namespace_named(SHOP), ours=False), stored(WEBHOOK, ours=False), stored(hook, ours=True)]
    situation = situation_of(objects, [hook], [hook, *others, subject])
    if message:
        refusal = msgspec.structs.replace(refusals.classify(message), message=message)
        answer = {"action": "refused", "refusal": msgspec.to_builtins(refusal)}
        situation = replace(situation, answers={str(key_of(inside(SHOP, subject))): answer})
    outcome = pipeline.plan_with(_Answering(situation), situation.target(), situation.state(SHOP)).outcome
    return said(outcome.errors) or said(said(change.reasons) for change in outcome.changes if change.unverified)


def annotated(manifest, annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


@pytest.mark.parametrize(
    ("subject", "other", "is_cure"),
    [
        (config(), deployment("hook"), True),
        (config(), config("earlier", wave(-1)), True),
        (custom(GROUP, scaleTargetRef={"name": "web"}), deployment("web"), True),
        (custom(GROUP, selector={"matchLabels": {"app": "web"}}), deployment("web"), True),
        (config(), deployment("web"), False),
        (deployment("web", labels={"app": "web"}, image="shop/web"), service("web"), False),
        (config(target="web"), deployment("web", annotations=wave(1)), False),
    ],
)
def test_a_webhooks_denial_waits_only_for_its_backend_and_what_the_object_names_or_follows(subject, other, is_cure):
    awaited = f"only once {key_of(inside(SHOP, other))} is applied"
    assert (awaited if is_cure else DENIED) in verdict(subject, [other], DENIED)


@pytest.mark.parametrize(
    ("subject", "others", "expected"),
    [
        (custom("new.example.com"), [OPERATOR], "once Deployment/shop/operator is applied"),
        (custom("new.example.com"), [job(annotations={"reconciler/hook": "before"})], "once Job/shop/migrate"),
        (annotated(custom("new.example.com"), SKIP), [deployment("operator")], "once Deployment/shop/operator"),
        (custom(GROUP, "Topic"), [OPERATOR], "once Deployment/shop/operator"),
        (custom("new.example.com"), [deployment("operator")], "has no Queue in new.example.com/v1"),
        (custom("new.example.com", "Topic"), [config(annotations=wave(-1))], "Install its CRD"),
        (annotated(custom("new.example.com", "Topic"), SKIP), [], "Install its CRD"),
        (custom(GROUP, "Qeueu"), [OPERATOR], "has no kind Qeueu"),
        (custom(GROUP, "Queues"), [OPERATOR], "Did you mean Queue?"),
        (custom("exampel.com"), [OPERATOR], f"Use apiVersion {GROUP}/v1"),
        (deployment() | {"kind": "Deploymnet"}, [OPERATOR], "Did you mean Deployment?"),
        (custom("down.example.com"), [], "kubectl describe apiservice v1.down.example.com"),
        (custom("down.example.com"), [API], "once APIService/v1.down.example.com is applied"),
    ],
)
def test_a_missing_kind_stops_the_commit_unless_something_before_it_could_supply_it(subject, others, expected):
    assert expected in verdict(subject, others)


def rights(group, resource, verb):
    head, name = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": meta("shop-rights")}, "shop-rights"
    subject = {"kind": "ServiceAccount", "namespace": SHOP, "name": "default"}
    return [
        head | {"kind": "ClusterRole", "rules": [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]},
        head | {"kind": "ClusterRoleBinding", "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [subject]},
    ]


CRDS = ("apiextensions.k8s.io", "customresourcedefinitions")
EARLY = deployment("web", annotations=wave(-1))


@pytest.mark.parametrize(
    ("others", "is_cure"),
    [
        ([OPERATOR], True),
        ([EARLY, *rights(*CRDS, "patch")], True),
        ([deployment("web", "example/manager:2", annotations=wave(-1))], True),
        ([EARLY], False),
        ([EARLY, *rights(*CRDS, "list")], False),
        ([job(annotations={"reconciler/hook": "before"})], False),
        ([OPERATOR, *rights("other.io", "*", "*")], False),
        ([deployment("operator")], False),
    ],
)
def test_an_unknown_field_stops_the_commit_unless_an_earlier_change_may_write_its_crd(others, is_cure):
    message = "failed to create typed patch object: .spec.b: field not declared in schema"
    assert ("only once Deployment" if is_cure else message) in verdict(custom(GROUP, b=1), others, message)
