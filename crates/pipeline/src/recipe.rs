//! All that decides a view's rows, kept on disk by fingerprint so that an open block can be made again.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weirhouse_decode::Spec;
use weirhouse_sandbox::Limits;

use crate::ViewConfig;

/// Later releases read these files, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub decode: Spec,
    /// The plugin's SHA-256.
    plugin: Option<String>,
    config: String,
    tables: BTreeMap<String, String>,
    limits: Limits,
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn fingerprint(json: &[u8]) -> u64 {
    Sha256::digest(json)
        .iter()
        .take(8)
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

impl Recipe {
    pub fn new(decode: &Spec, view: &ViewConfig) -> Self {
        let ViewConfig {
            plugin,
            config,
            tables,
            limits,
            ..
        } = view.clone();
        Self {
            decode: decode.clone(),
            plugin: plugin.as_deref().map(digest),
            config,
            tables,
            limits,
        }
    }

    fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub fn fingerprint(&self) -> u64 {
        fingerprint(&self.json())
    }
}

pub(crate) struct Recipes(pub PathBuf);

impl Recipes {
    fn write(&self, name: &str, bytes: &[u8]) -> std::io::Result<()> {
        let path = self.0.join(name);
        if std::fs::read(&path).is_ok_and(|kept| kept == bytes) {
            return Ok(());
        }
        std::fs::create_dir_all(&self.0)?;
        // It is readable by its owner alone, since a plugin's config may hold a secret.
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }

    pub fn save(&self, decode: &Spec, view: &ViewConfig) -> std::io::Result<()> {
        let recipe = Recipe::new(decode, view);
        if let Some((name, wasm)) = recipe.plugin.as_ref().zip(view.plugin.as_ref()) {
            self.write(&format!("{name}.wasm"), wasm)?;
        }
        self.write(
            &format!("{:016x}.json", recipe.fingerprint()),
            &recipe.json(),
        )
    }

    /// The view as it was under that fingerprint, if its files are here and whole.
    pub fn load(&self, wanted: u64, current: &ViewConfig) -> Option<(Spec, ViewConfig)> {
        let json = std::fs::read(self.0.join(format!("{wanted:016x}.json")))
            .ok()
            .filter(|json| fingerprint(json) == wanted)?;
        let Recipe {
            decode,
            plugin,
            config,
            tables,
            limits,
        } = serde_json::from_slice(&json).ok()?;
        let plugin = match plugin {
            Some(name) => Some(
                std::fs::read(self.0.join(format!("{name}.wasm")))
                    .ok()
                    .filter(|wasm| digest(wasm) == name)?
                    .into(),
            ),
            None => None,
        };
        Some((
            decode,
            ViewConfig {
                plugin,
                config,
                tables,
                limits,
                ..current.clone()
            },
        ))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }
}
