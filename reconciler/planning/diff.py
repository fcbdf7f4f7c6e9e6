"""The fields in which two objects differ, with who wrote each and with secret values hidden."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reconciler.kube import additions, fields, hiding, ownership, secret_names
from reconciler.kube.kinds import SECRET
from reconciler.model import paths
from reconciler.model.names import APP_LABEL, KEPT_MANAGER, MANAGER
from reconciler.model.objects import Json, Live
from reconciler.model.outcome import HIDDEN, FieldDiff
from reconciler.model.paths import Item, Path
from reconciler.model.plan import Intent, Prediction

ROLLS = ("metadata", "annotations", "reconciler/masked")
"""Makes a pod template differ in a dry run, in place of a secret field that cannot be sent."""
_BOOKKEEPING = {
    ("metadata", "labels", APP_LABEL),
    ("metadata", "annotations", ownership.LAST_APPLIED),
    ("metadata", "annotations", "deprecated.daemonset.template.generation"),
}


class Difference(NamedTuple):
    path: Path
    old: Any
    new: Any


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[Difference]:
    """Yield the smallest parts in which two values differ. None stands for absent."""
    if old == new:
        return
    if _are_maps(old, new, path):
        old, new = old or {}, new or {}
        for name in sorted(old.keys() | new.keys()):
            yield from differences(old.get(name), new.get(name), (*path, name))
    elif (old or new) and isinstance(old or [], list) and isinstance(new or [], list):
        yield from _list_differences(old, new, path)
    else:
        yield Difference(path, old, new)


def _are_maps(old: Any, new: Any, path: Path) -> bool:
    """Return whether to compare key by key. A list item that comes or goes is one difference."""
    if old is None or new is None:
        return isinstance(old or new, dict) and isinstance(path[-1], str)
    return isinstance(old, dict) and isinstance(new, dict)


def _list_differences(old: list[Any] | None, new: list[Any] | None, path: Path) -> Iterator[Difference]:
    before, after = old or [], new or []
    of_maps = all(isinstance(item, dict) for item in (*before, *after))
    if key := item_key(before, after):
        yield from _keyed_differences(key, _by(key, before), _by(key, after), path)
    elif of_maps and len(before) == len(after):
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            yield from differences(was, now, (*path, index))
    else:
        yield Difference(path, old, new)


def item_key(before: list[Any], after: list[Any]) -> str | None:
    """Return the field that tells the items of both lists apart, if there is one."""
    if not all(isinstance(item, dict) for item in (*before, *after)):
        return None
    return next((key for key in paths.ITEM_KEYS if _tells_apart(key, before) and _tells_apart(key, after)), None)


def _by(key: str, items: list[Json]) -> dict[str, Json]:
    return {str(item[key]): item for item in items if key in item}


def _tells_apart(key: str, items: list[Json]) -> bool:
    return len(_by(key, items)) == len(items)


def _keyed_differences(key: str, before: dict[str, Json], after: dict[str, Json], path: Path) -> Iterator[Difference]:
    reordered = [name for name in before if name in after] != [name for name in after if name in before]
    if reordered:
        yield Difference(path, list(before), list(after))
    for name in before | after:
        yield from differences(before.get(name), after.get(name), (*path, Item(key, name)))


def predicted(prediction: Prediction) -> list[Difference]:
    """Return how the object that the server would store differs from the live one."""
    intent, live = prediction.intent, prediction.intent.live
    if live is None:
        return []
    every = differences(ownership.content(live.body), ownership.content(prediction.after))
    found = [difference for difference in every if difference.path not in _BOOKKEEPING]
    unsent = []
    if masked := intent.desired.manifest.masked:
        found = [difference for difference in found if difference.path[-3:] != ROLLS]
        unsent = [Difference(path, HIDDEN, HIDDEN) for path in masked.unsent]
        unsent += (Difference(*edit) for edit in masked.withheld)
        # Such an item's path has its name, so only its list is named.
        lists = [item[:-1] for item in masked.secret_items if any(_is_in(one.path, item) for one in found)]
        found = [one for one in found if not any(_is_in(one.path, item) for item in masked.secret_items)]
        unsent += (Difference(path, HIDDEN, HIDDEN) for path in dict.fromkeys(lists) if path not in masked.unsent)
    if prediction.action == "update" and not prediction.unverified:
        return found + unsent
    # A new object lacks what the server and controllers will give it, and that is not the user's change.
    manifest = intent.desired.manifest.body()
    trees = [ownership.tree_of(entry) for entry in live.managers if ownership.role(entry) != "controller"]

    def is_users(path: Path, old: Any, new: Any) -> bool:
        # A Secret's manifest may spell its `data` as `stringData`.
        if new is not None and (intent.key.group_kind == SECRET or paths.get(manifest, path) is not None):
            return True
        return old is not None and any(fields.touches(tree, live.body, path) for tree in trees)

    return [difference for difference in found if is_users(*difference)] + unsent


def _is_in(path: Path, root: Path) -> bool:
    return path[: len(root)] == root


def shown(intent: Intent, found: Sequence[Difference]) -> tuple[FieldDiff, ...]:
    """Return the differences as a terminal may show them."""
    if intent.live is None or not found:
        return ()
    managers, secret = intent.live.managers, [paths.parse(path) for path in intent.rules.secret_fields]
    masked = intent.desired.manifest.masked
    hidden = (*masked.hidden, *masked.secret) if masked else ()
    gits = [(fields.nest([field]), len(field)) for field in _as_git_left_them(intent, intent.live)]
    names, result = secret_names.of_intent(intent), []
    for path, old, new in found:
        is_gits = any(len(path) >= depth and fields.touches(tree, intent.live.body, path) for tree, depth in gits)
        manager = None if is_gits else _other_writer(path, old, intent.live.body, managers)
        if intent.decrypted or any(overlap(path, root) for root in secret) or any(_meets(path, one) for one in hidden):
            old, new = (None if value is None else HIDDEN for value in (old, new))
        elif generated := intent.desired.manifest.secrets:
            old, new = hiding.without(generated, old), hiding.without(generated, new)
        result.append(FieldDiff(secret_names.shown_path(path, names), old, new, manager or ""))
    return tuple(result)


def _as_git_left_them(intent: Intent, live: Live) -> set[fields.Field]:
    """Return the atomic fields in which a change undoes nobody's edit, whoever else owns them."""
    managers = live.managers
    if intent.adopting or all(ownership.role(entry) == "us" or entry.get("subresource") for entry in managers):
        return set()
    ours = (ownership.tree_of(entry) for entry in managers if ownership.role(entry) == "us")
    whole = {field for tree in ours for field, _ in fields.atomic(tree, live.body)}
    return whole if intent.same_manifest else whole | additions.only_added_to(intent, live)


def _other_writer(path: Path, value: Any, body: Json, managers: list[Json]) -> str | None:
    """Return who wrote a live value, unless we did."""
    if value is None:
        return None
    writers = [entry for entry in managers if fields.touches(ownership.tree_of(entry), body, path)]
    # Owners share a plain value only if they agree on it.
    if not isinstance(value, dict | list) and any(ownership.role(entry) == "us" for entry in writers):
        return None
    names = (entry.get("manager", "") for entry in writers)
    return next((name for name in names if name not in (MANAGER, KEPT_MANAGER)), None)


def _meets(path: Path, other: Path) -> bool:
    """Return whether one field may be inside the other. A list's item may be told by its place or by any key."""
    return all(a == b or not _are_comparable(a, b) for a, b in zip(path, other, strict=False))


def _are_comparable(a: str | int | Item, b: str | int | Item) -> bool:
    return a.field == b.field if isinstance(a, Item) and isinstance(b, Item) else type(a) is type(b)


def overlap(path: Path, pattern: Path) -> bool:
    """Return whether a field is inside one that the pattern names, or holds one."""
    return all(a == b or not isinstance(b, str) for a, b in zip(path, pattern, strict=False))


def same_template(a: Json, b: Json) -> bool:
    """Return whether two pod templates are equal, but for what controllers add to their own copies."""
    added = (("metadata", "labels", "pod-template-hash"), ("$patch",))
    return all(found.path in added for found in differences(a, b))
