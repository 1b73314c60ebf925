{{- /* docs/operating/security.md states these rights in words. Change both together. */}}
{{- $name := include "terrace.fullname" . }}
{{- range $component := list "web" "worker" "controller" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "terrace.metadata" (list $ $component) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-{{ $component }}
  labels: {{- include "terrace.labels" (list $ $component) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-{{ $component }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-web
  labels: {{- include "terrace.labels" (list . "web") | nindent 4 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-controller
  labels: {{- include "terrace.labels" (list . "controller") | nindent 4 }}
rules:
  - apiGroups: [run.terraform-operator.io]
    resources: [tenants, clusterpolicysets, policysets, variablesets, terraforms]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-worker
  labels: {{- include "terrace.labels" (list . "worker") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - apiGroups: [run.terraform-operator.io]
    resources: [tenants, clusterpolicysets]
    verbs: [get, list, create, update, delete]
  # Everywhere, because a terminating namespace loses its RoleBindings while finalizers still hold it.
  - {apiGroups: [run.terraform-operator.io], resources: [policysets, variablesets, terraforms], verbs: [get, list, update]}
  - apiGroups: [run.terraform-operator.io]
    resources: [tenants/status, clusterpolicysets/status, policysets/status, variablesets/status, terraforms/status]
    verbs: [update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
    resourceNames:
      {{- range list "tenants" "clusterpolicysets" "policysets" "variablesets" "terraforms" }}
      - {{ . }}.run.terraform-operator.io
      {{- end }}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, delete]
    # The third also while restarts are off, to remove the bindings from when they were on.
    resourceNames: [{{ $name }}-worker-runs, {{ $name }}-worker-outputs, {{ $name }}-worker-restarts]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [bind]
    resourceNames:
      - {{ $name }}-worker-runs
      - {{ $name }}-worker-outputs
      {{- if .Values.restartConsumers.enabled }}
      - {{ $name }}-worker-restarts
      {{- end }}
---
# The worker binds this in each run namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-worker-runs
  labels: {{- include "terrace.labels" (list . "worker") | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [get, create, update, delete]}
  - {apiGroups: [run.terraform-operator.io], resources: [policysets, variablesets, terraforms], verbs: [create, delete]}
  - {apiGroups: [run.terraform-operator.io], resources: [terraforms], verbs: [watch]}
---
# The worker binds this in each run namespace and each output namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-worker-outputs
  labels: {{- include "terrace.labels" (list . "worker") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, delete]}
{{- if .Values.restartConsumers.enabled }}
---
# The worker binds this in each granted namespace where a target has `restartConsumers`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-worker-restarts
  labels: {{- include "terrace.labels" (list . "worker") | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, patch]}
{{- end }}
{{- with .Values.imagePullSecrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "terrace.metadata" (list $ "worker") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ range . }}{{ quote .name }}, {{ end }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "terrace.metadata" (list $ "worker") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-worker}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-worker, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
