{{- /* `size` small services, of six objects each. Every object changes with `version`. */}}
{{- range $number := until (int .Values.size) }}
{{- $name := printf "%s-%d" $.Release.Name $number }}
{{- $labels := dict "app" $name "app.kubernetes.io/version" (toString $.Values.version) | toJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
stringData:
  password: {{ printf "%d-%v" $number $.Values.version | sha1sum | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
data:
  level: info
  server.conf: |
    listen 8080
    version {{ $.Values.version }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector:
    app: {{ $name }}
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: {{ $name }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: server
          image: example.com/server:{{ $.Values.version }}
          ports:
            - name: http
              containerPort: 8080
          envFrom:
            - secretRef:
                name: {{ $name }}
          readinessProbe:
            httpGet:
              path: /ready
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - name: config
              mountPath: /etc/server
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  rules:
    - host: {{ $name }}.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $name }}
                port:
                  name: http
{{- end }}
