//! Reads the plugins and schemas that a config names, and remembers their paths for `--watch`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weirhouse_decode::{Format, SchemaFile, proto_imports};

use super::error::SettingError;
use super::stock::{stock_names, stock_plugin};

pub(super) struct NamedFiles<'a> {
    config_folder: &'a Path,
    paths_read: Vec<PathBuf>,
}

impl<'a> NamedFiles<'a> {
    pub(super) fn new(config_folder: &'a Path) -> Self {
        Self {
            config_folder,
            paths_read: Vec::new(),
        }
    }

    /// Where a path in the config leads.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        self.config_folder.join(path)
    }

    /// A file, or else the stock plugin of that name.
    pub(super) fn read_plugin(&mut self, plugin: &Path) -> Result<Arc<[u8]>, SettingError> {
        let path = self.resolve(plugin);
        let name = plugin.to_string_lossy();
        let is_bare_name = !name.contains(['/', '.']);
        if is_bare_name && !path.is_file() {
            return match stock_plugin(&name) {
                Some(wasm) => Ok(wasm.into()),
                None => Err(SettingError::UnknownPlugin {
                    name: name.into_owned(),
                    stock: stock_names(),
                }),
            };
        }

        match fs::read(&path) {
            Ok(wasm) => {
                self.paths_read.push(path);
                Ok(wasm.into())
            }
            Err(cause) => Err(SettingError::UnreadablePlugin { path, cause }),
        }
    }

    /// A schema, followed by all the files that it imports, directly or not.
    ///
    /// An import is looked for in the schema's folder, and then in each above it. One that is not found is left for
    /// the decoder to report.
    pub(super) fn read_schema(
        &mut self,
        path: &Path,
        format: Format,
    ) -> Result<Vec<SchemaFile>, SettingError> {
        let path = self.resolve(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut files = vec![self.read_schema_file(name.into_owned(), path.clone())?];
        if format != Format::Protobuf {
            return Ok(files);
        }

        // The list is its own queue: it grows behind the file whose imports are being read.
        let mut next = 0;
        while let Some(file) = files.get(next) {
            for import in proto_imports(file) {
                let is_read = files.iter().any(|file| file.name == import);
                if !is_read && let Some(import_path) = find_import(&path, &import) {
                    files.push(self.read_schema_file(import, import_path)?);
                }
            }
            next += 1;
        }
        Ok(files)
    }

    fn read_schema_file(
        &mut self,
        name: String,
        path: PathBuf,
    ) -> Result<SchemaFile, SettingError> {
        match fs::read_to_string(&path) {
            Ok(text) => {
                self.paths_read.push(path);
                Ok(SchemaFile { name, text })
            }
            Err(cause) => Err(SettingError::UnreadableSchema { path, cause }),
        }
    }

    pub(super) fn into_paths_read(self) -> Vec<PathBuf> {
        self.paths_read
    }
}

fn find_import(schema_path: &Path, import: &str) -> Option<PathBuf> {
    let folders = schema_path.ancestors().skip(1);
    folders
        .map(|folder| folder.join(import))
        .find(|path| path.exists())
}
