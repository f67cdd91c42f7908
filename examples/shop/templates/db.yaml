{{- $existing := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata:
  name: db
  labels: {{- include "shop.labels" . | nindent 4 }}
data:
  POSTGRES_PASSWORD: {{ dig "data" "POSTGRES_PASSWORD" (randAlphaNum 24 | b64enc) $existing | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  labels: {{- include "shop.labels" . | nindent 4 }}
spec:
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: postgres
          image: postgres:17
          envFrom:
            - secretRef: {name: db}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.db.storage | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: db
  labels: {{- include "shop.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {app: db}
  ports:
    - {name: postgres, port: 5432}
