# docs/guides/operations.md explains these.
image:
  repository: tael  # Where you pushed what deploy/Dockerfile builds.
  tag: ""           # The chart's appVersion, if empty. Keep the quotes.
  pullSecrets: []

# What to serve: any Kubernetes volume source, mounted read-only.
models:
  volume: {}        # By default, the claim that is named next.
  claim: tael-models
  # Loading and warming up may take this long before the pod is started again.
  startupSeconds: 600

decisions:
  enabled: true     # Without it, replicas serve only models, and need neither Redis nor volumes.
  redis: redis://redis:6379
  redisSecret: ""   # A Secret with the entry `password`.
  keySecret: ""     # A Secret with the entry `key`, which encrypts what is stored.
  storage: 20Gi     # For each replica's log. The volume outlives the replica and the release.
  storageClass: ""  # One of block storage. The log is not safe on a network file system.
  retention: ""     # Such as 2555d. By default records are kept for ever.
  shipTo: []        # Such as postgresql://tael@db/risk or kafka:decision-log. Put no password here.
  postgresSecret: "" # A Secret with the entry `password`.

kafka:
  brokers: ""       # HOST:PORT,HOST:PORT. Empty uses no Kafka.
  secret: ""        # A Secret with the entry `client.properties`, for TLS and SASL. Its other entries,
                    # such as certificates, are beside that file, in /etc/tael/kafka.
  requests: {}      # Decisions' names, by topic.
  events: {}        # Events' names, by topic.
  answers: ""
  deadLetters: ""
  group: ""
  tenant: ""

lookupSecret: ""    # A Secret with an entry NAME for each ${NAME} in the folders' sources.

tenantsSecret: ""   # A Secret with the entry `tenants.yaml`: tiers, quotas and API keys.
tlsSecret: ""       # A Secret of the type kubernetes.io/tls.

threads: 2
resources:          # No CPU limit: being throttled costs more latency than anything else here.
  requests: {cpu: 2, memory: 2Gi}
  limits: {memory: 2Gi}
extraArgs: []       # Further flags of `tael serve`.

replicas: 3         # With autoscaling, the fewest.
autoscaling:
  enabled: true
  maxReplicas: 12
  queueDepth: 16    # The mean of tael_queue_depth. It needs a custom metrics adapter.
  cpuPercent: 70
maxUnavailable: 1

spread:
  # DoNotSchedule makes the spread over zones a rule. Every node then needs a zone label.
  whenUnsatisfiable: ScheduleAnyway
nodeSelector: {}
tolerations: []
