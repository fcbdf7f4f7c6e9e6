"""The daemon's parts, wired together: who is woken by what."""

import logging
import signal
import threading
import time
from functools import partial
from typing import TYPE_CHECKING

from reconciler.api.clusters import Clusters
from reconciler.api.project import Project
from reconciler.api.sources import Sources
from reconciler.cluster import state
from reconciler.cluster.client import concurrently
from reconciler.cluster.resources import DEFINITIONS, SECRETS
from reconciler.cluster.watch import Seen
from reconciler.daemon import on_record
from reconciler.daemon.app import drift
from reconciler.daemon.app.worker import Worker
from reconciler.daemon.feed import Feed, Wiring
from reconciler.daemon.feeds import Feeds
from reconciler.daemon.flags import Flags
from reconciler.daemon.head import Head
from reconciler.daemon.http import access, server
from reconciler.daemon.http.routes import Routes
from reconciler.daemon.loop import Loop
from reconciler.daemon.monitors import Monitors
from reconciler.daemon.parts import Parts
from reconciler.daemon.pool import Pool
from reconciler.daemon.publish import sinks
from reconciler.daemon.publish.latest import Latest
from reconciler.daemon.publish.metrics import Metrics
from reconciler.daemon.schedule import Schedule
from reconciler.daemon.sharding import Sharding, nudge_in
from reconciler.model.app import App
from reconciler.model.app_state import is_deployed
from reconciler.model.errors import UsageError
from reconciler.model.events import Concluded, Event, HandedOn, Looked, Repaired, Sink, StateChanged, app_of
from reconciler.model.objects import canonical, digest
from reconciler.model.record import Record
from reconciler.source.config.policies import built_in_policy
from reconciler.source.git.repository import Repository
from reconciler.source.git.url import normalised
from reconciler.source.hosts import all_hosts

if TYPE_CHECKING:
    from reconciler.api.pulls.forge_set import ForgeSet

log = logging.getLogger(__name__)

_FULL_CHECK_EVERY = 6 * 3600
_READ_AGAIN_EVERY = 600
_STOP_WITHIN = 10
_ON_RECORD_EVERY = 3


class Daemon:
    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._workers: dict[str, Worker] = {}
        self._shardings: dict[str, Sharding] = {}
        self._placing = threading.RLock()
        """Held while workers and shardings are replaced, which any source's poller may do."""
        self._fatal: UsageError | None = None
        self._stopping = threading.Event()
        self._schedule, self._metrics = Schedule(), Metrics()
        self._clusters = clusters = Clusters(flags.kubeconfig, flags.state_namespace, self._seen)
        project, forges = _open(flags, clusters)
        self._group = digest(canonical([normalised(project.repository.display), flags.selection, flags.plan_only]))[:10]
        latest = Latest(clusters, self._emit, self._reachable)
        self._parts = Parts(
            clusters, latest, self._emit, flags.timeout, flags.soak, Pool(), self._head_of, self._is_unread
        )
        status_commits = flags.status_commits and not flags.plan_only
        wiring = Wiring(
            self._parts, self._group, status_commits, flags.plan_only, self._moved, self._give_up, Pool(), Pool()
        )
        self._feeds = Feeds(project, forges, wiring)
        self._sinks: list[Sink] = [self._metrics, sinks.to_log, partial(sinks.to_cluster, clusters)]
        self._monitors = Monitors(self._parts, self._is_ours, self._why_down)
        self._unserved: set[str] = set()
        self._until_read = Loop("apps on record", self._watch_those_on_record)
        self._sinks += [self._to_feeds, self._wake_workers, self._monitors]

    def run(self) -> None:
        """Serve until `stop` is called."""
        flags = self._flags
        if flags.listen:
            routes = Routes(flags.webhook_secret, self._on_webhook, self._alive, self._ready, self._metrics_text)
            server.listen("the webhook, health and metrics", flags.listen, routes.answer)
        if flags.ui:
            from reconciler.daemon.http.page.site import Site

            site = Site(self._feeds, self._monitors, self.troubles)
            self._sinks.append(site.details)
            server.listen("the status page", flags.ui.address, partial(access.guarded, flags.ui, site.answer))
        self._schedule.every(flags.interval, self._poll)
        self._schedule.every(_FULL_CHECK_EVERY, self._check_fully)
        self._schedule.every(_READ_AGAIN_EVERY, self._feeds.read_included_again)
        self._schedule.start()
        for loop in (*self._feeds.platform.loops, self._until_read):
            loop.start()
        # A signal may reach any thread, and its handler runs only once this one wakes.
        while not self._stopping.wait(1):
            pass
        self._shut_down()
        if self._fatal:
            raise self._fatal

    def stop(self) -> None:
        self._stopping.set()

    def troubles(self) -> dict[str, str]:
        """Return why each failing part is failing."""
        return {part: error for part, error in self._errors().items() if error}

    def _errors(self) -> dict[str, str]:
        errors = {loop.name: loop.error for loop in self._cluster_loops()} | self._monitors.troubles()
        for feed in self._feeds:
            errors |= feed.troubles()
        return errors

    def _emit(self, event: Event) -> None:
        for sink in self._sinks:
            sink(event)

    def _to_feeds(self, event: Event) -> None:
        platform, app = self._feeds.platform, self._feeds.apps.get(app_of(event))
        if isinstance(event, Concluded | Repaired):
            app = event.app
        if feed := self._feeds.of(app) if app else None:
            feed(event)
        if feed is not platform and platform.reporter:
            platform.reporter(event)

    def _cluster_loops(self) -> list[Loop]:
        return [*(worker.loop for worker in self._workers.values()), *(one.loop for one in self._shardings.values())]

    def _shut_down(self) -> None:
        log.info("Stopping")
        deadline = time.monotonic() + _STOP_WITHIN
        self._schedule.stop()
        with self._placing:
            pushers = [pusher for feed in self._feeds for pusher in feed.pushers]
            others = {loop for feed in self._feeds for loop in feed.loops} - {pusher.loop for pusher in pushers}
            others.update([*self._monitors.loops, self._until_read])
            loops = [*self._cluster_loops(), *others]
        for loop in loops:
            loop.stop()
        # A remote that does not answer must not keep the next process from the apps.
        for loop in self._cluster_loops():
            loop.join(deadline)
        concurrently(Sharding.leave, self._shardings.values())
        while any(pusher.busy for pusher in pushers) and time.monotonic() < deadline:
            time.sleep(0.05)
        for loop in others:
            loop.join(deadline)
        self._clusters.close()

    def _give_up(self, error: UsageError) -> None:
        self._fatal = error
        self._feeds.platform.poller.loop.stop()
        self.stop()

    def _poll(self, repository: str = "", *, urgent: bool = False) -> None:
        """Look at the repository of this name on its forge or, if we know none by it, at every source."""
        named = [feed for feed in self._feeds if feed.is_called(repository)] if repository else []
        for feed in named or self._feeds:
            feed.poll(urgent=urgent)

    def _on_webhook(self, repository: str) -> None:
        self._poll(repository, urgent=True)
        for sharding in self._shardings.values():
            sharding.nudge(repository)

    def _moved(self, feed: Feed, head: Head) -> None:
        """Wake the apps of a source's new head, and those that wait for them."""
        if feed.note_commit(head.commit):
            where = " at ".join(filter(None, feed.project.own))
            log.info(
                "The newest commit%s is %s", where and f" of {where}", head.commit[:8], extra={"revision": head.commit}
            )
        with self._placing:
            if self._stopping.is_set():
                return
            if feed is self._feeds.platform:
                self._follow(head)
            if feed.reporter:
                listed = self._feeds.apps if feed is self._feeds.platform else head.apps
                feed.reporter.place({app.context: self._sharding(app.context) for app in listed.values()})
                feed.reporter.look()
        waiting = (other for name in head.apps for other in self._feeds.dependents.get(name, ()))
        for name in dict.fromkeys([*head.apps, *waiting]):
            if worker := self._workers.get(name):
                worker.loop.wake(urgent=name in head.apps)
        for name in head.apps:
            self._monitors(StateChanged(name))
        if feed is self._feeds.platform:
            self._feeds.read_again(head)

    def _follow(self, head: Head) -> None:
        """Give each app that the platform now lists a worker. Every replica must share out the same ones."""
        self._feeds.follow(head)
        apps, workers = self._feeds.apps, {}
        for name, worker in self._workers.items():
            app = apps.get(name)
            if app and (app.context, app.source) == (worker.app.context, worker.app.source):
                workers[name] = worker
            else:
                self._retire(worker, is_listed=app is not None and app.context == worker.app.context)
        for app in apps.values():
            sharding, feed = self._sharding(app.context), self._feeds.of(app)
            if feed and app.name not in workers and not self._flags.plan_only:
                workers[app.name] = worker = Worker(app, self._parts, feed.poller)
                sharding.add(worker.assignment)
                worker.loop.start()
        self._workers = workers
        self._schedule.follow(apps, self._scheduled)
        self._monitors.follow(apps, self._feeds.policy)
        self._unserved = set()

    def _watch_those_on_record(self) -> float | None:
        """Keep health and notifications going in a daemon that has started while its repository cannot be read."""
        platform = self._feeds.platform
        if platform.poller.head is None and platform.poller.loop.error and not self._flags.plan_only:
            apps, reader = on_record.apps_of(platform.project), self._clusters.reader(self._flags.selection.context)
            unserved = {name for name in apps if not on_record.is_served(reader, self._flags.state_namespace, name)}
            with self._placing:
                if platform.poller.head is None:
                    self._monitors.follow(apps, built_in_policy())
                    self._unserved = unserved
            for name in unserved:
                self._monitors(Looked(Record(name), None, ""))
        return None if platform.poller.head else _ON_RECORD_EVERY

    def _retire(self, worker: Worker, *, is_listed: bool) -> None:
        name = worker.app.name
        if not is_listed:
            log.warning("%s: no longer listed for this cluster; its objects are left running", name)
        worker.loop.stop()
        worker.assignment.retired = True
        self._parts.latest.hand_on(name)
        self._emit(HandedOn(name))

    def _sharding(self, context: str) -> Sharding:
        if context not in self._shardings:
            group = digest(f"{self._group} {context}".encode())[:10]
            sharding = Sharding(self._clusters, context, group, self._wake_all)
            self._shardings = self._shardings | {context: sharding}
            sharding.loop.start()
        return self._shardings[context]

    def _head_of(self, app: App) -> Head | None:
        return self._feeds.head_of(app)

    def _is_unread(self, app: App) -> bool:
        feed = self._feeds.of(app)
        return feed is not None and feed.poller.head is None and bool(feed.poller.loop.error)

    def _is_ours(self, name: str) -> bool:
        worker = self._workers.get(name)
        return worker.assignment.held if worker else name in self._unserved

    def _why_down(self, context: str) -> str | None:
        return self._shardings[context].why_down if context in self._shardings else None

    def _reachable(self, app: App) -> bool:
        return app.context in self._shardings and self._shardings[app.context].present

    def _scheduled(self, name: str) -> None:
        if (worker := self._workers.get(name)) and (feed := self._feeds.of(worker.app)):
            feed.poller.after_fetch(worker.its_time)

    def _check_fully(self) -> None:
        for worker in self._workers.values():
            if not self._stopping.is_set():
                worker.check_fully()

    def _seen(self, seen: Seen) -> None:
        """Wake whoever a live change concerns. It runs on the thread of a watch."""
        live, key = seen.live, seen.live.key
        if (repository := nudge_in(seen)) is not None:
            self._poll(repository, urgent=True)
        elif key.group_kind == SECRETS.group_kind and key.namespace == self._flags.state_namespace and not live.app:
            self._emit(StateChanged(state.app_of(key)))
        workers = self._workers
        names = set(workers) if key.group_kind == DEFINITIONS.group_kind else {live.app, (seen.before or live).app}
        for name in {live.app, (seen.before or live).app}:
            if monitor := self._monitors.of(name):
                monitor.object_changed(name)
        concerned = [workers[name] for name in names if name in workers]
        if concerned and drift.matters(seen):
            for worker in concerned:
                worker.changed(key)
                if (feed := self._feeds.of(worker.app)) and feed.reporter:
                    feed.reporter.plans.cluster_changed(worker.app.name)

    def _wake_workers(self, event: Event) -> None:
        if isinstance(event, StateChanged):
            for name in (event.name, *self._feeds.dependents.get(event.name, ())):
                if worker := self._workers.get(name):
                    worker.loop.wake(urgent=worker.assignment.declined)

    def _wake_all(self) -> None:
        for worker in self._workers.values():
            worker.loop.wake()

    def _alive(self) -> bool:
        return self._schedule.running

    def _ready(self) -> bool:
        reached = [sharding.present for sharding in self._shardings.values()]
        is_read = self._feeds.platform.poller.head is not None
        return is_read and (any(reached) or not reached) and not self._stopping.is_set()

    def _metrics_text(self) -> bytes:
        known = [(one.app, one.standing) for one in self._monitors.known() if one.standing]
        healthy = {one.name: one.is_well for _, one in known if one.record.applied or one.unreachable}
        at_newest = {
            app.name
            for app, one in known
            if (head := self._parts.head_of(app)) and is_deployed(one.record, one.status, head.commit)
        }
        return self._metrics.text({part: bool(error) for part, error in self._errors().items()}, healthy, at_newest)


def _open(flags: Flags, clusters: Clusters) -> tuple[Project, "ForgeSet | None"]:
    forges, selection, hosts = None, flags.selection, all_hosts()
    if flags.forge or any(host.forge for host in hosts):
        from reconciler.api.pulls import forge_set

        forges = forge_set.ForgeSet(forge_set.connect(*flags.forge) if flags.forge else None)
    if flags.plan_only and forges is None:
        raise UsageError("--plan-only comments on pull requests, so it needs their forge. Name it with --forge.")
    repository = forges.repository(flags.repo) if forges else Repository(flags.repo)
    if not repository.is_remote:
        # Checking out another branch there must not deploy it.
        selection = selection._replace(ref=selection.ref or repository.branch())
    project = Project(repository, clusters=clusters, **selection._asdict())
    if forges:
        project.sources = Sources(repository, forges.open)
    return project, forges


def serve(flags: Flags) -> None:
    daemon = Daemon(flags)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    daemon.run()
