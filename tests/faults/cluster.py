"""A sandbox that many sequences share, with its operator and its recorder."""

from contextlib import ExitStack

from reconciler.cluster.client import Client
from reconciler.cluster.connect import Connection
from reconciler.cluster.resources import DEFINITIONS
from tests.faults.queues import GROUP, Operator
from tests.faults.recorder import Recorder, patiently
from tests.manifests import definition


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.sandbox)
            self.client = Client(Connection(self.sandbox.kubeconfig))
            stack.callback(self.client.connection.close)
            self.client.apply(DEFINITIONS, definition(GROUP, subresources={"status": {}}))
            patiently(self.client.request, "GET", f"/apis/{GROUP}/v1/queues")
            operator = stack.enter_context(Operator(self.client))
            self.recorder = stack.enter_context(Recorder(self.client, operator.notice))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def apply(self, resource, body, **options):
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        return patiently(self.client.apply, resource, head | body, **{"manager": "admin"} | options)

    def restart(self):
        with self.recorder.new_era():
            self.sandbox.restart_api_server()

    def back_up(self):
        self._snapshot = self.sandbox.back_up()

    def restore(self):
        with self.recorder.new_era():
            self.sandbox.restore(self._snapshot)
        self._snapshot.unlink()
