{{- /* One line of `size` ten-byte words. Every word changes with `version`. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  line: "{{ range until (int .Values.size) }}{{ printf "%07d-%v " . $.Values.version }}{{ end }}"
