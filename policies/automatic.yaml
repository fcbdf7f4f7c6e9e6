# What Kubernetes and common platforms put in every namespace. A namespace that holds nothing else is deleted unasked.
# Each entry lists CEL conditions over `object`, of which one must be true. See docs/policies.md.
kinds:
  - kind: ConfigMap
    automatic:
      - object.metadata.name == 'kube-root-ca.crt'
      # Istio
      - object.metadata.name in ['istio-ca-root-cert', 'istio-ca-crl']
      # OpenShift, and its Pipelines and AI operators
      - object.metadata.name in ['openshift-service-ca.crt', 'config-service-cabundle', 'config-trusted-cabundle']
      - object.metadata.name == 'odh-trusted-ca-bundle'
      # trust-manager
      - object.metadata.?labels[?'trust.cert-manager.io/bundle'].hasValue()
  - kind: ServiceAccount
    automatic: ["object.metadata.name in ['default', 'builder', 'deployer', 'pipeline']"]
  - kind: Secret
    automatic:
      # OpenShift gives each account a pull secret, and older clusters a token too.
      - >-
        object.metadata.name.matches('-(dockercfg|token)-[a-z0-9]{5}$')
        && object.metadata.?annotations.orValue({}).exists(name, name in [
          'kubernetes.io/service-account.name', 'openshift.io/internal-registry-auth-token.service-account'])
  - kind: RoleBinding
    group: rbac.authorization.k8s.io
    automatic:
      - object.metadata.name in ['system:deployers', 'system:image-builders', 'system:image-pullers']
      - object.metadata.name in ['pipelines-scc-rolebinding', 'openshift-pipelines-edit']
  - kind: ClusterServiceVersion
    group: operators.coreos.com
    automatic: ["object.metadata.?labels[?'olm.copiedFrom'].hasValue()"]
  - kind: NetworkAttachmentDefinition
    group: k8s.cni.cncf.io
    automatic: ["object.metadata.name.matches('istio-cni$')"]
  # Views of what the whole cluster has, which their APIs list in any namespace.
  - {kind: PackageManifest, group: packages.operators.coreos.com, automatic: ["true"]}
  - {kind: PodMetrics, group: metrics.k8s.io, automatic: ["true"]}
