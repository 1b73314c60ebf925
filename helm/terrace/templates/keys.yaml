{{- /* The keys are made in the cluster, not rendered. So they are in no release record, and no rollback, uninstall or
second rendering can replace them. */}}
{{- if not .Values.existingSecret }}
{{- $self := list . "keys" }}
{{- $name := include "terrace.keysSecret" . }}
{{- $hook := dict "helm.sh/hook" "pre-install" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "terrace.metadata" $self | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "terrace.metadata" $self | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, update], resourceNames: [{{ $name }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "terrace.metadata" $self | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "terrace.metadata" $self | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "terrace.selector" $self | nindent 8 }}
        sidecar.istio.io/inject: "false"
      annotations: {linkerd.io/inject: disabled}
    spec:
      {{- include "terrace.podSpec" (list . "controller" 65532) | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - name: keys
          {{- include "terrace.container" (list . .Values.image .Values.controller.resources) | nindent 10 }}
          args: [python, manage.py, create_keys, {{ $name }}, --settings=terrace.config.offline_settings]
          env:
            - {name: TERRACE_NAMESPACE, value: {{ .Release.Namespace | quote }}}
{{- end }}
