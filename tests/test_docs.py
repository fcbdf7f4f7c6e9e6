"""The manual's examples work, and its references are whole."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import reconciler
from reconciler.cli import program
from reconciler.report.json import app_json, read_app
from reconciler.source.config.policies import read_policy
from reconciler.source.git.repository import Repository
from tests.harness import PROGRAM, eventually
from tests.manifests import claim, config, deployment, service

ROOT = Path(__file__).parent.parent
PAGES = {page.stem: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}


def blocks(language, *pages):
    texts = (PAGES[page].read_text() for page in pages or PAGES)
    return [block for text in texts for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)]


@pytest.mark.long
def test_getting_started_prints_what_its_comments_say(site, tmp_path):
    script, expected = ["set -e"], []
    for line in "".join(blocks("sh", "getting-started")).replace("shop", f"{site.name}-shop").splitlines():
        command, _, words = line.partition("  # ")
        script.append(f"echo =====; {command} || true" if words else line)
        if words:
            expected.append(words)
    variables = os.environ | {
        "KUBECONFIG": str(site.kubeconfig),
        "PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}",
    }
    done = subprocess.run(["sh", "-c", "\n".join(script)], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for words, output in zip(expected, done.stdout.split("=====")[1:], strict=True):
        assert words in output


def test_the_library_example_deploys_and_the_library_itself_prints_nothing(site):
    commit = site.commit({**config(), "metadata": {"name": "settings", "namespace": site.namespace}})
    warned = "    open('uncommitted.txt', 'w').close()\n    project.sync()"
    (example,) = blocks("python", "library")
    command = [sys.executable, "-c", example.replace("shop", site.name) + warned]
    done = subprocess.run(
        command, cwd=site.folder, env=os.environ | {"KUBECONFIG": str(site.kubeconfig)}, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (
        f"ConfigMap/{site.namespace}/settings in-place created\nsynced {commit}\n",
        "",
    )
    assert all(f"`{name}" in PAGES["library"].read_text() for name in reconciler.__all__)


def test_every_command_line_parses_and_every_option_is_in_the_reference():
    lines = [
        line for block in blocks("(?:sh|yaml|text)") for line in re.findall(r"^[ $-]*reconciler (.*)", block, re.M)
    ]
    assert len(lines) > 10
    for line in lines:
        name, *arguments = shlex.split(re.sub(r'"\$\w+"', "1", line), comments=True)
        program.commands[name].make_parser(program.make_context("reconciler", [name])).parse_args(arguments)
    reference = PAGES["commands"].read_text()
    for name, command in program.commands.items():
        assert f"`reconciler {name}" in reference
        assert all(f"`{option.opts[0]}" in reference for option in command.params if option.opts[0][0] == "-")


def test_the_policies_and_the_configuration_are_valid(tmp_path):
    (tmp_path / ".reconciler").mkdir()
    for number, block in enumerate(blocks("yaml", "policies")):
        (tmp_path / f".reconciler/{number}.yaml").write_text(block)
    (tmp_path / "reconciler.yaml").write_text(blocks("yaml", "configuration")[0])
    snapshot = Repository(str(tmp_path)).working_tree()
    policy = read_policy(snapshot).user
    assert (len(policy.rules), len(policy.ignore), len(policy.kinds)) == (3, 1, 1)
    assert [app.name for app in reconciler.Project(tmp_path).selection.apps(snapshot).all] == ["ingress", "shop"]


def test_the_json_example_has_exactly_the_keys_that_are_written():
    (app,) = json.loads(blocks("json", "commands")[0])["apps"]
    assert app_json(read_app(app), public=False) == app


def test_the_overlay_builds(programs, tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    (overlay := tmp_path / "ours").mkdir()
    (overlay / "kustomization.yaml").write_text(blocks("yaml", "installing")[0])
    (overlay / "reconciler.env").write_text("REPOSITORY=https://git.example.com/acme/shop.git\n")
    built = {o["kind"]: o for o in yaml.safe_load_all(subprocess.check_output(["kustomize", "build", overlay]))}
    (container,) = built["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["envFrom"][0]["secretRef"]["name"] == built["Secret"]["metadata"]["name"]
    assert (container["image"], built["RoleBinding"]["subjects"][0]["namespace"]) == (
        "registry.example.com/reconciler:0.2.0",
        "shop",
    )


def test_the_least_rights_are_enough_for_a_whole_plan(site):
    site.state_namespace = site.namespace
    site.deploy(deployment(), service(), config())
    site.commit(deployment(select={"app": "web", "tier": "front"}), service())
    limited = site.account(*yaml.safe_load(blocks("yaml", "pull-requests")[-1])["rules"])

    def told(outcome):
        """Other tests' CRDs are on this cluster, and the plan admits that it may not list their kinds."""
        return [
            (c.key, c.effect, c.held, [r for r in c.reasons if "owns other data" not in r]) for c in outcome.changes
        ]

    with site.project(limited) as project:
        eventually(lambda: told(project.plan()[0]) == told(site.plan()) != [])


def test_an_app_is_retired_as_described(site):
    site.deploy(deployment(), claim())
    plan, confirmed = (line.replace("shop", site.name).split()[4:] for line in blocks("sh", "pruning")[-1].splitlines())
    assert (site.run("retire", *plan).returncode, bool(site.get("deploy/web"))) == (3, True)
    assert "is retired" in site.run("retire", *confirmed).stdout
    eventually(lambda: not (site.get("deploy/web") or site.get("pvc/data") or site.record().binding))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
