{{- if .Values.embedAdmissionController }}
{{- $it := dict "root" . "component" "yunikorn-admission-controller" "values" .Values.admissionController "account" "alicorn-admission" "security" .Values.admissionPodSecurityContext }}
{{- $service := get .Values.yunikornDefaults "admissionController.webHook.amServiceName" | default "yunikorn-admission-controller-service" }}
{{- include "alicorn.deployment" $it }}
      containers:
        - name: alicorn
          {{- include "alicorn.image" . | nindent 10 }}
          args:
            - admission
            - --namespace={{ .Release.Namespace }}
            - --listen={{ .Values.listenHost }}:9089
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
          # It goes on answering until the Service has let go of it.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.admissionController.resources }}
          {{- include "alicorn.containerSecurity" .Values.admissionContainerSecurityContext | nindent 10 }}
---
apiVersion: v1
kind: Service
{{ include "alicorn.metadata" (list . $service) }}
spec:
  type: {{ .Values.admissionController.service.type }}
  selector: {{- include "alicorn.ownPods" $it | nindent 4 }}
  ports:
    - {port: 443, targetPort: webhook-api, protocol: TCP}
---
# The webhook fills it.
apiVersion: v1
kind: Secret
{{ include "alicorn.metadata" (list . "alicorn-admission") }}
type: Opaque
---
{{ include "alicorn.budget" $it }}
{{- end }}
