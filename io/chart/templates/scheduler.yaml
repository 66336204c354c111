{{- if not (.Values.shadow).enabled }}
{{- $it := dict "root" . "component" "yunikorn-scheduler" "values" .Values "account" "alicorn" "security" .Values.podSecurityContext }}
{{- $access := (.Values.access).enabled }}
{{- $scheme := ternary "HTTPS" "HTTP" (not (empty $access)) }}
{{- $recording := .Values.recording | default dict }}
{{- range $name := include "alicorn.deployments" $it | splitList " " }}
{{- with $ }}
{{ include "alicorn.deployment" (set $it "name" $name) }}
      containers:
        - name: alicorn
          {{- include "alicorn.image" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --listen={{ .Values.listenHost }}:9080
            - --leader-elect
            {{- if eq (toString .Values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
            {{- if $access }}
            - --check-access
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
            {{- end }}
            {{- with .Values.engine.url }}
            - {{ print "--engine=" . | quote }}
            {{- end }}
            {{- if .Values.engine.tlsSecret }}
            - --engine-ca=/engine/ca.crt
            - --engine-cert=/engine/tls.crt
            - --engine-key=/engine/tls.key
            {{- end }}
            {{- if $recording.enabled }}
            {{- if $recording.keepLatest }}
            - --record-latest=/recordings/$(POD_NAME)
            {{- else }}
            - --record=/recordings/$(POD_NAME).jsonl
            {{- end }}
            {{- with $recording.limit }}
            - {{ print "--record-limit=" (ternary . (toJson .) (kindIs "string" .)) | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          volumeMounts:
            {{- if .Values.engine.tlsSecret }}
            - {name: engine, mountPath: /engine, readOnly: true}
            {{- end }}
            {{- if $access }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $recording.enabled }}
            - {name: recordings, mountPath: /recordings}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- if $recording.enabled }}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http1, containerPort: 9080, protocol: TCP}
          readinessProbe:
            httpGet: {scheme: {{ $scheme }}, path: /readyz, port: http1}
            periodSeconds: 5
            timeoutSeconds: 12
          livenessProbe:
            httpGet: {scheme: {{ $scheme }}, path: /healthz, port: http1}
            periodSeconds: 15
            timeoutSeconds: 12
            failureThreshold: 4
          resources: {{ toJson .Values.resources }}
          {{- include "alicorn.containerSecurity" .Values.schedulerSecurityContext | nindent 10 }}
        {{- if .Values.enableWebService }}
        - name: yunikorn-scheduler-web
          image: "{{ .Values.web.image.repository }}:{{ .Values.web.image.tag }}"
          imagePullPolicy: {{ .Values.web.image.pullPolicy }}
          ports:
            - {name: http2, containerPort: 9889, protocol: TCP}
          resources: {{ toJson .Values.web.resources }}
          {{- include "alicorn.containerSecurity" .Values.webSecurityContext | nindent 10 }}
        {{- end }}
      volumes:
        {{- with .Values.engine.tlsSecret }}
        - name: engine
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if $access }}
        - name: tls
          secret: {secretName: {{ quote .Values.access.tlsSecret }}}
        {{- end }}
        {{- if $recording.enabled }}
        - {{ merge (dict "name" "recordings") ($recording.volume | default (dict "emptyDir" dict)) | toJson }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
{{- end }}
{{- end }}
apiVersion: v1
kind: Service
{{ include "alicorn.metadata" (list . "yunikorn-service") }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "alicorn.selector" $it | nindent 4 }}
  ports:
    - {name: yunikorn-core, port: {{ .Values.service.port }}, targetPort: http1, protocol: TCP}
    {{- /* YuniKorn's documented ServiceMonitor scrapes /ws/v1/metrics here, so the port stays without the web UI. */}}
    {{- if and .Values.service.portWeb (ne (int .Values.service.portWeb) (int .Values.service.port)) }}
    - name: yunikorn-service
      port: {{ .Values.service.portWeb }}
      targetPort: {{ if .Values.enableWebService }}http2{{ else }}http1{{ end }}
      protocol: TCP
    {{- end }}
---
{{ include "alicorn.budget" $it }}
{{- end }}
