apiVersion: v1
kind: Service
metadata:
  name: {{ include "tael.name" . }}
  labels: {{- include "tael.labels" . | nindent 4 }}
spec:
  selector: {{- include "tael.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc}
---
# Resolves to each ready replica, for a balancer that routes by their load.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tael.name" . }}-replicas
  labels: {{- include "tael.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "tael.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
    - {name: agent, port: 8003, targetPort: agent}
