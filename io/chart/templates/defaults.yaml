{{- if not (.Values.shadow).enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "alicorn.metadata" (list . "yunikorn-defaults") }}
  annotations:
    helm.sh/resource-policy: keep
{{- with .Values.yunikornDefaults }}
data:
  {{- range $key, $value := . }}
  {{- if not (kindIs "invalid" $value) }}
  {{- /* As JSON, a large number keeps its digits, and a queues.yaml that was written as a map is still YAML. */}}
  {{ quote $key }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | toJson }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
