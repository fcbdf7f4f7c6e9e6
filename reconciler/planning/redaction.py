"""The server's messages, made safe to show. They quote whole values, a Secret's included."""

import base64
import binascii
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from reconciler.model import paths
from reconciler.model.objects import Json
from reconciler.model.outcome import HIDDEN
from reconciler.model.plan import Intent
from reconciler.planning import ownership
from reconciler.planning.diff import leaves

_LONGEST = 700
_QUOTED_VALUE = re.compile(r'(Invalid value|Unsupported value|Duplicate value): ("(?:[^"\\]|\\.)*"|[^:\s]+(?=:))')
_QUOTED_STRUCTURE = re.compile(r"Invalid value: [\w.*&]*[{\[].*?[}\]]: (?=[A-Za-z`])", re.DOTALL)
_WRONG_TYPE = re.compile(r", got &?[^\n]*")


def scrub(message: str, intent: Intent) -> str:
    manifest = intent.desired.manifest.body()
    live = intent.live.body if intent.live else {}
    message = re.sub(r"^failed to create typed patch object \([^)]*\): (errors:\s*)?", "", message)
    message = _QUOTED_STRUCTURE.sub("", message)
    written = set(leaves(manifest))
    hidden = {value for value in leaves(ownership.content(live)) if isinstance(value, str) and len(value) > 3}
    hidden = hidden - written - {intent.key.namespace, intent.app} if _not_all_ours(intent) else set()
    if intent.decrypted or intent.kind.secret_fields:
        message = _WRONG_TYPE.sub(". Check its type; quote it if it should be text.", message)
        message = _QUOTED_VALUE.sub(r"\1", message) if intent.decrypted else message
        hidden |= {form for body in (manifest, live) for value in _secrets(intent, body) for form in _forms(value)}
    for value in sorted(hidden, key=len, reverse=True):
        if value in message:
            message = re.sub(
                rf"(?<!\w){re.escape(value)}(?!\w)" if len(value) < 6 else re.escape(value), HIDDEN, message
            )
    message = " ".join(re.sub(r"&value\.\w+\{Value:(.*)\}", r"\1", message).split())
    return message if len(message) <= _LONGEST else message[:_LONGEST] + "…"


def _not_all_ours(intent: Intent) -> bool:
    managers = intent.live.managers if intent.live else []
    edited = any(ownership.role(entry) != "us" and entry.get("subresource") != "status" for entry in managers)
    return edited or intent.adopting


def _secrets(intent: Intent, body: Json) -> Iterator[str]:
    if intent.decrypted:
        yield from set(map(str, leaves(ownership.content(body)))) - {*intent.key}
    for pattern in intent.kind.secret_fields:
        for path in paths.expand(body, paths.parse(pattern)):
            yield from map(str, leaves(paths.get(body, path)))


def _forms(value: str) -> set[str]:
    """As written, encoded, decoded, escaped, and line by line."""
    texts = {value, base64.b64encode(value.encode()).decode()}
    with suppress(binascii.Error, ValueError):
        texts.add(base64.b64decode(value).decode())
    escaped = {json.dumps(text, ensure_ascii=escape)[1:-1] for text in texts for escape in (True, False)}
    return (texts | escaped | {line.strip() for text in texts for line in text.splitlines()}) - {""}
