//! A view's tables as they are now, bound to its outputs.

use std::sync::{Arc, PoisonError};

use weirhouse_clickhouse::{Binding, Table};
use weirhouse_decode::Decoder;
use weirhouse_types::Field;

use crate::{Delivery, Host, Problem, View};

pub(crate) type Targets = Vec<Target>;

#[derive(Clone)]
pub(crate) struct Target {
    pub binding: Binding,
    /// Whether a storage error may leave its token logged and its rows not stored.
    pub spends_tokens: bool,
    pub warnings: Vec<String>,
}

impl Target {
    /// Binds the fields, and refuses a table on which the delivery cannot be kept.
    pub fn new(
        host: &Host,
        table: &Table,
        fields: &[(usize, &Field)],
        decoder_rules: &weirhouse_types::Rules,
        delivery: Delivery,
    ) -> Result<Self, Problem> {
        let binding = Binding::new(table, fields.iter().copied(), decoder_rules)
            .map_err(|cause| Problem::new(&["table"], cause))?;
        let sent = binding
            .fields()
            .filter(|field| !field.ty.is_nullable())
            .map(|field| field.name.clone())
            .collect();
        let mut found = host.wait(host.server.deduplication(&table.name, sent))?;
        found.problems.splice(..0, found.until_switch);
        if let Some(local) = found
            .not_replicated
            .first()
            .filter(|_| host.server.fails_over() && !found.distributed)
        {
            found.problems.push(format!(
                "{local} is not replicated, so a retry on another server repeats rows; give one ClickHouse URL"
            ));
        }
        if delivery == Delivery::ExactlyOnce && !found.problems.is_empty() {
            let cause = format!(
                "{}\n  or accept duplicates with delivery = \"at-least-once\"",
                found.problems.join("\n  ")
            );
            return Err(Problem::new(&["table"], cause));
        }
        let spends_tokens = !found.not_replicated.is_empty() || !found.unchecked.is_empty();
        Ok(Self {
            binding,
            spends_tokens,
            warnings: [found.problems, found.unchecked].concat(),
        })
    }
}

/// The stream's columns that the table has. An array of tuples also counts where the table has it as a Nested.
fn columns_in_common(decoder: &Decoder, table: &Table) -> Vec<usize> {
    let fields = decoder.fields();
    let member_by_member = |field: &Field| {
        let mut names = field
            .ty
            .nested_members()
            .unwrap_or_default()
            .iter()
            .map(|member| format!("{}.{}", field.name, member.name));
        names.any(|name| table.takes(&name) && fields.iter().all(|other| other.name != name))
    };
    (0..fields.len())
        .filter(|at| table.takes(&fields[*at].name) || member_by_member(&fields[*at]))
        .collect()
}

/// A misspelt name shows as a column that stays empty.
fn unfilled(table: &Table, binding: &Binding) -> Option<String> {
    let plain = table
        .columns
        .iter()
        .filter(|column| column.default_kind.is_empty())
        .map(|column| &column.name);
    let names: Vec<_> = plain
        .filter(|name| binding.fields().all(|field| field.name != **name))
        .collect();
    let cure = "check the names, or give them a DEFAULT";
    (!names.is_empty()).then(|| {
        format!(
            "nothing fills the columns {names:?} of {}; {cure}",
            table.name
        )
    })
}

impl View {
    /// Its targets, read from the server if they never have been.
    pub(crate) fn targets(&self, host: &Host, decoder: &Decoder) -> Result<Arc<Targets>, Problem> {
        let known = self
            .targets
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        known.map_or_else(|| self.bind(host, decoder), Ok)
    }

    /// Reads its tables again, so that a dropped or retyped column is followed.
    pub(crate) fn bind(&self, host: &Host, decoder: &Decoder) -> Result<Arc<Targets>, Problem> {
        let before = self
            .targets
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let targets = self.tables.iter().enumerate().map(|(at, name)| {
            let table = host.wait(host.server.table(name))?;
            let fields: Vec<(usize, &Field)> = match &self.transform {
                Some(transform) => transform.plan().outputs[at]
                    .fields
                    .iter()
                    .enumerate()
                    .collect(),
                None => {
                    let decoded = |at: &usize| {
                        self.copies
                            .as_ref()
                            .is_none_or(|copies| copies.contains(at))
                    };
                    columns_in_common(decoder, &table)
                        .into_iter()
                        .filter(decoded)
                        .map(|at| (at, &decoder.fields()[at]))
                        .collect()
                }
            };
            let mut sent = before
                .iter()
                .flat_map(|targets| targets[at].binding.sources());
            if let Some(gone) = sent.find(|source| fields.iter().all(|field| field.0 != *source)) {
                // It may have been renamed, and its values would then be lost without a word.
                let cure = "put it back, or reload the host to go on without it";
                let cause = format!(
                    "{} no longer has the column {:?}; {cure}",
                    table.name,
                    decoder.fields()[gone].name
                );
                return Err(Problem::new(&["table"], cause));
            }
            if fields.is_empty() {
                return Err(Problem::new(
                    &["table"],
                    format!(
                        "{} has none of the stream's columns; names must match exactly",
                        table.name
                    ),
                ));
            }
            let mut target =
                Target::new(host, &table, &fields, decoder.rules(), self.config.delivery)?;
            target.warnings.extend(unfilled(&table, &target.binding));
            Ok(target)
        });
        let targets: Targets = targets.collect::<Result<_, _>>()?;
        let mut known = self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        let same = |known: &mut Arc<Targets>| {
            known
                .iter()
                .zip(&targets)
                .all(|(old, new)| old.binding.sends_as(&new.binding))
        };
        let targets = known.take_if(same).unwrap_or_else(|| Arc::new(targets));
        Ok(known.insert(targets).clone())
    }
}
