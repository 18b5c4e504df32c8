//! The languages for which there is a plugin SDK.

use std::path::Path;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(name = "js", alias = "javascript")]
    JavaScript,
    #[value(name = "ts", alias = "typescript")]
    TypeScript,
}

impl Language {
    /// The language of the plugin in a folder, going by its files.
    pub(super) fn of_folder(folder: &Path) -> Option<Self> {
        let mut languages = Self::value_variants().iter().copied();
        languages.find(|language| folder.join(language.marker_file()).exists())
    }

    fn marker_file(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python | Self::JavaScript | Self::TypeScript => self.source_file(),
        }
    }

    /// The file in which the author writes the plugin.
    pub(super) fn source_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::JavaScript => "plugin.js",
            Self::TypeScript => "plugin.ts",
        }
    }

    pub(super) fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => "python3 -m unittest",
            Self::JavaScript | Self::TypeScript => "npm test",
        }
    }
}
