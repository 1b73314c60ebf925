{{- if .Values.podDisruptionBudget.enabled }}
{{- range $component := list "web" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "terrace.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "terrace.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
