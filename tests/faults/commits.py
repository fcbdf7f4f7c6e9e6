"""Random histories of one small app."""

from dataclasses import dataclass, field, replace

from tests.manifests import claim, config, deployment, hpa, secret, service, stateful_set

CANARY = "canary-password"
"""Every secret value starts with this."""
AUTOSCALED = 3
OPTIONAL = {"ConfigMap": ("c1", "c2", "c3"), "PersistentVolumeClaim": ("p1", "p2")}


@dataclass(frozen=True)
class Commit:
    number: int = 0
    image: str = "web:0"
    label: str = "web-0"
    database_label: str = "db-0"
    password: str = f"{CANARY}-0"
    objects: frozenset = field(default_factory=lambda: frozenset((k, n) for k in OPTIONAL for n in OPTIONAL[k]))
    approves: str = ""
    flaw: str = ""
    """`syntax` and `refused` make it invalid."""

    def files(self):
        select = {"app": self.label}
        configs = [config(name, at=str(self.number)) for kind, name in sorted(self.objects) if kind == "ConfigMap"]
        claims = [claim(name) for kind, name in sorted(self.objects) if kind != "ConfigMap"]
        refused = secret("registry", **{".dockerconfigjson": self.password}) | {
            "type": "kubernetes.io/dockerconfigjson"
        }
        return {
            "web.yaml": [deployment(image=self.image, replicas=1, select=select), service(select=select), hpa()],
            "db.yaml": [stateful_set(replicas=1, select={"app": self.database_label}), *claims],
            "secret.yaml": [secret(password=self.password), *[refused] * (self.flaw == "refused")],
            "config.yaml": "kind: ConfigMap\napiVersion: [v1" if self.flaw == "syntax" else configs,
        }

    def message(self, site):
        trailer = f"Reconciler-Approve: {site.name} delete PersistentVolumeClaim/{site.namespace}/{self.approves}"
        return f"Commit {self.number}\n\n{trailer if self.approves else ''}"

    def next(self, chance, valid=False):
        number = self.number + 1
        toggled = {(kind, name) for kind in OPTIONAL for name in OPTIONAL[kind] if chance.random() < 0.3}
        dropped = sorted(name for kind, name in toggled & self.objects if kind != "ConfigMap")
        edits = {"image": f"web:{number}", "password": f"{CANARY}-{number}"}
        rare = {"label": f"web-{number}", "database_label": f"db-{number}"}
        return replace(
            self,
            number=number,
            objects=self.objects ^ toggled,
            approves=dropped[0] if dropped and chance.random() < 0.4 else "",
            flaw="" if valid else chance.choice(["", "", "", "", "", "syntax", "refused"]),
            **{name: value for name, value in edits.items() if chance.random() < 0.6},
            **{name: value for name, value in rare.items() if chance.random() < 0.2},
        )
