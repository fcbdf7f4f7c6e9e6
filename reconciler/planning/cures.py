"""What in the same commit may lift a refusal. An object that has such a cure is judged in its turn."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cached_property, partial

import msgspec
from msgspec.structs import replace

from reconciler.kube import mentions, refusals, selectors
from reconciler.kube.kinds import NAMESPACE
from reconciler.kube.refusers import ADMISSION, Refuser, is_refused, refuser_of
from reconciler.model.objects import Json, Key, Live, Manifest
from reconciler.model.paths import get
from reconciler.model.plan import Cure, Desired, Plan, Removal, Waiting
from reconciler.model.refusal import Refusal
from reconciler.planning import dropped_limits
from reconciler.planning.desired import coming_kinds, coming_namespaces, coming_schemas, proof
from reconciler.planning.impact import holders
from reconciler.planning.impact.changes import Write
from reconciler.planning.rulebook import Rulebook

_ENGINES = ("kyverno", "gatekeeper", "kubewarden")
"""Webhooks whose rules are custom resources. The word is in the webhook's name and in their group."""


class Context(msgspec.Struct, frozen=True, kw_only=True):
    """What a cure may be found in, besides the plan's own writes."""

    desired: Mapping[Key, Desired]
    rulebook: Rulebook
    removals: Sequence[Removal] = ()
    admission: Sequence[Live] = ()
    """The cluster's webhook configurations, policies and bindings."""
    upstream: Mapping[Key, str] = {}
    """What the apps that this one depends on change first, each with its app."""
    awaited_namespaces: Set[str] = frozenset()
    """Those that one of them creates."""
    upstream_objects: Mapping[Key, tuple[Live | None, Manifest | None]] = {}
    """Those of `upstream` that may matter, as they are and as git has them."""
    missing_namespaces: Set[str] = frozenset()
    """Those that only an operator may create."""
    rights: Mapping[Key, Json] = {}
    """The cluster's roles and bindings as the commit leaves them, if an operator may change a schema."""
    unsettled: Sequence[Key] = ()
    """Written by a deploy that has not seen them healthy, so what they supply may be yet to come."""
    waiting: Mapping[Key, Waiting] = {}
    """What earlier plans of the same deploy left unverified."""


def of_writes(writes: Sequence[Write], context: Context) -> dict[Key, Cure]:
    """Return a cure for each refused write that has one. A cure comes after those of the writes that it needs."""
    accepted = {write.key: write for write in writes if write.is_change and not is_refused(write.prediction)}
    cures: dict[Key, Cure] = {}
    taken: set[Key] = set()
    while True:
        search, found = _Search(accepted, context), dict[Key, Write]()
        for write in writes:
            if write.key not in cures and (cure := search.for_write(write, taken)):
                cures[write.key], found[write.key] = cure, write
                taken.update(cure.holders)
        if not found:
            return cures
        accepted = accepted | found


def of_removals(writes: Mapping[Key, Write], context: Context) -> list[Removal]:
    """Return the deletes, each refused one with a write or another delete that may let it through."""
    search = _Search(writes, context)
    return [replace(gone, cure=next(search.for_removal(gone), None)) for gone in context.removals]


def may_need_hooks(plan: Plan) -> bool:
    """Return whether a refused write is the only change, and so the hooks that might cure it are not yet due."""
    if not plan.change_hooks or (plan.round and plan.round.changes_app):
        return False
    return any(key in plan.desired for key in plan.refusals)


class _Search:
    def __init__(self, accepted: Mapping[Key, Write], context: Context) -> None:
        self._accepted, self._context = accepted, context
        self._going = [gone for gone in context.removals if gone.refusal is None]

    def for_write(self, write: Write, taken: set[Key]) -> Cure | None:
        """Return the first cure that it has not waited for already. `taken` make room for other writes."""
        refusal, waiting = write.prediction.refusal, self._context.waiting.get(write.key, Waiting())
        home = Key(*NAMESPACE, "", write.key.namespace)
        if refusal is None and home.name in self._context.awaited_namespaces:
            return Cure((home,), app=self._context.upstream[home])
        if refusal is None:
            return None
        for found in self._cures(write, refusal, taken):
            if (cure := found.without({write.key, *waiting.spent})).keys:
                return cure
        return waiting.cure if is_refused(write.prediction) else None

    def _cures(self, write: Write, refusal: Refusal, taken: set[Key]) -> Iterator[Cure]:
        """Yield cures, from the surest. One that is tried and fails is passed over by the deploy's next plan."""
        known = refusals.prerequisites(refusal, write.key, write.intent.resource, list(self._accepted))
        if not is_refused(write.prediction) or proof.untouched(write.intent):
            yield Cure(tuple(known))
            return
        if _has_unknown_kind(write):
            desired, rulebook = self._context.desired, self._context.rulebook
            known += coming_kinds.suppliers(write.intent.desired, self._changing, desired, rulebook)
        known += self._operators(write)
        in_the_way = tuple(holders.behind(write, refusal, self._going, self._accepted, taken))
        if not refusal.refuser:
            yield Cure(tuple(known), dropped_rules=dropped_limits.behind(write, refusal, self._going))
            yield from (Cure(holders=in_the_way), self._upstream(write, refusal, None))
            return
        refuser = refuser_of(refusal, self._admission)
        read, dropped = list(self._rules(write.key, refusal, refuser)), self._dropped_rules(write.key, refusal, refuser)
        # A workload that is a policy's param is never brought forward, since a migration may stand before it.
        running = [key for key in read if self._accepted[key].behaviour.has_pods]
        rules = tuple(key for key in read if key not in running)
        own = Cure((*known, *running, *self._backends(refuser)), rules, tuple(dropped))
        yield own if own.rules or own.dropped_rules else replace(own, holders=in_the_way)
        # Of a webhook that is down, only one that is called by its URL may have a backend that we cannot tell.
        is_down = refusal.cause == "webhook-down" and not refuser.services and not refusal.backend
        if is_down or (refusal.denied and refusal.cause != "no-dry-run"):
            yield Cure(tuple(self._looked_at(write, refusal, refuser)))
        yield self._upstream(write, refusal, refuser)

    def _operators(self, write: Write) -> Iterator[Key]:
        """Yield the earlier changes by which an operator may create its namespace, or widen its schema."""
        if supplies := self._supplies(write):
            for key, wave in self._changing.items():
                other = self._accepted.get(key)
                is_upgraded = other is None or other.intent.runs or (_changes_content(other) and not other.scale_only)
                if wave < write.wave and is_upgraded and supplies(key, self._context.desired[key].manifest):
                    yield key

    def _supplies(self, write: Write) -> Callable[[Key, Manifest], bool] | None:
        """Return the test for an object whose operator may supply what this write lacks, if that is possible."""
        context = self._context
        if write.key.namespace in context.missing_namespaces:
            return partial(coming_namespaces.may_make, write.key.namespace)
        if coming_schemas.may_be_needed(write.prediction, context.desired):
            return partial(coming_schemas.may_widen, write.key.group, context.rights, context.rulebook)
        return None

    @cached_property
    def _admission(self) -> list[tuple[Key, Json]]:
        coming = [(key, write.new.body) for key, write in self._accepted.items() if key.group == ADMISSION]
        return [*((live.key, live.body) for live in self._context.admission), *coming]

    def for_removal(self, gone: Removal) -> Iterator[Key]:
        refusal = gone.refusal
        if refusal is None or not refusal.refuser:
            return
        refuser = refuser_of(refusal, self._admission)
        yield from self._rules(gone.key, refusal, refuser)
        yield from self._dropped_rules(gone.key, refusal, refuser)
        yield from self._backends(refuser)
        if refusal.denied and refuser.opaque:
            # A webhook may keep an object for as long as another uses it.
            words = mentions.words_of(refusal.message) - {gone.key.name, gone.key.namespace}
            yield from (key for key in (*self._accepted, *(one.key for one in self._going)) if key.name in words)

    def _rules(self, subject: Key, refusal: Refusal, refuser: Refuser) -> Iterator[Key]:
        """Yield the writes that change the refuser, or what it goes by."""
        for key, write in self._accepted.items():
            is_edited = key in refuser.rules and _changes_content(write)
            labels = [_labels(write.old.body), _labels(write.new.body)]
            if is_edited or refuser.reads(key, labels, subject) or _is_of_engine(key, refusal):
                yield key

    def _dropped_rules(self, subject: Key, refusal: Refusal, refuser: Refuser) -> Iterator[Key]:
        for gone in self._going:
            is_cited = _is_of_engine(gone.key, refusal) and gone.key.name in mentions.words_of(refusal.message)
            if is_cited or refuser.does_without(gone.key, [gone.live.labels], subject):
                yield gone.key

    def _backends(self, refuser: Refuser) -> list[Key]:
        return [key for service in refuser.services for key in self._behind(service)]

    def _behind(self, service: Key) -> Iterator[Key]:
        """Yield the writes to a Service, and to the workloads that it may select."""
        listed = self._context.desired.get(service)
        selector = get(mentions.open_body(listed.manifest), "spec.selector") if listed else None
        nearby = [write for key, write in self._accepted.items() if key.namespace == service.namespace]
        for write in nearby:
            is_selected = not selector or selectors.matches(selector, write.new.labels)
            if write.key == service or (write.behaviour.has_pods and is_selected):
                yield write.key

    def _looked_at(self, write: Write, refusal: Refusal, refuser: Refuser) -> Iterator[Key]:
        """Yield the writes that the object follows, and those of its own wave that it or the refusal names."""
        if not refuser.opaque:
            # A policy sees only the object and its params, which something that runs may write.
            earlier = (key for key, other in self._accepted.items() if other.wave < write.wave)
            yield from filter(self._runs, earlier) if refuser.params else ()
            return
        body = mentions.open_body(write.intent.desired.manifest)
        names = mentions.names_in(body) | (mentions.words_of(refusal.message) - {write.key.name, write.key.namespace})
        for key, other in self._accepted.items():
            is_named = key.name in names or _selects(body, write.key, other)
            if other.wave < write.wave or (other.wave == write.wave and is_named):
                yield key

    def _upstream(self, write: Write, refusal: Refusal, refuser: Refuser | None) -> Cure:
        """Return what other apps change that may lift it. They come first, as an earlier wave does."""
        upstream = self._context.upstream
        found = refusals.prerequisites(refusal, write.key, write.intent.resource, list(upstream))
        if _has_unknown_kind(write):
            found += (
                key
                for key in upstream
                if self._runs(key) or key == coming_kinds.api_service_of(write.intent.resource.api_version)
            )
        elif refuser:
            found += (key for key in upstream if key in refuser.rules or refuser.reads(key, None, write.key))
            found += upstream if refusal.denied and refuser.opaque else ()
        elif supplies := self._supplies(write):
            found += (key for key, (_, its) in self._context.upstream_objects.items() if its and supplies(key, its))
        if not found:
            found += self._upstream_holders(write, refusal)
        return Cure(tuple(found), app=upstream[found[0]]) if found else Cure()

    def _upstream_holders(self, write: Write, refusal: Refusal) -> Iterator[Key]:
        """Yield the objects of its kind by whose delete or update another app gives up what it needs."""
        objects = (
            pair for key, pair in self._context.upstream_objects.items() if key.group_kind == write.key.group_kind
        )
        alike = [(Removal(write.intent.resource, write.rules, live), listed) for live, listed in objects if live]
        yield from holders.behind(write, refusal, [old for old, listed in alike if not listed], {}, set())
        for old, listed in alike if refusal.clashes else ():
            new = replace(old, live=replace(old.live, raw=listed.raw)) if listed else old
            if holders.of_addresses(write, [old], {}) and not holders.of_addresses(write, [new], {}):
                yield old.key

    def _runs(self, key: Key) -> bool:
        return coming_kinds.runs_something(key, self._context.rulebook)

    @cached_property
    def _changing(self) -> dict[Key, int]:
        desired = self._context.desired
        waves = {key: coming_kinds.wave(desired[key].manifest) for key in self._context.unsettled if key in desired}
        return waves | {key: write.wave for key, write in self._accepted.items()}


def _has_unknown_kind(write: Write) -> bool:
    return not write.intent.resource.plural


def _changes_content(write: Write) -> bool:
    return write.live is None or any(found.path[0] != "metadata" for found in write.differences)


def _labels(body: Json) -> dict[str, str]:
    return dict(get(body, "metadata.labels", {}))


def _is_of_engine(key: Key, refusal: Refusal) -> bool:
    return refusal.denied and any(word in key.group and word in refusal.refuser for word in _ENGINES)


def _selects(body: Json, key: Key, other: Write) -> bool:
    selector = get(body, "spec.selector")
    is_workload = other.behaviour.has_pods and other.key.namespace == key.namespace
    return is_workload and bool(selectors.requirements(selector)) and selectors.matches(selector, other.new.labels)
