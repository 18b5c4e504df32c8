//! Lists the files that `weirhouse plugin new` copies, so that the binary needs no checkout.
//!
//! It writes `embedded.rs`, a slice of each file's path in the repository and its text.

use std::error::Error;
use std::path::Path;
use std::{env, fs, io};

const EMBEDDED_FOLDERS: [&str; 10] = [
    "crates/sdk",
    "crates/sdk-macros",
    "plugins/debezium",
    "plugins/hello",
    "plugins/redact",
    "plugins/regex",
    "plugins/rollup",
    "plugins/select",
    "sdks",
    "wit",
];

const BUILD_FOLDERS: [&str; 3] = ["target", "__pycache__", "node_modules"];

fn main() -> Result<(), Box<dyn Error>> {
    let repository = Path::new("../..").canonicalize()?;
    let mut files = Vec::new();
    for folder in EMBEDDED_FOLDERS {
        println!("cargo::rerun-if-changed=../../{folder}");
        list_files(&repository, folder, &mut files)?;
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

/// Adds the source files at or under `relative_path`, in a fixed order.
fn list_files(repository: &Path, relative_path: &str, files: &mut Vec<String>) -> io::Result<()> {
    let path = repository.join(relative_path);
    if !path.is_dir() {
        files.push(relative_path.to_owned());
        return Ok(());
    }

    let mut names = Vec::new();
    for entry in path.read_dir()? {
        if let Some(name) = entry?.file_name().to_str()
            && is_source(name)
        {
            names.push(name.to_owned());
        }
    }
    names.sort();

    for name in names {
        list_files(repository, &format!("{relative_path}/{name}"), files)?;
    }
    Ok(())
}

fn is_source(name: &str) -> bool {
    let is_hidden = name.starts_with('.');
    let is_built = name.ends_with(".wasm") || BUILD_FOLDERS.contains(&name);
    !is_hidden && !is_built
}
