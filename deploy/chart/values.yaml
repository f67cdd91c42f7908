image:
  # Build it from deploy/Containerfile, and push it where the cluster can pull it.
  repository: helm-drift
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# The namespaces whose releases are followed. With none, all are.
namespaces: []
# Only releases with these labels, such as team=shop. `helm upgrade --labels` sets them.
selector: ""
# Where Helm keeps its records: secret or configmap.
driver: secret
# The content of a .helm-drift.yaml, for ignore rules.
config: {}

rbac:
  create: true
  # The kinds that may be read, by API group. A release with any other kind is an error in the metrics, so add the
  # groups of your custom resources. Secrets hold Helm's records.
  namespaced:
    "": [configmaps, endpoints, limitranges, persistentvolumeclaims, pods, resourcequotas, secrets, serviceaccounts, services]
    apps: [daemonsets, deployments, statefulsets]
    autoscaling: [horizontalpodautoscalers]
    batch: [cronjobs, jobs]
    monitoring.coreos.com: ["*"]
    networking.k8s.io: [ingresses, networkpolicies]
    policy: [poddisruptionbudgets]
    rbac.authorization.k8s.io: [rolebindings, roles]
  # These are granted in the whole cluster even with `namespaces`. Set it to null if the releases have none.
  clusterScoped:
    "": [namespaces, persistentvolumes]
    admissionregistration.k8s.io: ["*"]
    apiextensions.k8s.io: [customresourcedefinitions]
    apiregistration.k8s.io: [apiservices]
    networking.k8s.io: [ingressclasses]
    rbac.authorization.k8s.io: [clusterrolebindings, clusterroles]
    scheduling.k8s.io: [priorityclasses]
    storage.k8s.io: [csidrivers, storageclasses]

# Both need the CRDs of the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
alerts:
  enabled: false
  labels: {}
  # How long a state has to last before its alert fires.
  for: 10m

resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
