//! `weirhouse plugin`: the plugin author's loop.

mod build;
mod inspect;
mod new;

use std::path::Path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a folder with a plugin's source, the SDK, a config, a sample and a test
    New(new::Arguments),
    /// Compile the plugin in a folder to a .wasm file
    Build(build::Arguments),
    /// Show what a plugin reads and writes
    Inspect(inspect::Arguments),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    /// The file that marks a folder as a plugin in this language.
    fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "plugin.py",
            Self::Js => "plugin.js",
        }
    }
}

pub fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::New(arguments) => new::run(&arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::Inspect(arguments) => inspect::run(config, &arguments),
    }
}
