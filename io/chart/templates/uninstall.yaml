{{- if not (.Values.shadow).enabled }}
{{- /*
The webhook writes its configurations itself, and they must outlast a rollback, so they are not part of the release.
After an uninstall, Helm deletes them to make way for these empty ones, and then deletes those. That needs no pod.
*/}}
{{- if .Values.embedAdmissionController }}
{{- range $kind, $suffix := dict "Mutating" "mutations" "Validating" "validations" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: yunikorn-admission-controller-{{ $suffix }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
{{- end }}
