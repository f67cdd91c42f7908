{{- /* A file of `size` lines. Every line changes with `version`. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  file: |
    {{- range until (int .Values.size) }}
    setting number {{ . }} is at version {{ $.Values.version }}
    {{- end }}
