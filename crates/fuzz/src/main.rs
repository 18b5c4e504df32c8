//! Runs the target that `FUZZ_TARGET` names under libFuzzer.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use weirhouse_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.expect("FUZZ_TARGET names a target")
});

/// Writes the target's seeds into the corpus folder, which is the last argument.
fn seed_corpus() {
    let corpus = PathBuf::from(env::args().next_back().unwrap_or_default());
    for (index, seed) in TARGET.seeds.iter().enumerate() {
        // This fails, and need not succeed, when the last argument is one input to run again.
        let _ = fs::write(corpus.join(format!("seed-{index}")), seed);
    }
}

libfuzzer_sys::fuzz_target!(init: seed_corpus(), |bytes: &[u8]| (TARGET.run)(bytes));
