"""Acting as a GitHub App: its private key buys tokens for one repository."""

import threading
import time

import msgspec

from reconciler.model.errors import UsageError
from reconciler.report.forges.api import Api, ForgeError
from reconciler.report.forges.settings import ForgeSettings

RENEW_AFTER = 45 * 60
"""A token lasts an hour, and must outlast the fetch that it is given to."""


class _Found(msgspec.Struct):
    id: int
    app_slug: str


class _Granted(msgspec.Struct):
    token: str


class Installation:
    def __init__(self, settings: ForgeSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0
        self._proof()  # A wrong key should stop the start, not the first report.

    def login(self, api: Api) -> str:
        return f"{self._find(api).app_slug}[bot]"

    def token(self, api: Api) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                path = f"/app/installations/{self._find(api).id}/access_tokens"
                scope = {"repositories": [self._settings.repo.partition("/")[2]]}
                self._token = api.send("POST", path, scope, _Granted, self._proof()).token
                self._renew_at = time.time() + RENEW_AFTER
            return self._token

    def _find(self, api: Api) -> _Found:
        try:
            return api.send("GET", f"/repos/{self._settings.repo}/installation", None, _Found, self._proof())
        except ForgeError as error:
            if error.status != 404:
                raise
        app, repo = self._settings.app_id, self._settings.repo
        raise ForgeError(f"The GitHub App {app} is not installed on {repo}. Install it, or check --forge-repo.", 404)

    def _proof(self) -> str:
        import jwt  # It loads a cryptography library that tokens do not need.

        # GitHub allows ten minutes, and its clock may be behind ours.
        now = int(time.time())
        claims = {"iss": self._settings.app_id, "iat": now - 60, "exp": now + 480}
        try:
            return jwt.encode(claims, self._settings.app_key, algorithm="RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise UsageError(
                "RECONCILER_GITHUB_APP_KEY_FILE does not hold an unencrypted RSA private key. "
                "Use the .pem file from the App's settings."
            ) from None
