# What lets traffic into the cluster, so that a plan can call it out. kinds.yaml explains the keys.
kinds:
  - kind: Service
    internal_annotations:
      - service.beta.kubernetes.io/aws-load-balancer-internal=true
      - service.beta.kubernetes.io/aws-load-balancer-internal=0.0.0.0/0
      - service.beta.kubernetes.io/aws-load-balancer-scheme=internal
      - service.beta.kubernetes.io/azure-load-balancer-internal=true
      - networking.gke.io/load-balancer-type=Internal
      - cloud.google.com/load-balancer-type=Internal
      - service.beta.kubernetes.io/oci-load-balancer-internal=true
      - service.beta.kubernetes.io/openstack-internal-load-balancer=true
      - service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type=intranet
      - service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type=private
    public_annotations: [service.beta.kubernetes.io/aws-load-balancer-scheme=internet-facing]

  - kind: Ingress
    group: networking.k8s.io
    route_hosts: ["spec.rules[*].host"]
    route_entrances: [spec.ingressClassName, 'metadata.annotations["kubernetes.io/ingress.class"]']
    public_annotations: [alb.ingress.kubernetes.io/scheme=internet-facing]
  - {kind: Route, group: route.openshift.io, route_hosts: [spec.host]}

  # A TCPRoute or UDPRoute has no hostnames, and so routes any.
  - &route
    kind: HTTPRoute
    group: gateway.networking.k8s.io
    route_hosts: ["spec.hostnames[*]"]
    route_entrances: ["spec.parentRefs[*]"]
  - {<<: *route, kind: GRPCRoute}
  - {<<: *route, kind: TLSRoute}
  - {<<: *route, kind: TCPRoute}
  - {<<: *route, kind: UDPRoute}
