{{- $removed := pick .Values "configuration" "placeHolderImage" }}
{{- $removed = merge $removed (pick .Values.admissionController "processNamespaces" "bypassNamespaces" "labelNamespaces" "noLabelNamespaces") }}
{{- range $name, $value := $removed }}
{{- if $value }}
{{- fail (printf "the value `%s` is no longer read: move it into yunikornDefaults" $name) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "alicorn.metadata" (list . "yunikorn-defaults") }}
  annotations:
    helm.sh/resource-policy: keep
{{- with .Values.yunikornDefaults }}
data:
  {{- range $key, $value := . }}
  {{- /* As JSON, a large number keeps its digits, and a queues.yaml that was written as a map is still YAML. */}}
  {{ quote $key }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | toJson }}
  {{- end }}
{{- end }}
