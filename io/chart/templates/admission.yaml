{{- if not (.Values.shadow).enabled }}
{{- if .Values.embedAdmissionController }}
{{- $it := dict "root" . "component" "yunikorn-admission-controller" "values" .Values.admissionController "account" "alicorn-admission" "security" .Values.admissionPodSecurityContext }}
{{- $service := get (.Values.yunikornDefaults | default dict) "admissionController.webHook.amServiceName" | default "yunikorn-admission-controller-service" }}
{{- range $name := include "alicorn.deployments" $it | splitList " " }}
{{- with $ }}
{{- /*
A pod goes on answering until the Service has let go of it. Those of the second Deployment stay for longer: a rollback to
YuniKorn's `Recreate` ends the first one's pod before it starts YuniKorn's, and a Service with no Ready pod falls back on
those that are terminating.
*/}}
{{- $sleep := ternary 5 90 (eq $name $it.component) }}
{{ include "alicorn.deployment" (set $it "name" $name) }}
      terminationGracePeriodSeconds: {{ add $sleep 25 }}
      containers:
        - name: alicorn
          {{- include "alicorn.image" . | nindent 10 }}
          args:
            - admission
            - --namespace={{ .Release.Namespace }}
            - --listen={{ .Values.listenHost }}:9089
            {{- if eq (toString .Values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
            {{- with .Values.admissionController.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.admissionController.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          {{- with .Values.admissionController.extraVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
          ports:
            - {name: webhook-api, containerPort: 9089, protocol: TCP}
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /health, port: webhook-api}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {scheme: HTTPS, path: /health, port: webhook-api}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 8
          lifecycle:
            preStop:
              sleep: {seconds: {{ $sleep }}}
          resources: {{ toJson .Values.admissionController.resources }}
          {{- include "alicorn.containerSecurity" .Values.admissionContainerSecurityContext | nindent 10 }}
      {{- with .Values.admissionController.extraVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
---
{{- end }}
{{- end }}
apiVersion: v1
kind: Service
{{ include "alicorn.metadata" (list . $service) }}
spec:
  type: {{ .Values.admissionController.service.type }}
  # It takes in YuniKorn's pods too, which answer until ours are Ready.
  selector: {{- include "alicorn.selector" $it | nindent 4 }}
  ports:
    - {port: 443, targetPort: webhook-api, protocol: TCP}
---
# The webhook fills it.
apiVersion: v1
kind: Secret
{{ include "alicorn.metadata" (list . "alicorn-admission") }}
type: Opaque
---
# YuniKorn's. It is here so that an upgrade does not delete it: YuniKorn's pods cannot start without it, and the
# authorities in it let the API server trust both webhooks at once.
apiVersion: v1
kind: Secret
{{ include "alicorn.metadata" (list . "admission-controller-secrets") }}
type: Opaque
---
{{ include "alicorn.budget" $it }}
{{- end }}
{{- end }}
