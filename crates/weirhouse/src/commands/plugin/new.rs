//! `weirhouse plugin new`: copies a plugin of this repository, and its SDK, into a new folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::language::Language;

const EXAMPLES: &str = "\
Examples:
  weirhouse plugin new clicks
  weirhouse plugin new clicks --lang python
  weirhouse plugin new orders --from debezium";

/// Each file's path in the repository, and its text. The crate's `build.rs` lists them.
const EMBEDDED_FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The plugin that is copied if no stock one is named.
const DEFAULT_TEMPLATE: &str = "hello";
const MAX_NAME_BYTES: usize = 64;

const GITIGNORE: &str = "*.wasm\n/target/\n/node_modules/\n/.venv/\n__pycache__/\n";
const OWN_WORKSPACE: &str = r#"
# It builds on its own, even inside another workspace.
[workspace]
exclude = ["sdk"]
"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The folder to create. Its last part becomes the name of the plugin and of its view
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// The language to write the plugin in
    #[arg(long = "lang", value_name = "LANGUAGE", value_enum, default_value_t = Language::Rust)]
    language: Language,

    /// Start from the source of one of the stock plugins, which are in Rust [default: a small example]
    #[arg(long, value_name = "STOCK", value_parser = PossibleValuesParser::new(stock_plugins()))]
    from: Option<String>,
}

/// A file to write.
struct NewFile {
    /// Relative to the new folder.
    path: String,
    text: String,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let folder = &arguments.folder;
    let language = arguments.language;
    let name = plugin_name(folder)?;
    ensure!(
        arguments.from.is_none() || language == Language::Rust,
        "the stock plugins are Rust; leave out --lang or --from"
    );
    let has_files = folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !has_files,
        "{} exists and is not empty; choose another name",
        folder.display()
    );

    let template = arguments.from.as_deref().unwrap_or(DEFAULT_TEMPLATE);
    let mut files = plugin_files(language, template);
    for file in &mut files {
        file.adapt(template, name);
    }
    files.extend(sdk_files(language));
    files.push(NewFile {
        path: ".gitignore".into(),
        text: GITIGNORE.into(),
    });
    for file in &files {
        let path = folder.join(&file.path);
        write_with_folders(&path, &file.text)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    print_next_steps(folder, language);
    Ok(())
}

/// Each folder of `plugins/` that has a sample is one, except for the default template.
fn stock_plugins() -> Vec<&'static str> {
    let mut names = Vec::new();
    for (path, _text) in EMBEDDED_FILES {
        if let ["plugins", name, "sample.jsonl"] = path.split('/').collect::<Vec<_>>()[..]
            && name != DEFAULT_TEMPLATE
        {
            names.push(name);
        }
    }
    names
}

/// The folder's name, which must also do for a crate, a package and a view.
fn plugin_name(folder: &Path) -> Result<&str> {
    let name = folder
        .file_name()
        .unwrap_or_default()
        .to_str()
        .unwrap_or_default();
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_alphabetic());
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    ensure!(
        starts_with_letter && name.len() <= MAX_NAME_BYTES && name.chars().all(is_allowed),
        "{name:?} cannot name a plugin; use up to {MAX_NAME_BYTES} letters, digits, '_' and '-', with a letter first"
    );
    Ok(name)
}

/// The files that the author will edit. Every language takes its config and samples from the Rust `template`.
fn plugin_files(language: Language, template: &str) -> Vec<NewFile> {
    let mut files = embedded_files(&format!("plugins/{template}/"), "");
    let source_folder = match language {
        Language::Rust => {
            files.retain(|file| file.path != "rustfmt.toml");
            return files;
        }
        Language::Python => "sdks/python/template/",
        Language::JavaScript => "sdks/js/template/",
        Language::TypeScript => "sdks/js/template-ts/",
        Language::Go => "sdks/go/template/",
        Language::C => "sdks/c/template/",
    };
    files.retain(|file| file.path == "weirhouse.toml" || file.path.ends_with(".jsonl"));
    files.extend(embedded_files(source_folder, ""));
    files
}

/// A copy of the SDK and of the plugin contract, so that the folder builds without this repository.
fn sdk_files(language: Language) -> Vec<NewFile> {
    let mut files = match language {
        Language::Rust => embedded_files("crates/", "sdk/crates/"),
        // With no slash, the prefix takes in both the package and the module `weirhouse_guest`.
        Language::Python => embedded_files("sdks/python/weirhouse", "weirhouse"),
        Language::JavaScript | Language::TypeScript => {
            embedded_files("sdks/js/weirhouse/", "weirhouse/")
        }
        Language::Go => {
            let mut files = embedded_files("sdks/go/weirhouse/", "weirhouse/");
            files.retain(|file| !file.path.ends_with("_test.go"));
            files
        }
        Language::C => Vec::new(),
    };
    let contract_folder = if language == Language::Rust {
        "sdk/wit/"
    } else {
        "wit/"
    };
    files.extend(embedded_files("wit/", contract_folder));
    files
}

/// The embedded files whose paths begin with `prefix`, with `new_prefix` in its place.
fn embedded_files(prefix: &str, new_prefix: &str) -> Vec<NewFile> {
    let mut files = Vec::new();
    for &(path, text) in EMBEDDED_FILES {
        if let Some(rest) = path.strip_prefix(prefix) {
            files.push(NewFile {
                path: format!("{new_prefix}{rest}"),
                text: text.to_owned(),
            });
        }
    }
    files
}

impl NewFile {
    /// Gives a template's file the new plugin's name, and points it at the copy of the SDK.
    fn adapt(&mut self, template: &str, name: &str) {
        for (old, new) in std::iter::zip(mentions_of(template), mentions_of(name)) {
            self.text = self.text.replace(&old, &new);
        }
        if self.path == "Cargo.toml" {
            self.text = self.text.replace("../../crates/sdk", "sdk/crates/sdk");
            self.text.push_str(OWN_WORKSPACE);
        }
        if self.path == "go.mod" {
            self.text = self.text.replace("../weirhouse", "./weirhouse");
        }
    }
}

/// How a plugin's name appears in its manifest, its config and its expected output.
fn mentions_of(name: &str) -> [String; 3] {
    [
        format!(r#"name = "{name}""#),
        format!(r#""{name}.wasm""#),
        format!(r#""view":"{name}""#),
    ]
}

fn write_with_folders(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(path, text)
}

fn print_next_steps(folder: &Path, language: Language) {
    let folder = folder.display();
    println!(
        "Made {folder}, with the plugin in {}. Next:\n",
        language.source_file()
    );
    println!("  cd {folder}");
    if let Some(test_command) = language.test_command() {
        println!("  {test_command}");
    }
    println!("  weirhouse plugin build");
    println!("  weirhouse try sample.jsonl");
}
