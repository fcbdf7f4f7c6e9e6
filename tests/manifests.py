"""Small manifests. Keyword arguments go into `spec`."""


def meta(name, labels=None, annotations=None):
    return (
        {"name": name} | ({"labels": labels} if labels else {}) | ({"annotations": annotations} if annotations else {})
    )


def template(image, labels, pod=None, container=None):
    containers = [{"name": "main", "image": image, **(container or {})}]
    return {"metadata": {"labels": labels}, "spec": {"containers": containers, **(pod or {})}}


def workload(
    kind="Deployment",
    name="web",
    image="web:1",
    replicas=3,
    *,
    select=None,
    pod_labels=None,
    pod=None,
    container=None,
    labels=None,
    annotations=None,
    **spec,
):
    select = select or {"app": name}
    plain = kind == "ReplicationController"
    body = {
        "selector": select if plain else {"matchLabels": select},
        "template": template(image, pod_labels or select, pod, container),
    }
    if replicas is not None and kind != "DaemonSet":
        body["replicas"] = replicas
    if kind == "StatefulSet":
        body["serviceName"] = name
    return {
        "apiVersion": "v1" if plain else "apps/v1",
        "kind": kind,
        "metadata": meta(name, labels, annotations),
        "spec": body | spec,
    }


def deployment(name="web", image="web:1", replicas=3, **options):
    return workload("Deployment", name, image, replicas, **options)


def stateful_set(name="db", image="db:1", replicas=2, claims=("data",), size="1Gi", storage_class=None, **options):
    templates = [{"metadata": {"name": c}, "spec": claim(c, size, storage_class)["spec"]} for c in claims]
    extra = {"volumeClaimTemplates": templates} if claims else {}
    return workload("StatefulSet", name, image, replicas, **extra, **options)


def job(name="migrate", image="migrate:1", annotations=None, **spec):
    pods = template(image, {"job": name}, {"restartPolicy": "Never"})
    body = {"backoffLimit": 0, "template": pods} | spec
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta(name, None, annotations), "spec": body}


def pod(name="solo", image="web:1", **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta(name), "spec": template(image, {}, spec)["spec"]}


def service(name="web", select=None, **spec):
    body = {"selector": select or {"app": name}, "ports": [{"name": "http", "port": 80}]} | spec
    return {"apiVersion": "v1", "kind": "Service", "metadata": meta(name), "spec": body}


def config(name="settings", annotations=None, **data):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": meta(name, None, annotations),
        "data": data or {"k": "v"},
    }


def secret(name="credentials", **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": meta(name), "stringData": data}


def claim(name="data", size="1Gi", storage_class="fast"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    spec |= {"storageClassName": storage_class} if storage_class else {}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta(name), "spec": spec}


def mounting(claim_name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]}


def hpa(target="web", least=1, most=20, name="web", kind="Deployment", api_version="apps/v1"):
    reference = {"apiVersion": api_version, "kind": kind, "name": target}
    spec = {"scaleTargetRef": reference, "minReplicas": least, "maxReplicas": most}
    return {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": meta(name), "spec": spec}


def namespace_named(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": meta(name)}


def inside(namespace, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


def definition(group, kind="Queue", properties=None, **version):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec = {"type": "object", "properties": properties} if properties else anything
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": anything}}}
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": meta(f"{plural}.{group}"),
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema, **version}],
        },
    }


def custom(group, kind="Queue", name="jobs", **spec):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": meta(name), "spec": spec}


def in_zones(*zones):
    rule = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": list(zones)}
    required = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def wave(number):
    return {"reconciler/wave": str(number)}


def broken_webhook(site):
    """Its Service does not exist, so the server has no address to call."""
    hook = {
        "name": "broken.example.com",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}},
        "objectSelector": {"matchLabels": {"reconciler/app": site.name}},
        "rules": [
            {
                "apiGroups": ["", "apps"],
                "apiVersions": ["v1"],
                "operations": ["*"],
                "resources": ["configmaps", "secrets", "services", "deployments"],
            }
        ],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    head = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": site.name},
    }
    return head | {"webhooks": [hook]}
