//! Lists the files that `weirhouse plugin new` copies, so that the binary needs no checkout.

use std::fmt::Write;
use std::path::Path;

const EMBEDDED: [&str; 10] = [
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

fn list(root: &Path, name: &str, into: &mut String) -> std::io::Result<()> {
    let path = root.join(name);
    if !path.is_dir() {
        let _ = writeln!(into, "({name:?}, include_str!({path:?})),");
        return Ok(());
    }
    let mut names = path
        .read_dir()?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<std::io::Result<Vec<_>>>()?;
    names.sort();
    let built = ["target", "__pycache__", "node_modules"];
    let names = names.iter().filter_map(|name| name.to_str());
    names
        .filter(|name| !name.starts_with('.') && !name.ends_with(".wasm") && !built.contains(name))
        .try_for_each(|inner| list(root, &format!("{name}/{inner}"), into))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (root, mut files) = (Path::new("../..").canonicalize()?, String::new());
    for name in EMBEDDED {
        println!("cargo::rerun-if-changed=../../{name}");
        list(&root, name, &mut files)?;
    }
    Ok(std::fs::write(
        Path::new(&std::env::var("OUT_DIR")?).join("embedded.rs"),
        format!("&[{files}]"),
    )?)
}
