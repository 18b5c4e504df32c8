//! Runs the `sql` of a trial's views on the server, which stores nothing.

use std::sync::Arc;

use weirhouse_clickhouse::{Binding, ViewQuery};
use weirhouse_runtime::StreamError;
use weirhouse_runtime::prepare::{ViewVersion, describe_query};
use weirhouse_runtime::refusal::RefusalSearch;
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{Batch, Program, Target, View};
use weirhouse_types::{Column, Field, Type};

use super::input::{Batching, TrialInput};
use super::{Trial, TrialRunner};
use crate::batches::BatchRunner;
use crate::connections::Connections;

impl TrialRunner<'_> {
    /// Replaces what goes into a view's `sql` with what comes out, and adds the rows that it fails on to the
    /// rejects. It does nothing for a view without `sql`.
    ///
    /// `trial` is what [`TrialRunner::run`] gave for this program and input. All messages go as one block.
    pub fn run_query(
        &self,
        connections: &Connections,
        program: &Program,
        view: &View,
        input: &TrialInput,
        trial: &mut Trial,
    ) -> Result<(), StreamError> {
        let Some(query) = connections.block_on(describe_query(connections.host(), view))? else {
            return Ok(());
        };
        let binding = Binding::for_preview(&query, program.decoder.rules())
            .map_err(|error| StreamError::config(&["sql"], error))?;
        let bound_view = view.with_targets(vec![Target::without_table(binding.clone())]);
        let version = ViewVersion {
            program: program.with_views(vec![Arc::new(bound_view)]),
            registry: self.registry.cloned(),
        };

        let pieces = self.accepted_rows(connections, &version, input, trial)?;
        let mut rows = Vec::new();
        if let Some(select) = binding.preview(&query, &pieces) {
            rows = connections.block_on(connections.clickhouse().select(&select))?;
        }

        if let Some(table) = trial
            .tables
            .iter_mut()
            .find(|table| table.view == *view.name)
        {
            table.fields = output_fields(&query);
            table.rows = rows;
        }
        Ok(())
    }

    /// The rows that go into the query, without those that it fails on. The view's rejects are found anew.
    fn accepted_rows(
        &self,
        connections: &Connections,
        version: &ViewVersion,
        input: &TrialInput,
        trial: &mut Trial,
    ) -> Result<Vec<Vec<Column>>, StreamError> {
        let name = &*version.program.views[0].name;
        trial
            .rejects
            .retain(|reject| reject.view.as_deref() != Some(name));

        let mut search = RefusalSearch::new(connections.host().clone(), version);
        let runner = BatchRunner::new(
            version.program.clone(),
            version.registry.clone(),
            self.message_limit,
        );
        let mut pieces = Vec::new();
        for indexes in input.batches(Batching::Even) {
            let first_message = indexes.start;
            let (partition, _) = input.get(first_message);
            let mut batch = Batch::new(
                partition,
                input.copy(indexes),
                RowFailurePolicy::AlwaysReject,
            );
            connections.block_on(search.search(&mut batch))?;

            runner.run(batch, |output| {
                for rows in output.views {
                    trial.add_rejects(Some(name), rows.dead_letters, first_message);
                    pieces.extend(rows.tables.into_iter().flatten());
                }
            })?;
        }
        trial.rejects.sort_by_key(|reject| reject.message);
        Ok(pieces)
    }
}

/// A type that the host does not know, such as an aggregate's state, is shown as text.
fn output_fields(query: &ViewQuery) -> Vec<Field> {
    let outputs = query.outputs().iter();
    outputs
        .map(|output| Field::new(&output.name, output.ty.clone().unwrap_or(Type::String)))
        .collect()
}
