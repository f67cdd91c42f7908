{{- /* A container with `size` environment variables. Every one changes with `version`. */}}
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ .Release.Name }}
template:
  spec:
    containers:
      - name: server
        image: example.com/server
        env:
          {{- range until (int .Values.size) }}
          - {name: SETTING_{{ . }}, value: "version {{ $.Values.version }}"}
          {{- end }}
