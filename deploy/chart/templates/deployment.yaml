apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "drift.name" . }}
  labels: {{- include "drift.labels" . | nindent 4 }}
spec:
  # A second one would report the same releases again. To share the work, install the chart once for each share.
  replicas: 1
  selector:
    matchLabels: {{- include "drift.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "drift.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum }}
    spec:
      serviceAccountName: {{ include "drift.name" . }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          args:
            - watch
            - --listen=:9753
            - --config=/etc/helm-drift/config.yaml
            {{- if .Values.namespaces }}
            - {{ print "--namespaces=" (join "," .Values.namespaces) | quote }}
            {{- else }}
            - --all-namespaces
            {{- end }}
            {{- with .Values.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
          env:
            - {name: HELM_DRIVER, value: {{ .Values.driver | quote }}}
          ports:
            - {name: metrics, containerPort: 9753}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          # A restart would not end an outage of the API server, which is what /healthz tells of.
          livenessProbe:
            tcpSocket: {port: metrics}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/helm-drift}
      volumes:
        - name: config
          configMap: {name: {{ include "drift.name" . }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "drift.name" . }}
  labels: {{- include "drift.labels" . | nindent 4 }}
data:
  config.yaml: {{ toYaml .Values.config | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "drift.name" . }}
  labels: {{- include "drift.labels" . | nindent 4 }}
spec:
  selector: {{- include "drift.selector" . | nindent 4 }}
  # Its errors matter most while it is not ready.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 9753, targetPort: metrics}
