//! One plugin of a stream or a view, started with its config and its files.

use weirhouse_decode::MemoryLimit;
use weirhouse_sandbox::{
    BrokenPluginError, Files, Room, RowIds, Run, Sandbox, Transform, TransformSettings,
};
use weirhouse_types::Rules;

use crate::config::{ConfigError, StepConfig, StepConfigError, step_prefix};
use crate::error::{StepError, StepFailure};
use crate::files::FileContents;
use crate::rows::{SliceInput, StepRows};
use crate::schema::RowSchema;

/// What all steps of a stream are started with.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    /// Compiles and runs their plugins.
    pub sandbox: &'a Sandbox,
    /// It must have every file that a step names.
    pub contents: &'a FileContents,
    /// The stream's, by which values are converted to the types that a plugin reads.
    pub rules: &'a Rules,
}

/// Where a step stands.
#[derive(Clone, Copy)]
pub(crate) struct StepPlace<'a> {
    /// `None` for a step of the stream.
    pub view: Option<&'a str>,
    /// Its index among the steps of its view, or of its stream.
    pub index: usize,
    /// How many steps a row has been through before it, the stream's included.
    pub depth: usize,
}

/// A plugin that is ready to run.
pub struct Step {
    config: StepConfig,
    depth: usize,
    transform: Transform,
}

impl Step {
    pub(crate) fn start(
        config: &StepConfig,
        place: StepPlace<'_>,
        input: &RowSchema,
        context: StepContext<'_>,
    ) -> Result<Self, ConfigError> {
        let in_step = |mut cause: StepConfigError| {
            if place.depth > 0 {
                cause = cause.after_another_step();
            }
            config.error(place.index, cause)
        };
        let files = config.files_from(context.contents).map_err(in_step)?;
        let transform = start_plugin(config, place, input, files, context).map_err(in_step)?;
        Ok(Self {
            config: config.clone(),
            depth: place.depth,
            transform,
        })
    }

    /// The name in the config, or else its plugin's.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// Its plugin, which tells what it reads and writes.
    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    pub(crate) fn has_files(&self) -> bool {
        !self.config.files.is_empty()
    }

    pub(crate) fn defer_copies(&mut self) {
        self.transform.defer_copies();
    }

    /// Begins to take these rows through the plugin. `None` if they do not fit the limit in its types.
    pub(crate) fn start_run<T>(
        &self,
        rows: &StepRows,
        slice: &SliceInput<'_>,
        limit: MemoryLimit,
    ) -> Result<Option<Run<T>>, StepError> {
        if self.transform.least_input_bytes(rows.batch()) > limit.bytes {
            return Ok(None);
        }
        let ids = if self.transform.may_draw_random() {
            rows.ids(slice, self.depth)
        } else {
            RowIds::default()
        };
        let room = Room {
            bytes: limit.bytes,
            is_final: limit.is_final,
        };
        let policy = slice.batch.row_failure_policy;
        let run = Run::new(&self.transform, rows.batch(), ids, policy, room);
        run.map(Some)
            .map_err(|broken| self.broken(broken, rows, slice))
    }

    /// The reason for a dead letter, which names the step unless it is its view's only plugin.
    pub(crate) fn explain(&self, reason: &str) -> String {
        step_prefix(self.config.shown_name()) + reason
    }

    pub(crate) fn broken(
        &self,
        broken: BrokenPluginError,
        rows: &StepRows,
        slice: &SliceInput<'_>,
    ) -> StepError {
        let root = broken.row().map(|row| rows.root_of(row));
        StepError {
            message: root.map(|root| slice.decoded.message_of(root)),
            ..self.failed(StepFailure::Broken(broken))
        }
    }

    pub(crate) fn failed(&self, cause: StepFailure) -> StepError {
        StepError {
            step: self.config.shown_name().map(String::from),
            message: None,
            cause: Box::new(cause),
        }
    }
}

fn start_plugin(
    config: &StepConfig,
    place: StepPlace<'_>,
    input: &RowSchema,
    files: Files,
    context: StepContext<'_>,
) -> Result<Transform, StepConfigError> {
    let plugin = context.sandbox.load(&config.plugin)?;
    let settings = TransformSettings {
        view: place.view,
        step: config.shown_name(),
        config: &config.config,
        source: input.fields(),
        rules: context.rules.clone(),
        limits: config.limits,
        files,
    };
    Ok(Transform::new(plugin, settings)?)
}
