# Alicorn's namespace, and exactly the rights that it needs. Every end-to-end test runs with these.
apiVersion: v1
kind: Namespace
metadata: {name: yunikorn}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: alicorn}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: alicorn}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: alicorn}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: alicorn}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: alicorn, namespace: yunikorn}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [alicorn], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: alicorn, namespace: yunikorn}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: alicorn}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: alicorn}]
