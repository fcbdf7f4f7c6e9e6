import pytest

from reconciler.kube import reloader
from reconciler.model.objects import Key

AUTO, SEARCH, MATCH, IGNORE = (f"reloader.stakater.com/{name}" for name in ("auto", "search", "match", "ignore"))
NAMED, TYPED = "configmap.reloader.stakater.com/reload", "configmap.reloader.stakater.com/auto"
EXCLUDED = "configmaps.exclude.reloader.stakater.com/reload"
VOLUME = {"volumes": [{"name": "v", "configMap": {"name": "app-settings"}}]}
READS = {"containers": [{"envFrom": [{"configMapRef": {"name": "app-settings"}}]}]}


@pytest.mark.parametrize(
    ("on_workload", "on_template", "on_source", "spec", "expected"),
    [
        ({}, {}, {}, READS, False),
        ({AUTO: "true"}, {}, {}, READS, True),
        ({AUTO: "True"}, {}, {}, READS, True),
        ({AUTO: "false"}, {}, {}, READS, False),
        ({AUTO: "true"}, {}, {}, {}, False),
        ({AUTO: "true"}, {}, {}, VOLUME, False),
        ({AUTO: "true"}, {}, {}, VOLUME | {"initContainers": [{"volumeMounts": [{"name": "v"}]}]}, True),
        ({}, {AUTO: "true"}, {}, READS, True),
        ({AUTO: "false"}, {AUTO: "true"}, {}, READS, False),
        ({TYPED: "true"}, {}, {}, READS, True),
        ({"secret.reloader.stakater.com/auto": "true"}, {}, {}, READS, False),
        ({SEARCH: "true"}, {}, {}, READS, False),
        ({SEARCH: "true"}, {}, {MATCH: "true"}, READS, True),
        ({SEARCH: "true"}, {}, {MATCH: "true"}, {}, False),
        ({NAMED: "other, app-settings"}, {}, {}, {}, True),
        ({NAMED: "app-.*"}, {}, {}, {}, True),
        ({NAMED: "app"}, {}, {}, READS, False),
        ({NAMED: "(,app-settings"}, {}, {}, {}, True),
        ({"secret.reloader.stakater.com/reload": "app-settings"}, {}, {}, READS, False),
        ({AUTO: "true", NAMED: ".*"}, {}, {IGNORE: "true"}, READS, False),
        ({AUTO: "true", EXCLUDED: "other, app-settings"}, {}, {}, READS, False),
        ({AUTO: "true", EXCLUDED: "app-.*"}, {}, {}, READS, True),
    ],
)
def test_annotations_decide_what_reloader_restarts(on_workload, on_template, on_source, spec, expected):
    workload, template, source = ({"metadata": {"annotations": one}} for one in (on_workload, on_template, on_source))
    key = Key("", "ConfigMap", "shop", "app-settings")
    assert reloader.restarts(workload, template | {"spec": spec}, key, source) == expected
