"""Admission for one site's namespace: a webhook on loopback, and policies."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from tests.cluster.servers import Certificate, Listener, b64
from tests.harness import eventually

HEAD = {"apiVersion": "admissionregistration.k8s.io/v1"}


def _matching(site, resources, operations=("CREATE", "UPDATE")):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": list(operations), "resources": list(resources)}
    return [rule | {"scope": "Namespaced"}], {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}


@contextmanager
def webhook(site, why_not, *resources, operations=("CREATE", "UPDATE"), kind="Validating"):
    """Yield a webhook's configuration. For each request, `why_not` gives a denial, or a mutating one's JSON patch."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            message = why_not(request)
            answer = {"uid": request["uid"], "allowed": not message, "status": {"message": message or ""}}
            if kind == "Mutating":
                patch = b64(json.dumps(message))
                answer = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
            body = json.dumps(review | {"response": answer}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    authority, (rules, selector) = Certificate("authority"), _matching(site, resources, operations)
    with Listener(Handler) as server:
        server.present(Certificate("webhook", authority, ["127.0.0.1"]))
        hook = {
            "name": f"{site.name}.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.port}/", "caBundle": b64(authority.pem)},
            "rules": rules,
            "namespaceSelector": selector,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        head = HEAD | {"kind": f"{kind}WebhookConfiguration", "metadata": {"name": site.name}}
        configuration = head | {"webhooks": [hook]}
        try:
            yield configuration
        finally:
            site.by_hand("delete --ignore-not-found", configuration)


def policy(site, expression, *resources, params=None, operations=("CREATE", "UPDATE")):
    """A policy and its binding. `params` names a ConfigMap."""
    site.needs(30, "admission policies")
    rules, selector = _matching(site, resources, operations)
    spec = {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression, "message": "no"}]}
    binding = {"policyName": site.name, "validationActions": ["Deny"]}
    binding["matchResources"] = {"namespaceSelector": selector}
    if params:
        spec["paramKind"] = {"apiVersion": "v1", "kind": "ConfigMap"}
        binding["paramRef"] = {"name": params, "namespace": site.namespace, "parameterNotFoundAction": "Allow"}
    head = HEAD | {"metadata": {"name": site.name}}
    return [
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


def refused(site, *manifests):
    """Commit, and return the plan's errors once the server has noticed the admission that refuses them."""
    site.commit(*manifests)
    return eventually(lambda: site.plan().errors)
