"""The server's messages, made safe to show. They quote whole values, a Secret's included."""

import base64
import binascii
import json
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress

from msgspec.structs import replace

from reconciler.kube import ownership
from reconciler.kube.clear import generated, in_the_clear
from reconciler.model import paths
from reconciler.model.objects import Json, Key, Live, Manifest
from reconciler.model.outcome import HIDDEN, Outcome, Problem
from reconciler.model.paths import leaves
from reconciler.model.plan import Desired, Intent
from reconciler.model.policy import KindRules
from reconciler.model.publishing import DEFAULTS, is_words

_LONGEST = 700
_QUOTED_VALUE = re.compile(r'(Invalid value|Unsupported value|Duplicate value): ("(?:[^"\\]|\\.)*"|[^:\s]+(?=:))')
_QUOTED_STRUCTURE = re.compile(r"Invalid value: [\w.*&]*[{\[].*?[}\]]: (?=[A-Za-z`])", re.DOTALL)
_TOKEN = re.compile(r"[^\s\"'=:,@/]{8,}")
_LABEL_VALUE = re.compile(
    r"(?<![\[\w./-])([\w./-]+=|[\w./-]+ (?:in|notin) \(|scaled by )(?:(?<==)[\w.-]+|[^()]+(?=\)))"
)
_WRONG_TYPE = re.compile(r", got &?[^\n]*")


def scrub(message: str, intent: Intent) -> str:
    """Return the server's message about a write, without the object's values that git does not hold in the clear."""
    return scrub_for(message, intent.rules, intent.live, intent.desired.manifest, decrypted=intent.decrypted)


def scrub_for(
    message: str, rules: KindRules, live: Live | None, manifest: Manifest | None = None, *, decrypted: bool = False
) -> str:
    """Return a message about an object, scrubbed likewise. One that has left git has no manifest."""
    message = re.sub(r"^failed to create typed patch object \([^)]*\): (errors:\s*)?", "", message)
    message = _QUOTED_STRUCTURE.sub("", message)
    hidden = _not_in_git(live, manifest)
    if decrypted or rules.secret_fields:
        message = _WRONG_TYPE.sub(". Check its type; quote it if it should be text.", message)
        hidden |= _secrets(rules, live, manifest, decrypted)
    if decrypted:
        message = _QUOTED_VALUE.sub(r"\1", message)
    for value in sorted(hidden, key=len, reverse=True):
        if value in message:
            # A short value may be part of an ordinary word.
            pattern = rf"(?<!\w){re.escape(value)}(?!\w)" if len(value) < 6 else re.escape(value)
            message = re.sub(pattern, HIDDEN, message)
    message = " ".join(re.sub(r"&value\.\w+\{Value:(.*)\}", r"\1", message).split())
    return message if len(message) <= _LONGEST else message[:_LONGEST] + "…"


def _names(live: Live | None, manifest: Manifest | None) -> set[str]:
    names = set(live.key) if live else set()
    if manifest:
        names |= {manifest.name, manifest.namespace}
    return names


def _not_in_git(live: Live | None, manifest: Manifest | None) -> set[str]:
    """Return the ways in which a message may quote a live or generated value."""
    clear, values = {*DEFAULTS, *_names(live, manifest)}, list[str]()
    if live:
        clear.add(live.app)
        values += (value for value in leaves(ownership.content(live.body)) if isinstance(value, str))
    if manifest:
        clear |= in_the_clear(manifest)
        values += map(str, generated(manifest))
    pieces = {piece for value in values if value not in clear for piece in _pieces(value, clear)}
    return {piece for piece in pieces if len(piece) > 3 and piece not in clear}


def _secrets(rules: KindRules, live: Live | None, manifest: Manifest | None, decrypted: bool) -> set[str]:
    """Return every form of the values in secret fields, and of all values if the manifest was decrypted."""
    values: set[str] = set()
    for body in (manifest.body() if manifest else {}, live.body if live else {}):
        values.update(_secret_fields(rules, body))
        if decrypted:
            values |= set(map(str, leaves(ownership.content(body)))) - _names(live, manifest)
    if manifest:
        values |= manifest.secret_names - _names(live, manifest)
    return {form for value in values for form in _forms(value)}


def without_secret_labels(outcome: Outcome, desired: Mapping[Key, Desired]) -> Outcome:
    """Return the outcome without the decrypted or generated labels and keys that our own messages quote."""

    def text(key: Key | None, message: str) -> str:
        if key is None or key not in desired:
            return message
        manifest = desired[key].manifest
        message = without_names(message, manifest.secret_names - set(key))
        if manifest.volatile:
            for value in generated(manifest):
                message = message.replace(f"={value}", f"={HIDDEN}")
        return _LABEL_VALUE.sub(rf"\1{HIDDEN}", message) if _has_secret_labels(manifest) else message

    def problems(found: tuple[Problem, ...]) -> tuple[Problem, ...]:
        return tuple(replace(problem, message=text(problem.key, problem.message)) for problem in found)

    changes = (replace(c, reasons=tuple(text(c.key, reason) for reason in c.reasons)) for c in outcome.changes)
    return replace(
        outcome,
        changes=tuple(changes),
        errors=problems(outcome.errors),
        warnings=problems(outcome.warnings),
        kept=problems(outcome.kept),
    )


def without_names(message: str, names: Set[str]) -> str:
    """Return a message of our own without these keys, or names of containers and other list items."""
    for name in sorted(names, key=len, reverse=True):
        if name and not name.isdigit():
            message = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", HIDDEN, message)
    return message


def _has_secret_labels(manifest: Manifest) -> bool:
    secret = manifest.masked.secret if manifest.masked else ()
    return manifest.decrypted or any("labels" in path or "selector" in path for path in secret)


def without_quotes(message: str) -> str:
    """Return a message with nothing of what it quotes."""
    return re.sub(r'"(?:[^"\\]|\\.)*"', HIDDEN, message)


def _pieces(value: str, clear: Set[str]) -> set[str]:
    """Return the ways in which a message may quote a value, or the part of it that git lacks."""
    lines = [line for line in value.split("\n") if line not in clear]
    tokens = {token for line in lines for token in _TOKEN.findall(line) if not is_words(token)}
    return {value, json.dumps(value)[1:-1], *(line.strip() for line in lines), *tokens}


def _secret_fields(rules: KindRules, body: Json) -> Iterator[str]:
    for pattern in rules.secret_fields:
        for path in paths.expand(body, paths.parse(pattern)):
            yield from map(str, leaves(paths.get(body, path)))


def _forms(value: str) -> set[str]:
    """Return a value as written, encoded, decoded, escaped, and line by line."""
    texts = {value, base64.b64encode(value.encode()).decode()}
    with suppress(binascii.Error, ValueError):
        texts.add(base64.b64decode(value).decode())
    escaped = {json.dumps(text, ensure_ascii=escape)[1:-1] for text in texts for escape in (True, False)}
    return (texts | escaped | {line.strip() for text in texts for line in text.splitlines()}) - {""}
