{{- if not (.Values.shadow).enabled }}
{{- if (.Values.grafanaDashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: alicorn-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "alicorn.strings" (dig "labels" (dict "grafana_dashboard" "1") .Values.grafanaDashboard) }}
data:
  alicorn.json: {{ .Files.Get "files/dashboard.json" | required "files/dashboard.json is missing" | toJson }}
{{- end }}
{{- end }}
