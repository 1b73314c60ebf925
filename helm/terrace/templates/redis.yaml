{{- if .Values.redis.enabled }}
{{- $self := list . "redis" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "terrace.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  # Two at once would split the queue.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "terrace.selector" $self | nindent 6 }}
  template:
    metadata: {{- include "terrace.podMetadata" $self | nindent 6 }}
    spec:
      {{- include "terrace.podSpec" (append $self 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          {{- include "terrace.container" (list . .Values.redis.image .Values.redis.resources) | nindent 10 }}
          args: [redis-server, --save, "", --requirepass, $(REDISCLI_AUTH)]
          env:
            - {name: REDISCLI_AUTH, {{ include "terrace.key" (list . "redis-password") }}}
          ports:
            - {name: redis, containerPort: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
          readinessProbe:
            exec: &answers {command: [sh, -c, 'test "$(redis-cli ping)" = PONG']}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe: {exec: *answers, periodSeconds: 30, timeoutSeconds: 10}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {{- include "terrace.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "terrace.selector" $self | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
{{- end }}
