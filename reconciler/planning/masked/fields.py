"""The body to dry-run for one object: the live one, with the pull request's edits and no guess at a secret."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from reconciler.kube import fields, ownership
from reconciler.kube.secrets import fold_string_data, is_instruction
from reconciler.model import paths, stand_ins
from reconciler.model.generated import Generated, Piece, innermost, pieces_in
from reconciler.model.names import APP_LABEL
from reconciler.model.objects import Json, Live, Manifest
from reconciler.model.paths import Item, Path
from reconciler.model.policy import KindRules
from reconciler.model.publishing import DEFAULTS
from reconciler.model.stand_ins import Masked
from reconciler.model.units import quantity
from reconciler.planning import diff
from reconciler.planning.masked import places

_CHANGED = stand_ins.text("changed")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_FILLED_IN = {*DEFAULTS, "PersistentVolumeClaim", "Pending", "*", 0}
"""What the server adds inside a list or a map that we own as a whole."""


class _MadeUp(msgspec.Struct, frozen=True):
    """A generated value. It equals no other kind of value, so its field counts as secret."""

    blank: Any
    fate: Literal["stays", "stays in part", "renewed"]


class Pair(NamedTuple):
    """A value as each variant of the stand-ins renders it. None stands for absent."""

    one: Any = None
    other: Any = None

    @property
    def varies(self) -> bool:
        return bool(self.one != self.other)

    @property
    def presence(self) -> tuple[bool, bool]:
        return self.one is not None, self.other is not None

    @property
    def either(self) -> Any:
        return self.other if self.one is None else self.one

    def at(self, step: str | int | Item) -> "Pair":
        return Pair(paths.get(self.one, (step,)), paths.get(self.other, (step,)))


def bodies(manifests: Pair, *, renews: bool, afresh: Sequence[Path] = ()) -> Pair:
    """Return the bodies of a pair of manifests.

    With `renews`, what rolls at an upgrade differs from all before. So do the fields in `afresh`.
    """
    if manifests.either is None:
        return Pair()
    second = manifests.other or manifests.one
    one, other = _body(manifests.either), _body(second)
    for value in second.generated:
        if value.path != ("metadata", "name"):
            paths.put(other, value.path, _made_up(value, second, renews))
    for path in afresh:
        paths.put(other, path, _MadeUp(paths.get(one, path), "renewed"))
    return Pair(one, other)


def _body(manifest: Manifest) -> Json:
    body = manifest.blanked().body()
    body["metadata"]["name"] = manifest.name
    fold_string_data(body)
    return body


def _made_up(value: Generated, manifest: Manifest, renews: bool) -> _MadeUp:
    if renews and any(piece.text in manifest.rolling for piece in pieces_in(value.parts)):
        return _MadeUp(value.blank(), "renewed")
    is_whole = all(isinstance(part, Piece) for part in innermost(value.parts))
    return _MadeUp(value.blank(), "stays" if is_whole else "stays in part")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.blank if isinstance(value, _MadeUp) else value


class _Field(NamedTuple):
    path: Path
    old: Pair
    new: Pair
    live: Any
    ours: Any
    """The part of the live value that we applied, and that may therefore have been rendered from a secret."""

    def at(self, step: str | int | Item) -> "_Field":
        live, ours = (paths.get(value, (step,)) for value in (self.live, self.ours))
        return _Field((*self.path, step), self.old.at(step), self.new.at(step), live, ours)

    @property
    def was_secret(self) -> bool:
        return self.old.varies or (self.ours is not None and not _spells(self.old.one, self.live))


def to_send(old: Pair, new: Pair, live: Live | None, rules: KindRules) -> tuple[Json, Masked]:
    """Return the body, and what in it is not the true value. `old` is the deployed object, if the app has it."""
    ours: Json = {}
    if live and old.either:
        fields.copy(live.body, ours, ownership.owned(live.managers, "us"))
        # No render has it, so it would pass for a secret.
        paths.drop(ours, ("metadata", "labels", APP_LABEL))
    root = _Field((), old if live else Pair(), new, live.body if live else None, ours)
    is_secret = new.either["kind"] == "Secret"
    # Merging no edit finds the secrets, so that which they are does not depend on the pull request.
    deployed = _Merge(rules, is_secret=is_secret, sealed=False)
    deployed.value(root._replace(new=root.old))
    sealed = not all(places.stands_alone(path, rules) for path in deployed.secret)
    merge = _Merge(rules, is_secret=is_secret, sealed=sealed)
    body: Json = _plain(merge.value(root))
    # The items of a list come from the server without these.
    body |= {name: new.one[name] for name in ("apiVersion", "kind")}
    if any(places.in_pod_template(path, rules) for path in (*merge.unsent, *(edit.path for edit in merge.withheld))):
        paths.put(body, (*paths.parse(rules.pod_template), *diff.ROLLS), _CHANGED)
    doubtful = [path for path in merge.stand_ins if not places.takes_any_text(path)]
    return body, Masked(
        hidden=(*merge.hidden, *merge.stand_ins, *merge.unsent),
        stand_ins=tuple(merge.stand_ins),
        doubtful=(*doubtful, *merge.unsent),
        unsent=tuple(merge.unsent),
        withheld=tuple(merge.withheld),
        secret=tuple(deployed.secret),
        secret_items=tuple(deployed.secret_items),
        sealed=sealed,
    )


class _Merge:
    def __init__(self, rules: KindRules, *, is_secret: bool, sealed: bool) -> None:
        self._rules, self._is_secret, self._sealed = rules, is_secret, sealed
        self._secret_fields = [paths.parse(path) for path in rules.secret_fields]
        self.secret: list[Path] = []
        self.secret_items: list[Path] = []
        self.withheld: list[diff.Difference] = []
        self.hidden: list[Path] = []
        self.stand_ins: list[Path] = []
        self.unsent: list[Path] = []

    def value(self, field: _Field) -> Any:
        """Return what to send for a field, or None to leave it out."""
        old, new = field.old, field.new
        if None in (old.either, new.either, field.live) and self._is_barred(field):
            return self._withhold(field)
        if new.either is None:
            return self._absent(field)
        if old.varies and (field.live is None or not all(old.presence)):
            self.secret.append(field.path)
        if field.live is None and old == new:
            return None
        if not all(new.presence):
            return self._conditional(field)
        if field.live is None:
            field = field._replace(old=Pair())
        if all(isinstance(value, dict) for value in new) and isinstance(field.live, dict | None):
            return self._map(field)
        if all(isinstance(value, list) for value in new) and isinstance(field.live, list | None):
            return self._list(field)
        return self._whole(field)

    def _is_barred(self, field: _Field) -> bool:
        """Return whether it is an edit of which the server's verdict could tell something of a live secret."""
        return self._sealed and field.old != field.new and not places.stands_alone(field.path, self._rules)

    def _withhold(self, field: _Field) -> Any:
        """Return the field as it is deployed, and note its edit from the renders alone."""
        if field.old.varies or field.new.varies:
            self.unsent.append(field.path)
        else:
            self.withheld += diff.differences(field.old.one, field.new.one, field.path)
        return field.live if field.ours is None and field.old.either is not None else field.ours

    def _absent(self, field: _Field) -> Any:
        # What we applied and no render has is behind a condition on a secret.
        if field.old.either is None:
            if not _FILLED_IN.issuperset(paths.leaves(field.ours)):
                self.secret.append(field.path)
            return field.ours
        if field.was_secret or not _spells(field.ours, field.old.one):
            self.hidden.append(field.path)
        return None

    def _conditional(self, field: _Field) -> Any:
        """Return a field that a secret switches on or names. Unless that secret changes, the cluster says which."""
        old, new = (Pair(side.either, side.either) for side in (field.old, field.new))
        if field.old.presence == field.new.presence and field.live is not None:
            return self.value(field._replace(old=old, new=new))
        if field.old.either is None and field.live is None and field.new.one is not None:
            self.stand_ins.append(field.path)
            return new.one
        self.unsent.append(field.path)
        return field.ours

    def _map(self, field: _Field) -> Json:
        names = (name for value in (*field.new, field.ours, *field.old) if isinstance(value, dict) for name in value)
        values = {name: self.value(field.at(name)) for name in dict.fromkeys(names)}
        return {name: value for name, value in values.items() if value is not None}

    def _list(self, field: _Field) -> Any:
        new, live = field.new, field.live or []
        secret = _secret_items(field)
        self.secret_items += ((*field.path, item) for item in secret)
        if secret and _may_hit(field, secret):
            self.unsent.append(field.path)
            return field.ours
        if not new.one:
            return self._whole(field)
        steps: Sequence[int | Item]
        if key := diff.item_key(live, new.one):
            steps = _items(key, field)
        elif len(new.one) == len(new.other) and len(live) in (0, len(new.one)):
            steps = range(len(new.one))
        else:
            return self._whole(field)
        return [value for step in steps if (value := self.value(field.at(step))) is not None]

    def _whole(self, field: _Field) -> Any:
        """Return a value that is not taken apart."""
        new, live = field.new, field.live
        is_secret = field.was_secret or new.varies or self._is_declared_secret(field)
        if is_secret:
            self.secret.append(field.path)
        if field.old == new:
            return live if is_secret else new.one
        if isinstance(new.other, _MadeUp) and new.other.fate == "stays" and live is not None:
            return live
        if self._is_barred(field):
            return self._withhold(field)
        return self._secret_change(field) if is_secret else new.one

    def _secret_change(self, field: _Field) -> Any:
        """Return a value by which the server sees a change, and cannot tell whether it is the live one."""
        new, is_text = field.new, isinstance(field.new.one, str)
        is_new_label = field.live is None and not places.LABELS.isdisjoint(field.path)
        # One text serves for every label, so that a selector still matches them.
        if is_text and is_new_label:
            self.stand_ins.append(field.path)
            return _CHANGED
        if _cannot_match(field) or self._is_bad_base64(field):
            (self.stand_ins if new.varies else self.hidden).append(field.path)
            return new.one
        if is_text and places.takes_any_text(field.path):
            self.stand_ins.append(field.path)
            return _CHANGED
        self.unsent.append(field.path)
        return field.live

    def _is_bad_base64(self, field: _Field) -> bool:
        return self._is_secret and field.path[0] == "data" and not _BASE64.fullmatch(str(field.new.one))

    def _is_declared_secret(self, field: _Field) -> bool:
        if field.live is None or is_instruction(field.path):
            return False
        return any(diff.overlap(field.path, root) for root in self._secret_fields)


def _names(key: str, items: Any) -> list[str]:
    return [str(paths.get(item, (key,))) for item in items] if isinstance(items, list) else []


def _secret_items(field: _Field) -> list[Item]:
    """Return a deployed list's items that secrets name: the live ones, and their stand-ins."""
    key = diff.item_key(field.ours, []) if isinstance(field.ours, list) else None
    if key is None:
        return []
    one, other = (set(_names(key, items)) for items in field.old)
    unrendered = set(_names(key, field.ours)) - one - other
    # An item that a secret only switches on is in one variant, and has no counterpart in the other.
    is_named = unrendered or (one - other and other - one)
    return [Item(key, name) for name in sorted(unrendered | (one ^ other))] if is_named else []


def _may_hit(field: _Field, secret: Sequence[Item]) -> bool:
    """Return whether a list's edit does more than change items whose names are in the clear."""
    key = secret[0].field
    if any(_names(key, old) != _names(key, new) for old, new in zip(field.old, field.new, strict=True)):
        return True
    return any(field.old.at(item) != field.new.at(item) for item in secret)


def _items(key: str, field: _Field) -> list[Item]:
    """Return a list's items in the pull request's order, with those that it lacks where the cluster has them."""
    order, position = _names(key, field.new.one), 0
    for name in [*_names(key, field.live), *_names(key, field.new.other)]:
        if name not in order:
            order.insert(position, name)
        position = order.index(name) + 1
    return [Item(key, name) for name in order]


def _cannot_match(field: _Field) -> bool:
    """Return whether the new value differs from the live one whatever secrets that holds."""
    new, live = field.new.one, field.live
    if isinstance(new, list) and isinstance(live, list):
        return len(new) != len(live)
    return live is None


def _spells(rendered: Any, live: Any) -> bool:
    """Return whether a live value is the rendered one, but for the server's defaults and its spelling of amounts."""
    if isinstance(rendered, dict) and isinstance(live, dict):
        return all(item is None or _spells(item, live.get(name)) for name, item in rendered.items())
    if isinstance(rendered, list) and isinstance(live, list):
        return len(rendered) == len(live) and all(map(_spells, rendered, live))
    return bool(rendered == live or quantity(str(rendered)) == quantity(str(live)) != 0)
