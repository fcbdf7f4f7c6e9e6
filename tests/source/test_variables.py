"""`${NAME}` in manifests and values."""

import json

import pytest
from msgspec.structs import replace

from reconciler.model.app import Rendered
from reconciler.model.errors import SourceError
from reconciler.source.render.variables import Substitution, substituted
from tests.manifests import config, custom, deployment, env
from tests.planning.replay import rendered as render_bodies


def settings(variables):
    return {"reconciler.yaml": f"apps:\n- name: shop\n  path: app\n  variables: {variables}\n"}


def rendered(repo, variables, manifest):
    found = repo.objects(settings(variables) | {"app/a.yaml": json.dumps(manifest)})
    return next(iter(found.values())).body()


def test_references_give_their_values_or_defaults_and_other_dollars_stay(repo):
    cases = {
        "https://${HOST}/${N}/${YES}": "https://example.com/3/true",
        "${N}": 3,
        "${YES}": True,
        "${QUOTED}": "3",
        "${VERSION}": "1.10",
        "${UNSET:=5}": 5,
        "${UNSET:-a b}${UNSET:=}": "a b",
        "${EMPTY:-x}${EMPTY=y}${EMPTY}": "x",
        "${HOST:=other}": "example.com",
        "$${HOST} $HOST ${1} $${a.b} $$": "${HOST} $HOST ${1} ${a.b} $$",
        "${TRICK}": '${HOST}"\nmore: fields',
    }
    variables = (
        r'{HOST: example.com, N: 3, YES: true, QUOTED: "3", VERSION: 1.10, EMPTY: "", TRICK: "${HOST}\"\nmore: fields"}'
    )
    body = rendered(repo, variables, custom("example.com", items=list(cases)))
    assert body["spec"] == {"items": list(cases.values())}


def test_a_number_is_text_where_kubernetes_takes_only_text(repo):
    manifest = deployment(
        "web-${N}", replicas="${N}", select={"n${N}": "${N}"}, container=env(A="${N}") | {"args": ["${N}"]}
    )
    expected = deployment("web-3", replicas=3, select={"n3": "3"}, container=env(A="3") | {"args": ["3"]})
    assert rendered(repo, "{N: 3}", manifest) == expected
    assert rendered(repo, "{N: 3}", config(k="${N}"))["data"] == {"k": "3"}


def test_a_variable_with_no_value_is_an_error_at_its_object(repo):
    errors = repo.errors(settings("{}") | {"app/a.yaml": "\n\n" + json.dumps(config(k="${DOMAIN}"))})
    assert errors.startswith("app/a.yaml:3") and "${DOMAIN} has no value" in errors


@pytest.mark.parametrize("text", ["${A:-${B}}", "${A^^}", "${a-b}", "${A:?needed}"])
def test_a_form_that_only_a_shell_knows_is_an_error(repo, text):
    assert "neither" in repo.errors(settings("{A: 1, B: 2}") | {"app/a.yaml": json.dumps(config(k=text))})


def test_a_decrypted_value_and_a_quoted_number_stay_text():
    (manifest,) = render_bodies([config("${N}", k="p${N}z")]).manifests
    (result,) = substituted(Rendered((replace(manifest, decrypted=True),), ""), {"N": 3}).manifests
    assert (result.name, result.body()["data"], result.decrypted) == ("3", {"k": "p${N}z"}, True)
    values = Substitution({"A": 1, "B": 2}, b'a: "${A}"').of_values({"a": "${A}", "b": "${B}", "tag": "${B}"})
    assert values == {"a": "1", "b": 2, "tag": "2"}


def test_nothing_is_replaced_without_the_key_or_in_an_object_that_opts_out(repo):
    script = config(k="${HOME}")
    assert repo.objects({"a.yaml": json.dumps(script)})["settings"].body() == script
    script = config(annotations={"reconciler/substitute": "false"}, k="${HOME}")
    assert rendered(repo, "{}", script) == script


def test_a_changed_variable_changes_the_digest_and_an_unused_one_does_not(repo):
    files = {"app/a.yaml": json.dumps(config(k="${A}"))}
    digests = [repo.render(files | settings(variables)).digest for variables in ("{A: 1}", "{A: 1, B: 1}", "{A: 2}")]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("variables: {A-B: 1}", "a name must be letters"),
        ("variables: {A: [1]}", "one piece of text"),
        ("variables: {A: }", "has no value"),
        ("create_namespace: true", "needs the app's namespace"),
        ("helm: {manifests: templates/x}", "a part of the chart"),
        ("helm: {values: [[a]]}", "one piece of text"),
    ],
)
def test_a_bad_setting_is_an_error_with_its_line(repo, setting, words):
    with pytest.raises(SourceError, match=f"^reconciler.yaml:3.*{words}"):
        repo.render({"reconciler.yaml": f"apps:\n- name: shop\n  {setting}\n"})
