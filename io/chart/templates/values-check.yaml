{{- /*
What values.schema.json cannot say with a cause.

`helm upgrade --reuse-values` replaces values.yaml by that of the installed chart. So the other templates do without any
value that the first release lacked.
*/}}
{{- if not (hasKey .Values "engine") }}
{{- fail "--reuse-values puts YuniKorn's defaults in place of this chart's: use --reset-then-reuse-values" }}
{{- end }}

{{- /* With our labels, a pod of YuniKorn's image would schedule unnoticed beside Alicorn. */}}
{{- $name := base .Values.image.repository }}
{{- $tag := toString .Values.image.tag }}
{{- $hasItsName := and (contains "yunikorn" $name) (not (contains "alicorn" (print $name $tag))) }}
{{- $hasItsTag := regexMatch "^(scheduler|scheduler-plugin|admission|web)-(latest|amd64|arm64|[0-9])" $tag }}
{{- if or $hasItsName (hasSuffix "apache/yunikorn" .Values.image.repository) }}
{{- fail "image.repository names YuniKorn's image: set it to Alicorn's, with `alicorn` in its name or in image.tag" }}
{{- else if $hasItsTag }}
{{- fail (printf "image.tag `%s` names YuniKorn's image: remove it, or set it to the tag of Alicorn's" $tag) }}
{{- end }}

{{- $removed := pick .Values "configuration" "placeHolderImage" }}
{{- $removed = merge $removed (pick .Values.admissionController "processNamespaces" "bypassNamespaces" "labelNamespaces" "noLabelNamespaces") }}
{{- range $name, $value := $removed }}
{{- if $value }}
{{- fail (printf "the value `%s` is no longer read: move it into yunikornDefaults" $name) }}
{{- end }}
{{- end }}

{{- if and .Values.ingress.enabled (not .Values.enableWebService) }}
{{- fail "the Ingress leads to yunikorn-web: set enableWebService to true" }}
{{- end }}

{{- if (.Values.access).enabled }}
{{- if not .Values.access.tlsSecret }}
{{- fail "access.enabled needs access.tlsSecret, the name of a Secret with tls.crt, tls.key and ca.crt" }}
{{- else if .Values.enableWebService }}
{{- fail "access.enabled cannot be combined with enableWebService, because yunikorn-web sends no token" }}
{{- end }}
{{- end }}

{{- if (.Values.shadow).enabled }}
{{- if not (contains "shadow" .Release.Name) }}
{{- fail "shadow.enabled would remove this release's scheduler: install a release of its own, with `shadow` in its name" }}
{{- else if (.Values.access).enabled }}
{{- fail "shadow.enabled cannot be combined with access.enabled, because a review of a token is a POST" }}
{{- end }}
{{- end }}
