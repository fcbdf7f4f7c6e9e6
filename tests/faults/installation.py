"""What an administrator sets up for one sequence: namespaces, accounts, repositories and a kubeconfig."""

import json
from functools import partial

import yaml

from reconciler.cluster.client import Query, path_of
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import CLAIMS, LEASES, NAMESPACES, PODS, REPLICA_SETS, SERVICES
from reconciler.cluster.state import Store
from reconciler.cluster.transport import ApiError
from reconciler.model.objects import Resource
from tests.faults.queues import QUEUES
from tests.faults.recorder import DEPLOYMENTS, SCALERS, STATEFUL_SETS, patiently
from tests.faults.releases import App
from tests.faults.repository import Repository
from tests.proxy import Proxy

_RBAC = "rbac.authorization.k8s.io"
_CLUSTER_BINDINGS = Resource(f"{_RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings", False)
_BINDINGS = Resource(f"{_RBAC}/v1", "RoleBinding", "rolebindings", True)
_ROLES = Resource(f"{_RBAC}/v1", "Role", "roles", True)
_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", True)
_JOBS = Resource("batch/v1", "Job", "jobs", True)
_EMPTIED = {"shop": (SCALERS, STATEFUL_SETS, CLAIMS), "chart": (_JOBS,), "queues": (QUEUES,), "team": ()}
TEAM_ACCOUNT = "deployer"
# Stands where ssh would, and runs git's command on this machine.
_TRANSPORT = """#!/bin/sh
cd "${0%/*}"
while [ -e hang ]; do sleep 0.1; broken=1; done
[ -e vanish ] || [ -n "$broken" ] && exit 255
ulimit -f unlimited
exec sh -c "$2"
"""


class Installation:
    """Its name is also that of its state's namespace."""

    def __init__(self, folder, clusters, parts, stack, on_request):
        """`on_request` is given the context and each request that the product makes, and returns its fault."""
        self.name, self.folder = folder.name, folder
        far = "west" if "two clusters" in parts else "east"
        self.apps = [App(f"{self.name}-shop", "shop", "east")]
        self.apps += [App(f"{self.name}-shop-west", "shop", "west")] if far == "west" else []
        places = {"chart": ("chart", "east"), "operator": ("queues", "east"), "team": ("team", far)}
        self.apps += [App(f"{self.name}-{part}", *place) for part, place in places.items() if part in parts]
        self.clusters = {app.context: clusters[app.context] for app in self.apps}
        self.proxies = {context: stack.enter_context(self._proxy(context)) for context in self.clusters}
        for context, proxy in self.proxies.items():
            proxy.fault = partial(on_request, context)
        for app in self.apps:
            self._make_room(app)
            stack.callback(self._empty, app)
        self.grant(True)
        self._make_repositories()
        # The current context is the far one, where most apps do not belong.
        self._write_kubeconfig(far)
        (transport := folder / "transport").write_text(_TRANSPORT)
        transport.chmod(0o700)
        self.environment = {"GIT_SSH": str(transport), "GIT_SSH_VARIANT": "simple"}
        self.environment |= {"KUBECONFIG": str(folder / "kubeconfig"), "RECONCILER_STATE_NAMESPACE": self.name}

    def cluster_of(self, app):
        return self.clusters[app.context]

    def repository_of(self, app):
        return next(repository for repository in self.repositories if app in repository.apps)

    def record(self, app):
        return patiently(lambda: Store(Reader(self.cluster_of(app).client), self.name, app.name).record)

    def grant(self, rights):
        subjects = [{"kind": "ServiceAccount", "name": "reconciler", "namespace": self.name}] if rights else []
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        for cluster in self.clusters.values():
            cluster.apply(_CLUSTER_BINDINGS, {"metadata": {"name": self.name}, "roleRef": role, "subjects": subjects})

    def shorten_leases(self, pid):
        """Make the Leases that a dead process still holds ask for one second."""
        for cluster in self.clusters.values():
            for lease in patiently(cluster.client.find, Query(LEASES, self.name)):
                if f" pid {pid} " in lease.body["spec"].get("holderIdentity", ""):
                    # With its version, so that a Lease which has just been taken over keeps its time.
                    patch = {"metadata": {"resourceVersion": lease.version}, "spec": {"leaseDurationSeconds": 1}}
                    patiently(unless_overtaken, cluster.client.patch, LEASES, lease.key, patch)

    def _proxy(self, context):
        cluster = self.clusters[context]
        cluster.apply(NAMESPACES, {"metadata": {"name": self.name}})
        cluster.apply(_ACCOUNTS, {"metadata": {"name": "reconciler", "namespace": self.name}})
        path = path_of(_ACCOUNTS, self.name, "reconciler", "token")
        token = json.loads(patiently(cluster.client.request, "POST", path, body={}))["status"]["token"]
        settings = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
        settings["users"][0]["user"] = {"token": token}
        (account := self.folder / f"account-{context}").write_text(json.dumps(settings))
        return Proxy(account, self.folder)

    def _make_room(self, app):
        cluster = self.cluster_of(app)
        cluster.recorder.follow(app.name)
        cluster.apply(NAMESPACES, {"metadata": {"name": app.name}})
        cluster.apply(_ACCOUNTS, {"metadata": {"name": "default", "namespace": app.name}})
        if app.folder != "team":
            return
        head = {"metadata": {"name": TEAM_ACCOUNT, "namespace": app.name}}
        written = ["configmaps", "secrets", "services", "deployments", "replicasets", "pods"]
        rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
        rules += [{"apiGroups": ["*"], "resources": written, "verbs": ["*"]}]
        role = {"apiGroup": _RBAC, "kind": "Role", "name": TEAM_ACCOUNT}
        cluster.apply(_ACCOUNTS, head)
        cluster.apply(_ROLES, head | {"rules": rules})
        cluster.apply(_BINDINGS, head | {"roleRef": role, "subjects": [{"kind": "ServiceAccount"} | head["metadata"]]})

    def _empty(self, app):
        """Stop what would keep the controllers busy. Deleting a namespace costs the server a hundred requests."""
        cluster, body = self.cluster_of(app), {"propagationPolicy": "Background"}
        for resource in (*_EMPTIED[app.folder], DEPLOYMENTS, REPLICA_SETS, PODS, SERVICES):
            patiently(cluster.client.request, "DELETE", path_of(resource, app.name), body=body)
        cluster.recorder.forget(app.name)

    def _make_repositories(self):
        shop, teams = self.apps[0].name, [app for app in self.apps if app.folder == "team"]
        self.repositories = [Repository(self.folder / "team", teams, shop, {})] if teams else []
        entries = []
        for app in self.apps:
            entry = {"name": app.name, "path": app.folder, "namespace": app.name, "context": app.context}
            if app.folder == "team":
                entry |= {"repository": self.repositories[0].url, "service_account": TEAM_ACCOUNT}
            elif app.context == "west":
                entry |= {"depends_on": [shop]}
            entries.append(entry)
        own, listing = [app for app in self.apps if app not in teams], json.dumps({"apps": entries})
        self.platform = Repository(self.folder / "platform", own, shop, {"reconciler.yaml": listing})
        self.repositories.insert(0, self.platform)

    def _write_kubeconfig(self, current):
        servers = {
            name: json.loads(proxy.kubeconfig.read_text())["clusters"][0] for name, proxy in self.proxies.items()
        }
        settings = {
            "current-context": current,
            "clusters": [server | {"name": name} for name, server in servers.items()],
            "users": [{"name": "user", "user": {"token": "added-by-the-proxy"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": "user"}} for name in servers],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(settings))


def unless_overtaken(write, *arguments, **options):
    """Make a write that is pointless once its object has gone or changed."""
    try:
        return write(*arguments, **options)
    except ApiError as error:
        if error.code not in (404, 409):
            raise
        return None
