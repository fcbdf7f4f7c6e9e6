import json

import pytest

from reconciler.model.app import App
from reconciler.source.render.chart_repositories import chart_repositories

URL = "https://charts.example.com"


def needing(repository, name="db", *others):
    return json.dumps({"dependencies": [*others, {"name": name, "version": "1.0.0", "repository": repository}]})


UNLOCKED = {"name": "linked", "version": "^1", "repository": "https://other.example.com"}
LINKED = {"app/charts/linked": "-> ../../linked", "linked/Chart.yaml": "{}"}


@pytest.mark.parametrize(
    ("files", "fetches"),
    [
        ({"app/a.yaml": "{}"}, False),
        ({"app/Chart.yaml": needing(URL)}, True),
        ({"app/Chart.yaml": "{}", "app/requirements.yaml": needing(URL)}, True),
        ({"app/Chart.yaml": needing(URL), "app/charts/db-1.0.0.tgz": ""}, False),
        ({"app/Chart.yaml": needing(URL), "app/charts/db/Chart.yaml": "{}"}, False),
        ({"app/Chart.yaml": needing(URL), "app/charts/db-proxy-1.0.0.tgz": ""}, True),
        ({"app/Chart.yaml": needing("file://../inner"), "inner/Chart.yaml": needing(URL)}, True),
        ({"app/Chart.yaml": needing("file://../app")}, False),
        ({"app/Chart.yaml": needing("file://../../outside")}, False),
        ({"app/Chart.yaml": "dependencies: ["}, False),
        ({"app/Chart.yaml": needing(URL), "app/Chart.lock": needing("https://other.example.com")}, True),
        ({"app/Chart.yaml": needing(URL), "app/requirements.yaml": "dependencies: []"}, False),
        ({"app/Chart.yaml": needing(URL, "db", UNLOCKED)} | LINKED, True),
    ],
)
def test_the_dependencies_that_a_render_would_fetch_are_found(repo, files, fetches):
    found = chart_repositories(repo.snapshot(files), App("shop", "app"))
    assert found == ({URL} if fetches else set())
