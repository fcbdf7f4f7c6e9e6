# Deploys anything, anywhere in the cluster.
namespace: reconciler-system
resources:
  - ../base
  - rights.yaml
