"""A pull request's plan says the same in two worlds that differ only in their secrets, and what it says is true."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from reconciler.api.pulls.merge_plan import MergePlan
from reconciler.report.json import to_json
from tests.harness import Site, eventually, only, said
from tests.manifests import config, custom, deployment, env, job, namespace_named, secret, service

GUESS = "hunter-two"
SECRETS = (
    {"password": GUESS, "pin": 7, "extras": True, "memory": "256Mi"},
    {"password": "swordfish", "pin": 1234, "extras": False, "memory": "768Mi"},
)


@pytest.fixture
def encrypt(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key := tmp_path / "key"))
    public = subprocess.run(["age-keygen", "-o", key], capture_output=True, text=True).stderr.split()[-1]

    def run(value, *options, form="yaml"):
        command = ["sops", "encrypt", "--age", public, "--filename-override", f"plain.{form}", *options]
        text = value if isinstance(value, str) else yaml.safe_dump(value)
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout

    return run


@pytest.fixture
def worlds(site, tmp_path, kubectl):
    name = site.namespace.replace("test-", "twin-")
    site.by_hand("create", namespace_named(name))
    with closing(Site(tmp_path / "twin", site.kubeconfig, name, kubectl)) as twin:
        eventually(lambda: twin.find("serviceaccount"))
        yield site, twin
        twin.kubectl("delete", "deployments,jobs", "--all", "--wait=false")


def in_each(worlds, work):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, worlds, SECRETS))


def review(worlds, files):
    """Return the first world's plan of a pull request, having checked that the other's reports are the same."""

    def plan(site, secrets):
        base = site.git("rev-parse", "HEAD")
        head = site.commit(files=files(site, secrets) if callable(files) else files)
        with site.project(app=None if (site.folder / "reconciler.yaml").exists() else site.name) as project:
            snapshot = project.repository.snapshot
            summary = MergePlan(project, snapshot(base), snapshot(head)).summary("0" * 40, [], lambda _: False)
        site.git("reset", "-q", "--hard", base)
        reports = [summary.state, summary.description, summary.markdown("main"), to_json(summary.all_outcomes, True)]
        text = "\n".join(reports).replace(site.namespace, "here")
        return summary.outcomes[-1], text

    (outcome, text), (_, other) = in_each(worlds, plan)
    assert text == other
    return outcome


def effects(outcome):
    assert not outcome.errors, said(outcome.errors)
    marks = {False: "", True: " (unverified)"}
    return {f"{one.key.kind}/{one.key.name}": one.effect + marks[one.unverified] for one in outcome.changes}


DATABASE = """\
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ .Values.password | b64enc }}{{ end }}
  url: {{ printf "postgres://app:%s@%s/db" (randAlpha 12) .Values.host | b64enc }}
"""
KEPT_PASSWORD = """\
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 12 | b64enc }}{{ end }}
"""
WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web, tenant: {{ .Values.password }}}
      annotations: {checksum/secret: {{ .Values.password | sha256sum }}}
    spec:
      terminationGracePeriodSeconds: {{ .Values.pin }}
      imagePullSecrets: [{name: {{ .Values.password }}}]
      containers:
        - name: main
          resources: {limits: {memory: {{ .Values.memory }}}, requests: {memory: 1Mi}}
          image: {{ .Values.image }}
          env:
            - {name: PASSWORD, value: {{ .Values.password }}}
            {{- if .Values.extras }}
            - {name: EXTRAS, value: "on"}
            {{- end }}
            - {name: LEVEL, value: info}
"""
SERVICE = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: a, port: {{ .Values.pin }}}]}}"
EXTRAS = "{{ if .Values.extras }}{apiVersion: v1, kind: ConfigMap, metadata: {name: extras}}{{ end }}"
PROBES = """\
{{- $db := lookup "v1" "Secret" .Release.Namespace "db" }}
{{- $web := lookup "apps/v1" "Deployment" .Release.Namespace "web" }}
{{- $env := (index (index $web.spec.template.spec.containers 0).env 0).value }}
{{- range $index, $value := list .Values.password (b64dec $db.data.password) $env (toString .Values.pin) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "probe-{{ $index }}-{{ hasPrefix "hunter" $value }}-{{ len $value }}-{{ $value }}"}
data: { {{ range until (len $value) }}k{{ . }}: v, {{ end }} }
{{- end }}
"""


def values(**changed):
    return {"chart/values.yaml": json.dumps({"image": "web:1", "replicas": 2, "host": "one"} | changed)}


def deploy_chart(worlds, encrypt, templates):
    def deploy(site, secrets):
        apps = {"apps": [{"name": site.name, "path": "chart", "helm": {"values": ["secret.yaml"]}}]}
        files = {"reconciler.yaml": json.dumps(apps), "chart/secret.yaml": encrypt(secrets), **values()}
        files["chart/Chart.yaml"] = "{apiVersion: v2, name: c, version: 1.0.0}"
        site.deploy(files=files | {f"chart/templates/{name}.yaml": text for name, text in templates.items()})

    in_each(worlds, deploy)


def test_a_charts_plan_is_true_and_tells_nothing_of_its_secrets(worlds, encrypt):
    deploy_chart(worlds, encrypt, {"db": DATABASE, "web": WEB, "extras": EXTRAS, "service": SERVICE})

    edit = review(worlds, values(image="web:2", host="two"))
    assert (effects(edit), edit.warnings) == ({"Deployment/web": "rolls 2 pods", "Secret/db": "updated"}, ())
    diffs = {field.path.rpartition(".")[2]: field.new for change in edit.changes for field in change.diff}
    assert diffs == {"image": "web:2", "url": "(hidden)"}

    guesses = WEB.replace("{{ .Values.password }}", GUESS).replace(".Values.password", f'"{GUESS}"')
    guesses = guesses.replace("{{ .Values.pin }}", "7")
    guessed = review(worlds, {"chart/templates/web.yaml": guesses, "chart/templates/probes.yaml": PROBES})
    assert effects(guessed)["Deployment/web"] == "rolls 2 pods (unverified)"

    beside = {
        "chart/templates/web.yaml": WEB.replace("1Mi", "512Mi").replace("imagePullSecrets:", "#"),
        "chart/templates/service.yaml": SERVICE.replace("]", ", {name: b, port: 7}]"),
    }
    compared = review(worlds, beside)
    assert effects(compared) == {"Deployment/web": "rolls 2 pods (unverified)", "Service/web": "updated (unverified)"}
    assert "512Mi" in [field.new for change in compared.changes for field in change.diff]

    unselected = review(worlds, {"chart/templates/web.yaml": WEB.replace("{app: web, ", "{app: www, ")})
    assert "does not match template labels" in said(unselected.errors)

    invalid = review(worlds, values(replicas=-1) | {"chart/templates/web.yaml": WEB.replace("main", f"{GUESS}!")})
    assert "spec.replicas" in said(invalid.errors)


def test_contents_and_call_outs_confirm_no_guess(worlds, encrypt):
    def ingress(name, *hosts):
        return json.dumps(custom("networking.k8s.io", "Ingress", name, rules=[{"host": host} for host in hosts]))

    deploy_chart(worlds, encrypt, {"own": ingress("own", "{{ .Values.password }}")})
    in_each(worlds, lambda site, secrets: site.by_hand("create", json.loads(ingress("theirs", secrets["password"]))))
    templates = {"own": ingress("own", GUESS), "theirs": ingress("theirs", GUESS), "web": WEB}
    guessed = review(worlds, {f"chart/templates/{name}.yaml": text for name, text in templates.items()})
    assert {one.key.name for one in guessed.changes if one.call_outs} >= {"theirs"}
    assert b"terminationGracePeriodSeconds" in only(guessed, "Deployment").contents.public


def test_generated_secrets_and_encrypted_manifests_cannot_be_guessed_or_copied(worlds, encrypt):
    reader = deployment(replicas=1, container={"envFrom": [{"secretRef": {"name": "made"}}]})
    copy = {
        "source": {"name": "whole", "fieldPath": "stringData.password"},
        "targets": [{"select": {"name": "settings"}, "fieldPaths": ["data.k"]}],
    }

    def kustomization(**more):
        resources = ["whole.yaml", "frozen.yaml", "app.yaml"]
        listed = {"resources": resources, "secretGenerator": [{"name": "made", "envs": ["made.env"]}]}
        return {"kustomization.yaml": json.dumps(listed | more)}

    def frozen(password):
        return secret("frozen", password=password) | {"immutable": True}

    def deploy(site, secrets):
        password = secrets["password"]
        files = {
            "whole.yaml": encrypt(secret("whole", password=password)),
            "frozen.yaml": encrypt(frozen(password), "--encrypted-regex=^stringData$"),
            "made.env": encrypt(f"PASSWORD={password}\n", form="env"),
        }
        site.deploy(reader, config(), files=files | kustomization())
        site.by_hand("create", secret("theirs", password=password))

    in_each(worlds, deploy)
    assert effects(review(worlds, kustomization(replacements=[copy]))) == {"ConfigMap/settings": "updated"}
    guesses = {
        "whole.yaml": [secret("whole", password=GUESS), secret("theirs", password=GUESS)],
        "frozen.yaml": [frozen(GUESS)],
        "made.env": f"PASSWORD={GUESS}\n",
    }
    guessed = review(worlds, guesses)
    assert effects(guessed) == {
        "Secret/frozen": "recreated",
        "Secret/whole": "updated",
        "Secret/theirs": "adopt",
        "Secret/made-(hidden)": "deleted",
        "Deployment/web": "rolls 1 pod",
    }


def test_an_app_with_no_secrets_cannot_guess_those_of_another_by_taking_its_objects(worlds, encrypt):
    def deploy(site, secrets):
        apps = {"apps": [{"name": site.name, "path": "a"}, {"name": f"{site.name}-b", "path": "b"}]}
        web = deployment(replicas=1, container=env(PASSWORD=secrets["password"]))
        files = {
            "a/web.yaml": encrypt(web, "--encrypted-regex=^value$"),
            "a/c.yaml": [config()],
            "b/c.yaml": [config("b")],
        }
        site.deploy(files={"reconciler.yaml": json.dumps(apps), **files})

    in_each(worlds, deploy)
    moved = {"a/web.yaml": None, "b/web.yaml": [deployment(replicas=1, container=env(PASSWORD=GUESS))]}
    assert effects(review(worlds, moved))["Deployment/web"] == "may change (unverified)"


def test_the_comment_lists_the_hooks_that_will_run_and_the_pods_that_roll_at_each_upgrade(hosted, site):
    def hook(name, event):
        return job(name, annotations={"helm.sh/hook": event})

    web = deployment(replicas=1)
    web["spec"]["template"]["metadata"]["annotations"] = {"rollme": "{{ randAlphaNum 8 }}"}

    def annotated(name, value):
        workload = deployment(name, replicas=1)
        workload["spec"]["template"]["metadata"]["annotations"] = {"from": "VALUE"}
        return json.dumps(workload).replace("VALUE", value)

    def verdicts(comment):
        rows = (line.split("|") for line in comment.splitlines() if line.startswith("|") and "Deployment/" in line)
        return {row[3].strip(" `").rpartition("/")[2]: row[4].strip() for row in rows}

    site.by_hand("create", config("theirs"))
    files = {
        "Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
        "templates/db.yaml": KEPT_PASSWORD,
        "templates/summed.yaml": annotated("summed", '{{ include "c/templates/db.yaml" . | sha256sum }}'),
        "templates/reader.yaml": annotated(
            "reader", '{{ dig "data" "k" "" (lookup "v1" "ConfigMap" .Release.Namespace "theirs") }}'
        ),
        "templates/all.yaml": [web, hook("seed", "post-install"), hook("migrate", "pre-upgrade")],
    }
    hosted.push(files=files)
    assert site.sync().result == "synced"
    number, _ = hosted.propose("next", files={"values.yaml": "unused: 1"})
    done = hosted.plan(number)
    assert done.returncode == 0, done.stdout
    comment = hosted.comment(number)
    assert "migrate" in comment and "pre-upgrade" in comment and "seed" not in comment
    later = {"web": "rolls 1 pod", "reader": "may change _(unverified)_"}
    assert verdicts(comment) == later | {"summed": "rolls 1 pod"}

    hosted.push(files={"templates/NOTES.txt": "Upgraded."})
    assert site.sync().result == "synced"
    assert hosted.plan(number).returncode == 0
    assert verdicts(hosted.comment(number)) == later


def test_an_encrypted_grant_or_exposure_is_called_out_as_not_judged(hosted, encrypt):
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "all"}}
    binding |= {"roleRef": {"kind": "ClusterRole", "name": "admin"}, "subjects": [{"kind": "Group", "name": "staff"}]}
    balancer = service(type="LoadBalancer", loadBalancerSourceRanges=["10.77.0.0/16"])
    files = {
        f"{one['kind']}.yaml": encrypt(one, "--encrypted-regex", "^(subjects|loadBalancerSourceRanges)$")
        for one in (binding, balancer)
    }
    hosted.push(config())
    number, _ = hosted.propose("next", config(), files=files)
    done, said = hosted.plan(number), hosted.comment(number)
    assert (done.returncode, said.count("could not be judged")) == (0, 2)
    assert [words for words in ("ServiceAccount", "only from", "10.77", "staff") if words in said] == []
