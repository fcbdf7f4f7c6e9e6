apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reconciler
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, patch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reconciler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reconciler}
subjects:
  - {kind: ServiceAccount, name: reconciler}
