{{- /* Some controllers refuse a dot in an Exact or a Prefix path. */}}
{{- $documents := dict "/.well-known/openid-configuration" "ImplementationSpecific" "/.well-known/jwks" "ImplementationSpecific" }}
{{- $paths := dict "web" (dict "/" "Prefix") "issuer" $documents }}
{{- range $name, $ingress := dict "web" .Values.ingress "issuer" .Values.identity.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "terrace.metadata" (list $ $name) | nindent 2 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range $path, $type := index $paths $name }}
          - path: {{ $path }}
            pathType: {{ $type }}
            backend: {service: {name: {{ include "terrace.fullname" $ }}, port: {name: http}}}
          {{- end }}
{{- end }}
{{- end }}
{{- with .Values.httpRoute }}
{{- if .enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "terrace.metadata" (list $ "web") | nindent 2 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  parentRefs: {{- toYaml .parentRefs | nindent 4 }}
  hostnames: [{{ quote .host }}]
  rules:
    - backendRefs: [{name: {{ include "terrace.fullname" $ }}, port: {{ $.Values.service.port }}}]
      {{- with .timeout }}
      timeouts: {request: {{ . }}}
      {{- end }}
{{- end }}
{{- end }}
