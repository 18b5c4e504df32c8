//! Checks the steps of a stream and of its views, reads their plugins, and gathers their reference data.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::time::Duration;

use weirhouse_reference::DataFormat;
use weirhouse_runtime::{FileConfig, FileOrigin};
use weirhouse_sandbox::Limits;
use weirhouse_transform::{FileId, StepConfig};

use super::error::{KeyError, SettingError};
use super::file::{DataFile, DataFileEntry, Step, View};
use super::named_files::NamedFiles;
use super::stream::check_name;
use super::values::{Size, Span};

const DEFAULT_REFRESH: Duration = Duration::from_secs(300);
const DEFAULT_MAX_FILE_BYTES: usize = 512 << 20;
const MAX_PLUGIN_OUTPUT: usize = 1 << 30;

/// The keys that limit a plugin, as a view or a step gives them.
pub(super) struct LimitKeys {
    memory: Option<Size>,
    cpu: Option<Span>,
    output: Option<Size>,
    log_lines: Option<u32>,
}

impl LimitKeys {
    pub(super) fn of_view(view: &View) -> Self {
        Self {
            memory: view.max_memory,
            cpu: view.max_cpu,
            output: view.max_output,
            log_lines: view.max_log_lines,
        }
    }

    fn of_step(step: &Step) -> Self {
        Self {
            memory: step.max_memory,
            cpu: step.max_cpu,
            output: step.max_output,
            log_lines: step.max_log_lines,
        }
    }

    pub(super) fn or(&self, defaults: Limits) -> Result<Limits, KeyError> {
        let limits = Limits {
            memory: self.memory.map_or(defaults.memory, |size| size.0),
            cpu: self.cpu.map_or(defaults.cpu, |span| span.0),
            output: self.output.map_or(defaults.output, |size| size.0),
            log_lines: self.log_lines.unwrap_or(defaults.log_lines),
        };
        if limits.output > MAX_PLUGIN_OUTPUT {
            return Err(SettingError::TooMuchOutput.at(&["max_output"]));
        }
        Ok(limits)
    }
}

/// Where a step, or a list of them, stands in its stream.
#[derive(Default)]
struct StepLocation {
    /// Leads from the stream to its table.
    key: Vec<String>,
    /// Such as `view "v"` and `step "lookup"`, the outermost first.
    names: Vec<String>,
}

impl StepLocation {
    /// That of one of the tables in the array `table`.
    fn child(&self, table: &str, index: usize, name: &str) -> Self {
        let key = [table.to_owned(), index.to_string()];
        let name = [format!("{table} {name:?}")];
        Self {
            key: [&self.key[..], &key].concat(),
            names: [&self.names[..], &name].concat(),
        }
    }
}

/// Reads all steps of one stream, its own first.
pub(super) struct StepReader<'a, 'b> {
    named_files: &'a mut NamedFiles<'b>,
    data_files: BTreeMap<FileId, FileConfig>,
    /// Those of the stream's own steps, which no view's may repeat.
    stream_step_names: Vec<String>,
}

impl<'a, 'b> StepReader<'a, 'b> {
    pub(super) fn new(named_files: &'a mut NamedFiles<'b>) -> Self {
        Self {
            named_files,
            data_files: BTreeMap::new(),
            stream_step_names: Vec::new(),
        }
    }

    /// An error's key starts from the stream.
    pub(super) fn stream_steps(&mut self, steps: &[Step]) -> Result<Vec<StepConfig>, KeyError> {
        let configs = self.listed_steps(steps, &StepLocation::default(), Limits::default())?;
        self.stream_step_names = configs.iter().map(|step| step.name.clone()).collect();
        Ok(configs)
    }

    /// `index` is the view's in its stream. An error's key starts from the view.
    pub(super) fn view_steps(
        &mut self,
        view: &View,
        index: usize,
        limits: Limits,
    ) -> Result<Vec<StepConfig>, KeyError> {
        let location = StepLocation::default().child("view", index, &view.name);
        let Some(plugin) = &view.plugin else {
            check_no_inline_keys(view)?;
            return self.listed_steps(&view.step, &location, limits);
        };
        if !view.step.is_empty() {
            return Err(SettingError::PluginAndSteps.at(&["plugin"]));
        }

        Ok(vec![StepConfig {
            name: default_name(plugin, &self.stream_step_names),
            is_inline: true,
            plugin: self.read_plugin(plugin)?,
            config: plugin_settings(view.config.as_ref()),
            files: self.add_files(view.files.as_ref(), &location)?,
            limits,
        }])
    }

    /// The reference data of all steps that have been read.
    pub(super) fn into_files(self) -> BTreeMap<FileId, FileConfig> {
        self.data_files
    }

    fn listed_steps(
        &mut self,
        steps: &[Step],
        owner: &StepLocation,
        limits: Limits,
    ) -> Result<Vec<StepConfig>, KeyError> {
        let mut names = self.stream_step_names.clone();
        let mut configs = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let config = self.listed_step(step, &names, owner, index, limits);
            let config = config.map_err(|error| error.under(&["step", &index.to_string()]))?;
            names.push(config.name.clone());
            configs.push(config);
        }
        Ok(configs)
    }

    fn listed_step(
        &mut self,
        step: &Step,
        earlier_names: &[String],
        owner: &StepLocation,
        index: usize,
        limits: Limits,
    ) -> Result<StepConfig, KeyError> {
        let name = match step.name.clone() {
            Some(name) if earlier_names.contains(&name) => {
                return Err(SettingError::DuplicateStep { name }.at(&["name"]));
            }
            Some(name) => {
                check_name(&name)?;
                name
            }
            None => default_name(&step.plugin, earlier_names),
        };
        let location = owner.child("step", index, &name);
        Ok(StepConfig {
            name,
            is_inline: false,
            plugin: self.read_plugin(&step.plugin)?,
            config: plugin_settings(step.config.as_ref()),
            files: self.add_files(step.files.as_ref(), &location)?,
            limits: LimitKeys::of_step(step).or(limits)?,
        })
    }

    fn read_plugin(&mut self, plugin: &Path) -> Result<std::sync::Arc<[u8]>, KeyError> {
        let wasm = self.named_files.read_plugin(plugin);
        wasm.map_err(|error| error.at(&["plugin"]))
    }

    /// Notes a step's files, and returns their ids.
    fn add_files(
        &mut self,
        entries: Option<&BTreeMap<String, DataFileEntry>>,
        step: &StepLocation,
    ) -> Result<BTreeMap<String, FileId>, KeyError> {
        let mut ids = BTreeMap::new();
        for (name, DataFileEntry(file)) in entries.into_iter().flatten() {
            let (id, origin) = self
                .origin_of(file)
                .map_err(|error| error.at(&["files", name]))?;
            let config = FileConfig {
                name: name.clone(),
                step: step.names.join(", "),
                key: [&step.key[..], &["files".to_owned(), name.clone()]].concat(),
                origin,
                max_bytes: file.max_bytes.map_or(DEFAULT_MAX_FILE_BYTES, |size| size.0),
            };
            match self.data_files.entry(id.clone()) {
                Entry::Vacant(entry) => {
                    entry.insert(config);
                }
                Entry::Occupied(mut entry) => merge_files(entry.get_mut(), &config),
            }
            ids.insert(name.clone(), id);
        }
        Ok(ids)
    }

    /// A path's id goes by how the config writes it, so that it does not depend on where the config is.
    fn origin_of(&self, file: &DataFile) -> Result<(FileId, FileOrigin), SettingError> {
        match (&file.path, &file.query) {
            (Some(path), None) if is_query(path) => Err(SettingError::QueryAsPath),
            (Some(_), None) if file.refresh.is_some() => Err(SettingError::RefreshWithoutQuery),
            (Some(path), None) => Ok((
                id_of_path(path),
                FileOrigin::Path(self.named_files.resolve(path)),
            )),
            (None, Some(sql)) => {
                let origin = FileOrigin::Query {
                    sql: sql.clone(),
                    refresh: file.refresh.map_or(DEFAULT_REFRESH, |span| span.0),
                };
                Ok((FileId::new(sql, DataFormat::Query), origin))
            }
            _ => Err(SettingError::PathOrQuery),
        }
    }
}

fn is_query(path: &Path) -> bool {
    let text = path.to_string_lossy().to_uppercase();
    matches!(text.split_whitespace().next(), Some("SELECT" | "WITH"))
}

pub(super) fn id_of_path(path: &Path) -> FileId {
    FileId::new(&path.to_string_lossy(), DataFormat::of_path(path))
}

/// Steps that name the same file share it. It is then as fresh as any of them asks, and may be as large.
fn merge_files(shared: &mut FileConfig, other: &FileConfig) {
    shared.max_bytes = shared.max_bytes.max(other.max_bytes);
    if let FileOrigin::Query { refresh, .. } = &mut shared.origin
        && let FileOrigin::Query {
            refresh: other_refresh,
            ..
        } = other.origin
    {
        *refresh = other_refresh.min(*refresh);
    }
}

/// Fails if a view with no `plugin` has a key that only goes with one.
fn check_no_inline_keys(view: &View) -> Result<(), KeyError> {
    let has_config = view
        .config
        .as_ref()
        .is_some_and(|config| !config.is_empty());
    let key = if has_config {
        "config"
    } else if view.files.is_some() {
        "files"
    } else {
        return Ok(());
    };
    if view.step.is_empty() {
        return Err(SettingError::KeyWithoutPlugin { key }.at(&[key]));
    }
    Err(SettingError::KeyBesideSteps { key }.at(&[key]))
}

/// The plugin's name, with a number after it if an earlier step has that.
fn default_name(plugin: &Path, earlier_names: &[String]) -> String {
    let stem = plugin.file_stem().unwrap_or_default().to_string_lossy();
    let mut name = stem.to_string();
    let mut number = 1;
    while earlier_names.contains(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

fn plugin_settings(config: Option<&toml::Table>) -> String {
    to_json(config.cloned().unwrap_or_default().into()).to_string()
}

/// Dates and times become strings, where serde would make objects of them. The result goes into a view's fingerprint.
fn to_json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key, to_json(value)))
            .collect(),
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}
