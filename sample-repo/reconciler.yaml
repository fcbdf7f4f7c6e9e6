# Three apps, one of each form: a Helm chart, plain manifests and a Kustomize overlay.
apps:
  - name: cache
    path: cache
    namespace: cache
  - name: shop
    path: shop
    namespace: shop
    depends_on: [cache]
  - name: blog
    path: blog/production
    namespace: blog
    schedule: "0 6 * * mon-fri"
