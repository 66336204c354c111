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

# Laid over the defaults, which meet the `restricted` Pod Security Standard.
podSecurityContext: {}
schedulerSecurityContext: {}
webSecurityContext: {}
admissionPodSecurityContext: {}
admissionContainerSecurityContext: {}

service:
  type: ClusterIP
  port: 9080
  portWeb: 9889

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

# files/alerts.yaml, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}
