//! A stream's decoder and plugins, which need neither Kafka nor ClickHouse. Everything here may block.

use std::collections::BTreeMap;
use std::sync::Arc;

use weirhouse_decode::{Decoder, Format, Layout, Spec};
use weirhouse_model::ViewName;
use weirhouse_registry::{Registry, RegistryError};
use weirhouse_sandbox::Sandbox;
use weirhouse_transform::{
    Chain, ConfigError, FileContents, Program, StepConfig, StepContext, TableTemplate, View,
    ViewConfig,
};

use weirhouse_types::quote_name;

use crate::files::LoadedFiles;
use crate::{StreamConfig, StreamError, StreamErrorKind};

pub(super) struct Components {
    pub decoder: Decoder,
    pub chain: Chain,
    pub views: Vec<View>,
    /// Why some of those have not started: a file of theirs is missing, or may be wrong.
    pub holds: BTreeMap<ViewName, StreamError>,
    pub registry: Option<Arc<Registry>>,
}

/// A program that reads no table, and builds every column.
pub struct Offline {
    /// With the schema that was looked up.
    pub config: StreamConfig,
    /// Its views have no targets, so their rows keep their own types.
    pub program: Program,
    /// Fetches the schemas that messages name, if the stream has a registry.
    pub registry: Option<Arc<Registry>>,
}

impl Components {
    pub(super) fn new(
        config: &StreamConfig,
        files: &LoadedFiles,
        sandbox: &Sandbox,
    ) -> Result<Self, StreamError> {
        let registry = connect_registry(config)?;
        let lookup = registry.as_ref().map(Registry::lookup);
        let decoder = Decoder::new(&with_header_columns(&config.decode), lookup)
            .map_err(ConfigError::from)?;
        let context = StepContext {
            sandbox,
            contents: &files.contents(),
            rules: decoder.rules(),
        };
        check_files(&config.steps, files)?;
        let chain = Chain::of_stream(&config.steps, &decoder, context)
            .map_err(|error| step_error(error, config, None))?;

        let mut views = Vec::new();
        let mut holds = BTreeMap::new();
        for (index, view) in config.views.iter().enumerate() {
            let started = start_view(view, config, files, &chain, context);
            match started.map_err(|error| error.in_view(index, &view.name)) {
                Ok(started) => views.push(started),
                Err(error) if error.kind == StreamErrorKind::File => {
                    holds.insert(view.name.as_str().into(), error);
                    views.push(View::not_started(view, config.recipe(), &chain));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Self {
            decoder,
            chain,
            views,
            holds,
            registry,
        })
    }
}

fn start_view(
    view: &ViewConfig,
    config: &StreamConfig,
    files: &LoadedFiles,
    chain: &Chain,
    context: StepContext<'_>,
) -> Result<View, StreamError> {
    check_files(&view.steps, files)?;
    View::new(view, config.recipe(), chain, context)
        .map_err(|error| step_error(error, config, Some(view)))
}

/// A stream that leaves its columns to routed tables still needs those that come from headers.
fn with_header_columns(spec: &Spec) -> Spec {
    let mut definitions = Vec::new();
    for (name, options) in &spec.column {
        if options.header.is_some() {
            definitions.push(format!("{} Nullable(String)", quote_name(name)));
        }
    }

    let mut spec = spec.clone();
    let has_no_columns = spec.value.columns.is_none() && spec.value.schema.is_empty();
    if spec.keeps_rest && has_no_columns && !definitions.is_empty() {
        spec.value.columns = Some(definitions.join(", "));
    }
    spec
}

/// A file can decide what a step gives, and so whether any later step starts. So wherever there is a file, it
/// may be to blame, and not the config.
fn step_error(error: ConfigError, config: &StreamConfig, view: Option<&ViewConfig>) -> StreamError {
    if matches!(error, ConfigError::Step { .. }) && !config.files_of(view).is_empty() {
        return StreamError::file(error.key(), error);
    }
    error.into()
}

/// Fails if a file of these steps could not be loaded.
fn check_files(steps: &[StepConfig], files: &LoadedFiles) -> Result<(), StreamError> {
    for (index, step) in steps.iter().enumerate() {
        for (name, id) in &step.files {
            if let Some(Err(error)) = files.get(id) {
                let mut error = error.clone();
                if !error.is_outage() {
                    error.key = [step.key(index), vec!["files".into(), name.clone()]].concat();
                }
                return Err(error);
            }
        }
    }
    Ok(())
}

impl Offline {
    /// Starts the plugins, and may ask the schema registry for the reader's schema.
    ///
    /// `contents` is what [`load_contents`](crate::load_contents) gives.
    pub fn new(
        config: StreamConfig,
        contents: &FileContents,
        sandbox: &Sandbox,
    ) -> Result<Self, StreamError> {
        Self::of_completed(with_schemas(config)?, contents, sandbox)
    }

    /// As `new`, for a config whose schemas have been looked up already.
    pub(super) fn of_completed(
        config: StreamConfig,
        contents: &FileContents,
        sandbox: &Sandbox,
    ) -> Result<Self, StreamError> {
        let mut components =
            Components::new(&config, &LoadedFiles::of_contents(contents), sandbox)?;
        if let Some((_, error)) = components.holds.pop_first() {
            return Err(error);
        }
        Ok(Self {
            program: Program::new(
                &config.name,
                components.decoder,
                components.chain,
                components.views,
            ),
            registry: components.registry,
            config,
        })
    }
}

/// Whether the reader's schema must be fetched. Avro needs it for its default values. Protobuf has
/// none, and needs it only if the config declares no columns.
fn needs_schema_from_registry(layout: &Layout) -> bool {
    let needs_schema = match layout.format {
        Format::Avro => true,
        Format::Protobuf => layout.columns.is_none(),
        _ => false,
    };
    needs_schema && layout.framed && layout.schema.is_empty()
}

fn connect_registry(config: &StreamConfig) -> Result<Option<Arc<Registry>>, StreamError> {
    let registry = config.registry.as_ref().map(Registry::new).transpose();
    registry.map_err(|error| StreamError::config(&["registry"], error))
}

/// Takes the reader's schemas from the registry, where the config names no file.
pub(super) fn with_schemas(mut config: StreamConfig) -> Result<StreamConfig, StreamError> {
    let Some(registry) = connect_registry(&config)? else {
        return Ok(config);
    };

    let topic = config.topics.first().map_or("", |topic| topic.as_str());
    if has_one_value_schema(&config) {
        look_up_schema(
            &registry,
            &format!("{topic}-value"),
            &mut config.decode.value,
        )?;
    }
    if let Some(key) = &mut config.decode.key {
        look_up_schema(&registry, &format!("{topic}-key"), key)?;
    }
    Ok(config)
}

/// Whether one schema from the registry describes every row. An envelope's schema describes the envelope, and not the
/// row. And if a template's tables supply the columns, each message may have another schema.
fn has_one_value_schema(config: &StreamConfig) -> bool {
    let has_template = |view: &ViewConfig| TableTemplate::parse(view.table()).has_placeholders();
    let leaves_columns_to_tables = config.decode.keeps_rest
        && config.decode.value.columns.is_none()
        && config.views.iter().any(has_template);
    config.decode.envelope.is_none() && !leaves_columns_to_tables
}

fn look_up_schema(
    registry: &Arc<Registry>,
    subject: &str,
    layout: &mut Layout,
) -> Result<(), StreamError> {
    if !needs_schema_from_registry(layout) {
        return Ok(());
    }
    match registry.latest_blocking(subject) {
        Ok(schemas) => layout.schema = schemas,
        Err(RegistryError::Unknown) => {
            tracing::info!(subject, "the schema registry has no such subject");
        }
        Err(error) => return Err(StreamError::outage(error)),
    }
    Ok(())
}
