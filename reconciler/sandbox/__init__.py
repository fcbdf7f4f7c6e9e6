"""A real control plane on loopback, with simulated nodes."""

from reconciler.sandbox.lifecycle import Sandbox

__all__ = ["Sandbox"]
