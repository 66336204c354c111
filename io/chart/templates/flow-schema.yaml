{{- if not (.Values.shadow).enabled }}
{{- if dig "enabled" true (.Values.flowSchema | default dict) }}
# Without this the Lease's renewals would queue behind Alicorn's own binds on a busy API server.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: alicorn-leader-election}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: alicorn, namespace: {{ quote .Release.Namespace }}}}]
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ quote .Release.Namespace }}]
{{- end }}
{{- end }}
