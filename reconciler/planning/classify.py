"""From an object's impact to its change: one action, one class, and the policy's ruling."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.approval import Hold
from reconciler.model.objects import Live
from reconciler.model.outcome import Action, Change, Class, Problem, Result
from reconciler.model.plan import Cure, Removal
from reconciler.model.policy import Policy
from reconciler.planning import diff, disclosure, explain
from reconciler.planning.gate.approvals import Granted
from reconciler.planning.gate.rules import Case, Ruling, rule_on
from reconciler.planning.impact.assess import Assessment
from reconciler.planning.impact.changes import Write
from reconciler.planning.impact.impact import Impact
from reconciler.planning.notes import Notes


class Judged(msgspec.Struct, frozen=True):
    """A change, with what the gate made of it."""

    change: Change
    impact: Impact
    notes: Notes
    hold: Hold | None
    """Set if it needs approval, whether or not it has it."""

    @property
    def goes_through(self) -> bool:
        return not self.change.held and not self.notes.errors


def result_of(changes: Iterable[Change], errors: Sequence[Problem]) -> Result:
    if errors:
        return "failed"
    return "held" if any(change.held for change in changes) else "planned"


def of_write(found: Assessment, cure: Cure | None, policy: Policy, granted: Granted) -> Judged:
    write, impact = found.write, found.impact
    intent, manifest = write.intent, write.intent.desired.manifest
    shown = diff.shown(intent, write.differences)
    change = Change(
        write.key,
        _action(write),
        _class(write, impact),
        explain.effect_of_write(write, impact, found.fate),
        explain.reasons_for_write(write, impact, shown, cure),
        shown,
        impact.pods_replaced,
        impact.loses_data,
        adopt=intent.adopting,
        drift=explain.is_drift(intent) and not intent.adopting,
        unverified=write.prediction.unverified or write.prediction.untried or cure is not None,
        file=manifest.file,
        line=manifest.line,
        rolls=impact.only_rolls and not write.recreated,
        starts_run=write.starts_run,
        scales=write.scales,
        scales_to_zero=write.scales_to_zero,
        contents=disclosure.contents(write),
        call_outs=disclosure.call_outs(write),
        call_outs_if_new=disclosure.call_outs_if_new(write),
    )
    if intent.hand_over:
        # Its approver saw the workload that it began with, which may be gone by now.
        hold = replace(_hold(change, impact, None), uid=intent.hand_over.source)
    else:
        hold = _hold(change, impact, write.live)
    case = Case(change, impact.risks, write.old.body, write.new.body, write.differences)
    return _gated(case, impact, hold, policy, granted)


def of_removal(removal: Removal, impact: Impact, policy: Policy, granted: Granted) -> Judged:
    change = Change(
        removal.key,
        "delete",
        "destructive",
        ", ".join(explain.effects(impact)) or "deleted",
        explain.reasons_for_removal(removal, impact),
        pods_replaced=impact.pods_replaced,
        data_loss=impact.loses_data,
        unverified=removal.cure is not None or not removal.rules.dry_run,
    )
    case = Case(change, impact.risks, removal.live.body, {})
    return _gated(case, impact, _hold(change, impact, removal.live), policy, granted)


def behind(write: Judged, deletes: Iterable[Judged]) -> Judged:
    """Return a write as it stands, given the deletes that must come before it. It is held if one of them is."""
    for delete in (one.change for one in deletes if one.change.held):
        reasons = (*write.change.reasons, f"held until the delete of {delete.key} is approved")
        rule = write.change.rule if write.change.held else delete.rule
        change = replace(write.change, held=True, approved=False, rule=rule, reasons=reasons)
        write = replace(write, change=change, hold=write.hold or _hold(change, write.impact, None))
    return write


def _action(write: Write) -> Action:
    if write.live is None:
        return "create"
    return "recreate" if write.recreated else "update"


def _class(write: Write, impact: Impact) -> Class:
    # Replacing a hook's finished run disturbs nothing.
    if impact.pods_replaced or (write.recreated and not write.intent.runs) or impact.loses_data:
        return "destructive"
    return "scale-only" if write.scale_only else "in-place"


def _hold(change: Change, impact: Impact, live: Live | None) -> Hold:
    """Return what an approval of this change would have to cover."""
    existing = [live, *impact.lost] if live else impact.lost
    newest = max((paths.get(one.body, "metadata.creationTimestamp", "") for one in existing), default="")
    return Hold(change.key, change.action, live.uid if live else "", tuple(sorted(impact.risks)), newest)


def _gated(case: Case, impact: Impact, hold: Hold, policy: Policy, granted: Granted) -> Judged:
    change, ruling = case.change, rule_on(case, policy)
    hold = replace(hold, grounds=tuple(sorted({*hold.grounds, ruling.rule})))
    errors = list(impact.errors)
    if ruling.verdict == "deny":
        errors.insert(0, f"{change.action} denied by {_cited(ruling)}")
    elif ruling.rule:
        change = _ruled(change, ruling, approved=ruling.verdict == "hold" and granted.covers(hold))
    if change.held:
        # It is not about to be made, so what would make it fail need not stop the rest.
        change, errors = replace(change, reasons=(*change.reasons, *errors)), []

    def placed(messages: Iterable[str]) -> tuple[Problem, ...]:
        return tuple(Problem(message, change.key, change.file, change.line) for message in messages)

    notes = Notes(placed(errors), placed((*impact.warnings, *ruling.warnings)))
    return Judged(change, impact, notes, hold if ruling.verdict == "hold" else None)


def _ruled(change: Change, ruling: Ruling, *, approved: bool) -> Change:
    if ruling.verdict == "allow":
        words = "allowed by"
    elif approved:
        words = "approved, though held by"
    else:
        words = "held by"
    held, reasons = ruling.verdict == "hold" and not approved, (*change.reasons, f"{words} {_cited(ruling)}")
    return replace(change, held=held, approved=approved, rule=ruling.rule, reasons=reasons)


def _cited(ruling: Ruling) -> str:
    return f"rule {ruling.rule}: {ruling.message}" if ruling.message else f"rule {ruling.rule}"
