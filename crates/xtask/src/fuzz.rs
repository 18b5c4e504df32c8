//! `cargo xtask fuzz`.

use std::process::Command;

use anyhow::{Context, Result};
use xtask::process::run as run_command;
use xtask::tools::{self, cargo};

const TARGETS: [&str; 10] = [
    "json", "csv", "raw", "schemas", "avro", "protobuf", "columns", "values", "metadata", "guest",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The default is all, one after another
    #[arg(value_parser = TARGETS)]
    targets: Vec<String>,
    /// For each target
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

pub fn run(Arguments { targets, seconds }: &Arguments) -> Result<()> {
    // With the host selected too, the dependencies are the ones that its release build has made.
    let mut build =
        cargo("build --locked --release --package weirhouse --package weirhouse-fuzz --bin fuzz");
    run_command(build.env(
        "RUSTC_WORKSPACE_WRAPPER",
        tools::root().join("crates/fuzz/instrument.sh"),
    ))?;
    for name in TARGETS
        .into_iter()
        .filter(|name| targets.is_empty() || targets.iter().any(|target| target == name))
    {
        let corpus = tools::target().join("fuzz").join(name);
        std::fs::create_dir_all(&corpus)?;
        let mut fuzz = Command::new(tools::target().join("release/fuzz"));
        fuzz.args([
            &format!("-max_total_time={seconds}"),
            "-timeout=60",
            "-max_len=1024",
            "-verbosity=0",
            "-print_final_stats=1",
        ]);
        println!("fuzzing {name}");
        run_command(
            fuzz.arg(&corpus)
                .env("FUZZ_TARGET", name)
                .current_dir(tools::target().join("fuzz")),
        )
        .with_context(|| format!("{name} found a fault; its input is in target/fuzz"))?;
    }
    Ok(())
}
