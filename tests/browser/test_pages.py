"""The status page and a pull-request comment, as people see them. Pictures go to build/screenshots."""

import json

import pytest

from tests.harness import eventually
from tests.hosted import Hosted
from tests.manifests import claim, config, deployment, hpa, service

MARKUP = "<img src=x onerror=\"document.title='broken'\">"


@pytest.fixture
def namespace(kubectl, request):
    """Names that read well in a picture."""
    kubectl("create", "namespace", name := request.param)
    return name


@pytest.mark.parametrize("namespace", ["production"], indirect=True)
def test_the_status_page_follows_deploys_by_itself_and_shows_text_as_text(site, remote, start, page, pictures):
    names = ("shop", "blog", "search")
    files = {"reconciler.yaml": json.dumps({"apps": [{"name": name, "path": name} for name in names]})}
    files |= {f"{name}/app.yaml": [deployment(name, f"{name}:1.4")] for name in names}
    remote.push(files=files | {"shop/data.yaml": [claim("orders", "10Gi")], "shop/config.yaml": [config(banner="Hi")]})
    daemon = start(remote.url, app=False)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(daemon.ui)
    eventually(lambda: page.get_by_text("In sync").count() == page.get_by_text("Healthy").count() == 3)

    shop = {"shop/app.yaml": [deployment("shop", "shop:1.5")], "shop/config.yaml": [config(banner=MARKUP)]}
    remote.push(files=shop | {"shop/data.yaml": None, "search/app.yaml": [deployment("search", "search:missing")]})
    daemon.hook()
    page.get_by_text("Reconciler-Approve: shop delete PersistentVolumeClaim/production/orders").wait_for()
    page.get_by_text("ImagePullBackOff").wait_for()
    assert page.title() == "(1) Needs attention · reconciler"
    page.screenshot(path=pictures / "overview.png", full_page=True)

    page.get_by_role("link", name="shop").click()
    page.locator("#deploy-2 summary").click()
    page.get_by_text('"shop:1.4" → "shop:1.5"').wait_for()
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"banner": "set-by-hand"}}')
    page.locator("#deploy-3 .diff").wait_for(state="attached")
    assert page.get_by_text("onerror").last.is_visible() and "set-by-hand" not in page.content()
    assert (page.locator("img").count(), complaints) == (0, [])
    page.screenshot(path=pictures / "app.png", full_page=True)
    page.set_viewport_size({"width": 390, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.screenshot(path=pictures / "app-narrow.png", full_page=True)

    assert daemon.terminate() == 0
    page.get_by_role("alert").wait_for()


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
