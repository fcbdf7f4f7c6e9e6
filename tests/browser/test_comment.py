"""A pull-request comment, as people see it. Pictures go to build/screenshots."""

import pytest

from tests.harness import eventually
from tests.hosted import Hosted
from tests.manifests import claim, config, deployment, hpa, service


@pytest.mark.parametrize("namespace", ["shop"], indirect=True)
def test_a_comment_shows_its_verdict_and_table_and_folds_its_diffs(site, start, gitea, page, pictures):
    hosted = Hosted(gitea, site, gitea.user("reconciler"), private=False)

    def shop(version):
        return {
            "web.yaml": [deployment(image=f"shop:1.{version}"), service(), hpa()],
            "worker.yaml": [deployment("worker", replicas=version - 2)],
            "config.yaml": [config(currency="EUR", release=str(version))],
        }

    first = hosted.push(files=shop(4) | {"uploads.yaml": [claim("uploads", "10Gi")]})
    daemon = start(hosted.url, *hosted.flags, environment=hosted.environment)
    eventually(lambda: site.record().last_good == first)
    site.kubectl("scale", "deploy/web", "--replicas=6")
    eventually(lambda: site.ready("app=web") == 6)
    number, _ = hosted.propose("release", files=shop(5) | {"uploads.yaml": None}, message="Release 1.5")
    daemon.hook()
    eventually(lambda: hosted.comment(number))
    page.set_viewport_size({"width": 1320, "height": 1200})
    page.goto(f"{gitea.url}/{hosted.repo}/pulls/{number}")
    comment = page.locator(".timeline-item.comment .content").filter(has_text="DATA LOSS").first
    assert comment.get_by_role("cell", name="rolls 6 pods").is_visible()
    assert not comment.locator("code", has_text="shop:1.5").is_visible()
    comment.screenshot(path=pictures / "pull-request.png")
    comment.get_by_text("Diffs and reasons", exact=True).click()
    assert comment.locator("code", has_text="shop:1.5").is_visible()
