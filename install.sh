#!/bin/sh
# Installs helm-drift from this folder.
#
#   ./install.sh [--bin-dir DIR]   prepare bin/, register the Helm plugin, and link the kubectl plugin into DIR
#                                  (by default ~/.local/bin, ~/bin or /usr/local/bin, whichever is on PATH)
#   ./install.sh --hook            only prepare bin/; Helm runs this on `plugin install` and `plugin update`
#
# A release archive brings its binary. A checkout is built with cargo, unless HELM_DRIFT_BINARY names one.
set -eu
root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
kubectl_names='kubectl-release_fix kubectl_complete-release_fix'

fail() {
  printf 'helm-drift: %s\n' "$1" >&2
  shift
  [ $# -eq 0 ] || printf '  %s\n' "$@" >&2
  exit 1
}

physical() { (CDPATH='' cd -- "$1" 2>/dev/null && pwd -P); }

is_drift() { grep -Eqs "^name:[[:space:]]*[\"']?drift[\"']?[[:space:]]*(#.*)?\$" "$1/plugin.yaml"; }

# The installed plugins named drift, one a line. Helm itself cannot list them once there are two.
installed() {
  printf '%s\n' "$plugins" | tr : '\n' | while IFS= read -r folder; do
    for plugin in "${folder:-/nonexistent}"/*; do
      if is_drift "$plugin"; then printf '%s\n' "$plugin"; fi
    done
  done
}

# The system's OpenSSL gets the system's security updates. Without its headers, OpenSSL is built from source.
openssl_feature() {
  [ -n "${OPENSSL_DIR-}" ] || pkg-config --atleast-version 3 openssl 2>/dev/null || echo vendored-openssl
}

prepare() {
  if [ -n "${HELM_DRIFT_BINARY-}" ]; then
    binary=$HELM_DRIFT_BINARY
  elif [ -f "$root/Cargo.toml" ]; then
    # In a checkout, whatever is in bin/ came from an earlier build.
    command -v cargo >/dev/null || fail "building from source needs Rust, and cargo is not on PATH" \
      "Install Rust and run: sh '$root/install.sh' --hook" "Or uninstall the plugin and use a release archive."
    [ -z "$(openssl_feature)" ] || { command -v perl && command -v make; } >/dev/null ||
      fail "building from source needs OpenSSL 3 with its headers, or Perl and make to build it" \
        "Install pkg-config and libssl-dev (or openssl-devel), and run: sh '$root/install.sh' --hook"
    binary=$(cargo build --release --locked --manifest-path "$root/Cargo.toml" --features "$(openssl_feature)" \
      --message-format json-render-diagnostics |
      sed -n 's/.*"executable":"\([^"]*\/helm-drift\)".*/\1/p')
    [ -n "$binary" ] || fail "the build failed" "Fix the error above and run: sh '$root/install.sh' --hook"
  else
    binary=$root/bin/helm-drift
  fi
  [ -f "$binary" ] || fail "there is no binary at $binary"
  mkdir -p "$root/bin"
  # Renamed into place, since a running binary cannot be overwritten.
  cp "$binary" "$root/bin/.incoming"
  chmod 755 "$root/bin/.incoming"
  mv -f "$root/bin/.incoming" "$root/bin/helm-drift"
  "$root/bin/helm-drift" --version >/dev/null ||
    fail "the binary does not run on this machine ($(uname -sm))" "Use the release archive for this platform."
  for name in $kubectl_names; do ln -sf helm-drift "$root/bin/$name"; done
}

# Helm installs a second plugin of one name without complaint, and then runs no plugin at all. It has
# already put this copy in place, so step back out.
withdraw_if_duplicate() {
  [ -n "${HELM_PLUGIN_DIR-}" ] && [ "$(physical "$HELM_PLUGIN_DIR")" = "$root" ] || return 0
  plugins=${HELM_PLUGINS:-$(dirname -- "$HELM_PLUGIN_DIR")}
  installed | grep -Fqx -- "$HELM_PLUGIN_DIR" || return 0
  other=$(installed | grep -Fvx -- "$HELM_PLUGIN_DIR" | head -n 1)
  [ -n "$other" ] || return 0
  if [ -L "$HELM_PLUGIN_DIR" ]; then rm "$HELM_PLUGIN_DIR"; else rm -rf "$HELM_PLUGIN_DIR"; fi
  refuse_duplicate "$other"
}

refuse_duplicate() {
  fail "a Helm plugin named drift is already installed in $1" \
    "Two of one name would disable every plugin, so this one was not installed." \
    "Run \`helm plugin uninstall drift\` and try again."
}

choose_bin_dir() {
  for folder in "$HOME/.local/bin" "$HOME/bin" /usr/local/bin; do
    if on_path "$folder" && [ -w "$folder" ]; then
      printf '%s\n' "$folder"
      return
    fi
  done
  printf '%s\n' "$HOME/.local/bin"
}

on_path() { case :$PATH: in *:"$1":* | *:"$1"/:*) ;; *) return 1 ;; esac }

install_by_hand() {
  command -v helm >/dev/null || fail "helm is not on PATH" "Install Helm 3.14 or later and run this again."
  plugins=$(helm env HELM_PLUGINS)
  existing=$(installed)
  other=$(printf '%s\n' "$existing" | while IFS= read -r plugin; do
    [ -z "$plugin" ] || [ "$(physical "$plugin")" = "$root" ] || printf '%s\n' "$plugin"
  done)
  [ -z "$other" ] || refuse_duplicate "$other"
  for name in $kubectl_names; do
    [ -L "$bin_dir/$name" ] || [ ! -e "$bin_dir/$name" ] ||
      fail "$bin_dir/$name exists and is not a link" "Remove it, or choose another folder with --bin-dir."
  done
  mkdir -p "$bin_dir" 2>/dev/null || true
  [ -d "$bin_dir" ] && [ -w "$bin_dir" ] || fail "cannot write to $bin_dir" "Choose another folder with --bin-dir."

  prepare
  [ -n "$existing" ] || HELM_DRIFT_BINARY=$root/bin/helm-drift helm plugin install "$root" >&2
  for name in $kubectl_names; do ln -sf "$root/bin/$name" "$bin_dir/$name"; done
  echo "Installed \`helm drift\`, and \`kubectl release-fix\` in $bin_dir. Both run from $root, so keep it."
  on_path "$bin_dir" || echo "Add $bin_dir to PATH, or kubectl will not find its plugin."
}

usage() { sed -n '2,8s/^# \{0,1\}//p' "$0"; }

case $#:${1-} in
  1:--hook) withdraw_if_duplicate; prepare ;;
  0:) bin_dir=$(choose_bin_dir); install_by_hand ;;
  2:--bin-dir) bin_dir=$2; install_by_hand ;;
  1:-h | 1:--help) usage ;;
  *) usage >&2; exit 1 ;;
esac
