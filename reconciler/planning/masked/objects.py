"""Which objects a pull request's plan covers, and the manifest that stands for each."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.kube import ownership
from reconciler.kube.kinds import SECRET
from reconciler.model import paths
from reconciler.model.objects import Key, Live, Manifest, canonical, digest
from reconciler.model.paths import Path
from reconciler.model.plan import Desired
from reconciler.model.policy import KindRules
from reconciler.model.record import HOOK_MARK, Entry
from reconciler.model.release import EXISTS
from reconciler.model.stand_ins import Masked
from reconciler.planning import diff
from reconciler.planning.desired.chart_objects import Terms
from reconciler.planning.desired.resolve import Resolved
from reconciler.planning.desired.wanted import Wanted
from reconciler.planning.masked import fields, places, upgrades
from reconciler.planning.masked.fields import Pair
from reconciler.planning.masked.sides import Sides
from reconciler.planning.rulebook import Rulebook

_CHECKSUM = re.compile(rb'"[0-9a-f]{64}"')
Inventory = Mapping[Key, Entry]


class Objects(NamedTuple):
    """One side's renders, resolved."""

    one: Resolved
    other: Resolved
    blind: Resolved

    def pair(self, key: Key) -> Pair:
        found = (variant.desired.get(key) for variant in (self.one, self.other))
        return Pair(*(desired.manifest if desired else None for desired in found))

    def has(self, key: Key) -> bool:
        return any(key in render.desired for render in self)


class Comparison(NamedTuple):
    old: Objects
    new: Objects
    inventory: Inventory
    chart: Terms | None
    sides: Sides

    @property
    def upgrades(self) -> bool:
        return self.chart is not None and self.chart.renews

    def chosen(self) -> Resolved:
        """Return the objects that the merge has, or may have. An error that just one variant has is not certain."""
        one, other, _ = self.new
        # Where a secret gives an object its name, each variant has it under another.
        named = {(key.kind, found.manifest.file) for key, found in one.desired.items() if key not in other.desired}
        more = {
            key: found
            for key, found in other.desired.items()
            if key in self.inventory or (key.kind, found.manifest.file) not in named
        }
        desired = {key: found for key, found in (one.desired | more | one.desired).items() if not self._is_off(key)}
        return one._replace(desired=desired, errors=[error for error in one.errors if error in other.errors])

    def _is_off(self, key: Key) -> bool:
        """Return whether only stand-ins bring the object about: the deployed revision has it too, and made none."""
        old, new = self.old.pair(key), self.new.pair(key)
        if key in self.inventory or old.presence != new.presence:
            return False
        return not all(new.presence) and not new.either.hook

    def masked(self, wanted: Wanted, live: Mapping[Key, Live], rulebook: Rulebook) -> Wanted:
        """Return what is wanted, with nothing that tests a guess and no delete that only stand-ins bring about."""
        desired = {
            key: replace(one, manifest=self._manifest(one, live.get(key), rulebook), from_git=self._from_git(key))
            for key, one in wanted.desired.items()
        }
        dropped = {}
        for key, resource in wanted.dropped.items():
            if self._is_unseen(key):
                is_hook = self.inventory[key].admission == HOOK_MARK
                if resource and key in live and not is_hook and (self.upgrades or self.sides.unreadable):
                    desired[key] = Desired(key, resource, unknown(live[key], resource.api_version), from_git=())
            elif not self._is_left(key):
                dropped[key] = resource
        return replace(wanted, desired=desired, dropped=dropped)

    def _from_git(self, key: Key) -> tuple[Manifest, ...]:
        blind = self.new.blind.desired.get(key)
        return (blind.manifest,) if blind else ()

    def _is_left(self, key: Key) -> bool:
        """Return whether the chart leaves the object out only because it finds it."""
        return key in self.new.blind.desired and (key.group_kind == SECRET or not self.upgrades)

    def _is_unseen(self, key: Key) -> bool:
        """Return whether the true secrets may bring about an object that the stand-ins do not."""
        if self.old.has(key) or self.new.has(key):
            return False
        if self.sides.unreadable or (self.chart and self.chart.name_of(key) in self.chart.release.varying):
            return True
        is_named_by_secret = self.old.one.desired.keys() != self.old.other.desired.keys()
        return self.inventory[key].decrypted and (self.chart is not None or is_named_by_secret)

    def _manifest(self, desired: Desired, live: Live | None, rulebook: Rulebook) -> Manifest:
        key, manifest = desired.key, desired.manifest
        rules, entry = rulebook.rules_of(key.group_kind), self.inventory.get(key)
        before, after = self.old.pair(key) if entry or not live else Pair(), self.new.pair(key)
        if not (rules.secret_fields or _varies(before) or _varies(after)) and _is_as_rendered(before, entry):
            return manifest
        is_switched = not all(after.presence) and before.presence != after.presence
        if live and (is_switched or (entry and not before.either and may_hold_secrets(live, self.inventory))):
            return unknown(live, manifest.api_version, manifest)
        old = fields.bodies(before, renews=False)
        new = fields.bodies(after, renews=self.upgrades, afresh=self._afresh(key, manifest))
        may_roll = live is not None and self._may_roll(key, old, new, rules)
        if live and may_roll and old == new:
            return unknown(live, manifest.api_version, manifest)
        body, masked = fields.to_send(old, new, live, rules)
        masked = replace(masked, conditional=not all(after.presence))
        if is_switched or may_roll:
            masked = replace(masked, doubtful=(EXISTS, *masked.doubtful))
        # The digest of an edit must not be the applied one, which a right guess would otherwise have.
        applied = entry.manifest if entry and old == new else digest(f"masked {manifest.digest}".encode())
        return replace(
            manifest, raw=canonical(body), digest=applied, volatile=(), generated=(), rolling=frozenset(), masked=masked
        )

    def _afresh(self, key: Key, seen: Manifest) -> list[Path]:
        """Return the fields that this upgrade changes because it is the first."""
        blind = self.old.blind.desired.get(key)
        if blind is None or not (self.upgrades and self.sides.as_installed):
            return []
        return upgrades.random_checksums(blind.manifest, seen)

    def _may_roll(self, key: Key, old: Pair, new: Pair, rules: KindRules) -> bool:
        """Return whether only objects that are not the app's decide if this upgrade changes a pod template."""
        blind = self.new.blind.desired.get(key)
        if not (self.chart and self.upgrades and blind and rules.pod_template):
            return False
        if any(
            paths.get(was, rules.pod_template) != paths.get(now, rules.pod_template)
            for was, now in zip(old, new, strict=True)
        ):
            return False
        found_now = (one.path for one in diff.differences(blind.manifest.blanked().body(), new.one))
        varying = [*self.chart.release.varying.get(self.chart.name_of(key), ()), *found_now]
        theirs = upgrades.from_other_objects(varying, blind.manifest, self.sides.new.one.lookups, self.inventory)
        return any(places.in_pod_template(path, rules) for path in theirs)


def _varies(manifests: Pair) -> bool:
    one, other = manifests
    if one is None or other is None:
        return one is not other
    return bool(one.raw != other.raw or one.generated)


def _is_as_rendered(before: Pair, entry: Entry | None) -> bool:
    """Return whether what we applied, if anything, is what git holds in the clear."""
    return entry is None or (before.one is not None and before.one.digest == entry.manifest)


def may_hold_secrets(live: Live, inventory: Inventory) -> bool:
    """Return whether an object's app gave it decrypted, generated or looked-up values, or a checksum of some."""
    entry = inventory.get(live.key)
    if entry is None:
        return False
    # The digest of a chart's object that git alone does not decide has a mark before a colon.
    if entry.decrypted or ":" in entry.manifest:
        return True
    return bool(_CHECKSUM.search(live.raw)) and any(other.decrypted for other in inventory.values())


def unknown(live: Live, api_version: str, source: Manifest | None = None) -> Manifest:
    """Return the manifest for an object of which the plan can only say that it may change."""
    key = live.key
    raw = canonical({**ownership.content(live.body), "apiVersion": api_version, "kind": key.kind})
    file, line = (source.file, source.line) if source else ("", 0)
    return Manifest(
        api_version, key.kind, key.namespace, key.name, file, line, raw, "unknown", masked=Masked(unknown=True)
    )
