"""The fields that an upgrade takes afresh, although both sides render them alike."""

import re
from collections.abc import Collection, Iterable

from reconciler.model import paths
from reconciler.model.app import Question
from reconciler.model.generated import BLANK
from reconciler.model.objects import Key, Manifest, group_of
from reconciler.model.paths import Path

_DIGEST = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


def random_checksums(blind: Manifest, seen: Manifest) -> list[Path]:
    """Return the checksums that were random at the install, and that now follow from what the chart looks up."""
    installed, body = blind.blanked().body(), seen.body()
    return [
        path
        for path in blind.volatile
        if paths.get(installed, path) == BLANK and _DIGEST.fullmatch(str(paths.get(body, path)))
    ]


def _is_own(question: Question, inventory: Collection[Key]) -> bool:
    """Return whether a chart looks up one of the app's own objects."""
    resource = question.resource
    namespace = question.namespace if resource.namespaced else ""
    return Key(group_of(resource.api_version), resource.kind, namespace, question.name) in inventory


def from_other_objects(
    varying: Iterable[Path], blind: Manifest, questions: Collection[Question], inventory: Collection[Key]
) -> list[Path]:
    """Return those of an object's varying fields that may come from an object that is not the app's."""
    own = [question for question in questions if _is_own(question, inventory)]
    if len(own) == len(questions):
        return []
    # What a chart makes up unless it finds it, it finds in an object of its own.
    return [path for path in varying if not (own and path in blind.volatile)]
