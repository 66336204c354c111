{{- if not (.Values.shadow).enabled }}
# Exactly the rights that Alicorn needs. Every end-to-end test runs with these, and no others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: alicorn}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch, patch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch, patch]}
  # From Kubernetes 1.36 on, a write to the allocation or to `reservedFor` needs the second.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  # Older releases of Volcano's CRD have no subresource for the status.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  {{- if (.Values.access).enabled }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: alicorn, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [yunikorn-configs, yunikorn-defaults], verbs: [list, watch]}
  # It writes this by server-side apply, which names the object, so that `create` can be limited too.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [alicorn-last-good], verbs: [get, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [alicorn], verbs: [get, update]}
{{- $accounts := list "alicorn" }}
{{- if .Values.embedAdmissionController }}
{{- $accounts = append $accounts "alicorn-admission" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: alicorn-admission}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # It creates them by server-side apply, which names the object, so that `create` can be limited too.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [yunikorn-admission-controller-mutations, yunikorn-admission-controller-validations]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: alicorn-admission, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [yunikorn-configs, yunikorn-defaults], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [alicorn-admission], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [admission-controller-secrets], verbs: [list, watch]}
{{- end }}
{{- $namespace := quote .Release.Namespace }}
{{- range $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ . }}, namespace: {{ $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
subjects: [{kind: ServiceAccount, name: {{ . }}, namespace: {{ $namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ . }}, namespace: {{ $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ . }}}
subjects: [{kind: ServiceAccount, name: {{ . }}, namespace: {{ $namespace }}}]
{{- end }}
{{- end }}
