//! A stream's decoder and views, ready to run.

use std::sync::{Arc, Mutex};

use weirhouse_decode::{Decoder, Format, LookupError, Outage, SchemaFile, SchemaLookup};
use weirhouse_kafka::{Registry, RegistryError, Schema};
use weirhouse_ledger::ViewName;
use weirhouse_sandbox::{PluginError, Sandbox, Transform};
use weirhouse_types::Field;

use crate::recipe::Recipe;
use crate::targets::Targets;
use crate::{Problem, StreamConfig, ViewConfig};

pub struct Program {
    /// With the schema and columns that were looked up.
    pub config: StreamConfig,
    pub decoder: Decoder,
    pub views: Vec<Arc<View>>,
}

pub struct View {
    pub name: ViewName,
    pub config: ViewConfig,
    pub fingerprint: u64,
    pub transform: Option<Transform>,
    /// The table of each output.
    pub tables: Vec<String>,
    /// For a view without a plugin, the columns that its table had when the program was made.
    pub(crate) copies: Option<Vec<usize>>,
    /// `None` until its tables have been read.
    pub(crate) targets: Mutex<Option<Arc<Targets>>>,
}

fn files(schemas: Vec<Schema>) -> Vec<SchemaFile> {
    schemas
        .into_iter()
        .map(|Schema { name, text }| SchemaFile { name, text })
        .collect()
}

impl StreamConfig {
    fn registry(&self) -> Result<Option<Registry>, Problem> {
        self.registry
            .as_ref()
            .map(Registry::new)
            .transpose()
            .map_err(|cause| Problem::new(&["registry"], cause))
    }

    /// A decoder that builds every column.
    pub fn decoder(&self) -> Result<Decoder, Problem> {
        let lookup = self.registry()?.map(|registry| -> SchemaLookup {
            Arc::new(move |id| match registry.by_id(id) {
                Ok(schemas) => Ok(files(schemas)),
                Err(RegistryError::Unknown) => Err(LookupError::Unknown),
                Err(RegistryError::Unavailable(cause)) => Err(LookupError::Outage(Outage(cause))),
            })
        });
        Ok(Decoder::new(&self.decode, lookup)?)
    }

    /// Takes the reader's schema from the registry, where the config names no file.
    pub fn look_up_schemas(&mut self) -> Result<(), Problem> {
        let Some(registry) = self.registry()? else {
            return Ok(());
        };
        for (layout, suffix) in [
            (Some(&mut self.decode.value), "value"),
            (self.decode.key.as_mut(), "key"),
        ] {
            // Avro wants the defaults in it. Protobuf has none, and wants it only for the columns.
            let wants = |format, has_columns: bool| {
                format == Format::Avro || (format == Format::Protobuf && !has_columns)
            };
            let Some(layout) = layout.filter(|layout| {
                layout.framed
                    && layout.schema.is_empty()
                    && wants(layout.format, layout.columns.is_some())
            }) else {
                continue;
            };
            let subject = format!(
                "{}-{suffix}",
                self.topics.first().map_or("", String::as_str)
            );
            match registry.latest(&subject) {
                Ok(schemas) => layout.schema = files(schemas),
                Err(RegistryError::Unknown) => {
                    tracing::info!(subject, "the schema registry has no such subject")
                }
                Err(error) => return Err(Problem::outage(error)),
            }
        }
        Ok(())
    }
}

impl Program {
    /// Makes the decoder and starts the plugins. It reads no table, and builds every column.
    pub fn new(config: StreamConfig, sandbox: &Sandbox) -> Result<Self, Problem> {
        let decoder = config.decoder()?;
        let views = config.views.iter().enumerate().map(|(at, view)| {
            let fingerprint = Recipe::new(&config.decode, view).fingerprint();
            View::new(view, fingerprint, &decoder, sandbox)
                .map(Arc::new)
                .map_err(|problem| problem.in_view(at, &view.name))
        });
        Ok(Self {
            views: views.collect::<Result<_, _>>()?,
            config,
            decoder,
        })
    }

    pub(crate) fn view(&self, name: &str) -> Option<&Arc<View>> {
        self.views.iter().find(|view| *view.name == *name)
    }

    /// Stops building the columns that no view reads.
    pub(crate) fn narrow(&mut self) -> Result<(), Problem> {
        let all = self.decoder.fields().len();
        let needs = self
            .views
            .iter()
            .flat_map(|view| match (&view.transform, &view.copies) {
                (Some(transform), _) => transform.plan().needs().collect(),
                (_, Some(copies)) => copies.clone(),
                _ => (0..all).collect(),
            });
        Ok(self.decoder.read_only(needs)?)
    }
}

impl View {
    fn new(
        config: &ViewConfig,
        fingerprint: u64,
        decoder: &Decoder,
        sandbox: &Sandbox,
    ) -> Result<Self, Problem> {
        let transform = config.plugin.as_ref().map(|wasm| {
            Transform::new(
                sandbox.load(wasm)?,
                &config.name,
                &config.config,
                decoder.fields(),
                decoder.rules(),
                config.limits,
            )
        });
        let transform = transform.transpose().map_err(|error| {
            let key = if matches!(error, PluginError::Refused(_)) {
                "config"
            } else {
                "plugin"
            };
            Problem::new(&[key], format!("the plugin cannot be used: {error}"))
        })?;
        let outputs: Vec<&str> = transform.as_ref().map_or(vec![""], |transform| {
            transform
                .plan()
                .outputs
                .iter()
                .map(|output| output.name.as_str())
                .collect()
        });
        let tables = match config.tables.get("") {
            Some(table) if outputs.len() == 1 => Some(vec![table.clone()]),
            _ => outputs
                .iter()
                .map(|output| config.tables.get(*output).cloned())
                .collect(),
        };
        let tables = tables
            .filter(|tables| tables.len() == config.tables.len())
            .ok_or_else(|| {
                let pairs: Vec<String> = outputs
                    .iter()
                    .map(|output| format!("{output} = \"…\""))
                    .collect();
                let cause = match transform {
                    Some(_) => {
                        format!(
                            "name one table for each of the plugin's outputs: tables = {{ {} }}",
                            pairs.join(", ")
                        )
                    }
                    None => "a view without a plugin has one output; write table = \"…\"".into(),
                };
                Problem::new(&["tables"], cause)
            })?;
        let name = config.name.as_str().into();
        Ok(Self {
            name,
            config: config.clone(),
            fingerprint,
            transform,
            tables,
            copies: None,
            targets: Mutex::default(),
        })
    }

    /// Each output's name and columns. Without a plugin, these are the stream's declared columns.
    pub fn outputs(&self, decoder: &Decoder) -> Vec<(String, Vec<Field>)> {
        match &self.transform {
            Some(transform) => transform
                .plan()
                .outputs
                .iter()
                .map(|output| (output.name.clone(), output.fields.clone()))
                .collect(),
            None => vec![(
                self.name.to_string(),
                decoder
                    .declared()
                    .map(|at| decoder.fields()[at].clone())
                    .collect(),
            )],
        }
    }
}
