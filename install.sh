#!/bin/sh
# Installs helm-drift from this folder.
#
#   ./install.sh [--bin-dir DIR]   prepare bin/, register the Helm plugin, and link the kubectl plugin into DIR
#                                  (by default ~/.local/bin, ~/bin or /usr/local/bin, whichever is on PATH)
#   ./install.sh --hook            only prepare bin/; Helm runs this on `plugin update`
#   ./install.sh --hook install    the same for `plugin install`; a failure takes the plugin out of Helm again
#
# A release archive brings its binary. An unchanged checkout of a release downloads it, and any other is built with cargo.
#
#   HELM_DRIFT_BINARY=FILE         use this binary
#   HELM_DRIFT_BUILD=1             build, even where there is a release to download
#   HELM_DRIFT_RELEASES_URL=URL    download from URL/vVERSION/, not from the releases of the checkout's origin
set -eu
root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
kubectl_names='kubectl-release_fix kubectl_complete-release_fix'
incoming=$root/bin/.incoming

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

build() {
  command -v cargo >/dev/null || fail "building from source needs Rust, and cargo is not on PATH" \
    "Install Rust 1.95 or later." "$@"
  [ -z "$(openssl_feature)" ] || { command -v perl && command -v make; } >/dev/null ||
    fail "building from source needs OpenSSL 3 with its headers, or Perl and make to build it" \
      "Install pkg-config and libssl-dev (or openssl-devel)."
  binary=$(cargo build --release --locked --manifest-path "$root/Cargo.toml" --features "$(openssl_feature)" \
    --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\/helm-drift\)".*/\1/p')
  [ -n "$binary" ] || fail "the build failed" "Fix the error above."
}

download_or_build() {
  case ${HELM_DRIFT_BUILD-} in
    '' | 0 | false) ;;
    1 | true) build; return ;;
    *) fail "HELM_DRIFT_BUILD is '$HELM_DRIFT_BUILD'" "Set it to 1 to build from source, or unset it." ;;
  esac
  binary=$incoming/download outcome=0
  sh "$root/scripts/download" "$binary" || outcome=$?
  case $outcome in
    0) ;;
    2) build "Or install a release, which needs no Rust: helm plugin install URL --version '*'" \
      "(Helm 4 adds --verify=false. If the plugin is installed, first run \`helm plugin uninstall drift\`.)" ;;
    3) build ;;
    4)
      # The user's own checkout must stay installable without a network.
      if is_helms_copy || ! command -v cargo >/dev/null; then exit 1; fi
      echo "Building from source instead." >&2
      build
      ;;
    *) exit 1 ;;
  esac
}

prepare() {
  mkdir -p "$root/bin"
  rm -rf "$incoming"
  mkdir "$incoming"
  if [ -n "${HELM_DRIFT_BINARY-}" ]; then
    binary=$HELM_DRIFT_BINARY
  elif [ -f "$root/Cargo.toml" ]; then
    # In a checkout, whatever is in bin/ came from an earlier version.
    download_or_build
  else
    binary=$root/bin/helm-drift
  fi
  [ -f "$binary" ] || fail "there is no binary at $binary"
  cp "$binary" "$incoming/helm-drift"
  chmod 755 "$incoming/helm-drift"
  "$incoming/helm-drift" --version >/dev/null ||
    fail "the binary does not run on this machine ($(uname -sm))" \
      "Use the release archive for this platform, or build a checkout with HELM_DRIFT_BUILD=1."
  # Renamed into place, since a running binary cannot be overwritten.
  mv -f "$incoming/helm-drift" "$root/bin/helm-drift"
  for name in $kubectl_names; do ln -sf helm-drift "$root/bin/$name"; done
}

# Whether Helm runs this as the hook of one of its plugins, and that plugin is this folder.
is_registered() {
  [ -n "${HELM_PLUGIN_DIR-}" ] && [ "$(physical "$HELM_PLUGIN_DIR")" = "$root" ] || return 1
  plugins=${HELM_PLUGINS:-$(dirname -- "$HELM_PLUGIN_DIR")}
  installed | grep -Fqx -- "$HELM_PLUGIN_DIR"
}

# Helm links to a folder of the user's, and copies anything else.
is_helms_copy() { is_registered && [ ! -L "$HELM_PLUGIN_DIR" ]; }

withdraw() { if [ -L "$HELM_PLUGIN_DIR" ]; then rm "$HELM_PLUGIN_DIR"; else rm -rf "$HELM_PLUGIN_DIR"; fi; }

# Helm installs a second plugin of one name without complaint, and then runs no plugin at all. It has
# already put this copy in place, so step back out.
withdraw_if_duplicate() {
  is_registered || return 0
  other=$(installed | grep -Fvx -- "$HELM_PLUGIN_DIR" | head -n 1)
  [ -n "$other" ] || return 0
  withdraw
  refuse_duplicate "$other"
}

# Helm keeps a plugin whose install hook failed, and then refuses to install it again.
after_failed_install() {
  is_registered || return 0
  withdraw
  echo "Nothing was installed, so you can run \`helm plugin install\` again." >&2
}

# Helm's update deletes bin/ when it pulls, before any hook runs.
after_failed_update() {
  if [ -f "$root/bin/helm-drift" ]; then
    echo "The plugin still runs its earlier binary." >&2
  else
    echo "The plugin has no binary now, so \`helm drift\` does not run and its shims guard nothing." >&2
  fi
  printf '%s\n' "To try again, run: sh '$root/install.sh' --hook" >&2
}

# Cleans up however the script ends, and runs the given function if it failed.
on_failure() {
  after_failure=$1
  trap '[ $? -eq 0 ] || "$after_failure"; rm -rf "$incoming"' EXIT
  trap 'exit 130' HUP INT TERM
}

# Helm reports such a plugin as updated, although it never moves it.
mention_if_pinned() {
  if is_helms_copy && [ -e "$root/.git" ] && ! git -C "$root" symbolic-ref -q HEAD >/dev/null; then
    echo "The plugin stays at the version that it was installed with. For another, uninstall it and install that one." >&2
  fi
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

  on_failure true
  prepare
  [ -n "$existing" ] || HELM_DRIFT_BINARY=$root/bin/helm-drift helm plugin install "$root" >&2
  for name in $kubectl_names; do ln -sf "$root/bin/$name" "$bin_dir/$name"; done
  echo "Installed \`helm drift\`, and \`kubectl release-fix\` in $bin_dir. Both run from $root, so keep it."
  on_path "$bin_dir" || echo "Add $bin_dir to PATH, or kubectl will not find its plugin."
}

usage() { sed -n '2,13s/^# \{0,1\}//p' "$0"; }

case $#:${1-} in
  1:--hook) withdraw_if_duplicate; on_failure after_failed_update; prepare; mention_if_pinned ;;
  2:--hook)
    [ "$2" = install ] || { usage >&2; exit 1; }
    withdraw_if_duplicate; on_failure after_failed_install; prepare
    ;;
  0:) bin_dir=$(choose_bin_dir); install_by_hand ;;
  2:--bin-dir) bin_dir=$2; install_by_hand ;;
  1:-h | 1:--help) usage ;;
  *) usage >&2; exit 1 ;;
esac
