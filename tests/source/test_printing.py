"""`reconciler render`: the objects of each app, with no cluster and no secret."""

import subprocess

import pytest
import yaml

from reconciler.model.outcome import HIDDEN
from tests.charts.templates import PASSWORD, chart
from tests.harness import PROGRAM
from tests.manifests import config, custom, secret
from tests.source.include import flux_samples as flux

pytestmark = pytest.mark.usefixtures("programs")

POLICY = "kinds: [{kind: Queue, group: example.com, secret_fields: [spec.password]}]"


def rendered(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = subprocess.run([PROGRAM, "render", folder], capture_output=True, text=True, timeout=60)
    return done, {one["metadata"]["name"]: one for one in yaml.safe_load_all(done.stdout)}


def test_every_app_that_renders_is_printed_without_its_secrets(tmp_path, encrypt):
    plain = [config(k="yes"), secret(password="in-git"), custom("example.com", password="in-git", size=3)]
    generating = chart(PASSWORD, config("made", url="db://{{ $password }}@db", encoded="{{ b64enc $password }}"))
    files = {
        "reconciler.yaml": "apps: [{name: broken, path: broken}, {name: shop, path: shop}, {name: db, path: db}]",
        ".reconciler/kinds.yaml": POLICY,
        "broken/a.yaml": yaml.safe_dump(config("partial")) + "---\nkind: [",
        "shop/a.yaml": yaml.safe_dump_all(plain),
        "shop/b.yaml": encrypt(yaml.safe_dump(config("sealed", k="hunter2")), "--encrypted-regex", "^data$"),
        **{f"db/{name}": text for name, text in generating.items()},
    }
    done, objects = rendered(tmp_path / "repo", files)
    assert (done.returncode, "app broken cannot be rendered" in done.stderr, "broken/a.yaml" in done.stderr) == (
        1,
        True,
        True,
    )
    assert "---\n# App shop, from shop/a.yaml:1\napiVersion: v1\n" in done.stdout
    assert objects == {
        "settings": plain[0],
        "credentials": secret(password=HIDDEN),
        "jobs": custom("example.com", password=HIDDEN, size=3),
        "sealed": config("sealed", k=HIDDEN),
        "made": config("made", url=f"db://{HIDDEN}@db", encoded=HIDDEN),
    }


def test_a_secret_is_hidden_however_it_is_misspelt_and_so_is_a_map_with_a_generated_key(tmp_path):
    values = {"a": "hunter2"}
    misspelt = [
        secret("key") | {"stringdata": values},
        secret("nested") | {"spec": {"stringData": values}},
        secret("version", **values) | {"apiVersion": "core/v1"},
        secret("kind", **values) | {"kind": "secret"},
        secret() | {"metadata": {"name": "indented", "stringData": values}},
    ]
    keyed = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: keyed}\ndata: { k{{ randAlpha 12 }}: admin }"
    files = {
        "reconciler.yaml": "apps: [{name: shop, path: shop}, {name: db, path: db}]",
        "shop/a.yaml": yaml.safe_dump_all(misspelt),
        **{f"db/{name}": text for name, text in chart(keyed).items()},
    }
    done, objects = rendered(tmp_path, files)
    assert ("hunter2" in done.stdout, done.stdout.count("do not apply")) == (False, 6)
    assert objects["keyed"]["data"] == HIDDEN


def test_what_flux_takes_from_the_cluster_is_hidden_in_any_form(tmp_path):
    uses = config(plain="${A}", upper="${A^^}", part="${A:2:9}", clear="git", **{"${A}": "v"})
    files = {
        "reconciler.yaml": "include: [{flux: cluster}]",
        "cluster/a.yaml": flux.text(
            flux.kustomization("shop", targetNamespace="shop", postBuild=flux.taking("Secret/s"))
        ),
        "shop/a.yaml": flux.text(uses),
    }
    done, objects = rendered(tmp_path, files)
    assert objects["settings"]["data"] == dict.fromkeys(["plain", "upper", "part", HIDDEN], HIDDEN) | {"clear": "git"}
    assert "do not apply" in done.stdout
