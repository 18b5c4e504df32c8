//! Runs the target that FUZZ_TARGET names under libFuzzer.

#![no_main]

use std::sync::LazyLock;

use weirhouse_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS
        .iter()
        .find(|target| target.name == name)
        .expect("FUZZ_TARGET names a target");
    // The corpus is the last argument.
    let corpus = std::path::PathBuf::from(std::env::args().next_back().unwrap_or_default());
    target
        .seeds
        .iter()
        .enumerate()
        .for_each(|(at, seed)| drop(std::fs::write(corpus.join(format!("seed-{at}")), seed)));
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| (TARGET.run)(bytes));
