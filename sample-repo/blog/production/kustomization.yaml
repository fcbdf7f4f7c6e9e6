namespace: blog
resources: [namespace.yaml, ../base]
images:
  - {name: example.com/shop/blog, newTag: 2.1.0}
replicas:
  - {name: blog, count: 2}
