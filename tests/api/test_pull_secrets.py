"""What a pull request's author can neither change nor learn."""

import base64

from tests.manifests import config, secret


def test_a_pull_request_cannot_change_its_own_rules_or_read_what_is_not_the_apps(hosted, site):
    hosted.push(config(), files={".reconciler/p.yaml": "rules: [{name: frozen, verdict: hold, kinds: [ConfigMap]}]"})
    site.sync(approve=[f"ConfigMap/{site.namespace}/settings"])
    site.by_hand("create", config("theirs", password="live-password"), secret("theirs", guessed="right"))
    probes = [config("theirs", password="x"), secret("theirs", guessed="wrong"), secret("new", key="new-password")]
    number, _ = hosted.propose("next", config(k="2"), *probes, files={".reconciler/p.yaml": None})
    done = hosted.plan(number, "-o", "json")
    said = hosted.comment(number) + done.stdout + done.stderr
    assert done.returncode == 3 and "rule frozen" in said and "policies of the base branch" in said
    encoded = base64.b64encode(b"new-password").decode()
    assert not any(words in said for words in ("live-password", "guessed", "new-password", encoded))
    hosted.push(branch="next", files={".reconciler/p.yaml": "rulez: []"})
    assert (hosted.plan(number).returncode, "rulez" in hosted.comment(number)) == (1, True)
