{{/*
Each takes a dict of `root`, and the `component` and `values` of one Deployment.

The selector is YuniKorn's, since an upgrade cannot change it. `app: yunikorn` also keeps either webhook from sending
these pods to the scheduler, and `app.kubernetes.io/name` is how Alicorn tells its pods from YuniKorn's.
*/}}
{{- define "alicorn.selector" -}}
app: yunikorn
component: {{ .component }}
release: {{ .root.Release.Name | quote }}
{{- end }}

{{- define "alicorn.ownPods" -}}
{{ include "alicorn.selector" . }}
app.kubernetes.io/name: alicorn
{{- end }}

{{/* A Deployment as far as its pod's containers. It also takes `account` and `security`. */}}
{{- define "alicorn.deployment" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "alicorn.metadata" (list .root .component) }}
spec:
  replicas: {{ .values.replicaCount }}
  {{- /* Spelt out: server-side apply keeps the API server's defaults, and they forbid YuniKorn's `Recreate`. */}}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ ternary 0 1 .values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .values.hostNetwork }}
  selector:
    matchLabels: {{- include "alicorn.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "alicorn.ownPods" . | fromYaml) .values.podLabels | toYaml | nindent 8 }}
      {{- with .values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .account }}
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- mergeOverwrite $security .security | toYaml | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "alicorn.selector" . | nindent 14 }}
      {{- if .values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $field, $value := pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with .root.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
{{- end }}

{{- define "alicorn.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "alicorn.metadata" (list .root .component) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "alicorn.ownPods" . | nindent 6 }}
{{- end }}

{{/* Takes a list of the root and a name. */}}
{{- define "alicorn.metadata" -}}
metadata:
  name: {{ last . | quote }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    app: yunikorn
    app.kubernetes.io/name: alicorn
    release: {{ (first .).Release.Name | quote }}
{{- end }}

{{- define "alicorn.image" -}}
{{- if hasSuffix "apache/yunikorn" .Values.image.repository }}
{{- fail "image.repository names YuniKorn's image: set image.repository and image.tag to those of Alicorn's" }}
{{- end -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes what the user lays over the defaults. */}}
{{- define "alicorn.containerSecurity" -}}
{{- $defaults := dict "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) -}}
securityContext: {{ mergeOverwrite $defaults . | toJson }}
{{- end }}
