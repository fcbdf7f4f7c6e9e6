"""Whether what a pod needs will be there: from this app, another app, a controller, or the cluster as it is."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

from reconciler.kube import annotations, makers, needs, ownership
from reconciler.kube.kinds import CLAIM, JOB, STORAGE_CLASS, VOLUME
from reconciler.kube.needs import Need
from reconciler.kube.owner_references import owner_references
from reconciler.model.objects import Json, Key, Live, Manifest
from reconciler.model.paths import get
from reconciler.planning.impact.changes import Changes
from reconciler.planning.impact.startup.facts import Facts
from reconciler.planning.impact.surroundings import Surroundings

Lack = Literal["absent", "deleted", "later", "no-key", "key-removed", "unknown", "left-to-hook"]
LISTED = (CLAIM, STORAGE_CLASS)
"""The kinds that other judges list anyway. The rest are read by name."""
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")


class Supply:
    """The objects that there will be once the commit is deployed."""

    def __init__(self, changes: Changes, facts: Facts) -> None:
        self._changes, self._facts = changes, facts
        self._removed = {removal.key: removal.live.uid for removal in changes.removals}
        self._made: dict[str, set[Key]] = {}

    def must_ask(self, need: Need) -> bool:
        """Return whether only the cluster can tell, and the plan has yet to ask it."""
        key = need.key
        if self._is_own(key) or key.namespace in self._facts.absent_namespaces or not _NAME.fullmatch(key.name):
            return False
        return not self._is_promised(need)

    def lack(self, need: Need, wave: int, surroundings: Surroundings) -> Lack | None:
        """Return why pods that start in this wave will not have what they need, or None if they will."""
        found = self._own_lack(need, wave) if self._is_own(need.key) else self._outside_lack(need, surroundings)
        if found is None or self._is_promised(need):
            return None
        return "left-to-hook" if found in ("absent", "no-key") and self._follows_hook(wave) else found

    def _follows_hook(self, wave: int) -> bool:
        """Return whether a hook runs before this wave. Its program may make anything."""
        return any(write.intent.runs and write.wave < wave for write in self._changes.writes.values())

    def is_made(self, key: Key) -> bool:
        """Return whether something in the commit evidently makes this object."""
        return key in self._made_in(key.namespace) or key._replace(namespace="") in self._made_in("")

    def is_deleted(self, live: Live) -> bool:
        """Return whether the commit deletes it: with its owner, or by dropping it from another app."""
        if any(owner["uid"] in self._removed.values() for owner in owner_references(live)):
            return True
        if live.app not in self._other_apps or live.key in self._facts.listings.by_key or live.controller:
            return False
        return ownership.applied_by(live, live.app) and not annotations.opts_out_of_pruning(live.body)

    def _is_own(self, key: Key) -> bool:
        return key in self._changes.desired or key in self._removed

    def _own_lack(self, need: Need, wave: int) -> Lack | None:
        if need.key in self._removed:
            return "deleted"
        write, live = self._changes.writes.get(need.key), self._facts.own.get(need.key)
        is_met_now = live is not None and needs.meets(live.body, need)
        if write is None:
            # One that is neither live nor written has an error of its own.
            return None if live is None or is_met_now else "no-key"
        if needs.meets(write.new.body, need) or (live is None and _is_placeholder(write.new.body)):
            return "later" if write.wave > wave and not is_met_now else None
        return "key-removed" if is_met_now else "no-key"

    def _outside_lack(self, need: Need, surroundings: Surroundings) -> Lack | None:
        key, is_listed = need.key, self._facts.listings.lister_of(need.key) is not None
        if not self.must_ask(need):
            live = None
        elif key.group_kind in LISTED and surroundings.knows(key.group_kind, key.namespace):
            live = surroundings.get(key)
        elif key in self._facts.read:
            live = self._facts.read[key]
        else:
            return "unknown"
        if live is None and key.group_kind == STORAGE_CLASS and self.must_ask(need):
            return _without_class(key.name, surroundings)
        if live is None:
            return self._listed_lack(key) if is_listed else "absent"
        if self.is_deleted(live):
            return "deleted"
        if not needs.meets(live.body, need):
            return "no-key"
        return "key-removed" if is_listed and _was_applied(need.item, live) else None

    def _listed_lack(self, key: Key) -> Lack | None:
        """Return the lack of an object that another app is yet to create, and lists without the key."""
        manifests = (one.manifest for one in self._facts.listings.by_key[key] if one.manifest)
        return None if any(_is_placeholder(manifest.body()) for manifest in manifests) else "no-key"

    def _is_promised(self, need: Need) -> bool:
        """Return whether another app lists it, or something in the commit makes it."""
        for app, manifest in self._facts.listings.by_key.get(need.key, ()):
            if app != self._facts.listings.app and (manifest is None or needs.meets(manifest.body(), need)):
                return True
        return self.is_made(need.key)

    def _made_in(self, namespace: str) -> set[Key]:
        if namespace not in self._made:
            found = self._makers.get(namespace, ())
            self._made[namespace] = {made for key, manifest in found for made in _made_by(key, manifest)}
        return self._made[namespace]

    @cached_property
    def _makers(self) -> Mapping[str, Sequence[tuple[Key, Manifest]]]:
        """The commit's objects that may make others, by namespace. A Job counts only if this deploy runs it."""
        listed = [(key, desired.manifest) for key, desired in self._changes.desired.items()]
        listed += ((key, manifest) for _, key, manifest in self._facts.listings.manifests())
        found = defaultdict(list)
        for key, manifest in listed:
            is_idle = key.group_kind == JOB and key not in self._changes.writes
            if (makers.may_make(key.group_kind) and not is_idle) or key.group_kind == VOLUME:
                found[key.namespace].append((key, manifest))
        return found

    @cached_property
    def _other_apps(self) -> set[str]:
        listings = self._facts.listings
        return {app for app, _, _ in listings.manifests()} - set(listings.unreadable)


def _made_by(key: Key, manifest: Manifest) -> list[Key]:
    """Return what an object makes. A volume stands for its class, which a claim that binds to it does not need."""
    if key.group_kind == VOLUME:
        return [Key(*STORAGE_CLASS, "", str(get(manifest.body(), "spec.storageClassName")))]
    return list(makers.made_by(key, manifest.body()))


def _without_class(name: str, surroundings: Surroundings) -> Lack | None:
    if not surroundings.knows(VOLUME):
        return "unknown"
    has_volumes = any(get(volume.body, "spec.storageClassName") == name for volume in surroundings.of(VOLUME))
    return None if has_volumes else "absent"


def _is_placeholder(created: Json) -> bool:
    """Return whether it is created empty, for a controller to fill."""
    return not needs.items_of(created)


def _was_applied(item: str, live: Live) -> bool:
    """Return whether the key came from git, and so goes once git drops it."""
    ours = ownership.owned(live.managers, "us")
    return any((field, f"f:{item}") in ours for field in ("f:data", "f:binaryData"))
