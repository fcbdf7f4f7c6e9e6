"""Says what a pull request's plan could not verify, and hides the stand-ins and the names that are digests."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from reconciler.model import paths, stand_ins
from reconciler.model.objects import Key
from reconciler.model.outcome import HIDDEN, CallOut, Change, Contents, Problem
from reconciler.model.plan import Plan
from reconciler.model.record import Entry
from reconciler.model.release import EXISTS
from reconciler.model.stand_ins import Masked
from reconciler.model.text import some
from reconciler.planning.masked import names

_REMEDY = "Run `reconciler plan` on this branch to have it judged."
_UNKNOWN = f"unverified: what becomes of it depends on secrets, which a pull request's plan does not use. {_REMEDY}"
_TEMPLATE_HASH = r"-[bcdfghjklmnpqrstvwxz2456789]{6,10}(?=-[bcdfghjklmnpqrstvwxz2456789]{5}\b)"


def finished(plan: Plan, inventory: Mapping[Key, Entry]) -> Plan:
    """Return the plan as a pull request's author may see it."""
    masks = {key: one.manifest.masked for key, one in plan.desired.items() if one.manifest.masked}
    hashes = [name[-len(names.NEW_HASH) :] for name in names.secret_hashes(inventory)]
    # A pod's name has a digest of its template, and so of any secret in that.
    digests = re.compile("|".join([names.NEW_HASH, *hashes, *([_TEMPLATE_HASH] if masks else [])]))

    def text(words: str) -> str:
        return stand_ins.TEXT.sub(HIDDEN, digests.sub(f"-{HIDDEN}", words))

    def key(subject: Key) -> Key:
        return Key(*map(text, subject))

    def contents(found: Contents) -> Contents:
        return Contents(text(found.shown.decode()).encode(), text(found.public.decode()).encode())

    def call_outs(found: tuple[CallOut, ...]) -> tuple[CallOut, ...]:
        return tuple(replace(one, text=text(one.text), public=text(one.public)) for one in found)

    def change(found: Change) -> Change:
        found = _with_doubts(found, masks[found.key]) if found.key in masks else found
        diff = tuple(replace(field, path=text(field.path)) for field in found.diff)
        found = replace(
            found,
            contents=found.contents and contents(found.contents),
            call_outs=call_outs(found.call_outs),
            call_outs_if_new=call_outs(found.call_outs_if_new),
        )
        return replace(
            found, key=key(found.key), effect=text(found.effect), reasons=tuple(map(text, found.reasons)), diff=diff
        )

    def problems(found: tuple[Problem, ...]) -> tuple[Problem, ...]:
        return tuple(replace(one, key=one.key and key(one.key), message=text(one.message)) for one in found)

    outcome = plan.outcome
    listed = {*(one.key for one in outcome.changes), *(one.key for one in outcome.errors)}
    # A count that included these would say how a secret is set.
    uncounted = {subject for subject, masked in masks.items() if masked.conditional} - listed
    outcome = replace(
        outcome,
        changes=tuple(map(change, outcome.changes)),
        unchanged=max(outcome.unchanged - len(uncounted), 0),
        errors=problems(outcome.errors),
        warnings=problems(outcome.warnings),
        kept=problems(outcome.kept),
        skipped=problems(outcome.skipped),
    )
    return replace(plan, outcome=outcome)


def _with_doubts(change: Change, masked: Masked) -> Change:
    if masked.unknown or EXISTS in masked.doubtful:
        effect = "may be created" if change.action == "create" else "may change"
        ruling = [reason for reason in change.reasons if f" by rule {change.rule}" in reason]
        return replace(change, effect=effect, reasons=(_UNKNOWN, *ruling), unverified=True)
    fields = (*masked.stand_ins, *masked.unsent) if change.unverified else masked.doubtful
    if fields:
        reason = (
            f"unverified: the server did not see the secret values of {some(map(paths.show, fields), 3)}. {_REMEDY}"
        )
        change = replace(change, reasons=(*change.reasons, reason), unverified=True)
    if masked.withheld:
        edits = some((paths.show(path) for path, _, _ in masked.withheld), 3)
        reason = f"unverified: the server did not see {edits}, which it might check against a secret. {_REMEDY}"
        change = replace(change, reasons=(*change.reasons, reason), unverified=True)
    return change
