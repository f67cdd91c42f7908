# shellcheck shell=bash
# Sourced by demo and picture: a throwaway cluster with the sample chart installed and then edited by hand.
# After set_stage, the shell has a home, a kubeconfig and a Helm of its own, and cannot reach the user's.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
if [[ -t 1 && -z ${NO_COLOR-} ]]; then bold=$'\e[1m' faint=$'\e[2m' plain=$'\e[0m'; else bold='' faint='' plain=''; fi

say() { printf '\n%s# %s%s\n' "$faint" "$*" "$plain"; }

# Shows a command and runs it without a keyboard. It must end with the exit code given first.
run() {
  local expected=$1 code=0 word shown=''
  shift
  for word; do
    if [[ $word == *[\ \"]* ]]; then shown+=" '$word'"; else shown+=" $word"; fi
  done
  printf '%s$%s%s\n' "$bold" "$shown" "$plain"
  "$@" </dev/null || code=$?
  ((code == 0)) || printf '%s(exit %s)%s\n' "$faint" "$code" "$plain"
  ((code == expected)) || { echo "Stopping: that should have exited with $expected." >&2; exit 1; }
}

clear_stage() {
  cd /
  if [[ -d $stage/lab ]]; then "$root/scripts/lab" down "$stage/lab"; fi
  rm -rf "$stage"
}

set_stage() {
  local binary=${HELM_DRIFT_BINARY-} helm kubectl name features=''
  helm=$("$root/scripts/lab" bin kubernetes-helm 3.19.0)
  kubectl=$("$root/scripts/lab" bin kubernetes-client 1.34.3)
  if [[ -z $binary ]]; then
    say "Building the plugin"
    [[ -n ${OPENSSL_DIR-} ]] || pkg-config --atleast-version 3 openssl 2>/dev/null || features=vendored-openssl
    binary=$(cargo build --locked --manifest-path "$root/Cargo.toml" --features "$features" \
      --message-format json-render-diagnostics |
      sed -n 's/.*"executable":"\([^"]*\/helm-drift\)".*/\1/p')
  fi

  stage=$(mktemp -d "${TMPDIR:-/tmp}/drift-demo.XXXXXX")
  trap clear_stage EXIT
  trap 'exit 130' HUP INT PIPE TERM
  mkdir -p "$stage/home" "$stage/plugin/bin"
  cp "$binary" "$stage/plugin/bin/helm-drift"
  cp "$root/plugin.yaml" "$root/plugin.complete" "$root/install.sh" "$stage/plugin"
  say "Starting a Kubernetes control plane on loopback"
  "$root/scripts/lab" up "$stage/lab" >/dev/null

  for name in "${!HELM_@}" "${!KUBE@}" "${!XDG_@}"; do unset "$name"; done
  export HOME=$stage/home KUBECONFIG=$stage/lab/kubeconfig PATH=$helm:$kubectl:$stage/plugin/bin:$PATH
  cd "$HOME" || exit
  ln -s "$root/examples" examples
  {
    helm plugin install "$stage/plugin"
    helm package "$root/examples/shop"
    helm package "$root/examples/shop" --version 1.5.0 --app-version 1.5.0
    kubectl create namespace prod
    kubectl config set-context lab --namespace prod
    kubectl config rename-context lab demo
  } >/dev/null
}

install_and_edit() {
  say "Install the sample chart"
  run 0 helm install shop shop-1.4.0.tgz

  say "During an incident, a colleague changes three things by hand"
  run 0 kubectl patch deployment web -p '{"spec": {"replicas": 5}}'
  run 0 kubectl annotate deployment web example.com/oncall=payments
  run 0 kubectl patch certificate web-tls --type merge -p '{"spec": {"duration": "720h"}}'
}
