"""Judges what was done to the clusters, by their recorded history. It uses none of the planner."""

import base64
import re
import traceback
import zlib
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

from reconciler.cluster.client import Query
from reconciler.cluster.resources import EVENTS, SECRETS
from tests.faults import readings
from tests.faults.installation import TEAM_ACCOUNT
from tests.faults.recorder import patiently
from tests.faults.releases import AUTOSCALED, CANARY, FORBIDDEN

_LABELS = {"Deployment": "label", "StatefulSet": "database_label"}


class Witness:
    """A violation is the number of an invariant and what was seen. 0 stands for a crash."""

    def __init__(self, installation):
        self._installation, self._noted, self._texts = installation, [], []
        self._wanted = defaultdict(list)
        """For each app, the commits that it may be taken to from each mark on."""
        self._by_hand = defaultdict(list)
        """For each app, the stretches in which a person was doing harm."""
        self._beginnings = {}
        self.state_was_lost = False

    def mark(self, app):
        return self._installation.cluster_of(app).recorder.mark()

    def moments(self, app):
        return self._installation.cluster_of(app).recorder.moments(app.name)

    def present(self, app):
        return self._installation.cluster_of(app).recorder.present(app.name)

    def begin(self):
        self._beginnings = {app: self.mark(app) for app in self._installation.apps}

    def allow(self, app, commit, *, settled_at=None):
        """Note that someone may take the app to this commit, and return the mark from which that holds.

        An app that has settled at a commit has no business with any that was allowed before.
        """
        earlier = self._wanted[app][-1][1] if self._wanted[app] else []
        mark = self.mark(app)
        self._wanted[app].append((mark, [*([settled_at] if settled_at else earlier), commit]))
        return mark

    def excuse(self, app, since):
        self._by_hand[app].append((since, self.mark(app)))

    def note(self, invariant, what):
        self._noted.append((invariant, what))

    def aloud(self, callback):
        """Return a callback whose errors fail the sequence, where a server's thread would swallow them."""

        def noting(*arguments):
            try:
                return callback(*arguments)
            except Exception:
                self.note(0, traceback.format_exc())
                return None

        return noting

    def read(self, place, text):
        """Keep a text to search for secret values, not all of which are known yet."""
        self._texts.append((place, text))
        if "Traceback" in text:
            self.note(0, f"a traceback in {place}")

    def see_request(self, context, request):
        """Even a write that the server would refuse must not be tried."""
        found = re.search(r"/namespaces/([^/?]+)", request.path)
        if request.method == "GET" or not found or found[1] == self._installation.name:
            return
        write = f"{request.method} {request.path.partition('?')[0]} on {context}"
        app = next((app for app in self._installation.apps if app.name == found[1]), None)
        if not app or app.context != context:
            self.note(7, f"{write}, where it does not belong")
        elif request.user != (f"system:serviceaccount:{app.name}:{TEAM_ACCOUNT}" if app.folder == "team" else ""):
            self.note(7, f"{write} as {request.user or 'reconciler itself'}")

    def read_the_state(self):
        name = self._installation.name
        for context, cluster in self._installation.clusters.items():
            foreign = {app.name for app in self._installation.apps if app.context != context}
            for live in patiently(cluster.client.find, Query(SECRETS, name)):
                for value in live.body.get("data", {}).values():
                    self.read("the state", _unpacked(base64.b64decode(value)))
                if foreign.intersection(live.key.name.split(".")):
                    self.note(7, f"{live.key} is on {context}")
            for live in patiently(cluster.client.find, Query(EVENTS, name)):
                self.read("an Event", live.raw.decode())

    def differences(self, app, release):
        """Return how the app differs now from one that has settled at this release."""
        objects = self.present(app)
        left = [] if self.state_was_lost else readings.unpruned(objects, release, held=True, in_use=False)
        return readings.unwritten(objects, release) or (
            readings.unready(objects, release) + left + readings.stray_pods(objects)
        )

    def violations(self):
        found, secrets = list(self._noted), {CANARY}
        for app, beginning in self._beginnings.items():
            moments = self.moments(app)
            generated = {readings.password(moment.objects, "generated") for moment in moments} - {None}
            secrets |= generated
            if len(generated) > 1:
                found.append((2, f"{app.name}: a generated password was replaced"))
            spent = {}
            for before, moment in pairwise(moments):
                if moment.mark > beginning:
                    seen = [*self._of_delete(app, moment, spent), *self._of_state(app, before, moment)]
                    found += [(invariant, f"{app.name}: {what}") for invariant, what in seen]
        encoded = {base64.b64encode(value.encode()).decode().rstrip("=")[:-1] for value in secrets}
        leaks = [place for place, text in self._texts if any(value in text for value in secrets | encoded)]
        return found + [(4, f"a secret is in {place}") for place in leaks]

    def histories(self):
        """Yield a line for each change, for whoever reads a failure's story."""
        for app in self._installation.apps:
            for before, moment in pairwise(self.moments(app)):
                written = [key for key, live in moment.objects.items() if before.objects.get(key) is not live]
                change = f"deleted {moment.deleted.key}" if moment.deleted else written
                yield f"{app.name} {moment.mark} serving {readings.serving(moment.objects)}: {change}"

    def _of_delete(self, app, moment, spent):
        live = moment.deleted
        if not live or live.key.kind == "Pod" or self._is_excused(app, moment):
            return
        kind, name = live.key.kind, live.key.name
        commits = [commits for mark, commits in self._wanted[app] if mark < moment.mark][-1]
        commits = [commit for commit in commits if not commit.releases[app.folder].flaw]
        releases = [commit.releases[app.folder] for commit in commits]
        is_dropped = live.body["metadata"].get("labels", {}).get("reconciler/app") == app.name and (
            name not in readings.BYSTANDERS and any((kind, name) not in release.listed() for release in releases)
        )
        is_recreated = kind in _LABELS and len({getattr(release, _LABELS[kind]) for release in releases}) > 1
        if not (is_dropped or is_recreated):
            yield 1, f"{kind} {name} was deleted at {moment.mark}"
        if readings.holds_data(live):
            created = datetime.fromisoformat(live.body["metadata"]["creationTimestamp"]).timestamp()
            named = {one for commit in commits for one in commit.in_force if (one.app, one.name) == (app.name, name)}
            usable = [one for one in named if created <= one.authored and spent.get(one, live.uid) == live.uid]
            if usable:
                spent[min(usable)] = live.uid
            else:
                yield 2, f"{kind} {name} was deleted with no approval at {moment.mark}"

    def _of_state(self, app, before, moment):
        web = moment.objects.get(("Deployment", "web"))
        if app.folder == "shop" and web and (count := web.body["spec"]["replicas"]) != AUTOSCALED:
            yield 3, f"{count} replicas"
        if any(name == FORBIDDEN for _, name in moment.objects):
            yield 7, "it has an object that the team may not write"
        had, has = readings.serving(before.objects), readings.serving(moment.objects)
        is_same_era = before.mark.era == moment.mark.era
        if has < min(had, app.replicas) and is_same_era and not self._is_excused(app, moment):
            yield 8, f"{has} pods serve after {had} at {moment.mark}"

    def _is_excused(self, app, moment):
        return any(since < moment.mark <= until for since, until in self._by_hand[app])


def _unpacked(data):
    try:
        return zlib.decompress(data).decode()
    except zlib.error:
        return data.decode(errors="replace")
