{{- $decisions := .Values.decisions }}
{{- $secrets := include "tael.secrets" . | fromYaml }}
{{- if and $decisions.enabled (not $decisions.redis) (or .Values.autoscaling.enabled (gt (int .Values.replicas) 1)) }}
{{- fail "Replicas with no Redis would each count only their own part of a window. Set decisions.redis, or replicas=1 and autoscaling.enabled=false." }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "tael.name" . }}
  labels: {{- include "tael.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "tael.name" . }}-replicas
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "tael.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tael.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
        prometheus.io/scheme: {{ include "tael.scheme" . | lower }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before the signal, and then --exit-timeout-secs.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: {{ .Values.spread.whenUnsatisfiable }}
          labelSelector:
            matchLabels: {{- include "tael.selector" . | nindent 14 }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tael.selector" . | nindent 14 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      containers:
        - name: tael
          image: "{{ .Values.image.repository }}:{{ include "tael.tag" . }}"
          args:
            - serve
            - /srv/tael
            - --host=0.0.0.0
            - --agent-port=8003
            - --log-format=json
            - --threads={{ .Values.threads }}
            {{- if $decisions.enabled }}
            - --state=/var/lib/tael/state
            {{- with $decisions.redis }}
            - --store=redis
            - {{ printf "--redis=%s" . | quote }}
            {{- end }}
            {{- with $decisions.retention }}
            - {{ printf "--retention=%s" . | quote }}
            {{- end }}
            {{- range $decisions.shipTo }}
            - {{ printf "--ship-to=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- $kafka := .Values.kafka }}
            {{- range $flag, $value := dict "" $kafka.brokers "-answers" $kafka.answers "-dead-letters" $kafka.deadLetters "-group" $kafka.group "-tenant" $kafka.tenant }}
            {{- if $value }}
            - {{ printf "--kafka%s=%s" $flag (include "tael.text" $value) | quote }}
            {{- end }}
            {{- end }}
            {{- range $flag, $topics := dict "requests" $kafka.requests "events" $kafka.events }}
            {{- range $topic, $name := $topics }}
            - {{ printf "--kafka-%s=%s=%s" $flag $topic (include "tael.text" $name) | quote }}
            {{- end }}
            {{- end }}
            {{- if $secrets.kafka }}
            - --kafka-config=/etc/tael/kafka/client.properties
            {{- end }}
            {{- if $secrets.key }}
            - --key-file=/etc/tael/key/key
            {{- end }}
            {{- if $secrets.tenants }}
            - --tenants=/etc/tael/tenants/tenants.yaml
            {{- end }}
            {{- if $secrets.tls }}
            - --tls-cert=/etc/tael/tls/tls.crt
            - --tls-key=/etc/tael/tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "tael.text" . | quote }}
            {{- end }}
          env:
            {{- range $variable, $secret := dict "TAEL_REDIS_PASSWORD" $decisions.redisSecret "PGPASSWORD" $decisions.postgresSecret }}
            {{- if $secret }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {name: {{ include "tael.text" $secret | quote }}, key: password}
            {{- end }}
            {{- end }}
          {{- with .Values.lookupSecret }}
          envFrom:
            - prefix: TAEL_SECRET_
              secretRef: {name: {{ include "tael.text" . | quote }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
            - {name: agent, containerPort: 8003}
          # The server answers nothing until every model is loaded and warm.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ include "tael.scheme" . }}}
            periodSeconds: 2
            failureThreshold: {{ div .Values.models.startupSeconds 2 | max 1 }}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http, scheme: {{ include "tael.scheme" . }}}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ include "tael.scheme" . }}}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:  # So that balancers stop sending before the server stops listening.
              exec: {command: [sleep, "10"]}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /srv/tael, readOnly: true}
            - {name: cache, mountPath: /var/cache/tael}
            - {name: temporary, mountPath: /tmp}
            {{- if $decisions.enabled }}
            - {name: state, mountPath: /var/lib/tael}
            {{- end }}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/tael/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        - name: models
          {{- if .Values.models.volume }}
          {{- toYaml .Values.models.volume | nindent 10 }}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ include "tael.text" .Values.models.claim | quote }}, readOnly: true}
          {{- end }}
        - {name: cache, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
  {{- if $decisions.enabled }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $decisions.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $decisions.storage }}}
  {{- end }}
