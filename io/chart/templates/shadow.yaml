{{- if (.Values.shadow).enabled }}
{{- $values := merge (dict "replicaCount" 1) (omit .Values "replicaCount" "hostNetwork") }}
{{- $it := dict "root" . "component" "alicorn-shadow" "name" "alicorn-shadow" "values" $values "account" "alicorn-shadow" "security" .Values.podSecurityContext }}
{{- $namespace := quote .Release.Namespace }}
{{ include "alicorn.deployment" $it }}
      containers:
        - name: alicorn
          {{- include "alicorn.image" . | nindent 10 }}
          args:
            - run
            - --shadow
            - --namespace={{ .Release.Namespace }}
            - --listen={{ .Values.listenHost }}:9080
            {{- with .Values.shadow.yunikornUrl }}
            - {{ print "--yunikorn-url=" . | quote }}
            {{- end }}
            {{- if eq (toString .Values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env: {{ toJson .Values.extraEnv }}
          volumeMounts: {{ toJson .Values.extraVolumeMounts }}
          ports:
            - {name: http1, containerPort: 9080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: http1}
            periodSeconds: 5
            timeoutSeconds: 12
          resources: {{ toJson .Values.resources }}
          {{- include "alicorn.containerSecurity" .Values.schedulerSecurityContext | nindent 10 }}
      volumes: {{ toJson .Values.extraVolumes }}
---
apiVersion: v1
kind: Service
{{ include "alicorn.metadata" (list . "alicorn-shadow") }}
spec:
  selector: {{- include "alicorn.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http1, protocol: TCP}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: alicorn-shadow, namespace: {{ $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: alicorn-shadow}
rules:
  - {apiGroups: [""], resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: alicorn-shadow, namespace: {{ $namespace }}}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [yunikorn-configs, yunikorn-defaults], verbs: [list, watch]}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata: {name: alicorn-shadow{{ if eq . "Role" }}, namespace: {{ $namespace }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: alicorn-shadow}
subjects: [{kind: ServiceAccount, name: alicorn-shadow, namespace: {{ $namespace }}}]
{{- end }}
{{- end }}
