apiVersion: v1
kind: Pod
metadata:
  {{- include "terrace.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "terrace.podSpec" (list . "controller" 65532) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      {{- include "terrace.container" (list . .Values.image .Values.controller.resources) | nindent 6 }}
      args:
        - python
        - -m
        - terrace.operations.smoke
        - http://{{ include "terrace.serviceHost" . }}:{{ .Values.service.port }}
        - http://{{ include "terrace.fullname" . }}-metrics:9090
        - {{ .Values.settings.sweepSeconds | default 15 | quote }}
