"""An outcome as it may leave the terminal: with no value but image references and what git holds in the clear."""

import re
from collections.abc import Iterable, Iterator, Set
from typing import Any

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.outcome import HIDDEN, Change, Contents, FieldDiff, Outcome, Problem

WARNS = "the server warns:"
DEFAULTS = frozenset(
    {
        *("", "true", "false", "v1", "25%", "/", "/dev/termination-log", "default", "default-scheduler"),
        *("Allow", "Always", "Cluster", "ClusterFirst", "ClusterIP", "Delete", "Equal", "Exists", "Fail", "File"),
        *("Filesystem", "HTTP", "IPv4", "IfNotPresent", "LoadBalancer", "Local", "Never", "NodePort", "None"),
        *("OnDelete", "Opaque", "OrderedReady", "Recreate", "Retain", "RollingUpdate", "SingleStack", "TCP", "UDP"),
    }
)
"""Kubernetes' own words, which the server fills in."""

_CONTENTS_BYTES = 40_000
"""How much of its created objects an app publishes. Git has them all, and a first deploy may have thousands."""
_OBJECT_BYTES = 8_000

_CONTAINERS = ("containers", "initContainers", "ephemeralContainers")
_IMAGE_PATH = re.compile(rf"(?:^|\.)(?:{'|'.join(_CONTAINERS)})\[[^\]]*\]\.image$")
_IMAGE = re.compile(r"[\w.-]+(?::[0-9]+)?(?:/[\w.-]+)*(?::[\w.-]+)?(?:@sha[0-9]+:[0-9a-f]+)?", re.ASCII)
_PIECE = re.compile(r"[^\W_]+")
_WORD = re.compile(
    r"[a-z]{0,24}(?:[A-Z]{1,5}[a-z]{2,16}){0,8}(?:[A-Z]{2,5}s?)?|[A-Z]{1,14}|[A-Z][a-z]"
    r"|[0-9]{1,5}(?:[A-Za-z][is]?)?|k[89]s|v[0-9](?:(?:alpha|beta)[0-9])?"
)
_FROM_ADMISSION = re.compile(rf"denied (?:the )?request|failed calling webhook|conversion webhook for|{WARNS}")
_ABOUT_ACCESS = re.compile(
    r"(?:Cannot reach the cluster at|The cluster at|Cannot use (?:the )?context|\S+ is not a Kubernetes API server).*",
    re.DOTALL,
)


def published(outcome: Outcome) -> Outcome:
    def problems(found: tuple[Problem, ...]) -> tuple[Problem, ...]:
        return tuple(replace(problem, message=published_text(problem.message), output=()) for problem in found)

    return replace(
        outcome,
        server="",
        changes=tuple(map(_change, _with_public_parts(outcome.changes))),
        reverted=tuple(map(_change, _with_public_parts(outcome.reverted))),
        errors=problems(outcome.errors),
        warnings=problems(outcome.warnings),
    )


def published_text(message: str) -> str:
    """Return a message with no address of a cluster, nothing of a kubeconfig, and only words of an admission check."""
    return logged_text(_ABOUT_ACCESS.sub("The cluster cannot be used. Run `reconciler plan` to see why.", message))


def logged_text(message: str) -> str:
    """Return a message in which what an admission check said is cut down to words. It may quote anything at all."""
    if not (start := _FROM_ADMISSION.search(message)):
        return message
    return message[: start.end()] + only_words(message[start.end() :])


def without_admission_text(message: str) -> str:
    """Return a message without what an admission check said."""
    start = _FROM_ADMISSION.search(message)
    return f"{message[: start.end()]} {HIDDEN}" if start else message


def only_words(text: str) -> str:
    return re.sub(r"\S+", lambda token: token[0] if is_words(token[0]) else HIDDEN, text)


def is_words(text: str) -> bool:
    """Return whether the text is only words, small numbers and punctuation, as a name is and a token is not."""
    return all(_WORD.fullmatch(piece) for piece in _PIECE.findall(text))


def is_image(path: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_IMAGE_PATH.search(path) and _IMAGE.fullmatch(value))


def texts_in(value: Any) -> Iterator[str]:
    """Yield every key and value as text, and each line of a value that has several."""
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif value is not None:
        yield (text := str(value))
        if "\n" in text:
            yield from text.split("\n")


def _with_public_parts(changes: Iterable[Change]) -> Iterator[Change]:
    """Yield the changes with their public call-outs, and with public contents for as long as there is room."""
    room = _CONTENTS_BYTES
    for change in changes:
        public, contents = change.contents.public if change.contents else b"", None
        if 0 < len(public) <= min(room, _OBJECT_BYTES):
            contents, room = Contents(public, public), room - len(public)
        call_outs = tuple(replace(one, text=one.public) for one in change.call_outs)
        yield replace(change, contents=contents, call_outs=call_outs, call_outs_if_new=())


def _change(change: Change) -> Change:
    reasons = tuple(map(published_text, change.reasons))
    if not change.diff:
        return change if reasons == change.reasons else replace(change, reasons=reasons)
    clear = change.clear_old | change.clear_new
    names = {name for field in change.diff for name in (*paths.names_in(field.path), field.manager)}
    secret = sorted((name for name in names if _name(name, clear) != name), key=len, reverse=True)

    def text(words: str) -> str:
        for name in secret:
            words = words.replace(paths.escaped(name), HIDDEN).replace(name, HIDDEN)
        return words

    def side(path: str, value: Any, allowed: Set[str]) -> Any:
        return only_clear(value, path, allowed, change.generated)

    diff = tuple(
        FieldDiff(
            text(field.path),
            side(field.path, field.old, change.clear_old),
            side(field.path, field.new, change.clear_new),
            text(field.manager),
        )
        for field in change.diff
    )
    return replace(change, diff=diff, reasons=tuple(map(text, reasons)))


def _name(name: str, clear: Set[str]) -> str:
    return name if name in clear or is_words(name) else HIDDEN


def only_clear(value: Any, path: str, clear: Set[str], generated: Set[str]) -> Any:
    """Return the value at a path as it may be published. `generated` names fields where a number is secret too."""
    if isinstance(value, dict):
        return {
            _name(name, clear): only_clear(item, f"{path}.{name}", clear, generated) for name, item in value.items()
        }
    if isinstance(value, list):
        return [only_clear(item, f"{path}[*]", clear, generated) for item in value]
    if value is None or str(value) in clear or is_image(path, value):
        return value
    if not isinstance(value, str):
        return HIDDEN if generated and not generated.isdisjoint(paths.names_in(path)) else value
    if value in DEFAULTS:
        return value
    lines = value.split("\n")
    if any(line.strip() and line in clear for line in lines):
        return "\n".join(line if line in clear or not line.strip() else HIDDEN for line in lines)
    return HIDDEN
