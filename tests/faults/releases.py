"""The apps of a sequence, what a commit asks of each, and the files that say so."""

import json
from typing import NamedTuple

from tests.faults.queues import GROUP
from tests.manifests import claim, config, custom, deployment, hpa, inside, job, secret, service, stateful_set

CANARY = "canary-password"
"""Every secret value in git starts with this."""
AUTOSCALED = 2
CLAIM, QUEUE = "PersistentVolumeClaim", "Queue"
OPTIONAL = {"c1": "ConfigMap", "c2": "ConfigMap", "p1": CLAIM, "p2": CLAIM, "q1": QUEUE, "q2": QUEUE}
DATA = {"shop": ("p1", "p2"), "queues": ("q1", "q2")}
"""For each folder, the optional objects whose delete needs an approval."""
MOUNTED = "c1"
FORBIDDEN = "beyond"
"""The name of an object that a team has no right to write."""
_FAILURES = {"chart": ("crash", "hook"), "queues": ("missing", "stall")}
_GENERATED = """apiVersion: v1
kind: Secret
metadata: {name: generated}
data:
  password: {{ randAlphaNum 24 | b64enc | quote }}
"""


class App(NamedTuple):
    name: str
    """Also its namespace."""
    folder: str
    """`shop`, `chart`, `queues` or `team`. It decides what the app is made of."""
    context: str

    @property
    def replicas(self):
        return AUTOSCALED if self.folder == "shop" else 1


class Release(NamedTuple):
    """What one commit holds in one folder."""

    folder: str
    setting: str = "0"
    tag: str = "0"
    """A word after the number makes it fail once it is deployed."""
    label: str = "web-0"
    database_label: str = "db-0"
    workload: str = "web"
    password: str = f"{CANARY}-0"
    flaw: str = ""
    """Any makes it invalid."""
    c1: bool = True
    c2: bool = True
    p1: bool = True
    p2: bool = True
    q1: bool = True
    q2: bool = True

    @property
    def fails(self):
        return "-" in self.tag

    @property
    def image(self):
        return f"web:{self.tag}"

    @property
    def hook_image(self):
        return f"migrate:{self.tag.replace('crash', 'ok').replace('hook', 'crash')}"

    @property
    def optional(self):
        return ("c1", "c2", *DATA.get(self.folder, ()))

    def listed(self):
        """Return the kind and name of each object, hooks aside."""
        generated = {("Secret", "generated")} if self.folder == "chart" else set()
        return {(one["kind"], one["metadata"]["name"]) for one in (*self._configs(), *self._others())} | generated

    def files(self, neighbour):
        """`neighbour` is the namespace of another app."""
        flawed = {
            "refused": secret("registry", **{".dockerconfigjson": self.password})
            | {"type": "kubernetes.io/dockerconfigjson"},
            "elsewhere": inside(neighbour, config(FORBIDDEN)),
            "no right": claim(FORBIDDEN),
        }
        texts = {
            "config.yaml": "kind: ConfigMap\napiVersion: [v1" if self.flaw == "syntax" else _text(self._configs()),
            "app.yaml": _text(self._others() + ([flawed[self.flaw]] if self.flaw in flawed else [])),
        }
        if self.folder != "chart":
            return {f"{self.folder}/{name}": text for name, text in texts.items()}
        hooks = [
            job("migrate", self.hook_image, {"helm.sh/hook": "pre-install,pre-upgrade"}),
            job("smoke", "smoke:1", {"helm.sh/hook": "post-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"}),
        ]
        texts |= {"generated.yaml": _GENERATED, "hooks.yaml": _text(hooks)}
        head = {"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}"}
        return head | {f"chart/templates/{name}": text for name, text in texts.items()}

    def edited(self, chance, number):
        """Return a next release that is valid and healthy."""
        odds = {"tag": 1 if self.fails else 0.5, "password": 0.6, "label": 0.2}
        odds |= {"shop": {"database_label": 0.2}, "team": {"workload": 0.4}}.get(self.folder, {})
        new = {"tag": str(number), "password": f"{CANARY}-{number}", "label": f"web-{number}"}
        new |= {"database_label": f"db-{number}", "workload": f"web-{number}"}
        edits = {name: new[name] for name, share in odds.items() if chance.random() < share}
        toggles = {name: not getattr(self, name) for name in self.optional if chance.random() < 0.25}
        return self._replace(setting=str(number), flaw="", **edits, **toggles)

    def mended(self, number):
        """Return a next release that is valid and healthy, and changes little else."""
        return self._replace(setting=str(number), tag=str(number) if self.fails else self.tag, flaw="")

    def failing(self, chance, number):
        word = chance.choice(_FAILURES.get(self.folder, ("crash", "missing")))
        return self.edited(chance, number)._replace(tag=f"{number}-{word}")

    def invalid(self, chance, number):
        flaws = ("syntax", "elsewhere", "no right", "no right") if self.folder == "team" else ("syntax", "refused")
        return self.edited(chance, number)._replace(flaw=chance.choice(flaws))

    def _configs(self):
        return [config(name, at=self.setting) for name in ("c0", "c1", "c2") if getattr(self, name, True)]

    def _others(self):
        select = {"app": self.label}
        needs = {"envFrom": [{"configMapRef": {"name": MOUNTED}}]} if self.c1 else None
        # Only a release that cannot succeed is given up quickly, so that a busy machine fails no other.
        deadline = {"progressDeadlineSeconds": 1} if self.tag.endswith(("crash", "missing")) else {}
        web = deployment(self.workload, self.image, 1, select=select, container=needs, **deadline)
        common = [web, service(select=select), secret(password=self.password)]
        data = [name for name in DATA.get(self.folder, ()) if getattr(self, name)]
        if self.folder == "shop":
            return [*common, hpa(), stateful_set(replicas=1, select={"app": self.database_label}), *map(claim, data)]
        if self.folder == "queues":
            return common + [custom(GROUP, name=name, version=self.tag) for name in ("q0", *data)]
        return common


def _text(manifests):
    return "\n---\n".join(json.dumps(manifest, indent=1) for manifest in manifests)
