#!/bin/sh
# Gives our own crates libFuzzer's coverage counters, overflow checks and debug assertions, on stable Rust.
# Cargo runs it as RUSTC_WORKSPACE_WRAPPER, so its arguments are a whole rustc command.
exec "$@" \
    -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares \
    -Coverflow-checks=on \
    -Cdebug-assertions=on
