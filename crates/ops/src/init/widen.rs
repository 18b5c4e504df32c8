//! Widens the columns whose types reject some of the sample.
//!
//! A reject's reason is only text, so the column to blame is found by experiment. With every column as text, what is
//! still rejected is no type's fault. Each column is then given its type back, alone, to see whether it rejects any
//! of the rest.

use std::sync::Arc;

use weirhouse_decode::Spec;
use weirhouse_model::TopicName;
use weirhouse_registry::Registry;
use weirhouse_types::Type;

use super::InitError;
use super::guess::{DraftColumn, Guess, few_of};
use super::render::{column_list, column_options};
use crate::topic_sample::SampledMessage;
use crate::topic_sample::decoding::SampleDecoder;

/// Each column is tried on at most this many of the rejected messages.
const MAX_SUSPECTS: usize = 200;

/// Decodes messages as a stream does, but into other columns.
pub(super) struct Experiment<'a> {
    pub spec: &'a Spec,
    pub topic: TopicName,
    pub registry: Option<&'a Arc<Registry>>,
}

/// Some messages, divided by what a set of columns makes of them.
struct Division<'m> {
    rejected: Vec<&'m SampledMessage>,
    taken: Vec<&'m SampledMessage>,
}

impl Experiment<'_> {
    /// A column that is known to have a few misfits keeps its type, unless it rejects more than a few.
    pub(super) fn widen(
        &self,
        columns: &mut [DraftColumn],
        messages: &[&SampledMessage],
    ) -> Result<(), InitError> {
        let rejected = self.divide(columns, messages)?.rejected;
        if rejected.is_empty() {
            return Ok(());
        }
        let as_texts: Vec<DraftColumn> =
            columns.iter().map(|column| self.as_text(column)).collect();
        let mut suspects = self.divide(&as_texts, &rejected)?.taken;
        if suspects.is_empty() {
            return Ok(());
        }
        let are_few = suspects.len() <= 5 * few_of(messages.len());
        let step = suspects.len().div_ceil(MAX_SUSPECTS);
        suspects = suspects.into_iter().step_by(step).collect();

        for (index, column) in columns.iter_mut().enumerate() {
            if column.guess.has_misfits && are_few {
                continue;
            }
            let nullable = DraftColumn {
                name: column.name.clone(),
                guess: column.guess.clone().nullable(),
            };
            let mut trial = as_texts.clone();
            for candidate in [column.clone(), nullable, as_texts[index].clone()] {
                trial[index] = candidate;
                if self.divide(&trial, &suspects)?.rejected.is_empty() {
                    break;
                }
            }

            let chosen = trial.swap_remove(index);
            if chosen.guess.ty != column.guess.ty {
                let note = format!(
                    "It would be {}, but that rejects some of the sample.",
                    column.guess.ty
                );
                column.guess = chosen.guess.with_note(note);
            }
        }
        Ok(())
    }

    /// The column as one that takes any value from the same place.
    fn as_text(&self, column: &DraftColumn) -> DraftColumn {
        let mut guess = Guess::new(Type::String);
        if !self.spec.debezium.key.contains(&column.name) {
            guess = guess.nullable();
        }
        if let Some(options) = column.guess.options.get("") {
            guess.own_options().path = options.path.clone();
            guess.own_options().required = options.required;
        }
        DraftColumn {
            name: column.name.clone(),
            guess,
        }
    }

    fn divide<'m>(
        &self,
        columns: &[DraftColumn],
        messages: &[&'m SampledMessage],
    ) -> Result<Division<'m>, InitError> {
        let mut spec = self.spec.clone();
        spec.value.columns = Some(column_list(columns));
        spec.column = column_options(columns).into_iter().collect();
        let outcome = SampleDecoder::new(&spec, self.topic, self.registry)?.check(messages)?;

        let mut rejected = Vec::new();
        let mut taken = Vec::new();
        let mut rejects = outcome.rejects.iter().peekable();
        for (index, message) in messages.iter().enumerate() {
            match rejects.next_if(|(rejected_index, _)| *rejected_index == index) {
                Some(_) => rejected.push(*message),
                None => taken.push(*message),
            }
        }
        Ok(Division { rejected, taken })
    }
}
