{{- /* A Secret of `size` ten-byte words, which must be looked for in every other object. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  key: "{{ range until (int .Values.size) }}{{ printf "%07d-%v " . $.Values.version }}{{ end }}"
