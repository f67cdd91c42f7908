web:
  replicas: 3
  logLevel: info
  host: shop.example.com

db:
  storage: 8Gi
