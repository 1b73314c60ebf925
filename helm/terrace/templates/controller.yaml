{{ include "terrace.deployment" (list . "controller") }}
      containers:
        - name: controller
          {{- include "terrace.container" (list . .Values.image .Values.controller.resources) | nindent 10 }}
          args: [python, -m, terrace.config.controller]
          env:
            {{- include "terrace.commonEnv" . | nindent 12 }}
            - {name: TERRACE_HEARTBEAT_FILE, value: /tmp/alive}
          volumeMounts: {{- include "terrace.mounts" . | nindent 12 }}
          {{- include "terrace.heartbeatProbes" . | nindent 10 }}
