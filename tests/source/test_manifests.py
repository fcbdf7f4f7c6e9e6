import json

import pytest

from reconciler.source.parse.manifests import parse
from tests.source.samples import config_map

GOOD = config_map("a")
TYPE = "apiVersion: v1\nkind: ConfigMap\n"
CIPHERTEXT = "ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (GOOD + "  key: b\n", 7, "'key' appears twice"),
        ('{"apiVersion": "v1", "kind": "A",\n"kind": "A", "metadata": {"name": "a"}}', 2, "'kind' appears twice"),
        (GOOD + '  other: "open\n  more: a\n', 7, "invalid YAML"),
        (GOOD + "\tother: a\n", 7, "not tabs"),
        (GOOD + "  other: {{ .Values.a }}\n", 7, "template"),
        (GOOD.replace("kind: ", "kind:\u00a0"), 2, "no-break spaces"),
        (f"```yaml\n{GOOD}```\n", 1, "Markdown fence"),
        (GOOD + "  other: \x01\n", 7, "control character"),
        (GOOD.replace("kind: ConfigMap\n", ""), 1, "kind is missing"),
        (GOOD.replace("apiVersion", "apiversion"), 1, "apiVersion is missing"),
        (GOOD.replace(TYPE, "").replace("data:\n  key: a\n", ""), 1, "kind is missing"),
        (GOOD.replace("data:\n  key", "---\ndata:\n  key"), 6, "unlike the others"),
        ("- apiVersion: v1\n  kind: A\n", 1, "must be a map"),
        (TYPE, 1, "metadata.name is missing"),
        (TYPE + "metadata: {generateName: a-}", 1, "generateName"),
        (TYPE + "metadata: {name: 12}", 1, "metadata.name must be a string"),
        (TYPE + "metadata: {name: ../a}", 1, "metadata.name may not"),
        (TYPE + "metadata: {name: a, namespace: no}", 1, "metadata.namespace must be a string"),
        (TYPE + "metadata: [a]", 1, "metadata must be a map"),
        (TYPE + "metadata: {name: a, labels: [a]}", 1, "metadata.labels must be a map"),
        (TYPE + "metadata: {name: a, annotations: {port: 80}}", 1, "'port' in metadata.annotations must be a string"),
        (GOOD + "<<<<<<< HEAD\n  b: a\n=======\n>>>>>>> other\n", 7, "conflict marker"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", 1, "Git LFS pointer"),
        (config_map("a", CIPHERTEXT), 1, "ciphertext"),
        ("apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A}\n", 4, "metadata.name is missing"),
    ],
)
def test_a_faulty_manifest_is_an_error_with_its_line(text, line, cause):
    errors = parse(text.encode(), "a.yaml").errors
    assert any((error.file, error.line) == ("a.yaml", line) and cause in error.message for error in errors), errors


def test_text_in_another_encoding_is_refused():
    (error,) = parse(config_map("a", "é").encode("latin-1"), "a.yaml").errors
    assert str(error).startswith("a.yaml:6: is not UTF-8")


def test_every_fault_in_a_file_is_reported():
    parsed = parse(f"a: b: c\n---\n{GOOD}---\n{TYPE}---\nb: 'c' d\n".encode(), "a.yaml")
    assert [error.line for error in parsed.errors] == [1, 10, 13]
    assert [manifest.line for manifest in parsed.manifests] == [3]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# nothing\n---\n",
        "replicaCount: 1\nkind: DaemonSet\nimage: {tag: a, tag: b}\n",
        "on: [push]\njobs: {}\n",
        "apiVersion: 1\ndatasources: []\n",
        "- hosts: all\n",
        '{"name": "web", "version": "1.0.0"}',
        "apiVersion: skaffold/v4beta1\nkind: Config\n",
    ],
)
def test_what_is_plainly_no_manifest_is_listed_as_skipped(text):
    parsed = parse(text.encode(), "a.yaml")
    assert (parsed.manifests, parsed.errors, [skip.file for skip in parsed.skipped]) == ((), (), ["a.yaml"])


def test_each_item_of_a_list_has_its_own_line():
    item = '{"apiVersion": "v1", "kind": "A", "metadata": {"name": "%s"}}'
    text = f'\n{{"apiVersion": "v1", "kind": "List", "items": [\n{item % "a"},\n\n{item % "b"}]}}'
    assert [(m.name, m.line) for m in parse(text.encode(), "a.json").manifests] == [("a", 3), ("b", 5)]


def test_a_kind_that_only_ends_in_list_is_one_object():
    (manifest,) = parse(b"apiVersion: a.io/v1\nkind: AllowList\nmetadata: {name: a}\n", "a.yaml").manifests
    assert manifest.kind == "AllowList"


BULK = json.dumps([{"name": "row", "kind": "reading"}] * 140_000)
MANIFEST = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "encoding", "objects"),
    [
        ("BULK", "utf-8", 0),
        ('{"rows": BULK, "example": MANIFEST}', "utf-8", 0),
        ('{"rows": BULK, "apiVersion": "v1", "kind": "List", "items": [MANIFEST]}', "utf-8", 1),
        ('{"rows": BULK, "apiVersion": "v1", "kind": "List", "items": [MANIFEST]}', "utf-16", 1),
        ("# BULK\n---\nMANIFEST", "utf-8", 1),
        ('{"rows": BULK, "metadata": {"source": "a survey"}}', "utf-8", 0),
        ('{"rows": BULK, "\\u0061piVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}', "utf-8", 1),
    ],
)
def test_a_large_file_is_skipped_only_if_it_holds_no_manifest(text, encoding, objects):
    found = parse(text.replace("BULK", BULK).replace("MANIFEST", MANIFEST).encode(encoding), "large.json")
    assert (len(found.manifests), len(found.skipped), found.errors) == (objects, 1 - objects, ())


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        '{"kind": "ConfigMapList", "rows": BULK, "items": [{"metadata": {"name": "a"}}]}',
        "# BULK\napiversion: v1\nkind: List\nitems:\n- {apiversion: v1, kind: ConfigMap, metadata: {name: a}}",
    ],
)
def test_a_faulty_manifest_is_the_same_error_in_a_large_file(text):
    small, large = (parse(text.replace("BULK", bulk).encode(), "a.yaml") for bulk in ("[]", BULK))
    assert large.errors == small.errors != ()
