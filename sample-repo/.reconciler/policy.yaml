rules:
  # A condition on the change: `old` is the live object, and `object` is what it would become.
  - name: gentle-scale-down
    verdict: hold
    kinds: [Deployment, StatefulSet]
    namespaces: [shop]
    when: object.spec.replicas * 2 < old.spec.replicas
    message: it removes more than half of the pods

  # A requirement on the object. One that already breaks it can still be scaled or labelled.
  - name: pinned-images
    verdict: deny
    kinds: [Deployment, StatefulSet]
    require: object.spec.template.spec.containers.all(c, !c.image.endsWith(":latest"))
    message: give each image a version
