apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {{- include "shop.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.web.replicas }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: shop/web:{{ .Chart.AppVersion }}
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - configMapRef: {name: web}
            - secretRef: {name: db}
          resources:
            limits: {cpu: 1000m, memory: 512Mi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  labels: {{- include "shop.labels" . | nindent 4 }}
data:
  LOG_LEVEL: {{ .Values.web.logLevel | quote }}
  DATABASE_HOST: db
---
apiVersion: v1
kind: Service
metadata:
  name: web
  labels: {{- include "shop.labels" . | nindent 4 }}
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: example.com/v1
kind: Certificate
metadata:
  name: web-tls
  labels: {{- include "shop.labels" . | nindent 4 }}
spec:
  dnsNames: [{{ .Values.web.host | quote }}]
  duration: 2160h
