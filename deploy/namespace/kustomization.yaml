# Deploys only to the namespace that it runs in. Name that with `namespace:` in an overlay.
resources:
  - ../base
  - rights.yaml
