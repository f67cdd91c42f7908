name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        include:
          # Static on Linux, so that the plugin also runs in Alpine-based CI images.
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the plugin's version
        run: 'grep -Fx "version: ${GITHUB_REF_NAME#v}" plugin.yaml'
      - name: Install the C compiler for musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          rustup default stable
      - run: scripts/package --target "$TARGET"
      - name: Check that the archive runs
        run: |
          tar -xzf dist/*.tgz -C "$RUNNER_TEMP"
          sh "$RUNNER_TEMP/helm-drift/install.sh" --hook
      - name: Check that an install from git would take the archive
        run: git rev-parse HEAD | diff - "$RUNNER_TEMP/helm-drift/COMMIT"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.tgz*
          if-no-files-found: error

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Write the krew manifest
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          scripts/package --manifest-only --homepage "$home" --url "$home/releases/download/$GITHUB_REF_NAME"
      - name: Sign the archives, if the repository has a key
        run: |
          if [[ -n $SIGNING_KEY ]]; then
            scripts/sign dist
          else
            echo "::notice::The secret SIGNING_KEY is not set, so the archives are not signed."
          fi
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          SIGNING_PASSPHRASE: ${{ secrets.SIGNING_PASSPHRASE }}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
