# Only keys that every supported Helm accepts: one that Helm 3.14 rejects disables all of its plugins.
name: drift
version: 0.1.0
usage: see what an upgrade will do before it does it
description: Show drift, plan an upgrade exactly, ask before harm, and repair stuck releases
command: $HELM_PLUGIN_DIR/bin/helm-drift
hooks:
  install: sh "$HELM_PLUGIN_DIR/install.sh" --hook install
  update: sh "$HELM_PLUGIN_DIR/install.sh" --hook
