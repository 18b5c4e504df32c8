//! What one view runs. It never changes: a new config or a changed table makes a new [`View`].

use std::sync::Arc;

use weirhouse_clickhouse::{Binding, CheckedTarget, SqlViews, Table};
use weirhouse_decode::{Decoder, Spec};
use weirhouse_model::ViewName;
use weirhouse_sandbox::{Sandbox, Transform};
use weirhouse_types::Field;

use crate::config::{ConfigError, ViewConfig};
use crate::recipe::Recipe;

/// A view that is ready to run, with its plugin started.
#[derive(Clone)]
pub struct View {
    /// The config's name for it, in a form that is cheap to clone.
    pub name: ViewName,
    /// What it was made from.
    pub config: ViewConfig,
    /// That of its [`Recipe`]. Views with the same one make the same rows.
    pub fingerprint: u64,
    /// `None` for a view that copies the stream's columns to its table.
    pub plugin: Option<Arc<Transform>>,
    /// The table of each output, as the config names it.
    pub tables: Vec<String>,
    /// One for each output, or none if the tables have not been read. Rows then keep the view's own
    /// types.
    pub targets: Vec<Target>,
}

/// A table, bound to the columns that are sent to it.
#[derive(Clone)]
pub struct Target {
    /// Converts rows to the table's types, and encodes them.
    pub binding: Binding,
    /// Whether a storage error may leave a deduplication token recorded and its rows not stored.
    pub spends_tokens: bool,
    /// What each insert verifies about the table.
    pub checked: Arc<CheckedTarget>,
    /// The SQL views that its rows feed, to be remembered in case one goes missing.
    pub sql_views: SqlViews,
}

impl Target {
    fn is_same_as(&self, other: &Self) -> bool {
        self.binding.sends_as(&other.binding) && self.checked.is_same_as(&other.checked)
    }
}

impl View {
    /// Starts the plugin. It reads no table.
    pub fn new(
        config: &ViewConfig,
        spec: &Spec,
        decoder: &Decoder,
        sandbox: &Sandbox,
    ) -> Result<Self, ConfigError> {
        let plugin = match &config.plugin {
            Some(wasm) => Some(Arc::new(start_plugin(wasm, config, decoder, sandbox)?)),
            None => None,
        };
        Ok(Self {
            name: config.name.as_str().into(),
            config: config.clone(),
            fingerprint: Recipe::new(spec, config).fingerprint(),
            tables: tables_of_outputs(config, plugin.as_deref())?,
            plugin,
            targets: Vec::new(),
        })
    }

    /// The same view, bound to these tables: one for each output.
    pub fn with_targets(&self, targets: Vec<Target>) -> Self {
        Self {
            targets,
            ..self.clone()
        }
    }

    /// Whether rows that were converted for one view's tables can be sent to the other's.
    pub fn has_same_targets(&self, other: &Self) -> bool {
        let mut pairs = self.targets.iter().zip(&other.targets);
        self.targets.len() == other.targets.len()
            && pairs.all(|(ours, theirs)| ours.is_same_as(theirs))
    }

    /// Each output's name and columns. Without a plugin, these are the stream's declared columns.
    pub fn outputs(&self, decoder: &Decoder) -> Vec<(String, Vec<Field>)> {
        let Some(plugin) = &self.plugin else {
            let fields = decoder
                .declared()
                .map(|index| decoder.fields()[index].clone());
            return vec![(self.name.to_string(), fields.collect())];
        };
        let outputs = plugin.plan().outputs().iter();
        outputs
            .map(|output| (output.name().to_owned(), output.fields().to_vec()))
            .collect()
    }

    /// The columns that an output sends to its table, each with its index among the output's columns.
    ///
    /// A plugin sends all that it makes. A view without one sends the stream's columns that the
    /// table has.
    pub fn columns_for<'a>(
        &'a self,
        output: usize,
        table: &Table,
        decoder: &'a Decoder,
    ) -> Vec<(usize, &'a Field)> {
        if let Some(plugin) = &self.plugin {
            let fields = plugin.plan().outputs()[output].fields();
            return fields.iter().enumerate().collect();
        }

        let fields = decoder.fields();
        let is_sent = |index: usize, field: &Field| {
            decoder.reads(index)
                && (table.takes(&field.name) || table_has_members_of(field, table, fields))
        };
        fields
            .iter()
            .enumerate()
            .filter(|(index, field)| is_sent(*index, field))
            .collect()
    }

    /// The indexes of the stream's columns that the view needs.
    pub(crate) fn needed_columns(&self) -> Vec<usize> {
        match &self.plugin {
            Some(plugin) => plugin.plan().needs().collect(),
            None => self
                .targets
                .iter()
                .flat_map(|target| target.binding.sources())
                .collect(),
        }
    }
}

/// Whether the field is an array of tuples that the table has as a Nested, with a column for each
/// member.
fn table_has_members_of(field: &Field, table: &Table, stream_fields: &[Field]) -> bool {
    let members = field.ty.nested_members().unwrap_or_default();
    members.iter().any(|member| {
        let name = format!("{}.{}", field.name, member.name);
        let is_sent_separately = stream_fields.iter().any(|other| other.name == name);
        table.takes(&name) && !is_sent_separately
    })
}

fn start_plugin(
    wasm: &[u8],
    config: &ViewConfig,
    decoder: &Decoder,
    sandbox: &Sandbox,
) -> Result<Transform, ConfigError> {
    let plugin = sandbox.load(wasm).map_err(ConfigError::Plugin)?;
    let started = Transform::new(
        plugin,
        &config.name,
        &config.config,
        decoder.fields(),
        decoder.rules(),
        config.limits,
    );
    started.map_err(ConfigError::Plugin)
}

/// The table of each output, if the config names exactly one for each.
fn tables_of_outputs(
    config: &ViewConfig,
    plugin: Option<&Transform>,
) -> Result<Vec<String>, ConfigError> {
    let outputs: Vec<&str> = match plugin {
        Some(plugin) => plugin
            .plan()
            .outputs()
            .iter()
            .map(|output| output.name())
            .collect(),
        None => vec![""],
    };
    let tables: Vec<String> = match config.tables.get("") {
        Some(table) if outputs.len() == 1 => vec![table.clone()],
        _ => outputs
            .iter()
            .filter_map(|output| config.tables.get(*output).cloned())
            .collect(),
    };
    if tables.len() == outputs.len() && tables.len() == config.tables.len() {
        return Ok(tables);
    }

    if plugin.is_none() {
        return Err(ConfigError::TablesWithoutPlugin);
    }
    let outputs = outputs.into_iter().map(String::from).collect();
    Err(ConfigError::TablesDifferFromOutputs { outputs })
}
