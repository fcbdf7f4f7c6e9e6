"""The body that we send for a manifest."""

from reconciler.kube import additions, admitted, apply_refusals, fields, growth, ownership
from reconciler.kube.kinds import JOB, POD, is_custom
from reconciler.kube.secrets import fold_string_data
from reconciler.model import paths
from reconciler.model.names import APP_LABEL
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent

ONLY_IF_ABSENT = "1"
"""A resourceVersion that no object has. Apply ignores it when it creates, and conflicts when it would update."""

_EXPORTED = (
    *("status", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp"),
    *("metadata.selfLink", "metadata.managedFields", "metadata.deletionTimestamp"),
    "metadata.deletionGracePeriodSeconds",
    f'metadata.annotations["{ownership.LAST_APPLIED}"]',
    'metadata.annotations["deployment.kubernetes.io/revision"]',
)
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_ACCOUNT_FIELDS = ("serviceAccountName", "serviceAccount")
_DATA = ("data", "binaryData")
_PLACEHOLDERS = (None, "", "Cg==")


def request(intent: Intent, live: Live | None, *, keep_count: bool = False) -> Json:
    """Return the body to apply. With `keep_count`, an autoscaler that this commit removes still counts."""
    body = intent.desired.manifest.body()
    _normalise(intent, body)
    if b"null" in intent.desired.manifest.raw:
        _drop_nulls(intent, live, body)
    if live is None:
        return body
    additions.keep(intent, live, body)
    admitted.keep(intent, live, body)
    growth.keep(intent, live, body)
    _keep_live_values(intent, live, body)
    _set_both_account_fields(intent, live, body)
    _clear_derived(intent, live, body)
    if intent.scaled_by_another or (keep_count and intent.autoscaler):
        paths.drop(body, intent.rules.replicas)
    if intent.revived is not None:
        paths.put(body, intent.rules.replicas, intent.revived)
    return body


def _normalise(intent: Intent, body: Json) -> None:
    """Give a manifest its namespace and its app's label, and take out what only the server may say."""
    for path in _EXPORTED:
        paths.drop(body, path)
    body["metadata"].pop("namespace", None)
    if intent.key.namespace:
        body["metadata"]["namespace"] = intent.key.namespace
    paths.put(body, ("metadata", "labels", APP_LABEL), intent.app)
    fold_string_data(body)
    if intent.key.group_kind == JOB and not paths.get(body, "spec.manualSelector"):
        _drop_generated_selector(body)
    if intent.key.kind == "ClusterRole" and body.get("aggregationRule"):
        body.pop("rules", None)


def _drop_nulls(intent: Intent, live: Live | None, body: Json) -> None:
    """Take a null for an absent field, as kubectl does. An apply would store it as an empty text or a quantity of 0."""
    for path in list(apply_refusals.nulls(body)):
        # In a custom resource a null may mean something, and pods may need a key even if it is empty.
        may_be_meant = path[0] != "metadata" if is_custom(intent.key.group) else path[0] in _DATA and len(path) > 1
        if not may_be_meant and not (live and paths.get(live.body, path) == ""):
            paths.drop(body, path)


def _keep_live_values(intent: Intent, live: Live, body: Json) -> None:
    """Leave alone what a controller injects, and what a policy ignores."""
    for pattern in intent.rules.injected_fields:
        for found in paths.expand(body, paths.parse(pattern)):
            if paths.get(body, found) in _PLACEHOLDERS:
                paths.drop(body, found)
    for ignored in intent.ignored:
        for found in paths.expand(live.body, ignored):
            if (value := paths.get(live.body, found)) is not None:
                paths.put(body, found, value)


def _set_both_account_fields(intent: Intent, live: Live, body: Json) -> None:
    """Change a pod's account under its old name too. The server copies each to the other, so one alone would stay."""
    is_pod = intent.key.group_kind == POD
    if not (intent.rules.pod_template or is_pod) or is_custom(intent.key.group):
        return
    place = ("spec",) if is_pod else (*paths.parse(intent.rules.pod_template), "spec")
    spec, running = paths.get(body, place), paths.get(live.body, (*place, "serviceAccountName"))
    if not running or not isinstance(spec, dict) or spec.get("serviceAccountName"):
        return
    wanted = spec.get("serviceAccount") or ("default" if is_pod else "")
    if wanted == running:
        return
    both = {fields.field_at((*place, name)) for name in _ACCOUNT_FIELDS}
    was_gits = intent.earlier and fields.present(both, intent.earlier.body())
    if was_gits or both & (ownership.owned(live.managers, "us") | ownership.reassign(intent, live, body).doomed):
        spec.update(dict.fromkeys(_ACCOUNT_FIELDS, wanted))


def _clear_derived(intent: Intent, live: Live, body: Json) -> None:
    """Have the server work out again what it derived from the earlier manifest, unless someone has set it."""
    if intent.same_manifest or not intent.applied_before:
        return
    for path in map(paths.parse, intent.rules.derived_fields):
        stored = paths.get(live.body, path)
        if stored and paths.get(body, path) is None:
            others = ownership.owned(live.managers, "kept", "hand", "controller")
            if fields.field_at(path) not in others:
                paths.put(body, path, type(stored)())


def with_metadata(body: Json, **metadata: str | None) -> Json:
    """Return a body with these fields of its metadata set, leaving out those that are None."""
    given = {name: value for name, value in metadata.items() if value is not None}
    return {**body, "metadata": {**body["metadata"], **given}}


def carry_over(intent: Intent, live: Live, body: Json) -> None:
    """Add what a recreated object must not lose: its count, and the fields of others that stay."""
    fields.copy(live.body, body, ownership.reassign(intent, live, body).kept)
    count = paths.get(live.body, intent.rules.replicas) if intent.rules.replicas else None
    if count is not None and paths.get(body, intent.rules.replicas) is None:
        paths.put(body, intent.rules.replicas, count)


def _drop_generated_selector(body: Json) -> None:
    """Take out the UID that an exported Job had, which no other Job may use."""
    selected = paths.get(body, "spec.selector.matchLabels")
    if isinstance(selected, dict) and selected.keys() <= set(_JOB_LABELS):
        paths.drop(body, "spec.selector")
        for label in _JOB_LABELS:
            paths.drop(body, ("metadata", "labels", label))
            paths.drop(body, ("spec", "template", "metadata", "labels", label))
