//! Lists the files that `weirhouse plugin new` copies, so that the binary needs no checkout.
//!
//! It writes `embedded.rs`, a slice of each file's path in the repository and its text.

use std::error::Error;
use std::path::Path;
use std::{env, fs, io};

/// Besides the plugins that a project can start from.
const SDK_FOLDERS: [&str; 4] = ["crates/sdk", "crates/sdk-macros", "sdks", "wit"];

const BUILD_FOLDERS: [&str; 3] = ["target", "__pycache__", "node_modules"];

fn main() -> Result<(), Box<dyn Error>> {
    let repository = Path::new("../..").canonicalize()?;
    let mut files = Vec::new();
    for folder in SDK_FOLDERS {
        rerun_if_changed(folder);
        list_files(&repository, folder, &mut files)?;
    }

    // Cargo watches all that is under a folder, and `plugins` may hold a build. A new plugin changes this list of members.
    rerun_if_changed("plugins/Cargo.toml");
    for name in source_names(&repository.join("plugins"))? {
        let folder = format!("plugins/{name}");
        if repository.join(&folder).is_dir() {
            rerun_if_changed(&folder);
        }
        if repository.join(&folder).join("sample.jsonl").exists() {
            list_files(&repository, &folder, &mut files)?;
        }
    }

    let mut entries = String::new();
    for file in files {
        let absolute_path = repository.join(&file);
        entries += &format!("({file:?}, include_str!({absolute_path:?})),\n");
    }
    let output = Path::new(&env::var("OUT_DIR")?).join("embedded.rs");
    fs::write(output, format!("&[{entries}]"))?;
    Ok(())
}

fn rerun_if_changed(relative_path: &str) {
    println!("cargo::rerun-if-changed=../../{relative_path}");
}

/// Adds the text files at or under `relative_path`, in a fixed order.
fn list_files(repository: &Path, relative_path: &str, files: &mut Vec<String>) -> io::Result<()> {
    let path = repository.join(relative_path);
    if !path.is_dir() {
        let is_text = String::from_utf8(fs::read(path)?).is_ok();
        if is_text {
            files.push(relative_path.to_owned());
        }
        return Ok(());
    }

    for name in source_names(&path)? {
        list_files(repository, &format!("{relative_path}/{name}"), files)?;
    }
    Ok(())
}

/// The sorted names in a folder, without those of hidden files and of what a build has made.
fn source_names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        if let Some(name) = entry?.file_name().to_str()
            && is_source(name)
        {
            names.push(name.to_owned());
        }
    }
    names.sort();
    Ok(names)
}

fn is_source(name: &str) -> bool {
    let is_hidden = name.starts_with('.');
    let is_built = name.ends_with(".wasm") || BUILD_FOLDERS.contains(&name);
    !is_hidden && !is_built
}
