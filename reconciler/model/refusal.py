"""The API server's refusal of a request, as `kube.refusals` classifies it."""

from decimal import Decimal
from typing import Literal

import msgspec

Cause = Literal[
    "bad-schema",
    "no-dry-run",
    "webhook-down",
    "escalation",
    "no-right",
    "missing-role",
    "missing-service-account",
    "missing-priority-class",
    "missing-runtime-class",
    "quota-exceeded",
    "quota-unmet",
    "limit-range",
    "cannot-expand",
    "pod-security",
    "unknown-resource",
    "wrong-uid",
    "other",
]


class Refusal(msgspec.Struct, frozen=True):
    cause: Cause = "other"
    message: str = ""
    """Safe to show, and so not fit to be searched. Empty until the server's own text is scrubbed."""
    denied: bool = False
    """An admission policy or a webhook said no."""
    by_webhook: bool = False
    """A webhook had a part in it, by its answer or by giving none."""
    backend: str | None = None
    """The namespace of the Service behind a webhook that is down."""
    refuser: str = ""
    """The name of the webhook or the admission policy."""
    binding: str = ""
    """That of the policy's binding."""
    clashes: bool = False
    """It speaks of something that another object has."""
    lacking: tuple[tuple[str, Decimal], ...] = ()
    """By how much it exceeds a quota, for each resource."""
    taken_ports: tuple[str, ...] = ()
    """For a Service that asks for several node ports, all those that are taken."""
