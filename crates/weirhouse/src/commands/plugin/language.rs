//! The languages in which a plugin can be made and built.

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
    #[value(alias = "golang")]
    Go,
    C,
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
            Self::Go => "go.mod",
            Self::Python | Self::JavaScript | Self::TypeScript | Self::C => self.source_file(),
        }
    }

    /// The file in which the author writes the plugin.
    pub(super) fn source_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::JavaScript => "plugin.js",
            Self::TypeScript => "plugin.ts",
            Self::Go => "plugin.go",
            Self::C => "plugin.c",
        }
    }

    /// What runs the scaffold's unit tests. C's has none, and is tested by `weirhouse try`.
    pub(super) fn test_command(self) -> Option<&'static str> {
        match self {
            Self::Rust => Some("cargo test"),
            Self::Python => Some("python3 -m unittest"),
            Self::JavaScript => Some("npm test"),
            Self::TypeScript => Some("npm install && npm test"),
            Self::Go => Some("go test"),
            Self::C => None,
        }
    }
}
