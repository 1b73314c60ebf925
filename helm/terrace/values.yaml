# Built from the Dockerfile's `server` target. An empty tag means the chart's appVersion. Quote a tag of digits.
image:
  repository: localhost/terrace-server
  tag: ""
  pullPolicy: IfNotPresent

# Pull secrets in the release's namespace, as [{name: ...}]. The worker copies them to each run namespace.
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# Where people reach Terrace. Default: https://<the Ingress's or HTTPRoute's host>, else http://127.0.0.1:8000.
publicUrl: ""
# Host names that Terrace answers to besides that one, loopback and its Service.
allowedHosts: []

# A Secret with secret-key, encryption-keys and admin-password, and with postgres-password and redis-password for the
# bundled stores. Without one, a hook makes <fullname>-keys at install, and Helm never touches it again.
existingSecret: ""

# Runners reach web over TLS. A hook makes a CA in the Secret <fullname>-runner-ca, and web renews its own certificate.
runnerTLS:
  # Your own certificate instead: a Secret with tls.crt and tls.key for <fullname>-runners.<namespace>.svc, and with
  # the ca.crt that runners pin. Web follows changes to it.
  existingSecret: ""

# True leaves every pod's user and group ids to the cluster. `auto` is true where the API security.openshift.io exists.
openShift: auto

# Sign-on with OpenID Connect; see docs/operating/sign-on.md. The redirect URI is <publicUrl>/accounts/sign-on/callback/.
oidc:
  # Setting it turns sign-on on.
  issuer: ""
  clientId: ""
  # A Secret and its key. A public client has none.
  clientSecret:
    existingSecret: ""
    key: client-secret
  scopes: [openid, profile, email]
  usernameClaim: preferred_username
  groupsClaim: groups
  # The button reads "Continue with <label>".
  label: single sign-on
  # The group whose people are platform administrators.
  adminGroup: ""
  # How long after a sign-in its groups still count.
  roleSeconds: 86400

# The tokens with which runs sign in to clouds; see docs/operating/issuer.md.
identity:
  # Default: https://<identity.ingress.host> if that Ingress is on, else publicUrl. Trust policies name it.
  issuer: ""
  tokenSeconds: 3600
  # For a Terrace that clouds cannot reach: a second Ingress, with only the issuer's two public documents.
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecretName: ""
    annotations: {}

login:
  # False leaves only sign-on and tokens.
  password: true
  # Wrong passwords allowed within the window.
  failuresPerUser: 10
  failuresPerAddress: 100
  windowSeconds: 900
  # How many proxies append to X-Forwarded-For on the way to web. `auto` is 1 with an Ingress or HTTPRoute, else 0.
  trustedProxies: auto

web:
  replicas: 1
  resources:
    # The disk holds uploads in flight, and the mirror's cache unless that has a volume.
    requests: {cpu: 100m, memory: 192Mi, ephemeral-storage: 5Gi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

worker:
  replicas: 1
  resources:
    requests: {cpu: 200m, memory: 192Mi, ephemeral-storage: 1Gi}
    # Leaves room for three policies at their own limit of memory.
    limits: {memory: 2560Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

controller:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 128Mi, ephemeral-storage: 128Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The pods of runs, in the tenants' namespaces.
runner:
  # Built from the Dockerfile's `runner` target.
  image:
    repository: localhost/terrace-runner
    tag: ""
    pullPolicy: IfNotPresent
  # No memory limit: an engine that is killed during an apply can lose state, and providers vary widely.
  resources:
    requests: {cpu: 100m, memory: 640Mi, ephemeral-storage: 3Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

postgresql:
  # False uses the database of `external` instead.
  enabled: true
  external:
    # A Secret whose key holds postgres://user:password@host:5432/name?sslmode=verify-full
    existingSecret: ""
    key: url
  image:
    repository: docker.io/library/postgres
    tag: 15-bookworm
    pullPolicy: IfNotPresent
  # Kubernetes cannot change these after the install. The volume outlives an uninstall.
  storage:
    size: 20Gi
    className: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi, ephemeral-storage: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Redis holds nothing that matters, so it has no volume.
redis:
  # False uses the Redis of `external` instead.
  enabled: true
  external:
    # A Secret whose key holds redis://:password@host:6379/0, or rediss://... for TLS.
    existingSecret: ""
    key: url
  image:
    repository: docker.io/library/redis
    tag: 7-bookworm
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 10m, memory: 32Mi, ephemeral-storage: 128Mi}
    limits: {memory: 256Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# A ConfigMap with PEM certificates that the platform and its runners trust beside the public ones.
# The platform's pods have it at /etc/terrace/ca/ca.crt.
privateCA:
  configMap: ""
  key: ca.crt

# For the platform and its runners. The cluster's own addresses are added to noProxy.
proxy:
  http: ""
  https: ""
  noProxy: []
  # Instead of `http` and `https`, when they hold a password: a Secret with one or both of those keys.
  existingSecret: ""

# Lines of an ssh known_hosts file, for git hosts whose key neither a credential nor gitSSHKey gives.
knownHosts: ""

# Private hosts that git triggers and notifications may reach, as names, globs, addresses or CIDR ranges:
# [git.corp.example, "*.hooks.corp.example", 10.20.0.0/16]. Every tenant can then call them; see docs/operating/security.md.
outboundAllow: []

# The mail server for notifications. Without a host, tenants cannot add an email channel.
smtp:
  host: ""
  # starttls, tls or none. `auto` is port 587, 465 or 25 to match.
  security: starttls
  port: auto
  # Required with a host, as in "Terrace <terrace@example.com>".
  from: ""
  username: ""
  # A Secret and its key. Only the worker gets it.
  password:
    existingSecret: ""
    key: password

# Web fetches each engine and provider once, and serves it to runners. docs/reference/engines.md describes the sources.
mirror:
  terraformSources: [official, conda-forge]
  tofuSources: [official, conda-forge]
  # With none, runners fetch providers themselves.
  providerHosts: [registry.terraform.io, registry.opentofu.org]
  providerSources: [registry]
  # A volume with folders to use as sources. Web has it, read-only, at /var/lib/terrace/offline.
  offlineClaim: ""
  # A volume for the cache, which several web pods can share. Without one, each pod has its own until it is replaced,
  # and settings.maxMirrorBytes defaults to 3 GiB, to fit web's request for ephemeral-storage.
  cacheClaim: ""

service:
  type: ClusterIP
  port: 8000
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  # Leave it empty if the controller or a load balancer has the certificate.
  tlsSecretName: ""

httpRoute:
  enabled: false
  host: ""
  parentRefs: []
  annotations: {}
  # A run's page waits 20 s for news, and some gateways give up after 15. GKE's Gateway needs "", which sets none.
  timeout: 10m

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The label matchers by which the alerts and the dashboard find this release's metrics, such as 'job="terrace"'.
# Default: the namespace and job that the ServiceMonitor gives them.
metricsSelector: ""

# Alerts for the Prometheus Operator. docs/operating/monitoring.md says what each means.
prometheusRule:
  enabled: false
  # On the PrometheusRule, for your Prometheus's ruleSelector.
  labels: {}
  # On every alert, for Alertmanager's routes.
  alertLabels: {}
  alerts:
    TerraceDown: {enabled: true, severity: critical, for: 5m}
    TerraceDatabaseDown: {enabled: true, severity: critical, for: 5m}
    TerraceRedisDown: {enabled: true, severity: critical, for: 5m}
    # The threshold is raised to four times settings.sweepSeconds if that is more.
    TerraceResyncStalled: {enabled: true, severity: critical, for: 5m, aboveSeconds: 120}
    # These are judged for each tenant.
    TerraceWorkspacesFailing: {enabled: true, severity: warning, for: 15m, above: 0}
    TerraceWorkspacesDrifted: {enabled: true, severity: warning, for: 1h, above: 0}
    TerraceOutputsUndelivered: {enabled: true, severity: warning, for: 15m, above: 0}
    TerraceQueueLong: {enabled: true, severity: warning, for: 30m, above: 20}
    TerracePlanWaiting: {enabled: true, severity: info, for: 5m, aboveSeconds: 86400}

# A ConfigMap for Grafana's dashboard sidecar, which finds it by these labels.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# For web and worker: a drain takes one pod of each at a time.
podDisruptionBudget:
  enabled: false

networkPolicy:
  enabled: true
  # Peers that may read the metrics port. Default: every pod that is not a runner.
  metricsFrom: []

# Keeps the worker's RoleBindings out of the release's namespace and kube-*, and to the worker itself.
admissionPolicy:
  enabled: true

# Lets workspaces with `restartConsumers` restart the workloads that use their outputs. The worker then may list and
# patch Deployments, StatefulSets and DaemonSets, in each granted namespace where a workspace asks for that.
restartConsumers:
  enabled: false

crds:
  install: true

# Each is described in docs/reference/settings.md, as TERRACE_LOG_LEVEL, TERRACE_SWEEP_SECONDS and so on.
# Also: workerThreads, databasePoolSize, databaseWaitSeconds, maxSpecBytes, maxValueBytes, maxVariables,
# maxRequestBytes, maxBundleBytes, maxStateBytes, maxPlanChanges, maxLogBytes, maxStartSeconds, maxPhaseSeconds,
# maxMirrorBytes, maxPolicySeconds, maxPolicyMemoryBytes, maxPolicyPlanBytes, policyProcesses,
# lockWaitSeconds, tokenRequestsPerMinute, cancelGraceSeconds, keepLogDays, keepBundleDays, keepStateDays, keepStateVersions.
settings:
  logLevel: INFO
  logFormat: json
  sweepSeconds: 15
  # How often each git repository is asked for new commits. 0 leaves it to webhooks.
  gitPollSeconds: 60
