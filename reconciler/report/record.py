"""An app's record, for `history` and for the JSON of `status`."""

from collections.abc import Sequence

import msgspec

from reconciler.model.record import Deploy, Record
from reconciler.model.standing import Standing
from reconciler.model.text import shorten, visible
from reconciler.report.json import dumps
from reconciler.report.wording import CLASSES, result_word, short_revision


def record_json(apps: Sequence[Standing]) -> str:
    return dumps({"apps": msgspec.to_builtins(list(map(record_fields, apps)))})


def record_fields(standing: Standing) -> dict[str, object]:
    record = standing.record
    return {
        "name": record.app,
        "cluster": standing.cluster,
        "server": standing.server,
        "state": str(standing.state),
        "revision": record.applied,
        "last_good": record.last_good,
        "suspended": record.suspended,
        "blocked": bool(record.blocked),
        "source": record.binding and {"location": record.location, "path": record.binding.path},
        "namespace": record.binding and record.binding.namespace,
        "pending": record.pending,
        "hand_overs": [str(hand_over.key) for hand_over in record.hand_overs],
        "history": record.history,
    }


def why_blocked(record: Record) -> str:
    """Return why the daemon leaves the newest commit undeployed."""
    cause = "its last deploy failed"
    if (last := record.last_deploy) and last.trigger == "rollback":
        cause = f"{last.holder} rolled it back at {last.started}"
    elif last:
        cause = f"deploy {last.number} of {short_revision(last.revision)} failed: {last.message.rstrip('.')}"
    return f"the app stays at {short_revision(record.applied)}, since {cause}. Run sync, or commit a change to the app."


def classes(deploy: Deploy) -> str:
    return ", ".join(f"{deploy.changes[name]} {name}" for name in CLASSES if deploy.changes.get(name)) or "none"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as lines, with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def history_text(standing: Standing) -> str:
    record = standing.record
    rows = [("DEPLOY", "REVISION", "STARTED", "BY", "RESULT", "CHANGES", "CLUSTER", "")]
    for deploy in (*filter(None, [record.pending]), *record.history):
        said = deploy.message or "; ".join(deploy.targets[:1]) or deploy.blamed.subject
        revision, note = short_revision(deploy.revision), visible(shorten(said, 100))
        start = (str(deploy.number), revision, deploy.started, deploy.trigger, result_word(deploy.result))
        rows.append((*start, classes(deploy), visible(standing.cluster), note))
    return "".join(f"{line}\n" for line in table(rows))
