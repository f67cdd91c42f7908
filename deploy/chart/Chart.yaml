apiVersion: v2
name: helm-drift
description: Follows the drift of Helm releases, and serves it as Prometheus metrics
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.21.0-0"
