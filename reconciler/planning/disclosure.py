"""What a write tells its reader besides a diff: a new object's contents, and the rights and exposure that it adds.

Each comes twice: as a terminal may show it, and with only what git holds in the clear.
"""

from copy import deepcopy

import msgspec

from reconciler.kube import exposure, hiding, ownership, rights
from reconciler.kube.clear import in_the_clear
from reconciler.kube.findings import Finding
from reconciler.kube.secrets import fold_string_data
from reconciler.model import paths
from reconciler.model.names import PREFIX
from reconciler.model.objects import Json
from reconciler.model.outcome import CallOut, Contents, Topic
from reconciler.model.plan import Desired, Intent
from reconciler.model.publishing import DEFAULTS, only_clear, texts_in
from reconciler.model.stand_ins import Masked
from reconciler.planning.impact.changes import Write
from reconciler.planning.unjudged import unjudged


def contents(write: Write) -> Contents | None:
    """Return what a created object holds. It is taken from the manifest, so it has none of the server's defaults."""
    if write.live is not None:
        return None
    desired, manifest = write.intent.desired, write.intent.desired.manifest
    body = manifest.body()
    fold_string_data(body)
    body = _essentials(_shown(write.intent, body))
    shown = msgspec.json.encode(body)
    if _is_all_gits(desired):
        return Contents(shown, shown)
    made_up = {paths.names_in(paths.show(path))[-1] for path in manifest.volatile}
    return Contents(shown, msgspec.json.encode(only_clear(body, "", _clear(desired), made_up)))


def call_outs(write: Write) -> tuple[CallOut, ...]:
    """Return the rights and the exposure that a write adds, the sensitive ones first."""
    return _call_outs(write, write.old.body, write.new.body)


def call_outs_if_new(write: Write) -> tuple[CallOut, ...]:
    """Return all the rights and exposure in the manifest of an object that is adopted."""
    manifest = write.intent.desired.manifest
    is_copy_of_live = manifest.masked is not None and manifest.masked.unknown
    return _call_outs(write, {}, manifest.body()) if write.intent.adopting and not is_copy_of_live else ()


def _call_outs(write: Write, old: Json, new: Json) -> tuple[CallOut, ...]:
    masked = write.intent.desired.manifest.masked
    if masked:
        old, new = _comparable(masked, old, new)
    found: list[tuple[Topic, Finding]] = [("rights", one) for one in rights.granted(write.key, old, new)]
    found += (("exposure", one) for one in exposure.exposed(write.rules, old, new))
    if masked:
        found += unjudged(write.key, write.rules, new, masked, {topic for topic, _ in found})
    if not found:
        return ()
    shown = {*write.key, *texts_in(_shown(write.intent, deepcopy(new)))}
    if not masked:
        # The server copies some values to fields that nothing marks as secret, such as a port to its target.
        shown -= _hidden_texts(write.intent) - {*write.key, *DEFAULTS}
    public = shown & {*write.key, *DEFAULTS, *_clear(write.intent.desired)}
    made = (CallOut(topic, one.text(shown), one.dangers, one.text(public)) for topic, one in found)
    return tuple(sorted(made, key=lambda one: not one.dangers))


def _hidden_texts(intent: Intent) -> set[str]:
    manifest = intent.desired.manifest
    return set(texts_in(manifest.body())) - set(texts_in(_shown(intent, manifest.body())))


def _shown(intent: Intent, body: Json) -> Json:
    hiding.hide_secrets(body, intent.desired.manifest, intent.rules, decrypted=intent.decrypted)
    return body


def _essentials(body: Json) -> Json:
    """Return a body without what its change says anyway, what the server sets, and our own labels and annotations."""
    body = ownership.content(body)
    metadata = body.pop("metadata")
    for field in ("labels", "annotations"):
        if isinstance(marks := metadata.get(field), dict):
            theirs = (name for name in marks if not name.startswith(PREFIX) and name != ownership.LAST_APPLIED)
            metadata[field] = {name: marks[name] for name in theirs}
    metadata = {name: value for name, value in metadata.items() if value and name not in ("name", "namespace")}
    return {"metadata": metadata, **body} if metadata else body


def _is_all_gits(desired: Desired) -> bool:
    manifest = desired.manifest
    is_marked = manifest.decrypted or manifest.volatile or manifest.masked
    return not is_marked and (desired.from_git is None or any(one.raw == manifest.raw for one in desired.from_git))


def _clear(desired: Desired) -> set[str]:
    manifests = (desired.manifest,) if desired.from_git is None else desired.from_git
    return {text for manifest in manifests for text in in_the_clear(manifest)}


def _comparable(masked: Masked, old: Json, new: Json) -> tuple[Json, Json]:
    """Return the two sides of a pull request's edit, with no secret that a guess could be tested against."""
    old, new = deepcopy(old), deepcopy(new)
    for path, _, value in masked.withheld:
        paths.put(new, path, value)
    # A secret field that changes is left empty on the old side, so that it counts as new.
    hiding.hide_at(old, masked.hidden, mark="")
    hiding.hide_at(old, (path for path in masked.secret if path not in masked.hidden))
    hiding.hide_at(new, (*masked.hidden, *masked.secret))
    return old, new
