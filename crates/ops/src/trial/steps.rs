//! Looks between the steps of a trial: at the rows that each hands on, and for one that is not repeatable.

use std::sync::Arc;

use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{Program, View};

use super::input::{Batching, TrialInput};
use super::{Trial, TrialError, TrialRunner};

/// A step whose rows go on to another, or to the views.
pub struct InnerStep {
    /// `None` for one of the stream's.
    pub view: Option<String>,
    /// Its name.
    pub name: String,
    /// Gives the rows as that step hands them on.
    pub program: Program,
}

/// A view whose rows differ when its messages are run again.
pub struct Unrepeatable {
    /// The view's name.
    pub view: String,
    /// The first of its steps and its stream's whose rows differ, if there are several.
    pub step: Option<String>,
}

/// The stream's steps, and then each view's but its last.
pub fn inner_steps(program: &Program) -> Vec<InnerStep> {
    let mut steps = Vec::new();
    for (index, view) in program.views.iter().enumerate() {
        for step in steps_before_last(program, view) {
            // The stream's steps come before every view's, and are listed only with the first.
            if index == 0 || step.view.is_some() {
                steps.push(step);
            }
        }
    }
    steps
}

/// All that a row goes through before the view's last step.
fn steps_before_last(program: &Program, view: &View) -> Vec<InnerStep> {
    let of_stream = program.chain.plugins().map(|step| (None, step));
    let of_view = view
        .chain
        .plugins()
        .map(|step| (Some(view.name.to_string()), step));

    let mut steps = Vec::new();
    for (owner, step) in of_stream.chain(of_view) {
        steps.push(InnerStep {
            view: owner,
            name: step.name().to_owned(),
            program: program.up_to_step(view, steps.len() + 1),
        });
    }
    steps
}

impl TrialRunner<'_> {
    /// Runs the messages again as a replay would: cut into other batches, and on instances that have run
    /// before. Returns the first view that then gives other rows or rejects than it did in `first`.
    pub fn find_unrepeatable(
        &self,
        program: &Program,
        input: &TrialInput,
        first: &Trial,
    ) -> Result<Option<Unrepeatable>, TrialError> {
        for view in &program.views {
            let has_steps = !view.config.steps.is_empty() || !program.chain.steps().is_empty();
            if has_steps && !self.is_repeatable(program, view, input, first)? {
                return Ok(Some(Unrepeatable {
                    view: view.name.to_string(),
                    step: self.first_unrepeatable_step(program, view, input)?,
                }));
            }
        }
        Ok(None)
    }

    /// An aggregate's rows rightly depend on its batches. So it gets the same ones again, and the steps
    /// before it get others.
    fn is_repeatable(
        &self,
        program: &Program,
        view: &Arc<View>,
        input: &TrialInput,
        first: &Trial,
    ) -> Result<bool, TrialError> {
        let alone = program.with_views(vec![view.clone()]);
        if !first.is_aggregate(&view.name) {
            let again = self.run_again(&alone, input, Batching::Uneven)?;
            return Ok(first.has_same_result(&again, &view.name));
        }

        let again = self.run_again(&alone, input, Batching::Even)?;
        if !first.has_same_result(&again, &view.name) {
            return Ok(false);
        }
        match steps_before_last(program, view).last() {
            Some(before_last) => self.is_same_when_cut(&before_last.program, input),
            None => Ok(true),
        }
    }

    fn first_unrepeatable_step(
        &self,
        program: &Program,
        view: &View,
        input: &TrialInput,
    ) -> Result<Option<String>, TrialError> {
        let earlier_steps = steps_before_last(program, view);
        if earlier_steps.is_empty() {
            return Ok(None);
        }
        for step in earlier_steps {
            if !self.is_same_when_cut(&step.program, input)? {
                return Ok(Some(step.name));
            }
        }
        Ok(view.last_step.as_ref().map(|step| step.name().to_owned()))
    }

    /// `program` has one view.
    fn is_same_when_cut(&self, program: &Program, input: &TrialInput) -> Result<bool, TrialError> {
        let even = self.run_again(program, input, Batching::Even)?;
        let uneven = self.run_again(program, input, Batching::Uneven)?;
        Ok(even.has_same_result(&uneven, &program.views[0].name))
    }

    fn run_again(
        &self,
        program: &Program,
        input: &TrialInput,
        batching: Batching,
    ) -> Result<Trial, TrialError> {
        self.run_with(program, input, batching, RowFailurePolicy::AlwaysReject)
    }
}
