{{- /* A CRD of `size` fields, one to a line. Every line changes with `version`. */}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.{{ .Release.Name }}.example.com
spec:
  group: {{ .Release.Name }}.example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                {{- range until (int .Values.size) }}
                field{{ . }}: {type: string, description: "What field {{ . }} means in version {{ $.Values.version }}."}
                {{- end }}
