"""Pieces of charts."""

import base64

import yaml

from tests.manifests import deployment

PASSWORD = "{{- $password := randAlphaNum 16 }}\n"
LOOKED_UP = PASSWORD + (
    '{{- with lookup "v1" "Secret" .Release.Namespace "db" }}{{ $password = b64dec .data.password }}{{ end }}\n'
)


def chart(*parts, version=1, **values):
    """Each part is a manifest, whose strings may hold actions, or a template's own text."""
    texts = [part if isinstance(part, str) else f"---\n{yaml.safe_dump(part, width=1000)}" for part in parts]
    return {
        "Chart.yaml": f"{{apiVersion: v2, name: c, version: {version}.0.0}}",
        "values.yaml": yaml.safe_dump(values),
        "templates/all.yaml": "".join(texts),
    }


def rolled_by(name, annotation):
    made = deployment(name, replicas=1)
    made["spec"]["template"]["metadata"]["annotations"] = {"roll": annotation}
    return made


def stored(site, name="db"):
    return {key: base64.b64decode(value).decode() for key, value in site.get(f"secret/{name}")["data"].items()}
