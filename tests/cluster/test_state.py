"""The stored format. `state-format-1.json` holds Secrets as format 1 wrote them, and must never be edited."""

import base64
import json
import zlib
from pathlib import Path

import msgspec
import pytest

from reconciler.cluster.reader import Reader
from reconciler.cluster.state import Store
from reconciler.model.objects import Key
from tests.harness import said
from tests.manifests import config

SAMPLE = json.loads((Path(__file__).parent / "state-format-1.json").read_text())


def unpacked(secret):
    return json.loads(zlib.decompress(base64.b64decode(secret["data"]["state"])))


def test_format_1_opens_whole(site):
    site.by_hand("create", *SAMPLE)
    state = Store(Reader(site.client), site.namespace, "shop").state()
    record, page = map(unpacked, SAMPLE)
    read = json.loads(msgspec.json.encode(state.record))
    for stored, deploy in zip(record.pop("history"), read["history"], strict=True):
        assert stored.items() <= deploy.items()
    assert record.items() <= read.items()
    with_defaults = [[key, [*entry, None, False]] for key, entry in page["entries"]]
    assert with_defaults == json.loads(msgspec.json.encode(list(state.inventory.items())))
    assert [deploy.result for deploy in state.record.history] == ["rolled-back", "held", "synced"]
    assert state.inventory[Key("apps", "Deployment", "shop", "web")].api_version == "apps/v1"


@pytest.mark.parametrize("suffix", ["", ".1"])
@pytest.mark.parametrize(("text", "words"), [(b'{"format": 2}', "Upgrade reconciler"), (b"{", "damaged")])
def test_a_newer_or_damaged_record_is_refused_and_never_overwritten(site, suffix, text, words):
    site.state_namespace, name = site.namespace, f"secret/reconciler.{site.name}{suffix}"
    site.deploy(config(k="1"))
    data = {"state": base64.b64encode(zlib.compress(text)).decode()}
    site.kubectl("patch", name, "-p", json.dumps({"data": data}))
    site.commit(config(k="2"))
    assert words in said(site.sync().errors)
    assert (site.run("suspend").returncode, site.get(name)["data"]) == (1, data)
    assert site.get("cm/settings")["data"] == {"k": "1"}
