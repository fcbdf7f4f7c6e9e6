"""The JSON Schema of `reconciler.yaml`, for editors. Running this module prints it."""

import json
import sys

import msgspec

from reconciler.model.app import UNWRITTEN_KEYS
from reconciler.source.config import apps, teams

_CRON = r"^\s*\S+(\s+\S+){4}\s*$"
_DURATION = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$"
_TEMPLATE = r"|\{(folder|path|context)\}"
_TEMPLATED = ("name", "namespace", "chart", "service_account")
_FIELDS = {
    "Configuration": {
        "apps": ("The apps in this repository.", ""),
        "include": ("Folders whose Flux or Argo CD objects define more apps.", ""),
    },
    "Include": {
        "flux": ("The folder that Flux syncs for one cluster, from this file.", "^[^/]"),
        "argocd": ("A folder of Applications, ApplicationSets and AppProjects, from this file.", "^[^/]"),
        "context": ("The kube context of the cluster that the tool runs in.", ""),
        "clusters": ("The kube context for each of Argo CD's other destinations, by its server or name.", ""),
    },
    "App": {
        "name": ("Identifies the app in the cluster. Keep it once the app is deployed.", apps.APP_NAME),
        "path": ("The app's folder, from this file.", "^[^/]"),
        "namespace": ("For objects that name none. The default is the kube context's.", apps.NAMESPACE),
        "context": ("The kube context of the app's cluster.", ""),
        "depends_on": ("Apps that are deployed before this one.", ""),
        "schedule": ("A five-field cron expression: when the daemon syncs the app.", _CRON),
        "timezone": ("The time zone of the schedule, such as Europe/Paris.", ""),
        "windows": ("Recurring periods in which deploys are allowed or denied.", ""),
        "revert": ("Whether a deploy that fails is reverted.", ""),
        "timeout": ("The time that a deploy is allowed without progress, such as 10m.", _DURATION),
        "soak": ("How long new pods must stay up before a deploy is good. 0s turns it off.", _DURATION),
        "helm": ("Helm settings. A folder with a Chart.yaml needs none.", ""),
        "each": ("Makes an app of each folder on each cluster. {folder}, {path} and {context} stand for them.", ""),
        "create_namespace": ("Whether the app creates its namespace, if that does not exist.", ""),
        "variables": ("Values for ${NAME} in manifests and Helm values. Without this key, none is replaced.", ""),
        "repository": ("The git or oci:// URL of the app's files. The default is this repository.", teams.REPOSITORY),
        "ref": ("A branch, tag, commit or digest there. The default is its default branch, or latest.", teams.REF),
        "service_account": ("A ServiceAccount in the app's namespace, whose rights alone it has.", teams.ACCOUNT),
        "confined": ("Whether its objects must be in its namespace. It is the default with a repository.", ""),
        "sops_keys": ("The names of the SOPS keys that it may use, or * for the process's own.", ""),
        "bases": ("Patterns for the other repositories that it may take Kustomize bases from.", ""),
        "notify": ("Who hears of its troubles. shop-team stands for the URLs in RECONCILER_NOTIFY_SHOP_TEAM.", ""),
    },
    "Each": {
        "folders": ("A pattern for folders, from this file, such as apps/*.", "^[^/]"),
        "contexts": ("Kube contexts, in the order that a commit reaches them. An inner list goes together.", ""),
    },
    "Window": {
        "kind": ("Whether deploys are allowed or denied in this period.", ""),
        "start": ("A five-field cron expression: when the period begins.", _CRON),
        "duration": ("How long it lasts, such as 8h or 1h30m.", _DURATION),
        "timezone": ("The time zone of the start.", ""),
    },
    "Chart": {
        "repository": ("Where the chart is published. Omit it for a chart in the app's folder.", apps.CHART_REPOSITORY),
        "chart": ("The chart's name in that repository.", apps.CHART_NAME),
        "version": ("One exact version.", apps.EXACT_VERSION),
        "release": ("The release name that templates see. The default is the app's name.", ""),
        "values": ("Mappings, and files from the app's folder, which may be encrypted. Later ones win.", ""),
        "manifests": ("A folder of manifests that is deployed with the chart, from the app's folder.", "^[^/]"),
    },
}


def schema() -> str:
    definitions = msgspec.json.schema(apps.Configuration)["$defs"]
    definitions = {name: definition for name, definition in definitions.items() if name in _FIELDS}
    for key in UNWRITTEN_KEYS:
        del definitions["App"]["properties"][key]
    for name, definition in definitions.items():
        definition.pop("description", None)
        for key, field in definition["properties"].items():
            field["description"], pattern = _FIELDS[name][key]
            if pattern:
                field["pattern"] = pattern + _TEMPLATE if key in _TEMPLATED else pattern
            if field.get("default", "") in ("", None):
                field.pop("default", None)
    for key, name in (("helm", "Chart"), ("each", "Each")):
        definitions["App"]["properties"][key].pop("anyOf")
        definitions["App"]["properties"][key]["$ref"] = f"#/$defs/{name}"
    for key in ("confined", "sops_keys"):
        field = definitions["App"]["properties"][key]
        field |= next(option for option in field.pop("anyOf") if option["type"] != "null")
    variables = definitions["App"]["properties"]["variables"]
    variables.pop("anyOf")
    variables |= {"type": "object", "propertyNames": {"pattern": apps.VARIABLE}}
    variables["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    root = definitions.pop("Configuration") | {"title": apps.FILE, "$defs": definitions}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **root}, indent=2) + "\n"


if __name__ == "__main__":
    sys.stdout.write(schema())
