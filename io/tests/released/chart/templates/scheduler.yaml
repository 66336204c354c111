{{- $it := dict "root" . "component" "yunikorn-scheduler" "values" .Values "account" "alicorn" "security" .Values.podSecurityContext }}
{{- include "alicorn.deployment" $it }}
      containers:
        - name: alicorn
          {{- include "alicorn.image" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --listen={{ .Values.listenHost }}:9080
            - --leader-elect
            {{- with .Values.engine.url }}
            - {{ print "--engine=" . | quote }}
            {{- end }}
            {{- if .Values.engine.tlsSecret }}
            - --engine-ca=/engine/ca.crt
            - --engine-cert=/engine/tls.crt
            - --engine-key=/engine/tls.key
          volumeMounts:
            - {name: engine, mountPath: /engine, readOnly: true}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: http1, containerPort: 9080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: http1}
            periodSeconds: 5
            timeoutSeconds: 12
          livenessProbe:
            httpGet: {path: /healthz, port: http1}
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
      {{- with .Values.engine.tlsSecret }}
      volumes:
        - name: engine
          secret: {secretName: {{ quote . }}}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "alicorn.metadata" (list . "yunikorn-service") }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "alicorn.selector" $it | nindent 4 }}
  ports:
    - {name: yunikorn-core, port: {{ .Values.service.port }}, targetPort: http1, protocol: TCP}
    {{- if .Values.enableWebService }}
    - {name: yunikorn-service, port: {{ .Values.service.portWeb }}, targetPort: http2, protocol: TCP}
    {{- end }}
---
{{ include "alicorn.budget" $it }}
