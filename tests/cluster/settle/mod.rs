//! Settling drift field by field: `revert` of single fields, `keep`, `resolve` and ignore rules.

mod fields;
mod keep;

use serde_json::{Value, json};

use crate::support::{Id, Sandbox};

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {{ toJson .Values.annotations }}
spec:
  paused: true
  replicas: {{ .Values.replicas }}
  minReadySeconds: 5
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web, version: '{{ .Values.image.tag | default \"1.0\" }}'}
    spec:
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      containers:
        - name: web
          image: '{{ .Values.image.repository }}:{{ .Values.image.tag | default \"1.0\" }}'
          args: {{ prepend .Values.extraArgs \"serve\" | toJson }}
          env: {{ toJson .Values.extraEnv }}
          resources: {{ toJson .Values.resources }}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: '{{ .Values.password }}'}
";
const VALUES: &str = "{replicas: 2, image: {repository: shop/web, tag: ''}, annotations: {}, nodeSelector: {}, \
    extraArgs: [], extraEnv: [], resources: {limits: {memory: 1Gi}}, password: first-hunter2}";

impl Sandbox {
    /// Installs `shop`, and returns its chart.
    fn install_shop(&self, flags: &[&str]) -> String {
        let chart = self.chart(&[("templates/web.yaml", WEB), ("values.yaml", VALUES)]);
        self.install(&[&["shop", &chart], flags].concat());
        chart
    }

    fn web(&self) -> Id {
        self.id("apps/v1", "Deployment", "web")
    }

    fn edit_container(&self, mut fields: Value) {
        fields["name"] = "web".into();
        let patch = json!({"spec": {"template": {"spec": {"containers": [fields]}}}});
        self.api.strategic_patch("kubectl-edit", &self.web(), patch);
    }

    fn edit_spec(&self, fields: Value) {
        self.api
            .patch("kubectl-edit", &self.web(), json!({"spec": fields}));
    }

    fn container(&self) -> Value {
        self.api.get(&self.web())["spec"]["template"]["spec"]["containers"][0].take()
    }
}
