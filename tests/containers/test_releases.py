"""Each release on the real node, under steady requests. `--beside-kubectl -s` prints the docs' table."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from reconciler.report.text import to_text
from tests.containers.manifests import web
from tests.containers.releases import BAD, GOOD, MISSED, ending_after
from tests.containers.traffic import Traffic
from tests.manifests import service

_ENDS = {
    "refused": "Refused by the plan",
    "held": "Held by the plan",
    "rolled-back": "Reverted at once",
    "timeout": "Reverted at the timeout",
    "harm": "Reverted",
    "synced": "Synced",
    "failed": "Kept, and reported as short",
}
_AT_ONCE = 14
_WINDOW = 120
"""Seconds for which both sides get requests, beside kubectl."""
_AFTERWARDS = 10
"""Seconds for which requests go on once the sync has ended."""


class Played(NamedTuple):
    plan: dict
    sync: dict
    seconds: float
    ours: Traffic
    stopped: float
    """When the last request was sent."""
    kubectl: Traffic | None

    @property
    def end(self):
        errors = " ".join(error["message"] for error in self.sync["errors"])
        if not self.sync["applied"]:
            return "refused" if errors else self.sync["result"]
        if self.sync["result"] == "rolled-back" and "pods serve" in errors:
            return "harm"
        return "timeout" if self.sync["result"] == "rolled-back" and "no progress" in errors else self.sync["result"]


def with_service(manifests):
    return [*manifests, *([] if any(one["kind"] == "Service" for one in manifests) else [service()])]


def report(site, verb, *arguments):
    with site.start(verb, "-q", "-o", "json", *arguments) as process:
        output, errors = process.communicate(timeout=400)
    assert output, errors
    return json.loads(output)["apps"][0]


def play(release, new_site, beside_kubectl):
    with ExitStack() as stack:
        site, *twins = sites = [stack.enter_context(new_site()) for _ in range(2 if beside_kubectl else 1)]
        for one in sites:
            for label in release.namespace_labels:
                one.kubectl("label", "namespace", one.namespace, label)
        site.commit(*with_service(release.before))
        assert report(site, "sync")["result"] == "synced"
        for twin in twins:
            twin.by_hand("apply", *with_service(release.before))
            twin.kubectl("rollout", "status", f"{release.before[0]['kind']}/web")
        settings = {"name": site.name, "timeout": "20s" if release in GOOD else "75s", **dict(release.settings)}
        site.commit(*with_service(release.after), files={"reconciler.yaml": json.dumps({"apps": [settings]})})
        plan = report(site, "plan")
        ours, *theirs = (stack.enter_context(Traffic(one, per_second=10)) for one in sites)
        for twin in twins:
            manifests = "\n".join(map(json.dumps, with_service(release.after)))
            twin.kubectl("apply", "-f", "-", input=manifests, check=False)
        began = time.monotonic()
        sync = report(site, "sync", "--soak", "30s")
        ended = time.monotonic()
        # What kubectl has begun, and what a deploy has missed, take time to show.
        watched = _WINDOW if beside_kubectl else 0
        time.sleep(max(began + watched - ended, _AFTERWARDS))
        stopped = time.monotonic()
    return Played(plan, sync, ended - began, ours, stopped, theirs[0] if theirs else None)


def row(release, played):
    end = _ENDS[played.end]
    if release.warned:
        end = f"Warned of in the plan. {end}"
    if played.end == "harm" and played.ours.losses:
        end += f", after {max(played.ours.losses) - min(played.ours.losses):.0f} s of harm"
    lost = [f"{one.lost:,}" for one in (played.ours, played.kubectl) if one]
    return f"| {' | '.join([release.name, end, f'{played.seconds:.0f} s', *lost])} |"


@pytest.fixture(scope="module")
def games(request, new_site):
    """The selected releases all begin at once, since each is mostly waiting."""
    beside_kubectl = request.config.getoption("beside_kubectl")
    chosen = [item.callspec.params["release"] for item in request.session.items if "games" in item.fixturenames]
    with ThreadPoolExecutor(_AT_ONCE - 4 if beside_kubectl else _AT_ONCE) as pool:
        yield {release.name: pool.submit(play, release, new_site, beside_kubectl) for release in chosen}


@pytest.mark.parametrize("release", [*GOOD, *BAD[::-1], *MISSED], ids=lambda release: release.name)
@pytest.mark.thorough
def test_a_bad_release_is_stopped_and_a_good_one_is_not(games, release):
    played = games[release.name].result()
    print(f"\n{row(release, played)}")
    said = " ".join(error["message"] for error in played.sync["errors"]) or json.dumps(played.sync)
    assert (played.end, release.says in said) == (release.end, True), said
    if release.warned:
        assert played.plan["warnings"]
    if release.serves:
        assert played.ours.lost == 0
    if release.end == "harm":
        assert all(lost < played.stopped - 2 for lost in played.ours.losses), "the revert did not end the harm"


def test_only_the_terminal_gets_the_end_of_a_failing_pods_log(site):
    site.commit(web(replicas=1, container=ending_after(0)))
    assert "    | log: out of luck" in to_text([site.sync(timeout=8)], False)
    shown = [site.run("sync", "--timeout", "3s", "-o", form).stdout for form in ("text", "markdown", "json")]
    shown += [site.run(verb, "-o", "json").stdout for verb in ("status", "history")]
    shown.append(site.git("log", "-p", "reconciler/status"))
    assert [text for text in shown if "exit code 1" not in text] == []
    assert not any("log: " in text for text in shown)
