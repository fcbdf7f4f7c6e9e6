resources: [blog.yaml]
configMapGenerator:
  - name: blog
    literals: [TITLE=Shop news]
