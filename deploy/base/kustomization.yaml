resources:
  - daemon.yaml
