//! Steps whose rows go on to another step or to the views, and not to a table.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_decode::Decoder;
use weirhouse_sandbox::{Output, TableSuggestion};

use crate::config::{ConfigError, StepConfig, StepConfigError};
use crate::schema::{ColumnSource, RowSchema};
use crate::step::{Step, StepContext, StepPlace};

/// Some columns, by their indexes in a [`RowSchema`].
pub(crate) type ColumnSet = BTreeSet<usize>;

/// A step of a [`Chain`]. It has one output, and each of its rows has an origin.
pub struct ChainStep {
    step: Step,
    output: Arc<RowSchema>,
    /// One for each of the fields of `output`.
    sources: Vec<ColumnSource>,
}

impl ChainStep {
    fn start(
        config: &StepConfig,
        place: StepPlace<'_>,
        input: &RowSchema,
        context: StepContext<'_>,
    ) -> Result<Self, ConfigError> {
        let step = Step::start(config, place, input, context)?;
        let outputs = step.transform().plan().outputs();
        if outputs.len() != 1 {
            let cause = StepConfigError::SeveralOutputs(outputs.len());
            return Err(config.error(place.index, cause));
        }
        if step.transform().is_aggregate() {
            return Err(config.error(place.index, StepConfigError::Aggregate));
        }
        Ok(Self::new(step, input))
    }

    fn new(mut step: Step, input: &RowSchema) -> Self {
        step.defer_copies();
        let (output, sources) = input.after_step(&step.transform().plan().outputs()[0]);
        Self {
            step,
            output: Arc::new(output),
            sources,
        }
    }

    /// Its name and its plugin.
    pub fn step(&self) -> &Step {
        &self.step
    }

    /// The columns that it hands on.
    pub fn output(&self) -> &RowSchema {
        &self.output
    }

    pub(crate) fn sources(&self) -> &[ColumnSource] {
        &self.sources
    }

    fn plan_output(&self) -> &Output {
        &self.step.transform().plan().outputs()[0]
    }

    /// The columns of its input that it needs, to give these of its output.
    fn needs_for(&self, wanted: &ColumnSet) -> ColumnSet {
        let mut needed: ColumnSet = self.step.transform().plan().needs().collect();
        for column in wanted {
            if let ColumnSource::Input(index) = self.sources[*column] {
                needed.insert(index);
            }
        }
        needed
    }
}

/// Any number of steps, each of which reads what the one before it gives. It is cheap to clone.
#[derive(Clone)]
pub struct Chain {
    input: Arc<RowSchema>,
    /// How many steps come before its first.
    depth: usize,
    steps: Vec<Arc<ChainStep>>,
}

impl Chain {
    /// Starts a stream's steps.
    pub fn of_stream(
        configs: &[StepConfig],
        decoder: &Decoder,
        context: StepContext<'_>,
    ) -> Result<Self, ConfigError> {
        let empty = Self {
            input: Arc::new(RowSchema::of_decoder(decoder)),
            depth: 0,
            steps: Vec::new(),
        };
        empty.with_steps(configs, None, context)
    }

    /// Starts some of a view's steps, which read what this chain gives.
    pub fn start_next(
        &self,
        configs: &[StepConfig],
        view: &str,
        context: StepContext<'_>,
    ) -> Result<Self, ConfigError> {
        self.next().with_steps(configs, Some(view), context)
    }

    /// A chain of no steps, which reads what this one gives.
    pub(crate) fn next(&self) -> Self {
        Self {
            input: self.shared_output().clone(),
            depth: self.depth + self.steps.len(),
            steps: Vec::new(),
        }
    }

    fn with_steps(
        mut self,
        configs: &[StepConfig],
        view: Option<&str>,
        context: StepContext<'_>,
    ) -> Result<Self, ConfigError> {
        for config in configs {
            let step = ChainStep::start(config, self.next_place(view), self.output(), context)?;
            self.steps.push(Arc::new(step));
        }
        Ok(self)
    }

    /// Adds a step that was started on its output. That must have one output, and be no aggregate.
    pub(crate) fn push(&mut self, step: Step) {
        let step = ChainStep::new(step, self.output());
        self.steps.push(Arc::new(step));
    }

    /// The place of the next step to be added to the chain.
    pub(crate) fn next_place<'a>(&self, view: Option<&'a str>) -> StepPlace<'a> {
        StepPlace {
            view,
            index: self.steps.len(),
            depth: self.depth + self.steps.len(),
        }
    }

    /// The first `count` steps of this chain and then of `next`, which must follow it.
    pub(crate) fn first_steps(&self, next: &Self, count: usize) -> Self {
        let steps = self.steps.iter().chain(&next.steps).take(count);
        Self {
            steps: steps.cloned().collect(),
            ..self.clone()
        }
    }

    /// In the order in which they run.
    pub fn steps(&self) -> &[Arc<ChainStep>] {
        &self.steps
    }

    /// The plugin of each of its steps.
    pub fn plugins(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().map(|chain_step| &chain_step.step)
    }

    /// The columns that its last step gives, or with no steps, those that it is given.
    pub fn output(&self) -> &RowSchema {
        self.shared_output()
    }

    pub(crate) fn shared_output(&self) -> &Arc<RowSchema> {
        self.steps.last().map_or(&self.input, |last| &last.output)
    }

    /// The columns that are needed before each step, and after the last, where they are `wanted`.
    pub(crate) fn needs_at_each_step(&self, wanted: ColumnSet) -> Vec<ColumnSet> {
        let mut needs = vec![wanted];
        for step in self.steps.iter().rev() {
            needs.insert(0, step.needs_for(&needs[0]));
        }
        needs
    }

    /// The columns of its input that it needs, to give these of its output.
    pub(crate) fn needs_for(&self, wanted: ColumnSet) -> ColumnSet {
        self.needs_at_each_step(wanted).swap_remove(0)
    }

    /// The column of its input that one of its output is, unless a step computes it.
    pub(crate) fn input_behind(&self, mut column: usize) -> Option<usize> {
        for step in self.steps.iter().rev() {
            let ColumnSource::Input(input) = step.sources[column] else {
                return None;
            };
            column = input;
        }
        Some(column)
    }

    /// The last of its steps that suggests a table, with that table.
    pub(crate) fn last_suggestion(&self) -> Option<(&Step, &TableSuggestion)> {
        self.steps.iter().rev().find_map(|chain_step| {
            let suggestion = chain_step
                .step
                .transform()
                .suggestion(chain_step.plan_output().name())?;
            Some((&chain_step.step, suggestion))
        })
    }
}
