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
{{- range $folder, $secret := dict "tenants" .Values.tenantsSecret "tls" .Values.tlsSecret "key" .Values.decisions.keySecret "kafka" .Values.kafka.secret }}
{{- if $secret }}
{{ $folder }}: {{ include "tael.text" $secret | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A value as text. Helm reads the numbers of a values file as floats, and would print 20270102 as 2.0270102e+07. */}}
{{- define "tael.text" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else }}{{ toString . }}{{ end -}}
{{- end -}}

{{/* The image's tag. Once YAML has read it as a number, 1.10 cannot be told from 1.1, nor 2.0 from 2. */}}
{{- define "tael.tag" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- if and (kindIs "float64" $tag) (not (regexMatch "^[0-9]{2,15}$" (toJson $tag))) -}}
{{- fail (printf "image.tag was read as the number %s, which may not be what the file says. Put it in quotes." (toJson $tag)) -}}
{{- end -}}
{{- include "tael.text" $tag -}}
{{- end -}}
