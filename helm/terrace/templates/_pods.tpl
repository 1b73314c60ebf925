{{/* (list $ <component>). No version label, so that an upgrade restarts only what has changed. */}}
{{- define "terrace.podMetadata" -}}
{{- $values := index (first .).Values (index . 1) -}}
labels: {{- merge (include "terrace.selector" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* (list $ <the component whose placement to use> <user id>) */}}
{{- define "terrace.podSpec" -}}
{{- $root := first . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if not (include "terrace.assignedIds" $root) }}
  runAsUser: {{ index . 2 }}
  runAsGroup: {{ index . 2 }}
  fsGroup: {{ index . 2 }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field, $value := pick (index $root.Values (index . 1)) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list $ <image values> <resources>) */}}
{{- define "terrace.container" -}}
image: {{ include "terrace.image" . | quote }}
imagePullPolicy: {{ (index . 1).pullPolicy }}
resources: {{- index . 2 | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* What every process needs. It is all that the controller gets. */}}
{{- define "terrace.commonEnv" -}}
- {name: TERRACE_NAMESPACE, value: {{ .Release.Namespace | quote }}}
{{- range $name, $value := .Values.settings }}
- {name: TERRACE_{{ snakecase $name | upper }}, value: {{ ternary $value (int64 $value) (kindIs "string" $value) | quote }}}
{{- end }}
{{- if .Values.redis.enabled }}
- {name: TERRACE_REDIS_URL, value: "redis://{{ include "terrace.fullname" . }}-redis:6379/0"}
- {name: TERRACE_REDIS_PASSWORD, {{ include "terrace.key" (list . "redis-password") }}}
{{- else }}
- name: TERRACE_REDIS_URL
  valueFrom: {secretKeyRef: {name: {{ .Values.redis.external.existingSecret | quote }}, key: {{ .Values.redis.external.key | quote }}}}
{{- end }}
{{- if .Values.privateCA.configMap }}
- {name: TERRACE_CA_FILE, value: /etc/terrace/ca/ca.crt}
{{- /* OpenSSL still finds the public certificates in its default folder. */}}
- {name: SSL_CERT_FILE, value: /etc/terrace/ca/ca.crt}
{{- end }}
{{- end -}}

{{/* For web and worker, which read stored data. */}}
{{- define "terrace.serverEnv" -}}
{{- $service := include "terrace.serviceHost" . -}}
{{- $hosts := list (include "terrace.fullname" .) (trimSuffix ".svc" $service) $service (printf "%s.cluster.local" $service) -}}
{{- $hosts = concat $hosts .Values.allowedHosts (list .Values.ingress.host .Values.httpRoute.host .Values.identity.ingress.host) | compact -}}
- {name: TERRACE_SECRET_KEY, {{ include "terrace.key" (list . "secret-key") }}}
- {name: TERRACE_ENCRYPTION_KEYS, {{ include "terrace.key" (list . "encryption-keys") }}}
- {name: TERRACE_PUBLIC_URL, value: {{ include "terrace.publicUrl" . | quote }}}
- {name: TERRACE_ALLOWED_HOSTS, value: {{ join "," $hosts | quote }}}
- {name: TERRACE_RUNNER_URL, value: "https://{{ include "terrace.fullname" . }}-runners.{{ .Release.Namespace }}.svc:8443"}
- {name: TERRACE_RUNNER_TLS_DIR, value: /etc/terrace/runner-tls}
- {name: TERRACE_SERIAL_CONFIG_MAP, value: {{ include "terrace.fullname" . }}-serial}
{{- /* Web too checks a workspace against these, and names the image in evidence. */}}
- {name: TERRACE_RUNNER_IMAGE, value: {{ include "terrace.image" (list . .Values.runner.image) | quote }}}
- {name: TERRACE_RUNNER_POD, value: {{ set (omit .Values.runner "image") "imagePullPolicy" .Values.runner.image.pullPolicy | toJson | quote }}}
{{- /* Web too says whether workloads are restarted. */}}
- {name: TERRACE_RESTART_CONSUMERS, value: {{ .Values.restartConsumers.enabled | quote }}}
{{- /* The worker too decides whose approval counts. */}}
- {name: TERRACE_OIDC_ADMIN_GROUP, value: {{ .Values.oidc.adminGroup | quote }}}
- {name: TERRACE_OIDC_ROLE_SECONDS, value: {{ int64 .Values.oidc.roleSeconds | quote }}}
{{- with .Values.identity }}
- {name: TERRACE_IDENTITY_ISSUER, value: {{ .issuer | default (ternary (printf "https://%s" .ingress.host) "" .ingress.enabled) | quote }}}
- {name: TERRACE_IDENTITY_TOKEN_SECONDS, value: {{ int64 .tokenSeconds | quote }}}
{{- end }}
- {name: TERRACE_KNOWN_HOSTS, value: {{ .Values.knownHosts | quote }}}
- {name: TERRACE_OUTBOUND_ALLOW, value: {{ join " " .Values.outboundAllow | default "none" | quote }}}
{{- /* Web only needs to know that there is a mail server. */}}
{{- with .Values.smtp }}
{{- if .host }}
- {name: TERRACE_SMTP_HOST, value: {{ .host | quote }}}
- {name: TERRACE_SMTP_FROM, value: {{ .from | quote }}}
{{- end }}
{{- end }}
{{- if .Values.postgresql.enabled }}
- {name: TERRACE_DATABASE_URL, value: "postgres://terrace@{{ include "terrace.fullname" . }}-postgresql:5432/terrace"}
- {name: TERRACE_DATABASE_PASSWORD, {{ include "terrace.key" (list . "postgres-password") }}}
{{- else }}
- name: TERRACE_DATABASE_URL
  valueFrom: {secretKeyRef: {name: {{ .Values.postgresql.external.existingSecret | quote }}, key: {{ .Values.postgresql.external.key | quote }}}}
{{- end }}
{{- with .Values.proxy }}
{{- range $kind := list "http" "https" }}
{{- if $.Values.proxy.existingSecret }}
- name: {{ $kind }}_proxy
  valueFrom: {secretKeyRef: {name: {{ $.Values.proxy.existingSecret | quote }}, key: {{ $kind }}, optional: true}}
{{- else if index $.Values.proxy $kind }}
- {name: {{ $kind }}_proxy, value: {{ index $.Values.proxy $kind | quote }}}
{{- end }}
{{- end }}
{{- if or .http .https .existingSecret }}
- {name: no_proxy, value: {{ concat (list "localhost" "127.0.0.1" ".svc" ".cluster.local" "$(KUBERNETES_SERVICE_HOST)") .noProxy | join "," | quote }}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "terrace.signInEnv" -}}
{{- $proxies := toString .Values.login.trustedProxies -}}
{{- $routed := or .Values.ingress.enabled .Values.httpRoute.enabled -}}
- {name: TERRACE_TRUSTED_PROXIES, value: {{ ternary (ternary "1" "0" $routed) $proxies (eq $proxies "auto") | quote }}}
- {name: TERRACE_PASSWORD_LOGIN, value: {{ .Values.login.password | quote }}}
{{- range $name := list "failuresPerUser" "failuresPerAddress" "windowSeconds" }}
- {name: TERRACE_LOGIN_{{ snakecase $name | upper }}, value: {{ index $.Values.login $name | int64 | quote }}}
{{- end }}
{{- if .Values.oidc.issuer }}
{{- range $name := list "issuer" "clientId" "usernameClaim" "groupsClaim" "label" }}
- {name: TERRACE_OIDC_{{ snakecase $name | upper }}, value: {{ index $.Values.oidc $name | quote }}}
{{- end }}
- {name: TERRACE_OIDC_SCOPES, value: {{ join " " .Values.oidc.scopes | default "openid" | quote }}}
{{- with .Values.oidc.clientSecret }}
{{- if .existingSecret }}
- name: TERRACE_OIDC_CLIENT_SECRET
  valueFrom: {secretKeyRef: {name: {{ .existingSecret | quote }}, key: {{ .key | quote }}}}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "terrace.smtpEnv" -}}
- {name: TERRACE_SMTP_SECURITY, value: {{ .security | quote }}}
{{- if ne (toString .port) "auto" }}
- {name: TERRACE_SMTP_PORT, value: {{ int64 .port | quote }}}
{{- end }}
{{- if .username }}
- {name: TERRACE_SMTP_USERNAME, value: {{ .username | quote }}}
- name: TERRACE_SMTP_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ .password.existingSecret | quote }}, key: {{ .password.key | quote }}}}
{{- end }}
{{- end -}}

{{- define "terrace.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.privateCA.configMap }}
- {name: ca, mountPath: /etc/terrace/ca, readOnly: true}
{{- end }}
{{- end -}}

{{- define "terrace.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with .Values.privateCA }}
{{- if .configMap }}
- name: ca
  configMap: {name: {{ .configMap | quote }}, items: [{key: {{ .key | quote }}, path: ca.crt}]}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list $ <key>...): only these keys of the Secret, so that no process holds a private key that it does not need. */}}
{{- define "terrace.runnerTLSVolume" -}}
- name: runner-tls
  secret:
    secretName: {{ include "terrace.runnerTLSSecret" (first .) | quote }}
    items:
      {{- range rest . }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end -}}

{{/* For a process that touches a file while it is well. The start allows half an hour for migrations. */}}
{{- define "terrace.heartbeatProbes" -}}
startupProbe:
  exec: {command: [test, -e, /tmp/alive]}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 900
readinessProbe: &beating
  exec: {command: [sh, -c, 'test -n "$(find /tmp/alive -mmin -2)"']}
  periodSeconds: 15
  timeoutSeconds: 5
livenessProbe: *beating
{{- end -}}

{{/* (list $ <component>): the head of a Deployment that never has fewer ready pods during an upgrade. */}}
{{- define "terrace.deployment" -}}
{{- $root := first . -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "terrace.metadata" . | nindent 2 }}
spec:
  replicas: {{ (index $root.Values (index . 1)).replicas }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels: {{- include "terrace.selector" . | nindent 6 }}
  template:
    metadata: {{- include "terrace.podMetadata" . | nindent 6 }}
    spec:
      {{- include "terrace.podSpec" (append . 65532) | nindent 6 }}
      serviceAccountName: {{ include "terrace.fullname" $root }}-{{ index . 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "terrace.selector" . | nindent 14 }}
      volumes: {{- include "terrace.volumes" $root | nindent 8 }}
{{- end -}}
