"""A GitOps reconciler for Kubernetes."""
