//! Gathers the licence texts that a release must carry.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use xtask::cargo::cargo;

pub(crate) const HOST_MANIFEST: &str = "Cargo.toml";
pub(crate) const PLUGINS_MANIFEST: &str = "plugins/Cargo.toml";
/// How the name of a licence file begins, in any case.
const LICENCE_FILE_PREFIXES: [&str; 4] = ["LICENSE", "LICENCE", "COPYING", "NOTICE"];
const NO_LICENCE_FILE: &str = "These crates name their licence, and carry no copy of it.";
const RULE_WIDTH: usize = 78;

/// What is needed of the output of `cargo metadata`.
#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// An SPDX expression.
    license: Option<String>,
    /// Our own crates have none.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// The licence files of every crate that these workspaces are built with, and of the C code
/// inside those. Each text appears once, under a list of the crates that carry it.
pub(crate) fn third_party_licences(manifests: &[&str]) -> Result<String> {
    let mut crates_by_text: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for manifest in manifests {
        for package in third_party_packages(manifest)? {
            let licence = package.license.as_deref().unwrap_or_default();
            let label = format!("{} {} ({licence})", package.name, package.version);
            for text in licence_texts(&package) {
                crates_by_text
                    .entry(text)
                    .or_default()
                    .insert(label.clone());
            }
        }
    }

    let rule = "=".repeat(RULE_WIDTH);
    let mut document = String::new();
    for (text, crates) in crates_by_text {
        let heading = Vec::from_iter(crates).join("\n");
        document += &format!("{rule}\n{heading}\n\n{}\n", text.trim());
    }
    Ok(document)
}

fn third_party_packages(manifest: &str) -> Result<Vec<Package>> {
    let output = cargo("metadata --locked --format-version 1 --filter-platform host-tuple")
        .args(["--manifest-path", manifest])
        .output()?;
    let metadata: Metadata =
        serde_json::from_slice(&output.stdout).context("cargo metadata failed")?;

    let mut packages = metadata.packages;
    packages.retain(|package| package.source.is_some());
    Ok(packages)
}

/// Looks in the crate's folder, and one level down, where a `-sys` crate keeps its C library.
fn licence_texts(package: &Package) -> Vec<String> {
    let crate_folder = package.manifest_path.parent().unwrap_or(Path::new(""));
    let mut candidates = Vec::new();
    for entry in entries_of(crate_folder) {
        candidates.extend(entries_of(&entry));
        candidates.push(entry);
    }

    let mut texts: Vec<String> = candidates
        .iter()
        .filter(|path| is_licence_file(path))
        .filter_map(|path| fs::read_to_string(path).ok())
        .collect();
    if texts.is_empty() {
        texts.push(NO_LICENCE_FILE.to_owned());
    }
    texts
}

/// Empty unless `path` is a folder.
fn entries_of(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}

fn is_licence_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_uppercase();
    LICENCE_FILE_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package_in(folder: &Path) -> Package {
        Package {
            name: "example-sys".to_owned(),
            version: "1.0.0".to_owned(),
            license: Some("MIT".to_owned()),
            source: Some("a registry".to_owned()),
            manifest_path: folder.join("Cargo.toml"),
        }
    }

    #[test]
    fn the_licence_of_a_bundled_library_is_found_too() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("library")).unwrap();
        fs::write(folder.path().join("license-mit"), "of the crate").unwrap();
        fs::write(folder.path().join("library/COPYING"), "of the library").unwrap();
        fs::write(folder.path().join("README.md"), "no licence").unwrap();

        let mut texts = licence_texts(&package_in(folder.path()));

        texts.sort();
        assert_eq!(texts, ["of the crate", "of the library"]);
    }

    #[test]
    fn a_crate_with_no_licence_file_is_still_listed() {
        let folder = tempfile::tempdir().unwrap();

        let texts = licence_texts(&package_in(folder.path()));

        assert_eq!(texts, [NO_LICENCE_FILE]);
    }
}
