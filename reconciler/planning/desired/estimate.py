"""What an apply would store, for kinds whose server cannot be asked. It knows no defaults and no mutation."""

from reconciler.kube import overlay, ownership
from reconciler.model.objects import Json
from reconciler.model.plan import Intent, Prediction
from reconciler.planning.desired import proof
from reconciler.planning.desired.request import request


def without_dry_run(intent: Intent) -> Prediction:
    """Return the live object with the manifest laid over it, less the fields that an apply would remove."""
    live = intent.live
    if live is None or (intent.runs and not intent.turns[0].resumes(live)):
        return Prediction(intent, "recreate" if live else "create", request(intent, None), untried=True)
    after = live.peek()
    # The server may have stored the manifest in other words, which only the last apply can vouch for.
    if not intent.runs and not proof.untouched(intent):
        body = request(intent, live)
        moved = ownership.reassign(intent, live, body)
        protected = moved.protected | ownership.count_fields(intent)
        after = overlay.applied(live, body, moved.doomed, protected, _last_applied(intent))
    return Prediction(intent, "update", after, untried=True)


def _last_applied(intent: Intent) -> Json | None:
    manifest = intent.earlier or intent.desired.manifest
    return manifest.body() if intent.last_wrote(manifest) else None
