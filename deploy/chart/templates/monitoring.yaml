{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "drift.name" . }}
  labels: {{- include "drift.labels" . | fromYaml | merge .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "drift.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # The label `namespace` is the release's, not this pod's.
      honorLabels: true
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $release := "Release {{ $labels.release }} in {{ $labels.namespace }}" }}
{{- $job := printf "job=%q" (include "drift.name" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "drift.name" . }}
  labels: {{- include "drift.labels" . | fromYaml | merge .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ include "drift.name" . }}
      rules:
        - alert: HelmReleaseDrifted
          expr: helm_drift_fields{ {{- $job -}} } > 0 or helm_drift_missing_objects{ {{- $job -}} } > 0
          for: {{ .Values.alerts.for }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $release " differs from its stored manifest. `helm drift diff` shows how." | quote }}
        - alert: HelmReleaseNotDeployed
          expr: helm_drift_release_status{ {{- $job }}, status!="deployed"} == 1
          for: {{ .Values.alerts.for }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $release " is {{ $labels.status }}. `helm drift why` says why." | quote }}
        - alert: HelmDriftCheckFailing
          expr: increase(helm_drift_check_errors_total{ {{- $job -}} }[6m]) > 0
          for: {{ .Values.alerts.for }}
          labels: {severity: warning}
          annotations:
            summary: {{ print $release " cannot be checked for drift. The watch's log says why." | quote }}
        - alert: HelmDriftWatchDown
          expr: absent(up{ {{- $job -}} } == 1)
          for: {{ .Values.alerts.for }}
          labels: {severity: warning}
          annotations:
            summary: Nothing is watching for drift.
{{- end }}
