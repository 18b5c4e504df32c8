//! Keeps each view's recipe on disk by fingerprint, so that an open block can be made again after
//! the view has changed.
//!
//! A recipe is all of the config that decides a view's rows, and its fingerprint is its hash.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use weirhouse_ledger::fingerprint_matches;
use weirhouse_transform::{Recipe, RoutingConfig, StreamRecipe, ViewConfig, hex_digest};

use super::state_file;
use crate::StreamConfig;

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

    pub(crate) fn save(&self, stream: StreamRecipe<'_>, view: &ViewConfig) -> std::io::Result<()> {
        for step in stream.steps.iter().chain(&view.steps) {
            let digest = hex_digest(&step.plugin);
            state_file::write(&self.folder, &format!("{digest}.wasm"), &step.plugin)?;
        }
        let recipe = Recipe::new(stream, view);
        state_file::write(
            &self.folder,
            &format!("{:016x}.json", recipe.fingerprint()),
            &recipe.json(),
        )
    }

    /// The fingerprint of the recipe behind an open block's, which may have only its first bytes, or the
    /// contents of files in its last. `None` unless exactly one saved recipe matches.
    fn find(&self, block_fingerprint: u64) -> Option<u64> {
        let mut matching = Vec::new();
        for entry in std::fs::read_dir(&self.folder).ok()?.flatten() {
            if let Some(file_name) = entry.file_name().to_str()
                && let Some(name) = file_name.strip_suffix(".json")
                && let Ok(whole) = u64::from_str_radix(name, 16)
                && (fingerprint_matches(block_fingerprint, whole)
                    || Recipe::differ_only_in_contents(block_fingerprint, whole))
            {
                matching.push(whole);
            }
        }
        match matching[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// `None` unless the recipe is here and whole.
    fn read_recipe(&self, block_fingerprint: u64) -> Option<Recipe> {
        let fingerprint = self.find(block_fingerprint)?;
        let json = std::fs::read(self.folder.join(format!("{fingerprint:016x}.json"))).ok()?;
        if Recipe::fingerprint_of(&json) != fingerprint {
            return None;
        }
        let recipe: Recipe = serde_json::from_slice(&json).ok()?;
        if recipe.files().is_empty() && !fingerprint_matches(block_fingerprint, fingerprint) {
            return None;
        }
        Some(recipe)
    }

    /// `None` unless the plugin is here and whole.
    fn read_plugin(&self, digest: &str) -> Option<Arc<[u8]>> {
        let wasm = std::fs::read(self.folder.join(format!("{digest}.wasm"))).ok()?;
        if hex_digest(&wasm) != digest {
            return None;
        }
        Some(wasm.into())
    }

    /// A stream that has one view, with both as they were under that fingerprint.
    pub(crate) fn load(
        &self,
        block_fingerprint: u64,
        mut stream: StreamConfig,
    ) -> Option<StreamConfig> {
        let recipe = self.read_recipe(block_fingerprint)?;
        let read_plugin = |digest: &str| self.read_plugin(digest);
        let view = stream.views.first_mut()?;
        let inline_name = view.steps.first().map_or(&view.name, |step| &step.name);

        view.steps = recipe.view_steps(inline_name, read_plugin)?;
        stream.steps = recipe.stream_steps(read_plugin)?;
        view.sql = recipe.sql;
        view.tables = recipe.tables;
        let max_tables = view
            .routing
            .as_ref()
            .map_or(usize::MAX, |routing| routing.max_tables);
        view.routing = recipe.routing.map(|routing| RoutingConfig {
            max_tables,
            ..routing
        });
        view.limits = recipe.limits;
        stream.decode = recipe.decode;
        Some(stream)
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_reference::DataFormat;
    use weirhouse_transform::{FileId, StepConfig};

    use super::*;

    /// Never change this file: hosts in the field have such files.
    const WITH_STEPS: &str = include_str!("../../tests/fixtures/recipe-with-steps.json");

    fn stream_with(steps: Vec<StepConfig>, view_steps: Vec<StepConfig>) -> StreamConfig {
        let view = ViewConfig {
            steps: view_steps,
            ..ViewConfig::default()
        };
        StreamConfig {
            steps,
            views: vec![view],
            ..StreamConfig::default()
        }
    }

    fn step(name: &str) -> StepConfig {
        StepConfig {
            name: name.into(),
            plugin: name.as_bytes().into(),
            config: "{}".into(),
            ..StepConfig::default()
        }
    }

    fn chain_with_file() -> StreamConfig {
        let mut lookup = step("lookup");
        let id = FileId::new("plans.csv", DataFormat::Csv);
        lookup.files.insert("table".into(), id);
        stream_with(vec![step("parse")], vec![lookup, step("rollup")])
    }

    fn recipe_of(stream: &StreamConfig) -> Recipe {
        Recipe::new(stream.recipe(), &stream.views[0])
    }

    #[test]
    fn a_recipe_comes_back_only_while_its_plugin_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let store = RecipeStore::new(folder.path().into());
        let inline = StepConfig {
            is_inline: true,
            ..step("wasm")
        };
        let stream = stream_with(Vec::new(), vec![inline]);
        let current = || stream_with(Vec::new(), Vec::new());
        let fingerprint = recipe_of(&stream).fingerprint();
        store.save(stream.recipe(), &stream.views[0]).unwrap();

        let loaded = store.load(fingerprint, current()).unwrap();
        assert_eq!(recipe_of(&loaded).fingerprint(), fingerprint);
        assert!(store.load(fingerprint >> 40 << 40, current()).is_some());
        assert!(store.load(fingerprint ^ 1, current()).is_none());

        let plugin_path = folder.path().join(format!("{}.wasm", hex_digest(b"wasm")));
        std::fs::write(plugin_path, "cut").unwrap();
        assert!(store.load(fingerprint, current()).is_none());
    }

    #[test]
    fn a_chain_comes_back_whatever_its_files_held() {
        let folder = tempfile::tempdir().unwrap();
        let store = RecipeStore::new(folder.path().into());
        let stream = chain_with_file();
        store.save(stream.recipe(), &stream.views[0]).unwrap();
        let block_fingerprint =
            Recipe::add_contents(recipe_of(&stream).fingerprint(), &["a digest"]);

        let loaded = store
            .load(block_fingerprint, stream_with(Vec::new(), Vec::new()))
            .unwrap();

        assert!(loaded.steps == stream.steps);
        assert!(loaded.views[0].steps == stream.views[0].steps);
    }

    #[test]
    fn a_recipe_with_steps_keeps_its_stored_form() {
        let json = recipe_of(&chain_with_file()).json();

        assert_eq!(String::from_utf8(json).unwrap(), WITH_STEPS);
        assert_eq!(
            Recipe::add_contents(u64::MAX, &["a", "b"]),
            0xffff_ffff_2e4c_3f24
        );
    }
}
