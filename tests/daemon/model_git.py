"""A repository in memory, which answers the real approver and `is_blocked` as git and the renderers would."""

from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

from reconciler.api import approvals
from reconciler.model import approval
from reconciler.model.app import Binding, Rendered
from reconciler.model.errors import SourceError
from reconciler.model.objects import Key, Manifest
from reconciler.model.transitions import Origin

WEB, CONFIG = Key("apps", "Deployment", "shop", "web"), Key("", "ConfigMap", "shop", "settings")
CLAIM = Key("", "PersistentVolumeClaim", "shop", "data")
ORIGIN = Origin(Binding("remote", (), ".", "shop"), "remote", "")
_CLAIM = Manifest("v1", CLAIM.kind, CLAIM.namespace, CLAIM.name, "", 0, b"", "claim")


class Objects(NamedTuple):
    image: str
    """`broken` takes the old pods down. `missing` never starts, and leaves them as they are."""
    config: int = 0
    claim: bool = False

    @property
    def healthy(self):
        return self.image not in ("broken", "missing")


class Commit(NamedTuple):
    objects: dict[str, Objects]
    flaw: str | None
    """`held` and `invalid` stop base. `unreadable` is a broken reconciler.yaml."""
    header: approval.Commit
    line: tuple[str, ...]
    """Itself and its ancestors, newest first."""
    approval: str | None
    """The commit in which a person approved the claim's delete, if this is that one or a copy of it."""
    reverts: str | None


class Git:
    def __init__(self):
        self.commits, self.unfetchable, self._moments = {}, set(), 0

    def moment(self):
        """A time that is later than all before it, and sorts so."""
        self._moments += 1
        return f"{self._moments:06}"

    def commit(self, parent, objects, flaw=None, *, message="", approval_of=None, written=None, reverts=None):
        name, parents = f"{len(self.commits):08x}", self.commits[parent].line if parent else ()
        header = approval.Commit(name, parents[:1], "dev", written or self.moment(), message or f"Change {name}")
        approved = approval_of or (name if "Approve" in message else None)
        self.commits[name] = Commit(objects, flaw, header, (name, *parents), approved, reverts)
        return name

    def has(self, commit):
        return commit not in self.unfetchable

    def is_shallow(self):
        return False

    def contains(self, commit, ancestor):
        return ancestor in self.commits[commit].line

    def mentioning(self, words, until, *, since):
        line = self.commits[until].line
        if since is not None:
            known = self.commits[since].line if since and self.has(since) else line[1:]
            line = [name for name in line if name not in known]
        return [self.commits[name].header for name in line if self.commits[name].approval]

    def following(self, commit, until):
        line = self.commits[until].line
        return [self.commits[name].header for name in line[: line.index(commit)]] if commit in line else []


@cache
def rendered(objects):
    return Rendered((_CLAIM,) if objects.claim else (), str(objects))


class Checkout:
    """Stands for a `Revision`."""

    def __init__(self, git, commit):
        self.history, self.snapshot = git, SimpleNamespace(revision=commit)

    def at(self, commit):
        return Checkout(self.history, commit)

    def with_files_of(self, commit):
        if not self.history.has(commit):
            raise SourceError(f"{commit} is gone")
        return self.at(commit)

    def as_deployed(self, app, record, commit):
        return self.with_files_of(commit), app

    def as_then(self, app):
        return app

    def origin(self, app):
        return ORIGIN

    def rendered(self, app):
        return rendered(self.history.commits[self.snapshot.revision].objects[app.name])

    def why_unsigned(self, commit):
        return None


class Approver(approvals._Approver):
    """The real one, but for the plan of an earlier commit, which takes a cluster."""

    def __init__(self, git, app, commit, record, hold):
        checkout, self._hold = Checkout(git, commit), hold
        super().__init__(
            checkout, git, SimpleNamespace(revision=commit, app=app, rendered=checkout.rendered(app)), record
        )

    def _plan_at(self, commit):
        return {} if self._revision.at(commit).rendered(self._target.app).manifests else {CLAIM: self._hold}
