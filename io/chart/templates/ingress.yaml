{{- if not (.Values.shadow).enabled }}
{{- if .Values.ingress.enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "alicorn.metadata" (list . "yunikorn-ingress") }}
  annotations: {{ include "alicorn.strings" .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls: {{ toJson .Values.ingress.tls }}
  rules:
    {{- range .Values.ingress.hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default (list "/") }}
          - path: {{ quote . }}
            pathType: {{ $.Values.ingress.pathType }}
            backend:
              service:
                name: yunikorn-service
                port: {number: {{ $.Values.service.portWeb }}}
          {{- end }}
    {{- end }}
{{- end }}
{{- end }}
