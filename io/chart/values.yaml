# Where YuniKorn's chart has a value for the same thing, it has the same name.

# No image is published: build one from io/Containerfile. The scheduler and the webhook share it.
image:
  repository: localhost/alicorn
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []  # names

# Becomes the ConfigMap yunikorn-defaults: queues.yaml, and any setting.
yunikornDefaults: {}

# "[::]" on an IPv6 cluster.
listenHost: 0.0.0.0

# `text` or `json`, for the scheduler and the webhook.
logFormat: text

# The scheduler. One replica leads, and the others stand by.
replicaCount: 2
resources:
  requests: {cpu: 200m, memory: 1Gi}
  limits: {memory: 2Gi}
hostNetwork: false
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
rollingUpdate: {}  # maxSurge and maxUnavailable, laid over the defaults
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Each scheduler records what it sees, for `alicorn replay`, in /recordings/POD.jsonl.
recording:
  enabled: false
  keepLatest: false  # keep the latest part in the folder /recordings/POD, in place of the start
  limit: 1Gi  # of one file, or of that folder
  volume: {}  # a volume without its name, such as `persistentVolumeClaim: {claimName: recordings}`; else an emptyDir

# Installs only a shadow, which runs beside the scheduler in charge and writes nothing.
shadow:
  enabled: false
  yunikornUrl: http://yunikorn-service:9080  # where it asks for each application's queue; "" if YuniKorn does not run

# Laid over the defaults, which meet the `restricted` Pod Security Standard.
podSecurityContext: {}
schedulerSecurityContext: {}
webSecurityContext: {}
admissionPodSecurityContext: {}
admissionContainerSecurityContext: {}

service:
  type: ClusterIP
  port: 9080
  portWeb: 9889  # leads to yunikorn-web, or else to the same as `port`

# Serves REST and metrics over TLS, to callers whom RBAC allows. Not with enableWebService.
access:
  enabled: false
  tlsSecret: ""  # a Secret with tls.crt, tls.key and ca.crt, valid for yunikorn-service.NAMESPACE.svc

# An engine in another process, in place of the built-in one.
engine:
  url: ""
  tlsSecret: ""  # a Secret with ca.crt, tls.crt and tls.key, for an https:// URL

embedAdmissionController: true
admissionController:
  replicaCount: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 500Mi}
  # Needed where the API server cannot reach the pod network.
  hostNetwork: false
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  rollingUpdate: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  service:
    type: ClusterIP

# Apache's yunikorn-web, beside each scheduler.
enableWebService: false
web:
  image:
    repository: apache/yunikorn
    tag: web-1.9.0
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 100m, memory: 100Mi}
    limits: {memory: 500Mi}

# Leads to yunikorn-web, which has no authentication.
ingress:
  enabled: false
  ingressClassName: ""
  annotations: {}
  hosts: []  # each with `host` and a list of `paths`
  pathType: Prefix
  tls: []

# Keeps the Lease's requests apart from the binds in API Priority and Fairness.
flowSchema:
  enabled: true

# Limits who can connect to the pods. Both lists hold NetworkPolicy peers.
networkPolicy:
  enabled: false
  from: []  # to REST, metrics and yunikorn-web; the scheduler's replicas always can
  webhookFrom: []  # the API server's addresses; if empty, anyone

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""  # Prometheus' own

# files/alerts.yaml, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}

# files/dashboard.json as a ConfigMap, for Grafana's sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
