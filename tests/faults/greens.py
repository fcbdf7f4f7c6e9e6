"""Everything green that the product says, and whether the cluster's history bears it out."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.faults import readings
from tests.faults.recorder import Mark
from tests.faults.releases import DATA, OPTIONAL, App

_METRIC_LAG = 10
"""Seconds. A daemon takes about six to notice that it has lost a cluster."""


class Green(NamedTuple):
    """It is true if `objections` finds none at some moment from `since` to `until`."""

    source: str
    app: App
    since: Mark
    until: Mark
    objections: Callable


class Greens:
    def __init__(self, installation, witness):
        self._installation, self._witness, self._greens = installation, witness, []
        self._apps = {app.name: app for app in installation.apps}
        self._pushed, self._clock, self._status_heads, self._edits = {}, [], {}, []

    @property
    def tally(self):
        return Counter(green.source for green in self._greens)

    def marks(self):
        """Return the present for each app, for one request to each cluster."""
        by_context = {context: cluster.recorder.mark() for context, cluster in self._installation.clusters.items()}
        marks = {app: by_context[app.context] for app in self._installation.apps}
        self._clock.append((time.monotonic(), marks))
        return marks

    def note_push(self, app, commit, mark):
        self._pushed.setdefault((app, commit.id), mark)

    def note_edit(self, app, key, mark):
        """Someone is about to edit this object by hand."""
        self._edits.append((app, key, mark))

    def of_report(self, source, app, commit, since):
        """A command has said that the app is at this commit, with nothing held."""
        self._add(source, app, since, [commit], held=False, healthy=source != "plan")

    def of_status(self, report, since):
        for entry in report["apps"]:
            app = self._apps[entry["name"]]
            if entry["health"] == "healthy":
                self._greens.append(Green("status: healthy", app, since[app], self._witness.mark(app), _outage))
            if entry["state"] == "deployed":
                self._of_revision("status: deployed", app, entry["revision"])

    def of_log_line(self, line):
        entry = json.loads(line) if line.startswith("{") and line.endswith("}\n") else {}
        if entry.get("result") == "synced" and f"; on {entry['cluster']}" in entry["message"]:
            is_repair = ": Repaired at " in entry["message"]
            self._of_revision("log", self._apps[entry["app"]], entry["revision"], is_repair=is_repair)

    def of_metrics(self, text, log):
        """`log` is what that daemon had written before it was asked, which shows the commits that it knew."""
        now = self.marks()
        old = [marks for at, marks in list(self._clock) if at < time.monotonic() - _METRIC_LAG]
        lately = old[-1] if old else self._clock[0][1]
        for metric, name in re.findall(r'^reconciler_app_(deployed|healthy)\{app="(.*)"\} 1', text, re.M):
            app = self._apps[name]
            if metric == "healthy":
                self._greens.append(Green("metric: healthy", app, lately[app], now[app], _outage))
                continue
            heads = self._installation.repository_of(app).heads
            ids = [head.id for head in heads]
            known = [ids.index(one) for one in re.findall(rf'"app": "{name}", "revision": "(\w+)', log) if one in ids]
            commits = heads[max(known, default=0) :]
            since = min(self._pushed[app, one.id] for one in commits)
            self._add("metric: deployed", app, since, commits, until=now[app])

    def of_notification(self, message):
        self._witness.read("a notification", json.dumps(message))
        if message["type"] == "success":
            app = self._apps[message["title"].split()[0]]
            self._of_revision("notification", app, re.search(r"It runs (\w+)", message["message"])[1])

    def of_commit_status(self, revision, status):
        platform = self._installation.platform
        commit = platform.commits[revision]
        if (status["context"], status["state"]) == ("reconciler/sync", "success"):
            # A commit that was overtaken, or held until another approved it, gets that one's result.
            later = [head for head in platform.heads if commit in head.ancestry]
            for app in platform.apps:
                self._add("commit status", app, self._pushed[app, revision], later)
        elif (status["context"], status["state"]) == ("reconciler/plan", "success"):
            for app in platform.apps:
                span = self._pushed[app, revision], self._witness.mark(app)
                self._greens.append(Green("plan status", app, *span, partial(_against_merging, app, commit)))

    def of_status_commits(self):
        """Take in those that have been pushed since the last call."""
        for repository in self._installation.repositories:
            known = self._status_heads.get(repository)
            head = repository.git("for-each-ref", "--format=%(objectname)", "refs/heads/reconciler/status")
            if head in ("", known):
                continue
            self._status_heads[repository] = head
            raw = repository.git("log", "--raw", "--no-abbrev", f"{known}..{head}" if known else head)
            blobs = re.findall(r"^:\d+ \d+ \w+ (\w+) [AM]\t", raw, re.M)
            files = repository.git("cat-file", "--batch=%(objecttype)", given="\n".join(blobs).encode())
            self._witness.read("a status commit", raw + files)
            for text in re.findall(r"^blob\n(\{\n.*?^\})", files, re.M | re.S):
                for entry in json.loads(text)["apps"]:
                    if entry["result"] == "synced":
                        is_repair = any(change["drift"] for change in entry["changes"])
                        app = self._apps[entry["name"]]
                        self._of_revision("status commit", app, entry["revision"], is_repair=is_repair)

    def violations(self):
        moments = {app: self._witness.moments(app) for app in self._installation.apps}
        found = []
        for source, app, since, until, objections in list(self._greens):
            past = [moment for moment in moments[app] if moment.mark <= until]
            first = max(sum(moment.mark <= since for moment in past) - 1, 0)
            states = (state for moment in reversed(past[first:]) for state in self._states(app, since, moment, past))
            if all(objections(objects, past) for objects in states):
                why = objections(past[-1].objects, past)
                found.append((6, f"{app.name}: a green {source} at {until} was false: {why}"))
        return found

    def _states(self, app, since, moment, past):
        """Yield a moment's objects, and then what they would be if the span's hand edits had come after its end."""
        yield moment.objects
        unedited = {}
        for edited, key, mark in reversed(self._edits):
            if edited == app and since <= mark <= moment.mark:
                before = [one.objects for one in past if one.mark <= mark][-1]
                unedited |= {key: before[key]} if key in before else {}
        if unedited:
            yield moment.objects | unedited

    def _of_revision(self, source, app, revision, *, is_repair=False):
        """A repair neither prunes nor waits for health."""
        commit = self._installation.repository_of(app).named(revision)
        self._add(source, app, self._pushed[app, commit.id], [commit], healthy=not is_repair, pruned=not is_repair)

    def _add(self, source, app, since, commits, *, until=None, held=True, healthy=True, pruned=True):
        def against(commit, objects, past):
            release = commit.releases[app.folder]
            wrong = readings.unwritten(objects, release)
            if healthy and not wrong:
                wrong += readings.unready(objects, release)
                if app.folder == "chart" and not any(readings.has_migrated(one.objects, release) for one in past):
                    wrong.append("its hook has not succeeded")
            # What one app drops may have moved to another that cannot be read.
            may_have_moved = any(other.flaw == "syntax" for other in commit.releases.values())
            if pruned and not (may_have_moved or self._witness.state_was_lost):
                wrong += readings.unpruned(objects, release, held=held, in_use=True)
            return wrong

        def objections(objects, past):
            each = [(commit.id[:8], against(commit, objects, past)) for commit in commits]
            return each if all(wrong for _, wrong in each) else []

        self._greens.append(Green(source, app, since, until or self._witness.mark(app), objections))


def _outage(objects, _):
    """Health does not judge a Service's endpoints, so any ready pod will do, as in the middle of a hand-over."""
    labels = {pod["metadata"].get("labels", {}).get("app", "") for pod in readings.of_kind(objects, "Pod")}
    is_up = any(readings.ready_pods(objects, label) for label in labels if label.startswith("web"))
    return [] if is_up else ["no pod is ready"]


def _against_merging(app, commit, objects, _):
    release, base = commit.releases[app.folder], commit.parent.releases[app.folder]
    if release == base:
        return []
    approved = {one.name for one in commit.in_force if one.app == app.name}
    dropped = [name for name in DATA.get(app.folder, ()) if getattr(base, name) and not getattr(release, name)]
    held = [f"{name} is held" for name in dropped if (OPTIONAL[name], name) in objects and name not in approved]
    return held + (["it does not parse"] if release.flaw == "syntax" else [])
