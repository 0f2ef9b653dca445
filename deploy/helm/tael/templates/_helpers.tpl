{{- define "tael.name" -}}
{{- ternary .Release.Name (printf "%s-tael" .Release.Name) (contains "tael" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "tael.selector" -}}
app.kubernetes.io/name: tael
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "tael.labels" -}}
{{ include "tael.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "tael.scheme" -}}
{{- if .Values.tlsSecret }}HTTPS{{ else }}HTTP{{ end -}}
{{- end -}}

{{/* The Secrets that are in use, as YAML: each one's name, by its folder under /etc/tael. */}}
{{- define "tael.secrets" -}}
{{- range $folder, $secret := dict "tenants" .Values.tenantsSecret "tls" .Values.tlsSecret "key" .Values.decisions.keySecret }}
{{- if $secret }}
{{ $folder }}: {{ $secret | quote }}
{{- end }}
{{- end }}
{{- end -}}
