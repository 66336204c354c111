{{/*
Each takes a dict of `root`, and the `component` and `values` of the scheduler or the webhook.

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

{{/*
The names of a component's Deployments. It also takes `account`.

The first has YuniKorn's name and never more than one replica. If an upgrade raised that number, Kubernetes would scale
YuniKorn's ReplicaSet up before it started ours. So the other replicas are in a second, named like the account.
*/}}
{{- define "alicorn.deployments" -}}
{{ .component }}{{ if gt (int .values.replicaCount) 1 }} {{ .account }}{{ end }}
{{- end }}

{{/* One of those, as far as its pod's containers. It also takes `name` and `security`. */}}
{{- define "alicorn.deployment" -}}
{{- $isFirst := eq .name .component }}
{{- $count := dig "replicaCount" 1 (pick .values "replicaCount") | int }}
{{- $distinction := ternary dict (dict "alicorn/deployment" .name) $isFirst -}}
apiVersion: apps/v1
kind: Deployment
{{ include "alicorn.metadata" (list .root .name) }}
spec:
  replicas: {{ ternary (min $count 1) (sub $count 1) $isFirst }}
  {{- /* Spelt out: server-side apply keeps the API server's defaults, and they forbid YuniKorn's `Recreate`. */}}
  strategy:
    type: RollingUpdate
    {{- /* The first keeps its pod until the next is Ready. The second makes way where pods compete for a host port. */}}
    {{- $surge := ternary 0 1 (and (not $isFirst) (not (empty .values.hostNetwork))) }}
    {{- $update := .values.rollingUpdate | default dict }}
    rollingUpdate:
      maxSurge: {{ dig "maxSurge" $surge $update | toJson }}
      maxUnavailable: {{ dig "maxUnavailable" (sub 1 $surge) $update | toJson }}
  selector:
    matchLabels: {{- merge (include "alicorn.selector" . | fromYaml) $distinction | toYaml | nindent 6 }}
  template:
    metadata:
      {{- $labels := include "alicorn.strings" .values.podLabels | fromJson }}
      labels: {{- merge (include "alicorn.ownPods" . | fromYaml) $distinction $labels | toYaml | nindent 8 }}
      {{- with .values.podAnnotations }}
      annotations: {{ include "alicorn.strings" . }}
      {{- end }}
    spec:
      serviceAccountName: {{ .account }}
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- mergeOverwrite $security (.security | default dict) | toYaml | nindent 8 }}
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
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
image: {{ print .Values.image.repository ":" (ternary $tag (toJson $tag) (kindIs "string" $tag)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes what the user lays over the defaults. */}}
{{- define "alicorn.containerSecurity" -}}
{{- $defaults := dict "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) -}}
securityContext: {{ mergeOverwrite $defaults (. | default dict) | toJson }}
{{- end }}

{{/* Takes labels or annotations. `--set` makes a number of `1`, and Kubernetes takes only strings. */}}
{{- define "alicorn.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- end }}
{{- toJson $strings }}
{{- end }}
