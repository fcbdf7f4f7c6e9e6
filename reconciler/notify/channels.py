"""The Apprise URLs in the environment. They hold credentials, so a channel is only ever named by its variable."""

import logging
import os
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from reconciler.model.app import App
from reconciler.model.errors import UsageError
from reconciler.model.objects import digest

EVERY_APP = "RECONCILER_NOTIFY"


class Channel(NamedTuple):
    name: str
    service: Any
    """An Apprise object with this one URL."""
    sending: threading.Lock


def variable_of(name: str) -> str:
    return f"{EVERY_APP}_{name.upper().replace('-', '_')}"


class Channels:
    """Each channel is known by a digest of its URL, so one that two variables list hears once."""

    def __init__(self) -> None:
        """Raises UsageError for a URL that Apprise does not accept."""
        self._channels: dict[str, Channel] = {}
        self._listed: dict[str, list[str]] = {}
        for variable, value in os.environ.items():
            if variable == EVERY_APP or variable.startswith(f"{EVERY_APP}_"):
                self._listed[variable] = [
                    self._add(url, f"URL {n} of {variable}") for n, url in enumerate(value.split(), 1)
                ]

    def __bool__(self) -> bool:
        return bool(self._channels)

    def of(self, app: App) -> list[str]:
        variables = (EVERY_APP, *map(variable_of, app.notify))
        return list(dict.fromkeys(channel for variable in variables for channel in self._listed.get(variable, ())))

    def unset(self, apps: Iterable[App]) -> list[str]:
        """Return the variables that these apps name, and that list no URL."""
        named = {variable_of(name) for app in apps for name in app.notify}
        return sorted(variable for variable in named if not self._listed.get(variable))

    def name(self, channel: str) -> str:
        return self._channels[channel].name

    def send(self, channel: str, title: str, body: str, kind: str) -> bool:
        """Send plain text, which Apprise escapes for a service that reads markup. Return whether it was accepted."""
        _, service, sending = self._channels[channel]
        with sending:
            return bool(service.notify(body=body, title=title, notify_type=kind, body_format="text"))

    def _add(self, url: str, name: str) -> str:
        import apprise

        # Its messages may quote a URL.
        logging.getLogger("apprise").disabled = True
        asset = apprise.AppriseAsset(async_mode=False)
        asset.app_id = asset.app_desc = "reconciler"
        plugin = apprise.Apprise.instantiate(url, asset=asset)
        if plugin is None or not plugin.enabled:
            raise UsageError(
                f"{name} is not one that Apprise can use. Separate URLs with spaces, and write a plain webhook as "
                "jsons://HOST/PATH."
            )
        if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # Some services refuse a message that is too long.
            plugin.overflow_mode = apprise.OverflowMode.TRUNCATE
        service = apprise.Apprise(asset=asset)
        service.add(plugin)
        key = digest(url.encode(errors="surrogateescape"))
        self._channels.setdefault(key, Channel(f"{name} ({plugin.service_name})", service, threading.Lock()))
        return key
