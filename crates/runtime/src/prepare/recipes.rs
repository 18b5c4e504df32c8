//! Keeps each view's recipe on disk by fingerprint, so that an open block can be made again after
//! the view has changed.
//!
//! A recipe is all of the config that decides a view's rows, and its fingerprint is its hash.

use std::path::{Path, PathBuf};

use weirhouse_decode::Spec;
use weirhouse_ledger::fingerprint_matches;
use weirhouse_transform::{Recipe, ViewConfig, hex_digest};

use super::state_file;

pub(crate) struct RecipeStore {
    folder: PathBuf,
}

impl RecipeStore {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn save(&self, decode: &Spec, view: &ViewConfig) -> std::io::Result<()> {
        let recipe = Recipe::new(decode, view);
        if let Some(digest) = &recipe.plugin
            && let Some(wasm) = &view.plugin
        {
            state_file::write(&self.folder, &format!("{digest}.wasm"), wasm)?;
        }
        state_file::write(
            &self.folder,
            &format!("{:016x}.json", recipe.fingerprint()),
            &recipe.json(),
        )
    }

    /// Expands an open block's fingerprint, which may have only its first bytes, to a whole one. `None`
    /// unless exactly one saved recipe matches.
    fn find(&self, of_block: u64) -> Option<u64> {
        let mut matching = Vec::new();
        for entry in std::fs::read_dir(&self.folder).ok()?.flatten() {
            if let Some(file_name) = entry.file_name().to_str()
                && let Some(name) = file_name.strip_suffix(".json")
                && let Ok(whole) = u64::from_str_radix(name, 16)
                && fingerprint_matches(of_block, whole)
            {
                matching.push(whole);
            }
        }
        match matching[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The view as it was under that fingerprint, if its files are here and whole.
    pub(crate) fn load(&self, of_block: u64, current: &ViewConfig) -> Option<(Spec, ViewConfig)> {
        let fingerprint = self.find(of_block)?;
        let json = std::fs::read(self.folder.join(format!("{fingerprint:016x}.json"))).ok()?;
        if Recipe::fingerprint_of(&json) != fingerprint {
            return None;
        }
        let recipe: Recipe = serde_json::from_slice(&json).ok()?;
        let mut view = ViewConfig {
            plugin: None,
            config: recipe.config,
            tables: recipe.tables,
            limits: recipe.limits,
            ..current.clone()
        };
        if let Some(digest) = recipe.plugin {
            let wasm = std::fs::read(self.folder.join(format!("{digest}.wasm"))).ok()?;
            if hex_digest(&wasm) != digest {
                return None;
            }
            view.plugin = Some(wasm.into());
        }
        Some((recipe.decode, view))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_comes_back_only_while_its_plugin_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let store = RecipeStore::new(folder.path().into());
        let view = ViewConfig {
            plugin: Some(b"wasm"[..].into()),
            config: "{}".into(),
            ..ViewConfig::default()
        };
        let fingerprint = Recipe::new(&Spec::default(), &view).fingerprint();
        store.save(&Spec::default(), &view).unwrap();

        let (spec, loaded) = store.load(fingerprint, &ViewConfig::default()).unwrap();
        assert_eq!(Recipe::new(&spec, &loaded).fingerprint(), fingerprint);
        assert!(store.load(fingerprint >> 40 << 40, &view).is_some());

        std::fs::write(
            folder.path().join(format!("{}.wasm", hex_digest(b"wasm"))),
            "cut",
        )
        .unwrap();
        assert!(store.load(fingerprint, &view).is_none());
    }
}
