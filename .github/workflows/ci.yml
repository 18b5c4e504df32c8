# All checks live in .ci/run, so that they can be run anywhere. This only prepares a machine for it.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A new push to a pull request cancels the run for the one before.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CARGO_TERM_COLOR: always

jobs:
  test:
    # The image has rustup, Java 17, Maven, Node.js, Python, CMake and Chromium.
    runs-on: ubuntu-24.04
    # With an empty cache, a run compiles librdkafka, wasmtime and cargo-deny, and downloads the servers.
    timeout-minutes: 120

    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Install the Rust that Cargo.toml names
        id: rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$version" --no-self-update --profile minimal \
            --component clippy,rustfmt --target wasm32-unknown-unknown
          rustup default "$version"
          echo "version=$version" >> "$GITHUB_OUTPUT"

      - name: Install the oldest Go that the SDK allows
        uses: actions/setup-go@v6
        with:
          go-version-file: sdks/go/weirhouse/go.mod
          # The SDK has no dependencies to cache.
          cache: false

      # ~/.cache/weirhouse holds the tools, the servers and, in ci-target, the build.
      # The key names every file that pins a version, since an entry is never updated.
      - name: Cache the build and the tools
        uses: actions/cache@v5
        with:
          path: |
            ~/.cache/weirhouse
            ~/.cargo/registry
          key: >-
            ubuntu-24.04-rust-${{ steps.rust.outputs.version }}-${{ hashFiles(
            'Cargo.lock', 'plugins/Cargo.lock', 'crates/xtask/src/tools.rs',
            'crates/xtask/src/versions.rs', 'crates/xtask/src/clickhouse/server.rs') }}
          restore-keys: ubuntu-24.04-rust-${{ steps.rust.outputs.version }}-

      - run: .ci/run
