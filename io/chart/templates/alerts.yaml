{{- if not (.Values.shadow).enabled }}
{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: alicorn
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "alicorn.strings" .Values.prometheusRule.labels }}
spec: {{- .Files.Get "files/alerts.yaml" | required "files/alerts.yaml is missing" | nindent 2 }}
{{- end }}
{{- end }}
