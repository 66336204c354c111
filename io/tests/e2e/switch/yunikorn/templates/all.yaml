{{- define "selector" }}{app: yunikorn, component: {{ last . }}, release: {{ (first .).Release.Name }}}{{ end }}
{{- $scheduler := include "selector" (list . "yunikorn-scheduler") }}
{{- $webhook := include "selector" (list . "yunikorn-admission-controller") }}
{{- range list "yunikorn-admin" "yunikorn-admission-controller" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ . }}, annotations: {helm.sh/hook: pre-install}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: yunikorn-defaults, annotations: {helm.sh/resource-policy: keep}}
---
apiVersion: v1
kind: Secret
metadata: {name: admission-controller-secrets}
type: Opaque
---
apiVersion: v1
kind: Service
metadata: {name: yunikorn-service}
spec:
  selector: {{ $scheduler }}
  ports:
    - {name: yunikorn-core, port: 9080, targetPort: http1, protocol: TCP}
    - {name: yunikorn-service, port: 9889, targetPort: http2, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata: {name: yunikorn-admission-controller-service}
spec:
  selector: {{ $webhook }}
  ports: [{port: 443, targetPort: webhook-api}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: yunikorn-scheduler}
spec:
  replicas: 1
  selector: {matchLabels: {{ $scheduler }}}
  template:
    metadata: {labels: {{ $scheduler }}}
    spec:
      serviceAccountName: yunikorn-admin
      containers:
        - name: yunikorn-scheduler-k8s
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          ports: [{name: http1, containerPort: 9080, protocol: TCP}]
        - name: yunikorn-scheduler-web
          image: apache/yunikorn:web-1.9.0
          ports: [{name: http2, containerPort: 9889, protocol: TCP}]
{{- with .Values.admissionController }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: yunikorn-admission-controller}
spec:
  replicas: {{ .replicaCount }}
  {{- if .hostNetwork }}
  strategy: {type: Recreate}
  {{- end }}
  selector: {matchLabels: {{ $webhook }}}
  template:
    metadata: {labels: {{ $webhook }}}
    spec:
      serviceAccountName: yunikorn-admission-controller
      hostNetwork: {{ .hostNetwork }}
      containers:
        - name: yunikorn-admission-controller
          image: {{ .image.repository }}:{{ .image.tag }}
          ports: [{name: webhook-api, containerPort: 9089}]
          volumeMounts: [{name: secrets, mountPath: /run/secrets/webhook}]
      volumes: [{name: secrets, secret: {secretName: admission-controller-secrets}}]
{{- end }}
