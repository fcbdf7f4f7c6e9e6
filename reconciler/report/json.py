"""The report for programs. Its keys are a contract: add to them, but never rename one."""

import io
import json
from collections.abc import Sequence

import msgspec

from reconciler.model.objects import Json, Key
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.publishing import published
from reconciler.report.wording import hook_runs

_NO_OBJECT = Key("", "", "", "")


def to_json(outcomes: Sequence[Outcome], public: bool = False) -> str:
    """Return the report, ending with a newline. Every key is always present: what is unknown is "", 0 or null."""
    return dumps({"apps": [app_json(outcome, public) for outcome in outcomes]})


def dumps(document: Json) -> str:
    """Return the document as ASCII, so that no control character reaches a terminal."""
    text = io.StringIO()
    # With an indent, `dumps` would hold every token of a large report in one list.
    json.dump(document, text, indent=2)
    text.write("\n")
    return text.getvalue()


def app_json(outcome: Outcome, public: bool) -> Json:
    if public:
        outcome = published(outcome)
    return {
        "name": outcome.name,
        "cluster": outcome.cluster,
        "server": outcome.server,
        "revision": outcome.revision,
        "result": outcome.result,
        "unchanged": outcome.unchanged,
        "uncommitted": outcome.uncommitted,
        "applied": outcome.applied,
        "deploy": outcome.deploy,
        "rollback": outcome.rollback,
        "unfinished": outcome.unfinished,
        "changes": [_change(change, outcome.name) for change in outcome.changes],
        "hooks": [
            {**run.key._asdict(), "event": run.runs[0].event, "effect": run.effect}
            for run in hook_runs(outcome.changes)
        ],
        "errors": list(map(_problem, outcome.errors)),
        "warnings": list(map(_problem, outcome.warnings)),
        "kept": list(map(_problem, outcome.kept)),
        "skipped": list(map(_problem, outcome.skipped)),
        "undecided": list(outcome.undecided),
        "reverted_to": outcome.reverted_to,
        "reverted": [_change(change, outcome.name) for change in outcome.reverted],
    }


def _change(change: Change, app: str) -> Json:
    approval = {"flag": change.approval_flag(app), "trailer": change.approval_trailer(app)} if change.held else None
    return {
        **change.key._asdict(),
        "action": change.action,
        "class": change.class_,
        "category": change.category,
        "effect": change.effect,
        "pods_replaced": change.pods_replaced,
        "data_loss": change.data_loss,
        "held": change.held,
        "approval": approval,
        "approved": change.approved,
        "rule": change.rule,
        "adopt": change.adopt,
        "drift": change.drift,
        "unverified": change.unverified,
        "reasons": list(change.reasons),
        "file": change.file,
        "line": change.line,
        "diff": [{"path": f.path, "old": f.old, "new": f.new, "manager": f.manager} for f in change.diff],
        "contents": msgspec.json.decode(change.contents.shown) if change.contents else None,
        "call_outs": [{"topic": c.topic, "text": c.text, "dangers": list(c.dangers)} for c in change.call_outs],
    }


def _problem(problem: Problem) -> Json:
    key = problem.key or _NO_OBJECT
    return {**key._asdict(), "file": problem.file, "line": problem.line, "message": problem.message}


def read_app(app: Json) -> Outcome:
    """Return the outcome that `app_json` made this from, for publishing. Raises ValueError."""

    def keyed(item: Json) -> Json:
        return item | {"key": [item[name] for name in Key._fields] if item["kind"] else None}

    def change(item: Json) -> Json:
        hooks = enumerate(map(keyed, app.get("hooks", ())), 1)
        runs = [{"order": order, "event": one["event"]} for order, one in hooks if one["key"] == keyed(item)["key"]]
        category = item.get("category")
        return (
            keyed(item)
            | _disclosed(item)
            | {"class_": item["class"], "runs": runs}
            | {"rolls": category == "rolling", "starts_run": category == "run", "scales": category == "scale-only"}
        )

    try:
        changes = {name: list(map(change, app[name])) for name in ("changes", "reverted")}
        problems = {name: list(map(keyed, app[name])) for name in ("errors", "warnings", "kept", "skipped")}
        return msgspec.convert(app | changes | problems, Outcome)
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise ValueError(f"not a report of ours: {error}") from None


def _disclosed(change: Json) -> Json:
    """Return a stored change's contents and call-outs. They were published before they were stored."""
    contents = None if change.get("contents") is None else msgspec.json.encode(change["contents"])
    return {
        "contents": contents and {"shown": contents, "public": contents},
        "call_outs": [one | {"public": one["text"]} for one in change.get("call_outs", ())],
    }
