apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "drift.name" . }}
  labels: {{- include "drift.labels" . | nindent 4 }}
{{- if .Values.rbac.create }}
{{- $name := printf "%s-%s" (include "drift.name" .) .Release.Namespace }}
{{- $namespaced := include "drift.rules" .Values.rbac.namespaced }}
{{- range .Values.namespaces }}
{{- include "drift.grant" (dict "root" $ "kind" "Role" "name" $name "namespace" . "rules" $namespaced) }}
{{- end }}
{{- with print (include "drift.rules" .Values.rbac.clusterScoped) (empty .Values.namespaces | ternary $namespaced "") }}
{{- include "drift.grant" (dict "root" $ "kind" "ClusterRole" "name" $name "rules" .) }}
{{- end }}
{{- end }}
