{{- if not (.Values.shadow).enabled }}
{{- if (.Values.access).enabled -}}
# For callers. The chart binds them to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: alicorn-metrics-reader}
rules:
  - {nonResourceURLs: [/metrics, /ws/v1/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: alicorn-reader}
rules:
  - {nonResourceURLs: [/ws/v1/*], verbs: [get]}
  - {nonResourceURLs: [/ws/v1/validate-conf], verbs: [post]}
{{- end }}
{{- end }}
