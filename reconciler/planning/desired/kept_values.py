"""Gives a chart's manifests the values that they have in the cluster, wherever those must not change."""

from collections.abc import Mapping

from msgspec.structs import replace

from reconciler.kube.kinds import SECRET
from reconciler.kube.secrets import fold_string_data
from reconciler.model import paths
from reconciler.model.generated import Generated, Piece, innermost, pieces_in
from reconciler.model.objects import Json, Key, Live, Manifest, canonical
from reconciler.model.outcome import GENERATED, Problem
from reconciler.model.plan import Desired
from reconciler.model.record import Entry
from reconciler.model.text import some
from reconciler.planning.desired import looked_up, survivors
from reconciler.planning.desired.chart_objects import Terms
from reconciler.planning.desired.survivors import Subject, Survivors
from reconciler.planning.desired.wanted import Wanted
from reconciler.planning.notes import Notes, joined, problem

_HELD = "held"
"""Ends the digest of an object whose looked-up values are the cluster's, since the chart's have moved on."""
_UNKNOWN = "the chart took its values from the cluster, and now makes others"


def keep(
    wanted: Wanted, live: Mapping[Key, Live], inventory: Mapping[Key, Entry], terms: Terms, names: Mapping[Piece, str]
) -> Wanted:
    """Return what is wanted, with the values that stay. `names` are the pieces that objects' names have decided."""
    subjects = [
        Subject(key, one.manifest, live.get(key), inventory.get(key), _is_renewed(one, inventory.get(key), terms))
        for key, one in wanted.desired.items()
        if one.manifest.volatile
    ]
    dropped = {key: resource for key, resource in wanted.dropped.items() if terms.name_of(key) not in terms.left}
    found = survivors.find(subjects, [live[key] for key in dropped if key in live], terms)
    desired, notes = {key: _with_blind(one, terms) for key, one in wanted.desired.items()}, []
    for subject in subjects:
        manifest = _sketch(subject, terms) if terms.is_sketch else _filled(subject, found, names, terms)
        desired[subject.key] = replace(desired[subject.key], manifest=manifest)
        notes += _notes(subject, desired[subject.key], terms)
    return replace(wanted, desired=desired, dropped=dropped, notes=joined(wanted.notes, Notes(kept=tuple(notes))))


def _with_blind(desired: Desired, terms: Terms) -> Desired:
    blind = terms.blind.get(terms.name_of(desired.manifest))
    return replace(desired, from_git=(blind,) if blind else ())


def _is_renewed(desired: Desired, entry: Entry | None, terms: Terms) -> bool:
    """An object that an interrupted upgrade has written, or that a failed one never reached, is as it should be."""
    return terms.renews and not (entry and entry.manifest.startswith(terms.mark))


def _sketch(subject: Subject, terms: Terms) -> Manifest:
    """Return the manifest under the digest that was applied, if that was for this edition."""
    if subject.manifest.hook:
        return replace(subject.manifest, digest=_digest(subject, terms))
    is_current = subject.entry is not None and subject.entry.manifest.startswith(terms.mark)
    return replace(subject.manifest, digest=subject.entry.manifest if subject.entry and is_current else "")


def _filled(subject: Subject, found: Survivors, names: Mapping[Piece, str], terms: Terms) -> Manifest:
    manifest, digest = subject.manifest, _digest(subject, terms)
    body = manifest.body()
    fold_string_data(body)
    used: dict[Piece, str] = {}
    for value in manifest.generated:
        chosen = _chosen(subject, value, found) | {
            piece: names[piece] for piece in pieces_in(value.parts) if piece in names
        }
        paths.put(body, value.path, _value(subject, value, chosen, found, names))
        used |= chosen
    doubts = [found.lost[piece] for piece, text in used.items() if piece in found.lost and text == piece.text]
    if not (subject.renewed or manifest.hook) and digest != terms.mark + manifest.digest:
        generated = {value.path for value in manifest.generated}
        fields, blind = [path for path in manifest.volatile if path not in generated], _blind_body(subject, terms)
        if subject.live:
            looked_up.hold(body, subject.live, blind, fields)
        elif subject.entry and subject.entry.uid and subject.key.group_kind == SECRET:
            # Such a field would get the default that the chart has for finding nothing.
            doubts += [_UNKNOWN for path in fields if paths.get(body, path) == paths.get(blind, path)]
    secrets = [text for piece, text in used.items() if piece.text not in manifest.rolling and piece not in names]
    return replace(
        manifest,
        raw=canonical(body),
        digest=digest,
        secrets=(*secrets, *subject.left_behind(terms).values()),
        invents=next(iter(doubts), ""),
    )


def _digest(subject: Subject, terms: Terms) -> str:
    """Return the manifest's digest. Between upgrades, that of an object that was applied stays as it is."""
    if subject.manifest.hook:
        # It is written only when it is due, and must not seem edited because what it looks up has moved on.
        return terms.mark + terms.blind.get(terms.name_of(subject.manifest), subject.manifest).digest
    if subject.renewed or (subject.entry is None and subject.live is None):
        return terms.mark + subject.manifest.digest
    entry = subject.entry
    has_run = subject.live is None and subject.key.kind == "Job"
    if entry and entry.manifest and (entry.manifest.startswith(terms.mark) or has_run):
        return entry.manifest
    return terms.mark + _HELD


def _chosen(subject: Subject, value: Generated, found: Survivors) -> dict[Piece, str]:
    """Return each piece's text: the field's own, or else that of another field that shares it, or else a new one."""
    own = subject.own(value)
    return {
        piece: own.get(piece, found.texts[piece]) if piece in found.texts else piece.text
        for piece in pieces_in(value.parts)
    }


def _value(
    subject: Subject, value: Generated, chosen: Mapping[Piece, str], found: Survivors, names: Mapping[Piece, str]
) -> object:
    """Return a field's value. One with no part from git stays whole, whatever form it has in the cluster."""
    stays = (
        isinstance(part, Piece) and subject.keeps(part) and part not in found.lost and part not in names
        for part in innermost(value.parts)
    )
    if all(stays) and (stored := subject.stored(value)):
        return stored
    return value.value(chosen.__getitem__)


def _blind_body(subject: Subject, terms: Terms) -> Json:
    blind = terms.blind.get(terms.name_of(subject.manifest))
    body = blind.body() if blind else {}
    fold_string_data(body)
    return body


def _notes(subject: Subject, desired: Desired, terms: Terms) -> list[Problem]:
    """Return a note of the fields that the chart would make up anew, and that stay as they are."""
    blind = terms.blind.get(terms.name_of(subject.manifest))
    if subject.live is None or blind is None or subject.is_passing or subject.manifest.hook:
        return []
    body, stored = desired.manifest.body(), subject.live.body
    in_part = {value.path for value in subject.manifest.generated if subject.own(value)}
    fields = [
        paths.show(path)
        for path in blind.volatile
        if paths.get(stored, path) is not None
        and (terms.is_sketch or path in in_part or paths.get(body, path) == paths.get(stored, path))
    ]
    return [problem(desired, f"{GENERATED}: {some(fields, 5)}")] if fields else []
