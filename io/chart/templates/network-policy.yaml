{{- if not (.Values.shadow).enabled }}
{{- if (.Values.networkPolicy).enabled }}
{{- $scheduler := dict "root" . "component" "yunikorn-scheduler" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "alicorn.metadata" (list . "alicorn") }}
spec:
  podSelector:
    matchLabels: {{- include "alicorn.ownPods" $scheduler | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9080, protocol: TCP}{{ if .Values.enableWebService }}, {port: 9889, protocol: TCP}{{ end }}]
      from:
        # A standby passes requests on to the leader.
        - podSelector:
            matchLabels: {{- include "alicorn.ownPods" $scheduler | nindent 14 }}
        {{- with .Values.networkPolicy.from }}{{ toYaml . | nindent 8 }}{{ end }}
{{- if .Values.embedAdmissionController }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "alicorn.metadata" (list . "alicorn-admission") }}
spec:
  podSelector:
    matchLabels: {{- include "alicorn.ownPods" (dict "root" . "component" "yunikorn-admission-controller") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9089, protocol: TCP}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
