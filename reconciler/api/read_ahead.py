"""Begins the reads that a plan will need, while the planner is loaded and the manifests are rendered.

A reader remembers its answers, and makes whoever asks again wait for the first. A fault is left for the plan to meet.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

from reconciler.api.clusters import Readers
from reconciler.cluster import state
from reconciler.cluster.reader import Reader
from reconciler.model.app import App
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Live
from reconciler.observe import admission, live

_T = TypeVar("_T")


def begin(readers: Readers, apps: Sequence[App]) -> None:
    for context in dict.fromkeys(app.context for app in apps):
        with suppress(ReconcilerError):
            reader = readers(context)
            if not reader.shared:
                _for_one_app(reader, readers.state_namespace, apps[0])
            _on_the_side(reader.catalog)


def _on_the_side(read: Callable[[], _T]) -> Future[_T]:
    """A cluster that does not answer must not keep the command from ending, as a pool's thread would."""
    answer = Future[_T]()

    def run() -> None:
        try:
            answer.set_result(read())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


def _for_one_app(reader: Reader, state_namespace: str, app: App) -> None:
    query = state.query_of(state_namespace, app.name)
    secrets = _on_the_side(partial(reader.client.find, query))
    reader.expect(query, secrets)
    # An account has a reader of its own.
    if not app.account:
        _on_the_side(partial(_objects, reader, state_namespace, app.name, secrets))


def _objects(reader: Reader, state_namespace: str, app: str, secrets: Future[list[Live]]) -> None:
    """List what the app owned at its last deploy, which is nearly always what it is about to ask for."""
    own = Reader(reader.client)
    own.expect(state.query_of(state_namespace, app), secrets)
    inventory, catalog = state.Store(own, state_namespace, app).state().inventory, reader.catalog()
    grouped = live.by_resource(live.resources_of(catalog, inventory))
    for resource in sorted(grouped, key=lambda resource: not resource.scalable):
        _on_the_side(partial(live.owned, reader, app, resource, grouped[resource]))
    # A single namespace is read by its name, and the reader remembers only lists.
    if len(namespaces := {key.namespace for key in inventory} - {""}) > 1:
        _on_the_side(partial(live.terminating_namespaces, reader, namespaces))
    _on_the_side(partial(live.autoscalers, reader, catalog, live.scalable_namespaces(grouped)))
    admission.lists(reader, catalog)
