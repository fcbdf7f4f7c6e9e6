"""Which workloads Reloader restarts when a ConfigMap's or a Secret's values change, by its default annotations."""

from reconciler.kube import needs
from reconciler.kube.annotations import annotations
from reconciler.kube.pods import uses
from reconciler.model.objects import Json, Key
from reconciler.model.paths import get

_DOMAIN = "reloader.stakater.com"
_AUTO, _SEARCH, _MATCH, _IGNORE = (f"{_DOMAIN}/{name}" for name in ("auto", "search", "match", "ignore"))
_PAUSED_AT = f"deployment.{_DOMAIN}/paused-at"
_TRUE = ("1", "t", "T", "true", "TRUE", "True")


def is_named_in(raw: bytes) -> bool:
    """Return whether an object has one of its annotations or variables, without decoding it."""
    return _DOMAIN.encode() in raw or b'"STAKATER_' in raw


def has_paused(workload: Json) -> bool:
    """Return whether it paused this Deployment, which it then resumes too."""
    return _PAUSED_AT in annotations(workload)


def restarts(workload: Json, template: Json, key: Key, source: Json) -> bool:
    """Return whether it restarts a workload for a change to `source`, which has this key."""
    kind, own, marks = key.kind.lower(), annotations(workload), annotations(source)
    named, typed_auto = f"{kind}.{_DOMAIN}/reload", f"{kind}.{_DOMAIN}/auto"
    excluded = _listed(own.get(f"{kind}s.exclude.{_DOMAIN}/reload", ""))
    if marks.get(_IGNORE) == "true" or key.name in excluded:
        return False
    given = own if own.keys() & {named, typed_auto, _AUTO, _SEARCH} else annotations(template)
    if any(_matches(pattern, key.name) for pattern in _listed(given.get(named, ""))):
        return True
    is_found = given.get(_SEARCH) == "true" and marks.get(_MATCH) == "true"
    is_automatic = given.get(_AUTO) in _TRUE or given.get(typed_auto) in _TRUE
    return (is_found or is_automatic) and _reads(get(template, "spec", {}), key)


def _listed(value: object) -> list[str]:
    return [item.strip() for item in str(value).split(",") if item.strip()]


def _matches(pattern: str, name: str) -> bool:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.search(f"^{pattern}$", name, options) is not None
    except re2.error:
        return False


def _reads(spec: Json, key: Key) -> bool:
    """Return whether a container has it in its environment, or mounts it."""
    mounted = needs.mounted_volumes(spec)
    found = (use for use in uses(spec) if (use.kind, use.name) == (key.kind, key.name))
    return any(use.how == "environment" or use.volume in mounted for use in found)
