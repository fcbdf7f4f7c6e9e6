"""The status page, used as a person would. Pictures go to build/screenshots."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.harness import eventually
from tests.manifests import claim, config, deployment, service
from tests.proxy import DROP

MARKUP = "<img src=x onerror=\"document.title='broken'\">"
WORST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colors) => {
    for (const color of colors) { pen.fillStyle = color; pen.fillRect(0, 0, 1, 1); }
    const parts = [...pen.getImageData(0, 0, 1, 1).data].map((part) => part / 255);
    const [r, g, b] = parts.map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return Math.min(...[...document.querySelectorAll("main *")].filter(hasText).map((element) => {
    const behind = [];
    for (let at = element; at; at = at.parentElement) behind.unshift(getComputedStyle(at).backgroundColor);
    const [back, text] = [light(behind), light([getComputedStyle(element).color])];
    return Math.max(back / text, text / back);
  }));
}"""

expect.set_options(timeout=60_000)


def named(namespace):
    return pytest.mark.parametrize("namespace", [namespace], indirect=True)


def listing(*names, **entries):
    return json.dumps({"apps": [{"name": name, "path": name} | entries.get(name, {}) for name in names]})


def assert_readable(page, picture):
    """In both colour schemes, and with nothing to scroll sideways for on a phone."""
    for scheme, width, suffix in (("dark", 390, "-phone"), ("light", 1180, "")):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 600})
        assert page.evaluate(WORST_CONTRAST) >= 4.5
        assert page.evaluate(
            "[...document.querySelectorAll('main *')].every((e) => e.getBoundingClientRect().right <= innerWidth)"
        )
        page.screenshot(path=picture.with_name(f"{picture.name}{suffix}.png"), full_page=True)


@named("production")
def test_it_says_what_is_broken_since_when_by_which_commit_and_what_to_type(site, remote, start, page, pictures):
    names = ("shop", "blog", "search", "payments", "mail")
    files = {
        f"{name}/app.yaml": [deployment(name, f"{name}:1.4", replicas=2), service(name, {"app": name})]
        for name in names
    }
    files |= {"reconciler.yaml": listing(*names, blog={"timeout": "2s"}), "shop/data.yaml": [claim("orders", "10Gi")]}
    remote.push(files=files, message="Set up the shop")
    address = "https://git.example.com/acme/deploy.git"
    leads_here = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{remote.url}.insteadOf",
        "GIT_CONFIG_VALUE_0": address,
    }
    daemon, complaints = start(address, app=False, environment=leads_here), []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(daemon.ui)
    expect(page).to_have_title("All well · reconciler")

    def release(name, image, message, **more):
        manifests = [deployment(name, image, replicas=2), service(name, {"app": name})]
        remote.push(files={f"{name}/app.yaml": manifests} | more, message=message)

    release("payments", "payments:1.5", "Retry declined cards")
    release("blog", "blog:missing", "Add dark mode to the blog")
    release("search", "search:missing", "Upgrade the index")
    release("shop", "shop:1.5", "Move orders to slow disks", **{"shop/data.yaml": [claim("orders", "10Gi", "slow")]})
    remote.push(files={"README.md": "Notes"}, message="Write notes")
    daemon.hook()
    expect(page.locator("#app-blog")).to_contain_text("Reverted")
    remote.push(files={"README.md": "More notes"}, message="Write more notes")
    daemon.hook()
    eventually(lambda: site.record("payments").running.blamed.subject == "Retry declined cards")
    pods = eventually(lambda: len(site.pods("app=payments")) == 2 and site.crash("app=payments"))
    expect(page.locator("#app-payments")).to_contain_text(f"0/2 available; pod {pods[0]} is in CrashLoopBackOff")
    expect(page.locator("#app-search")).to_contain_text(
        re.compile("Stuck.*Upgrade the index.*It will be reverted in 4 minutes", re.S)
    )
    expect(page.locator("#app-blog")).to_contain_text(
        re.compile("Set up the shop.*Add dark mode.*ImagePullBackOff", re.S)
    )
    expect(page).to_have_title("1 unhealthy, 1 reverted, 1 stuck · reconciler")
    link = page.locator("#app-payments .commit a").get_attribute("href")
    assert link == f"https://git.example.com/acme/deploy/commit/{site.git('rev-parse', 'HEAD~5')}"
    assert "Write" not in page.locator("#apps").inner_text()
    assert_readable(page, pictures / "overview")

    page.get_by_role("link", name="See all that an approval releases").click()
    expect(page.locator("#undeployed")).to_contain_text(re.compile('DATA LOSS.*"shop:1.4" → "shop:1.5"', re.S))
    assert_readable(page, pictures / "held")
    page.get_by_role("link", name="reconciler").click()
    page.get_by_role("searchbox").press_sequentially(pods[1])
    page.get_by_role("link", name="Deployment/production/payments").click()
    expect(page.locator("#objects tbody tr")).to_have_text(
        re.compile(rf"Unhealthy.*payments/app.yaml:1.*{pods[1]} is in Crash", re.S)
    )
    page.get_by_role("searchbox").clear()
    expect(page.locator("#objects tbody tr")).to_have_count(2)
    assert_readable(page, pictures / "app")
    assert complaints == []


@named("reading")
def test_selection_focus_and_scroll_stay_while_it_goes_on_updating(site, remote, start, page):
    names = [f"app-{number:02}" for number in range(12)]
    files = {f"{name}/a.yaml": [config(name)] for name in names} | {"reconciler.yaml": listing(*names)}
    remote.push(files=files | {"app-05/data.yaml": [claim()]})
    daemon = start(remote.url, app=False)
    page.set_viewport_size({"width": 390, "height": 500})
    page.goto(daemon.ui)
    expect(page).to_have_title("All well · reconciler")
    remote.push(files={"app-05/data.yaml": None})
    daemon.hook()
    page.get_by_text("Reconciler-Approve").click()
    assert page.evaluate("getSelection().toString()")
    remote.push(files={"app-11/b.yaml": [config("Not_a_name")]}, message=MARKUP)
    daemon.hook()
    expect(page.locator("tbody tr").first).to_contain_text(MARKUP)
    assert (
        page.evaluate("getSelection().toString()").strip()
        == "Reconciler-Approve: app-05 delete PersistentVolumeClaim/reading/data"
    )

    focused = "document.activeElement.textContent"
    while page.evaluate(focused) != "app-08":
        page.keyboard.press("Tab")
    place = "Math.round(document.activeElement.getBoundingClientRect().top)"
    before = page.evaluate(place)
    remote.push(files={"app-10/b.yaml": [config("Nor_this")]})
    daemon.hook()
    expect(page).to_have_title("2 failed, 1 held · reconciler")
    assert (page.evaluate(focused), page.locator("img").count()) == ("app-08", 0)
    assert page.evaluate(place) == pytest.approx(before, abs=2)
    page.get_by_role("link", name="2 failed").press("Enter")
    expect(page.locator("tbody tr")).to_have_count(2)

    page.get_by_role("link", name="app-10").press("Enter")
    remote.push(files={"reconciler.yaml": listing(*names[:10])})
    daemon.hook()
    expect(page.get_by_role("heading", name="app-10 is gone")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_role("link", name="Back to all apps").click()
    expect(page.locator("tbody tr")).to_have_count(10)
    assert daemon.terminate() == 0
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page).to_have_title("Out of date · reconciler")


@named("by-hand")
def test_what_people_do_by_hand_is_shown_as_theirs_and_for_as_long_as_it_lasts(site, remote, start, page, pictures):
    first = remote.push(deployment(replicas=1), claim(), message="First")
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    page.goto(f"{daemon.ui}/app-{site.name}")
    site.kubectl("set", "image", "deploy/web", "main=registry.example.com/web:x7Kq9")
    page.locator("#deploy-2 summary").click()
    expect(page.locator("#deploy-2 .diff")).to_contain_text('"registry.example.com/web:x7Kq9" → "web:1"')
    for number in range(3, 7):
        site.kubectl("scale", "deploy/web", f"--replicas={number}")
        expect(page.locator(f"#deploy-{number} summary")).to_contain_text(
            f"Drift Deployment/by-hand/web replicas: {number} → 1"
        )
    for number in range(3, 7):
        expect(page.locator(f"#deploy-{number} .diff")).to_contain_text(f"spec.replicas: {number} → 1")
    expect(page.locator("#deploy-2 .diff")).to_be_visible()

    second = remote.push(deployment(image="web:2", replicas=1), claim(), config(k="git"), message="Second")
    daemon.hook()
    eventually(lambda: site.record().last_good == second)
    site.run("suspend")
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"k": "hand"}}')
    expect(page.locator("#finding-suspended")).to_contain_text(
        re.compile(r"Suspended by \S+.*Since 20.*reconciler resume --app by-hand", re.S)
    )
    expect(page.locator("#finding-drift")).to_contain_text("ConfigMap/by-hand/settings: it has drifted (data.k)")
    assert_readable(page, pictures / "suspended")
    site.run("resume")
    expect(page.locator("#finding-suspended")).to_have_count(0)
    assert site.run("rollback").returncode == 0
    page.get_by_role("link", name="reconciler").click()
    expect(page.locator("tbody tr")).to_contain_text(
        re.compile(r'Rolled back by \S+ to.*First.*It left \w+ "Second" by Test', re.S)
    )


@named("drifting")
def test_drift_that_a_policy_holds_is_cleared_once_it_is_undone_by_hand(site, remote, start, page):
    rules = {
        "rules": [{"name": "careful", "kinds": ["ConfigMap"], "when": "change.action == 'update'", "verdict": "hold"}]
    }
    first = remote.push(config(k="git"), files={".reconciler/policy.yaml": json.dumps(rules)})
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    page.goto(daemon.ui)
    for with_commit in (False, True):
        site.kubectl("patch", "cm/settings", "-p", '{"data": {"k": "hand"}}')
        expect(page.locator(".pill")).to_have_text("Drifted")
        if with_commit:
            remote.push(files={"README.md": "Notes"})
            daemon.hook()
            expect(page.locator(".pill")).to_have_text("Held")
        site.kubectl("patch", "cm/settings", "-p", '{"data": {"k": "git"}}')
        expect(page).to_have_title("All well · reconciler")


@named("fleet")
def test_a_fleet_shows_how_far_a_commit_has_got_and_a_lost_cluster_is_unknown(
    site, remote, start, proxy, browser, pictures, tmp_path
):
    settings = json.loads(proxy.kubeconfig.read_text())
    context = settings["contexts"][0]["context"]
    settings["contexts"] += [{"name": name, "context": context} for name in ("staging", "production")]
    proxy.kubeconfig.write_text(json.dumps(settings))
    entry = {"name": "shop-{context}", "path": "shop/{context}", "each": {"contexts": ["staging", "production"]}}

    def release(image):
        return {f"shop/{name}/a.yaml": [deployment(name, image, replicas=1)] for name in ("staging", "production")}

    remote.push(files=release("shop:1") | {"reconciler.yaml": json.dumps({"apps": [entry]})}, message="First")
    daemon = start(
        remote.url, app=False, kubeconfig=proxy.kubeconfig, environment={"RECONCILER_UI_TOKEN": "open-sesame"}
    )
    assert daemon.http.get(daemon.ui).status_code == 401
    with browser.new_context(http_credentials={"username": "kim", "password": "open-sesame"}) as logged_in:
        page = logged_in.new_page()
        page.goto(daemon.ui)
        expect(page.locator("#fleets")).to_contain_text("shop is on 2 of 2 clusters")
        files = release("shop:2") | {"shop/production/a.yaml": [deployment("production", "shop:missing", replicas=1)]}
        remote.push(files=files, message="Second")
        daemon.hook()
        expect(page.locator("#fleets")).to_contain_text(
            re.compile("1 of 2 clusters.*Second.*staging.*In sync.*production.*Stuck", re.S)
        )
        assert_readable(page, pictures / "fleet")

        proxy.fault = lambda _: DROP
        proxy.break_watches()
        expect(page).to_have_title("2 unknown · reconciler", timeout=15_000)
        expect(page.locator("#app-shop-staging")).to_contain_text(
            re.compile(r"Unknown\s*was healthy .*(now|ago).*Second", re.S)
        )
        assert daemon.metric("app_healthy") == 0
        assert_readable(page, pictures / "unreachable")
        proxy.fault = lambda _: None
        expect(page.locator("#app-shop-staging")).to_contain_text("Healthy")
