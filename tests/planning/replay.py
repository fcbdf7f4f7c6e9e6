"""Plans made with no cluster: the real pipeline, asking its questions of a list of objects."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import yaml

from reconciler.cluster.client import as_live
from reconciler.cluster.discovery import Catalog
from reconciler.kube import selectors
from reconciler.kube.kinds import AUTOSCALER_KINDS, CANARY_KINDS, NAMESPACE, definition_key
from reconciler.kube.refusers import ADMISSION
from reconciler.model.app import App, Binding
from reconciler.model.objects import Key, Resource, canonical, group_of
from reconciler.model.operation import SYNC
from reconciler.model.plan import Prediction
from reconciler.model.policy import Policy, PolicyFile
from reconciler.model.record import Entry, Record, State
from reconciler.model.refusal import Refusal
from reconciler.model.transitions import Origin
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.other_apps import Listing, Listings, Owner
from reconciler.planning.desired.resolve import resolve
from reconciler.planning.impact.startup.facts import Denial
from reconciler.source.config.policies import built_in
from reconciler.source.parse.manifests import from_bodies
from reconciler.source.parse.parsed import combine

SHOP, OTHER = "shop", "shop-other"
"""Two apps, each in the namespace of its own name. Whatever else must be unique in a cluster begins with SHOP too."""


def key_of(body):
    metadata = body["metadata"]
    return Key(group_of(body["apiVersion"]), body["kind"], metadata.get("namespace", ""), metadata["name"])


def trial_name(trial):
    return f"{'old' if trial.is_old else 'new'} pod of {trial.intent.key}"


def rendered(manifests):
    return combine([from_bodies((body, "app.yaml", line) for line, body in enumerate(manifests, 1))])


def patch_between(old, new):
    """Return the JSON merge patch that turns one value into the other."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return {name: patch_between(old.get(name), new.get(name)) for name in changed}


def patched(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    merged = old | {name: patched(old.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in merged.items() if value is not None}


@dataclass(frozen=True)
class Situation:
    """A cluster, and a commit to plan on it."""

    resources: list
    objects: list
    inventories: dict
    """By app: for each object, its key, its manifest's digest, and the mark by which git exempts it."""
    git: dict
    """The manifests of each app."""
    answers: dict = field(default_factory=dict)
    """The dry runs that changed something or were refused, by the object's key as text or by `trial_name`."""
    app: str = SHOP
    policy: str = ""
    hidden: frozenset = frozenset()
    """The names of the kinds that we may not list."""

    def plan(self, operation=SYNC, approve=()):
        return pipeline.plan_with(Replay(self), self.target(operation, approve), self.state(self.app))

    def observe(self):
        return pipeline.observe(Replay(self), self.target(), self.state(self.app))

    def hiding(self, *kinds):
        return replace(self, hidden=frozenset(kinds))

    def target(self, operation=SYNC, approve=()):
        app, origin = App(self.app, namespace=self.app), Origin(Binding("", (), ".", self.app), "", "")
        policy = Policy(built_in(), msgspec.convert(yaml.safe_load(self.policy) or {}, PolicyFile))
        manifests, others = rendered(self.git[self.app]), _OtherApps(self)
        return Target(app, "", manifests, policy, origin, "", others, operation=operation, approved=frozenset(approve))

    def state(self, app):
        inventory = {}
        for parts, digest, mark in self.inventories.get(app, ()):
            key = Key(*parts)
            uid = self.lives[key].uid if key in self.lives else "gone"
            inventory[key] = Entry(self.catalog.preferred[key.group_kind].api_version, uid, digest, admission=mark)
        return State(Record(app, binding=Binding("", (), ".", app)), inventory)

    @cached_property
    def catalog(self):
        resources = [Resource(*fields) for fields in self.resources]
        served = {(resource.api_version, resource.kind): resource for resource in resources}
        return Catalog("", served, {resource.group_kind: resource for resource in resources}, frozenset())

    @cached_property
    def lives(self):
        preferred = self.catalog.preferred
        return {key_of(body): as_live(preferred[key_of(body).group_kind], canonical(body)) for body in self.objects}


class _OtherApps:
    def __init__(self, situation):
        self._situation = situation

    def listings(self):
        situation, by_key = self._situation, {}
        for app, manifests in situation.git.items():
            for key, desired in resolve(rendered(manifests).manifests, situation.catalog.served, app).desired.items():
                by_key.setdefault(key, []).append(Listing(app, desired.manifest))
        return Listings(situation.app, by_key)

    def owners(self, names):
        return {name: Owner(self._situation.state(name).inventory, related=True) for name in names}

    def inventories(self):
        others = self._situation.inventories.keys() - {self._situation.app}
        return {name: self._situation.state(name).inventory for name in others}


class Replay:
    """Answers as `observe.observer.Observer` does."""

    def __init__(self, situation):
        self._situation, self._lives, self.catalog = situation, situation.lives, situation.catalog
        self.listed = set()
        """The names of the kinds that have been looked up."""

    def at_once(self, first, second):
        return first(), second()

    def rediscover(self):
        return False

    def read(self, app, wanted, inventory):
        resources = set(wanted.resources.values())
        namespaces = {key.name: live for key, live in self._lives.items() if key.group_kind == NAMESPACE}
        may_list_autoscalers = "HorizontalPodAutoscaler" not in self._situation.hidden
        scalers = [live for key, live in self._lives.items() if key.group_kind in (*AUTOSCALER_KINDS, *CANARY_KINDS)]
        return Found(
            {key: self._lives[key] for key in wanted.resources if key in self._lives},
            dict.fromkeys(resources, "differs from every proof's"),
            {resource: self._lives.get(definition_key(resource)) for resource in resources},
            scalers if may_list_autoscalers else [],
            may_list_autoscalers,
            {key.namespace for key in wanted.desired if key.namespace} - namespaces.keys(),
            {name for name, live in namespaces.items() if live.deleting},
        )

    def predict(self, intents, found, app_namespace):
        return list(map(self._prediction, intents))

    def _prediction(self, intent):
        answer = self._situation.answers.get(str(intent.key), {})
        base = intent.live.peek() if intent.live else intent.desired.manifest.body()
        action = answer.get("action", "update" if intent.live else "create")
        refusal = msgspec.convert(answer.get("refusal"), Refusal | None)
        after = patched(base, json.loads(json.dumps(answer.get("patch", {}))))
        return Prediction(intent, action, after, refusal=refusal, warnings=tuple(answer.get("warnings", ())))

    def check_removals(self, removals):
        return removals

    def admission(self):
        return [live for key, live in self._lives.items() if key.group == ADMISSION]

    def try_pods(self, trials):
        return [msgspec.convert(self._situation.answers.get(trial_name(trial)), Denial | None) for trial in trials]

    def named(self, keys):
        return {key: self._lives.get(key) for key in keys if key.kind not in self._situation.hidden}

    def look_up(self, lookups):
        return {lookup: self._listed(lookup) for lookup in lookups}

    def _listed(self, lookup):
        self.listed.add(lookup.group_kind[1])
        if lookup.group_kind[1] in self._situation.hidden:
            return None
        of_kind = [live for key, live in self._lives.items() if key.group_kind == lookup.group_kind]
        found = [live for live in of_kind if lookup.namespace in ("", live.key.namespace)]
        if lookup.labels:
            selector = dict(pair.split("=") for pair in lookup.labels.split(","))
            found = [live for live in found if selectors.matches(selector, live.labels)]
        if lookup.owned_only:
            owned = (live for live in found if "ownerReferences" in live.body["metadata"])
            return [msgspec.structs.replace(live, raw=canonical({"metadata": live.body["metadata"]})) for live in owned]
        return found
