"""Every question that a plan asks the cluster. Tests answer the same questions from recordings."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from reconciler.cluster.client import concurrently
from reconciler.cluster.reader import Reader
from reconciler.cluster.transport import ApiError
from reconciler.kube.kinds import SERVICE
from reconciler.model.names import APP_LABEL
from reconciler.model.objects import Key, Live, Resource
from reconciler.model.plan import Intent, Prediction, Removal
from reconciler.model.record import Entry
from reconciler.model.refusal import Refusal
from reconciler.observe import admission, hand_overs, lists, live, predict
from reconciler.planning.desired import estimate
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.request import request
from reconciler.planning.desired.resolve import unknown_kind
from reconciler.planning.desired.wanted import Wanted
from reconciler.planning.impact import holders
from reconciler.planning.impact.startup.facts import Additions, Denial, Trial
from reconciler.planning.impact.surroundings import Answers, Lookup

_A = TypeVar("_A")
_B = TypeVar("_B")


class Observer:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.catalog = reader.catalog()

    def at_once(self, first: Callable[[], _A], second: Callable[[], _B]) -> tuple[_A, _B]:
        """Return the answers to two questions, neither of which waits for the other."""
        with ThreadPoolExecutor() as pool:
            answer, other = pool.submit(first), second()
        return answer.result(), other

    def rediscover(self) -> bool:
        """Read the catalog again if it may be older than a new CRD, and return whether it was read."""
        if may_lag := self._reader.may_lag:
            self.catalog = self._reader.catalog(fresh=True)
        return may_lag

    def read(self, app: str, wanted: Wanted, inventory: Mapping[Key, Entry]) -> Found:
        """Return the wanted objects as they are, and what else decides whether they have changed."""
        reader, catalog = self._reader, self.catalog
        grouped = live.by_resource(wanted.resources)
        served = {resource: keys for resource, keys in grouped.items() if self._serves(resource)}
        scalable = live.scalable_namespaces(grouped)
        namespaces = {key.namespace for key in wanted.desired} - {""}
        unrecorded = hand_overs.unrecorded(wanted.desired.keys(), inventory)
        with ThreadPoolExecutor() as pool:
            marked = pool.submit(hand_overs.marked, reader.client, unrecorded)
            admitted_by = pool.submit(admission.configuration, reader, catalog)
            scalers = pool.submit(live.autoscalers, reader, catalog, scalable)
            terminating = pool.submit(live.terminating_namespaces, reader, namespaces)
            objects, absent = live.objects(reader, app, served, wanted.desired, inventory)
        definitions = admission.definitions(reader, served, objects)
        digests = {resource: admission.digest_for(resource, admitted_by.result(), definitions) for resource in grouped}
        autoscalers, autoscalers_known = scalers.result()
        own_namespace = reader.client.connection.own_namespace
        found = Found(
            objects, digests, definitions, autoscalers, autoscalers_known, absent, terminating.result(), own_namespace
        )
        return replace(found, hand_overs=hand_overs.remembered(unrecorded, [*marked.result(), *autoscalers]))

    def predict(self, intents: Sequence[Intent], found: Found, app_namespace: str) -> list[Prediction]:
        """Return what the server would make of each intent."""
        client, absent = self._reader.client, found.absent_namespaces
        # The app's own namespace is the likeliest to be one where we may dry-run.
        exists = bool(absent) and any(key.namespace == app_namespace for key in found.live)
        stand_in = app_namespace if exists else "default"

        def ask(intent: Intent) -> Prediction:
            if intent.live and (masked := intent.desired.manifest.masked) and masked.unknown:
                return Prediction(intent, "update", intent.live.peek(), unverified=True)
            if not self._serves(intent.resource) or intent.key.group_kind in found.redefined:
                return self._unserved(intent)
            if not intent.rules.dry_run:
                return estimate.without_dry_run(intent)
            try:
                if intent.key.namespace in absent:
                    return predict.predict_elsewhere(client, intent, stand_in)
                return self._past_taken_ports(predict.predict(client, intent), found)
            except ApiError as error:
                return Prediction(intent, "refused", request(intent, None), refusal=_of_dry_runs(error))

        return concurrently(ask, intents)

    def _past_taken_ports(self, prediction: Prediction, found: Found) -> Prediction:
        """Return all that stands in a Service's way. The server stops at the first node port that is taken."""
        intent, refusal = prediction.intent, prediction.refusal
        if intent.key.group_kind != SERVICE or not (refusal and refusal.clashes) or refusal.denied:
            return prediction

        def refusal_with(port: str) -> Refusal | None:
            other = predict.predict(self._reader.client, holders.without_node_ports(intent, keeping=port))
            return other.refusal if other.action == "refused" else None

        ports = holders.node_ports(intent.desired.manifest.body())
        alone = {port: refusal_with(port) for port in sorted(ports)} if len(ports) > 1 else {}
        taken = {port: one for port, one in alone.items() if one and one.clashes}
        services = (live for key, live in found.live.items() if key.group_kind == SERVICE)
        ours = {port for live in services for port in holders.node_ports(live.body)}
        # No commit to this app can free another's port, so that is the one to name.
        foreign = next((one for port, one in taken.items() if port not in ours), refusal)
        return replace(prediction, refusal=replace(refusal_with("") or foreign, taken_ports=tuple(taken)))

    def _unserved(self, intent: Intent) -> Prediction:
        prediction = predict.without_definition(intent)
        if intent.resource.plural:
            return prediction
        message = unknown_kind(intent.desired.manifest, self.catalog.served, self.catalog.unavailable)
        return replace(prediction, refusal=Refusal("unknown-resource", message))

    def admission(self) -> list[Live]:
        """Return the webhook configurations, policies and bindings that we may list. `read` has fetched them."""
        return [one for listed in admission.lists(self._reader, self.catalog) for one in (listed or {}).values()]

    def check_removals(self, removals: Sequence[Removal]) -> list[Removal]:
        """Return the removals, each with the server's refusal if it would refuse."""

        def ask(removal: Removal) -> Removal:
            try:
                return predict.check_removal(self._reader.client, removal) if removal.rules.dry_run else removal
            except ApiError as error:
                return replace(removal, refusal=_of_dry_runs(error))

        return concurrently(ask, removals)

    def try_pods(self, trials: Sequence[Trial]) -> list[Denial | Additions | None]:
        """Return why the server would not create each of these pods, or else what it would add to it."""
        return concurrently(partial(predict.try_pod, self._reader.client), trials)

    def named(self, keys: Iterable[Key]) -> dict[Key, Live | None]:
        """Return each of these objects, or None if it does not exist. Those that we may not read are left out."""
        preferred = self.catalog.preferred
        grouped = live.by_resource({key: preferred[key.group_kind] for key in keys if key.group_kind in preferred})
        found = concurrently(
            lambda resource: live.if_allowed_by_name(self._reader, resource, grouped[resource]), grouped
        )
        answers = zip(grouped.values(), found, strict=True)
        return {key: objects.get(key) for asked, objects in answers if objects is not None for key in asked}

    def labelled(self, app: str, namespaces: Set[str]) -> list[Live]:
        """Return the objects of every kind that have the app's label, as far as we may list them."""
        return lists.labelled(self._reader.client, self.catalog, f"{APP_LABEL}={app}", namespaces)

    def look_up(self, lookups: Set[Lookup]) -> Answers:
        """Return the objects in these lists, each of which is of one kind."""
        return lists.fetch(self._reader.client, self.catalog, lookups)

    def _serves(self, resource: Resource) -> bool:
        served = self.catalog.served.get((resource.api_version, resource.kind))
        return served is not None and served.namespaced == resource.namespaced


def _of_dry_runs(error: ApiError) -> Refusal:
    """Return the refusal of an aggregated API that fails on any dry run. Any other fault of a server is raised."""
    if error.refusal.cause != "no-dry-run":
        raise error
    return replace(error.refusal, message=f"Its server answers a dry run with HTTP {error.code}.")
