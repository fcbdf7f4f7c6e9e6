# Health rules for the kinds of common operators. docs/health.md explains the keys, and the general rule that they add to.
#
# A kind that is listed, and not as silent, must get a status: without one, its deploy fails at the timeout.
# Use `failed` only for a state that the operator does not leave by itself. The last entry that matches is the one that
# counts, and in this file a group may hold `*`. It is read only when the health of a custom resource is asked for.
kinds:
  # cert-manager retries a failed issuance, but not a request that was denied.
  - {kind: Certificate, group: cert-manager.io, health: &ready {conditions: [Ready]}}
  - {kind: Issuer, group: cert-manager.io, health: *ready}
  - {kind: ClusterIssuer, group: cert-manager.io, health: *ready}
  - kind: CertificateRequest
    group: cert-manager.io
    health:
      conditions: [Ready]
      failed: object.status.conditions.exists(c, c.type == "Ready" && c.reason in ["Denied", "Failed"])

  # The Gateway API. A route reports once for each parent. Policies report only while a route uses their target.
  - {kind: GatewayClass, group: gateway.networking.k8s.io, health: {conditions: [Accepted]}}
  - {kind: Gateway, group: gateway.networking.k8s.io, health: {conditions: [Programmed]}}
  - kind: HTTPRoute
    group: gateway.networking.k8s.io
    health: &route
      conditions: [Accepted]
      silent: size(object.?spec.?parentRefs.orValue([])) == 0 && size(object.?status.?parents.orValue([])) == 0
  - {kind: GRPCRoute, group: gateway.networking.k8s.io, health: *route}
  - {kind: TCPRoute, group: gateway.networking.k8s.io, health: *route}
  - {kind: TLSRoute, group: gateway.networking.k8s.io, health: *route}
  - {kind: UDPRoute, group: gateway.networking.k8s.io, health: *route}

  # Secrets.
  - {kind: ExternalSecret, group: external-secrets.io, health: *ready}
  - {kind: ClusterExternalSecret, group: external-secrets.io, health: *ready}
  - {kind: PushSecret, group: external-secrets.io, health: *ready}
  - {kind: SecretStore, group: external-secrets.io, health: *ready}
  - {kind: ClusterSecretStore, group: external-secrets.io, health: *ready}
  - {kind: SealedSecret, group: bitnami.com, health: {conditions: [Synced]}}

  # KEDA. `Active` says only whether there is work.
  - {kind: ScaledObject, group: keda.sh, health: *ready}
  - {kind: ScaledJob, group: keda.sh, health: *ready}

  # Argo Rollouts. Degraded is an invalid spec, an abort or a missed deadline.
  - kind: Rollout
    group: argoproj.io
    health:
      healthy: object.status.phase == "Healthy"
      paused: object.status.phase == "Paused"
      failed: object.status.phase == "Degraded"

  # Flux. Nothing reconciles an OCI HelmRepository, an Alert or a Provider.
  - {kind: "*", group: "*.toolkit.fluxcd.io", health: *ready}
  - kind: HelmRepository
    group: source.toolkit.fluxcd.io
    health:
      conditions: [Ready]
      silent: object.spec.type == "oci"
  - {kind: Alert, group: notification.toolkit.fluxcd.io, health: &silent {silent: "true"}}
  - {kind: Provider, group: notification.toolkit.fluxcd.io, health: *silent}

  # Crossplane. A managed resource is Synced once its cloud has taken the request, and Ready once it can be used.
  - kind: "*"
    group: "*.aws.upbound.io"
    health: &managed
      conditions: [Synced, Ready]
      paused: object.metadata.annotations["crossplane.io/paused"] == "true"
  - {kind: "*", group: "*.azure.upbound.io", health: *managed}
  - {kind: "*", group: "*.gcp.upbound.io", health: *managed}
  - {kind: "*", group: "*.*.m.upbound.io", health: *managed}
  - {kind: "*", group: "*.aws.crossplane.io", health: *managed}
  - {kind: Provider, group: pkg.crossplane.io, health: &package {conditions: [Installed, Healthy]}}
  - {kind: Configuration, group: pkg.crossplane.io, health: *package}
  - {kind: Function, group: pkg.crossplane.io, health: *package}
  - {kind: CompositeResourceDefinition, group: apiextensions.crossplane.io, health: {conditions: [Established]}}
  - {kind: Composition, group: apiextensions.crossplane.io, health: *silent}
  - {kind: EnvironmentConfig, group: apiextensions.crossplane.io, health: *silent}
  - {kind: DeploymentRuntimeConfig, group: pkg.crossplane.io, health: *silent}
  - {kind: ProviderConfig, group: "*.crossplane.io", health: *silent}
  - {kind: ProviderConfig, group: "*.upbound.io", health: *silent}
  - {kind: ClusterProviderConfig, group: "*.crossplane.io", health: *silent}
  - {kind: ClusterProviderConfig, group: "*.upbound.io", health: *silent}

  # CloudNativePG. A supervised update waits for someone to switch the primary over.
  - kind: Cluster
    group: postgresql.cnpg.io
    health:
      conditions: [Ready]
      paused: >-
        object.metadata.annotations["cnpg.io/hibernation"] == "on" || object.status.phase == "Waiting for user action"
      failed: object.status.phase.contains("unrecoverable")
  - {kind: ScheduledBackup, group: postgresql.cnpg.io, health: *silent}
  - {kind: Pooler, group: postgresql.cnpg.io, health: *silent}

  # Strimzi. A node pool's health is in its Kafka, and a rebalance waits for someone to approve it.
  - kind: "*"
    group: kafka.strimzi.io
    health:
      conditions: [Ready]
      paused: object.metadata.annotations["strimzi.io/pause-reconciliation"] == "true"
  - {kind: KafkaNodePool, group: kafka.strimzi.io, health: *silent}
  - kind: KafkaRebalance
    group: kafka.strimzi.io
    health:
      conditions: [Ready]
      paused: object.status.conditions.exists(c, c.type in ["ProposalReady", "Stopped"] && c.status == "True")

  # The Prometheus Operator. Only the kinds that run pods report.
  - {kind: "*", group: monitoring.coreos.com, health: *silent}
  - {kind: Prometheus, group: monitoring.coreos.com, health: &server {conditions: [Reconciled, Available]}}
  - {kind: PrometheusAgent, group: monitoring.coreos.com, health: *server}
  - {kind: Alertmanager, group: monitoring.coreos.com, health: *server}
  - {kind: ThanosRuler, group: monitoring.coreos.com, health: *server}

  # Knative.
  - {kind: "*", group: serving.knative.dev, health: *ready}
  - {kind: "*", group: sources.knative.dev, health: *ready}
  - {kind: "*", group: messaging.knative.dev, health: *ready}
  - {kind: Broker, group: eventing.knative.dev, health: *ready}
  - {kind: Trigger, group: eventing.knative.dev, health: *ready}

  # OpenShift, and its Operator Lifecycle Manager.
  - {kind: DeploymentConfig, group: apps.openshift.io, health: {conditions: [Available]}}
  - {kind: Route, group: route.openshift.io, health: {conditions: [Admitted]}}
  - {kind: BuildConfig, group: build.openshift.io, health: *silent}
  - {kind: ImageStream, group: image.openshift.io, health: *silent}
  - {kind: OperatorGroup, group: operators.coreos.com, health: *silent}
  - kind: Subscription
    group: operators.coreos.com
    health:
      healthy: object.status.state == "AtLatestKnown"
      paused: object.spec.installPlanApproval == "Manual" && object.status.state == "UpgradePending"

  # Configuration that proxies and agents read. Their CRDs allow a status, which is absent, late or never final.
  - {kind: "*", group: networking.istio.io, health: *silent}
  - {kind: "*", group: security.istio.io, health: *silent}
  - {kind: "*", group: telemetry.istio.io, health: *silent}
  - {kind: "*", group: extensions.istio.io, health: *silent}
  - {kind: "*", group: traefik.io, health: *silent}
  - {kind: "*", group: traefik.containo.us, health: *silent}
  - {kind: "*", group: cilium.io, health: *silent}
  - {kind: "*", group: "*projectcalico.org", health: *silent}
  - {kind: "*", group: policy.linkerd.io, health: *silent}
  - {kind: "*", group: metallb.io, health: *silent}
  - {kind: "*", group: "*.gatekeeper.sh", health: *silent}
  - {kind: "*", group: generators.external-secrets.io, health: *silent}
  - {kind: KongPlugin, group: configuration.konghq.com, health: *silent}
  - {kind: KongClusterPlugin, group: configuration.konghq.com, health: *silent}
  - {kind: BackendConfig, group: cloud.google.com, health: *silent}
  - {kind: FrontendConfig, group: networking.gke.io, health: *silent}
  - {kind: TriggerAuthentication, group: keda.sh, health: *silent}
  - {kind: ClusterTriggerAuthentication, group: keda.sh, health: *silent}
  - {kind: SecretProviderClass, group: secrets-store.csi.x-k8s.io, health: *silent}
  - {kind: VerticalPodAutoscaler, group: autoscaling.k8s.io, health: *silent}
