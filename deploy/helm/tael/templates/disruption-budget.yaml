apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tael.name" . }}
  labels: {{- include "tael.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tael.selector" . | nindent 6 }}
