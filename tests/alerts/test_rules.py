"""The sample alert rules, and the metrics that they read, judged by promtool."""

import re
import subprocess
from pathlib import Path

from tests.harness import eventually
from tests.manifests import config

HERE = Path(__file__).parent
RULES = HERE.parents[1] / "deploy" / "alerts.yaml"


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_fire_when_they_should():
    promtool("check", "rules", RULES)
    promtool("test", "rules", HERE / "rules_test.yaml")


def test_a_daemon_serves_every_metric_that_the_rules_read(remote, start):
    remote.push(config())
    daemon = start(remote.url)
    eventually(lambda: daemon.metric("app_healthy") == daemon.metric("app_deployed") == 1)
    text = daemon.http.get(f"{daemon.url}/metrics").text
    promtool("check", "metrics", input=text)
    assert set(re.findall(r"reconciler_\w+", RULES.read_text())) <= set(re.findall(r"^(\w+)\{", text, re.M))
