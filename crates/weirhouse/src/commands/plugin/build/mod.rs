//! `weirhouse plugin build`: runs the language's own compiler with the right options.

mod c;
mod component;
mod go;
mod javascript;
mod python;
mod rust;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::language::Language;

const EXAMPLES: &str = "\
Examples:
  weirhouse plugin build
  weirhouse plugin build plugins/clicks --out /etc/weirhouse/clicks.wasm";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The plugin's folder, as `weirhouse plugin new` made it
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// The .wasm file to write [default: the one that the folder's weirhouse.toml names, or else the folder's name]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let given_folder = arguments.folder.display();
    let folder = arguments
        .folder
        .canonicalize()
        .with_context(|| format!("cannot open {given_folder}"))?;
    let Some(language) = Language::of_folder(&folder) else {
        bail!(
            "{given_folder} has no Cargo.toml, go.mod, plugin.py, plugin.js, plugin.ts or plugin.c; go into a folder \
             that `weirhouse plugin new` made"
        );
    };
    let output = match &arguments.out {
        Some(path) => path.clone(),
        None => arguments.folder.join(default_file_name(&folder)),
    };

    // A host or `try --watch` may be watching the file, and must never see half of it.
    let partial = std::path::absolute(&output)?.with_extension("partial.wasm");
    eprintln!("Building {}…", output.display());
    match language {
        Language::Rust => rust::build(&folder, &partial)?,
        Language::Python => python::build(&folder, &partial)?,
        Language::JavaScript | Language::TypeScript => javascript::build(&folder, &partial)?,
        Language::Go => go::build(&folder, &partial)?,
        Language::C => c::build(&folder, &partial)?,
    }
    fs::rename(&partial, &output).with_context(|| format!("cannot write {}", output.display()))?;

    let kilobytes = output.metadata()?.len() / 1000;
    println!("Built {}, {kilobytes} kB", output.display());
    Ok(())
}

/// The one plugin that the folder's config expects beside it, or else the folder's name.
fn default_file_name(folder: &Path) -> String {
    // The config cannot be loaded in the usual way before its plugin is built.
    let text = fs::read_to_string(folder.join("weirhouse.toml")).unwrap_or_default();
    let config: Value = toml::from_str(&text).unwrap_or_default();

    let mut names = Vec::new();
    for step in steps(&config) {
        if let Some(name) = step["plugin"].as_str()
            && name.ends_with(".wasm")
            && !name.contains(['/', '$'])
        {
            names.push(name);
        }
    }
    names.dedup();

    match names[..] {
        [only] => only.to_owned(),
        _ => format!("{}.wasm", folder.file_name().unwrap_or_default().display()),
    }
}

/// Each table of the config that may name a plugin. A view itself is short for one step.
fn steps(config: &Value) -> Vec<&Value> {
    let mut steps = Vec::new();
    for stream in items(&config["stream"]) {
        steps.extend(items(&stream["step"]));
        for view in items(&stream["view"]) {
            steps.push(view);
            steps.extend(items(&view["step"]));
        }
    }
    steps
}

/// Empty for a value that is no array.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_name_for(config: &str) -> String {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("folder");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("weirhouse.toml"), config).unwrap();
        default_file_name(&folder)
    }

    #[test]
    fn the_file_is_named_by_a_view_or_by_any_step() {
        for stream in [
            "view = [{ plugin = 'own.wasm' }]",
            "step = [{ plugin = 'regex' }, { plugin = 'own.wasm' }]",
            "view = [{ step = [{ plugin = 'own.wasm' }, { plugin = '../other.wasm' }] }]",
        ] {
            assert_eq!(file_name_for(&format!("[[stream]]\n{stream}")), "own.wasm");
        }
    }

    #[test]
    fn with_two_files_to_choose_from_the_folder_names_it() {
        let config = "[[stream]]\nstep = [{ plugin = 'a.wasm' }]\nview = [{ plugin = 'b.wasm' }]";

        assert_eq!(file_name_for(config), "folder.wasm");
    }
}
