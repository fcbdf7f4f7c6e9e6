"""What people do. Each is a generator: it prepares in calm, yields, and does the rest under the round's fault."""

from reconciler.cluster.client import path_of
from reconciler.cluster.resources import CONFIG_MAPS, PODS, SERVICES
from tests.faults import readings
from tests.faults.installation import unless_overtaken
from tests.faults.recorder import DEPLOYMENTS, patiently
from tests.faults.releases import DATA, Release


def _any_repository(run):
    return run.chance.choice(run.installation.repositories)


def _draft(run, repository, edit=Release.edited, parent=None):
    """Return a commit that gives one folder this edit, and perhaps others a good one."""
    parent, chance, number = parent or repository.head, run.chance, len(repository.commits)
    # The shop is in every sequence, so the other parts are drawn more often.
    chosen = chance.choice([folder for folder in parent.releases for _ in range(1 if folder == "shop" else 2)])
    releases = {
        folder: (edit if folder == chosen else Release.edited)(release, chance, number)
        for folder, release in parent.releases.items()
        if folder == chosen or chance.random() < 0.3
    }
    approves = [
        (app, name)
        for app in repository.apps
        for name in DATA.get(app.folder, ())
        if app.folder in releases and not getattr(releases[app.folder], name) and chance.random() < 0.4
    ]
    return repository.commit(*releases.values(), approves=approves, parent=parent)


def _with_a_past(run, repository):
    if not repository.head.parent:
        run.ship(repository, _draft(run, repository))
    return repository


def _ship_an_edit(run, app):
    repository = run.installation.repository_of(app)
    release = repository.head.releases[app.folder].edited(run.chance, len(repository.commits))
    run.ship(repository, repository.commit(release))


def pushing(edit):
    def push(run):
        yield
        # A broken guard of a team's shows only in the team's repository.
        repository = run.installation.repositories[-1] if run.script.guard else _any_repository(run)
        run.ship(repository, _draft(run, repository, edit))

    return push


def git_revert(run):
    repository = _with_a_past(run, _any_repository(run))
    yield
    run.ship(repository, repository.revert(run.chance.choice(repository.head.ancestry[:-1])))


def cherry_pick(run):
    """The commit may be on the branch already, have left it, or come from another."""
    repository = _any_repository(run)
    _draft(run, repository, parent=repository.head.ancestry[-1])
    yield
    picked = run.chance.choice([commit for commit in repository.commits.values() if commit.parent])
    run.ship(repository, repository.cherry_pick(picked))


def force_push(run):
    repository = _with_a_past(run, _any_repository(run))
    yield
    base = run.chance.choice(repository.head.ancestry[1:])
    run.ship(repository, base if run.chance.random() < 0.4 else _draft(run, repository, parent=base))


def old_approval(run):
    """An object is deleted with approval and made anew, and then the commit that approved it comes back."""
    platform = run.installation.platform
    app = run.chance.choice([app for app in platform.apps if app.folder in DATA])
    name = run.chance.choice(DATA[app.folder])
    release = platform.head.releases[app.folder].mended(len(platform.commits))
    run.ship(platform, approving := platform.commit(release._replace(**{name: False}), approves=[(app, name)]))
    run.ship(platform, again := platform.commit(release._replace(**{name: True})))
    yield
    ways = (lambda: platform.cherry_pick(approving), lambda: platform.revert(again), lambda: approving)
    run.ship(platform, run.chance.choice(ways)())


def stale_sync(run):
    platform = _with_a_past(run, run.installation.platform)
    stale = run.chance.choice([commit for commit in platform.heads if commit != platform.head] or platform.heads)
    clone = platform.clone(stale)
    for app in platform.apps:
        applied = platform.named(run.installation.record(app).applied)
        if applied is None or applied in stale.ancestry or run.may_lose_state:
            run.witness.allow(app, stale)
    yield
    run.writers.sync(clone, dict.fromkeys(platform.apps, stale))


def rollback(run):
    app = run.chance.choice(run.installation.apps)
    repository = run.installation.repository_of(app)
    _ship_an_edit(run, app)
    good = [deploy.revision for deploy in run.installation.record(app).history if deploy.good]
    revision = run.dice.choice(good[1:] or [repository.heads[0].id])
    run.witness.allow(app, commit := repository.named(revision))
    yield
    run.writers.roll_back(app, commit)


def suspension(run):
    app = run.chance.choice(run.installation.apps)
    run.writers.set_suspended(app, True)
    _ship_an_edit(run, app)
    yield
    run.writers.set_suspended(app, False)
    run.writers.deliver([app])


def pull_request(run):
    """It is merged whatever its status says, as an administrator may."""
    platform = run.installation.platform
    yield
    commit = _draft(run, platform, run.chance.choice([Release.edited, Release.edited, Release.invalid]))
    for app in platform.apps:
        run.greens.note_push(app, commit, run.witness.mark(app))
    number = run.forge.propose(platform, commit)
    run.writers.plan_pull(number, commit)
    merged = platform.merge(commit)
    run.forge.merges[merged.id] = number
    run.ship(platform, merged)


def hand_edit(run):
    app = run.chance.choice(run.installation.apps)
    release = run.installation.repository_of(app).head.releases[app.folder]
    container = {"name": "main", "image": run.chance.choice(["web:hand", "web:hand-crash"])}
    edits = [
        (CONFIG_MAPS, "c0", {"data": {"at": "by hand"}}),
        (CONFIG_MAPS, "c0", None),
        (SERVICES, "web", {"spec": {"selector": {"app": "nothing"}}}),
        (SERVICES, "web", None),
        (DEPLOYMENTS, release.workload, {"spec": {"template": {"spec": {"containers": [container]}}}}),
    ]
    resource, name, patch = run.chance.choice(edits)
    yield
    since = run.witness.mark(app)
    run.greens.note_edit(app, (resource.kind, name), since)
    _by_hand(run, app, resource, name, patch)
    run.witness.excuse(app, since)
    run.writers.repair(app)


def crash(run):
    """An app's pods crash with no change to its workload, and later come back."""
    app = run.chance.choice(run.installation.apps)
    yield
    since, objects = run.witness.mark(app), run.witness.present(app)
    pods = [pod for pod in readings.of_kind(objects, "Pod") if pod["spec"]["containers"][0]["image"].startswith("web")]

    def set_images(suffix):
        for pod in pods:
            container = {"name": "main", "image": pod["spec"]["containers"][0]["image"] + suffix}
            _by_hand(run, app, PODS, pod["metadata"]["name"], {"spec": {"containers": [container]}})

    set_images("-crash")
    run.writers.wait_for(lambda: not readings.serving(run.witness.present(app)), 10)
    run.writers.notice_outage(app)
    set_images("")
    run.writers.wait_for(lambda: readings.serving(run.witness.present(app)) >= readings.serving(objects), 10)
    run.witness.excuse(app, since)


def _by_hand(run, app, resource, name, patch):
    """Patch an object as kubectl does, or with no patch delete it."""
    client, path = run.installation.cluster_of(app).client, path_of(resource, app.name, name)
    if patch is None:
        patiently(unless_overtaken, client.request, "DELETE", path)
        return
    headers = {"Content-Type": "application/strategic-merge-patch+json"}
    patiently(unless_overtaken, client.request, "PATCH", path, {"fieldManager": "kubectl-patch"}, patch, headers)


ACTIONS = {
    "commit": (pushing(Release.edited), 4),
    "bad release": (pushing(Release.failing), 3),
    "invalid commit": (pushing(Release.invalid), 2),
    "git revert": (git_revert, 1.5),
    "cherry-pick": (cherry_pick, 1.5),
    "force-push": (force_push, 1.5),
    "old approval": (old_approval, 1),
    "stale sync": (stale_sync, 1.5),
    "rollback": (rollback, 1.5),
    "suspend and resume": (suspension, 1),
    "pull request": (pull_request, 8),
    "hand edit": (hand_edit, 2),
    "crash": (crash, 0.7),
}
"""Each with its weight in the draw."""
