{{- if not (.Values.shadow).enabled }}
{{- if (.Values.serviceMonitor).enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: alicorn
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "alicorn.strings" .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: alicorn, release: {{ quote .Release.Name }}}
  endpoints:
    - port: yunikorn-core
      path: /metrics
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- if (.Values.access).enabled }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: yunikorn-service.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ quote .Values.access.tlsSecret }}, key: ca.crt}
      {{- end }}
{{- end }}
{{- end }}
