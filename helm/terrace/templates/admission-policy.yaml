{{- /* RBAC cannot limit where, or for whom, a RoleBinding is created. */}}
{{- if .Values.admissionPolicy.enabled }}
{{- $worker := printf "%s-worker" (include "terrace.fullname" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $worker }}
  labels: {{- include "terrace.labels" (list . "worker") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE]}
  matchConditions:
    - name: made-by-the-worker
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $worker }}'
  validations:
    - expression: request.namespace != '{{ .Release.Namespace }}' && !request.namespace.startsWith('kube-')
      message: Terrace's worker may not bind a role in Terrace's own namespace or in kube-*.
    - expression: >-
        object.roleRef.kind == 'ClusterRole' && object.metadata.name == object.roleRef.name &&
        object.roleRef.name in ['{{ $worker }}-runs', '{{ $worker }}-outputs'{{ if .Values.restartConsumers.enabled }}, '{{ $worker }}-restarts'{{ end }}] &&
        object.subjects.all(subject, subject.kind == 'ServiceAccount' && subject.name == '{{ $worker }}' &&
        has(subject.namespace) && subject.namespace == '{{ .Release.Namespace }}')
      message: Terrace's worker may bind only its own roles, and only to itself.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $worker }}
  labels: {{- include "terrace.labels" (list . "worker") | nindent 4 }}
spec:
  policyName: {{ $worker }}
  validationActions: [Deny]
{{- end }}
