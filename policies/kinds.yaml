# What we know of each kind. A kind that is not listed runs no pods and is applied after workloads.
# Whether a field is immutable is not listed anywhere: the server decides. See docs/policies.md.
#
#   kind, group      which kind; "*" is every kind of the group
#   stage            when it is applied: definitions, foundations, configuration, workloads, dependents, webhooks
#   pod_template     where its pod template is; selector, replicas and paused likewise
#   rollout          what a changed template does: `all` replaces every pod, `none` replaces none, and the other
#                    values name the behaviour of a built-in controller
#   scale_fields     fields, besides replicas, that only change pod counts
#   holds_data       true: deleting or recreating it loses data. false: deleting it needs no approval, as for the kinds
#                    in stateless.yaml. Where nothing says, a custom kind may hold data and a built-in one does not
#   recreate_outage  it stops serving while it is recreated
#   secret_fields    values that are never shown
#   kept_fields      fields that stay when someone sets them by hand and git omits them
#   injected_fields  fields that a controller fills in; an empty value in git does not overwrite them
#   derived_fields   fields that the server works out from others, and would not work out again when those change
#   route_hosts      where it names the hosts that it routes from outside the cluster. A plan calls out new ones
#   route_entrances  where it names the class or gateway that they come in through, or has a Gateway API parent
#   internal_annotations  each as name=value: what keeps a Service's load balancer off the internet
#   public_annotations    each as name=value: what puts a Service or a route on the internet, whatever else it says
#   automatic        conditions for what a platform puts in every namespace. The shipped ones are in automatic.yaml
#   dry_run          false: its webhook or API cannot dry-run, so changes are applied unverified
#   health           how to read its status. The shipped rules are in health.yaml
kinds:
  - {kind: Namespace, stage: definitions}
  - kind: CustomResourceDefinition
    group: apiextensions.k8s.io
    stage: definitions
    injected_fields: [spec.conversion.webhook.clientConfig.caBundle]

  - {kind: ServiceAccount, stage: foundations, kept_fields: [secrets]}
  - {kind: ResourceQuota, stage: foundations}
  - {kind: LimitRange, stage: foundations}
  - {kind: Node, stage: foundations, kept_fields: [spec.unschedulable]}
  - {kind: PersistentVolume, stage: foundations, holds_data: true, kept_fields: [spec.claimRef]}
  - {kind: Role, group: rbac.authorization.k8s.io, stage: foundations}
  - {kind: ClusterRole, group: rbac.authorization.k8s.io, stage: foundations}
  - {kind: StorageClass, group: storage.k8s.io, stage: foundations}
  - {kind: PriorityClass, group: scheduling.k8s.io, stage: foundations}
  - {kind: RuntimeClass, group: node.k8s.io, stage: foundations}
  - {kind: IngressClass, group: networking.k8s.io, stage: foundations}

  - {kind: RoleBinding, group: rbac.authorization.k8s.io, stage: configuration}
  - {kind: ClusterRoleBinding, group: rbac.authorization.k8s.io, stage: configuration}
  - {kind: NetworkPolicy, group: networking.k8s.io, stage: configuration, derived_fields: [spec.policyTypes]}
  - {kind: ConfigMap, stage: configuration}
  - {kind: Secret, stage: configuration, secret_fields: [data, stringData, metadata.annotations], kept_fields: [data]}
  - {kind: Service, stage: configuration, recreate_outage: true}
  - kind: PersistentVolumeClaim
    stage: configuration
    holds_data: true
    kept_fields: [spec.volumeName, spec.storageClassName, spec.resources]
  - {kind: VolumeSnapshot, group: snapshot.storage.k8s.io, holds_data: true}
  - {kind: VolumeSnapshotContent, group: snapshot.storage.k8s.io, holds_data: true}

  - &workload
    kind: Deployment
    group: apps
    stage: workloads
    pod_template: spec.template
    selector: spec.selector
    replicas: spec.replicas
    paused: spec.paused
    rollout: deployment
  - {<<: *workload, kind: StatefulSet, rollout: statefulset, paused: ""}
  - {<<: *workload, kind: DaemonSet, rollout: daemonset, paused: "", replicas: ""}
  - {<<: *workload, kind: ReplicaSet, rollout: hand-over, paused: ""}
  - {<<: *workload, kind: ReplicationController, group: "", rollout: hand-over, paused: ""}
  - {<<: *workload, kind: DeploymentConfig, group: apps.openshift.io, rollout: all}
  - {<<: *workload, kind: Rollout, group: argoproj.io, rollout: all, kept_fields: [spec.restartAt]}
  - kind: Job
    group: batch
    stage: workloads
    pod_template: spec.template
    selector: spec.selector
    paused: spec.suspend
    rollout: job
    kept_fields: [metadata.labels]  # The server copies them from the template, in the name of whoever created it.
    scale_fields: [spec.parallelism, spec.completions]
  - kind: CronJob
    group: batch
    stage: workloads
    pod_template: spec.jobTemplate.spec.template
    paused: spec.suspend
    rollout: none
  - {kind: Pod, stage: workloads, rollout: pod, recreate_outage: true}

  - kind: HorizontalPodAutoscaler
    group: autoscaling
    scale_fields: [spec.minReplicas, spec.maxReplicas]
    derived_fields:  # How v1 shows what only v2 can say.
      - metadata.annotations["autoscaling.alpha.kubernetes.io/metrics"]
      - metadata.annotations["autoscaling.alpha.kubernetes.io/behavior"]
  - kind: ScaledObject
    group: keda.sh
    scale_fields: [spec.minReplicaCount, spec.maxReplicaCount, spec.idleReplicaCount]
    kept_fields:
      - metadata.annotations["autoscaling.keda.sh/paused"]
      - metadata.annotations["autoscaling.keda.sh/paused-replicas"]
      - metadata.annotations["autoscaling.keda.sh/paused-scale-in"]
      - metadata.annotations["autoscaling.keda.sh/paused-scale-out"]
  - kind: ScaledJob
    group: keda.sh
    kept_fields: ['metadata.annotations["autoscaling.keda.sh/paused"]']

  - {kind: APIService, group: apiregistration.k8s.io, stage: webhooks, injected_fields: [spec.caBundle]}
  - &webhook
    kind: ValidatingWebhookConfiguration
    group: admissionregistration.k8s.io
    stage: webhooks
    injected_fields: ["webhooks[*].clientConfig.caBundle"]
  - {<<: *webhook, kind: MutatingWebhookConfiguration}
  - {kind: ValidatingAdmissionPolicyBinding, group: admissionregistration.k8s.io, stage: webhooks}
  - {kind: MutatingAdmissionPolicyBinding, group: admissionregistration.k8s.io, stage: webhooks}
