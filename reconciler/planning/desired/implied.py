"""The namespace that `create_namespace` implies, which is the app's own only if the app is the one to create it."""

from msgspec.structs import replace

from reconciler.kube.kinds import NAMESPACE
from reconciler.model.app import App
from reconciler.model.objects import Key
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.wanted import Wanted


def without_anothers(wanted: Wanted, found: Found, app: App) -> Wanted:
    key = Key(*NAMESPACE, "", app.namespace)
    desired, live = wanted.desired.get(key), found.live.get(key)
    if desired is None or not desired.manifest.implied or live is None or live.app == app.name:
        return wanted
    return replace(wanted, desired={other: one for other, one in wanted.desired.items() if other != key})
