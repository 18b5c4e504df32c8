//! The unit of work: decode some messages once, and run each view over them.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_decode::{Decoded, Messages, Origin};
use weirhouse_ledger::{Failure, ViewName};
use weirhouse_sandbox::{Patience, Piece, Rows, cpu_time};
use weirhouse_types::{Column, Reject};

use crate::dead_letters::{Letter, Stage};
use crate::memory::{Account, Charge};
use crate::pool::guarded;
use crate::status::Counts;
use crate::targets::Targets;
use crate::{Host, Problem, Program, View};

/// A batch ends at either size. They keep its columns within a core's cache.
pub(crate) const MAX_MESSAGES: usize = 4096;
pub(crate) const MAX_BYTES: usize = 1 << 20;

/// What to do with the messages of a lane or a replay.
pub(crate) struct Work {
    pub host: Arc<Host>,
    pub program: Arc<Program>,
    pub views: Vec<Arc<View>>,
    pub topic: String,
    pub patience: Patience,
}

pub(crate) struct Output {
    /// The messages that did not decode.
    pub letters: Vec<Letter>,
    /// In the order of [`Work::views`].
    pub views: Vec<ViewOutput>,
    pub decode_seconds: f64,
}

pub(crate) struct ViewOutput {
    /// What the rows were converted for.
    pub targets: Arc<Targets>,
    /// For each call of the plugin, each table's columns.
    pub pieces: Vec<Vec<Vec<Column>>>,
    pub letters: Vec<Letter>,
    pub counts: Counts,
    /// The Kafka timestamp of the first message.
    pub oldest_at: Option<f64>,
    pub charge: Charge,
}

/// A batch that cannot be finished now, for one view or for all.
pub(crate) struct Failed {
    pub view: Option<ViewName>,
    pub failure: Failure,
}

/// Rows that the tables will take, and the input rows that were refused.
struct Converted {
    tables: Vec<Vec<Column>>,
    rejects: Vec<(Stage, Reject)>,
    /// How many input rows gave a row. `None` is all that were not rejected.
    used: Option<usize>,
}

impl From<Failed> for Problem {
    fn from(Failed { view, failure }: Failed) -> Self {
        Self::new(
            &[],
            view.map_or(String::new(), |view| format!("view {view:?}: ")) + &failure.reason,
        )
    }
}

/// A message's place, a row's place in it, and why that row goes no further.
type Fault = (usize, u32, Stage, String);

impl Output {
    pub fn bytes(&self) -> usize {
        self.views.iter().map(|view| view.charge.bytes).sum()
    }
}

impl Work {
    fn decode(&self, partition: i32, messages: &Messages) -> Result<Decoded, Failed> {
        let origin = Origin {
            stream: &self.program.config.name,
            topic: &self.topic,
            partition,
        };
        let decoded = guarded(|| {
            self.program
                .decoder
                .decode(messages, origin)
                .map_err(Problem::outage)
        });
        decoded.flatten().map_err(|problem| Failed {
            view: None,
            failure: problem.into(),
        })
    }

    pub fn run(
        &self,
        partition: i32,
        messages: &Messages,
        account: &Account,
    ) -> Result<Output, Failed> {
        let began = cpu_time();
        let decoded = self.decode(partition, messages)?;
        let failures = decoded
            .failures
            .iter()
            .map(|failure| (failure.message, 0, Stage::Decode, failure.reason.clone()));
        let (letters, decode_seconds) = (
            Letter::all(messages, partition, failures),
            (cpu_time() - began).as_secs_f64(),
        );
        let views = self.views.iter().map(|view| {
            self.output(
                view,
                &decoded,
                |row| row_in_message(&decoded.message_of_row, row),
                |faults| Letter::all(messages, partition, faults),
                messages,
                account,
            )
        });
        let mut views = views.collect::<Result<Vec<_>, _>>()?;
        if let Some(first) = views.first_mut().filter(|_| !letters.is_empty()) {
            first.charge = account
                .charge(first.charge.bytes + letters.iter().map(Letter::bytes).sum::<usize>());
        }
        Ok(Output {
            views,
            letters,
            decode_seconds,
        })
    }

    /// Runs its one view over only some rows of each message, where `None` is all of them.
    /// Also returns the messages that were wanted whole and do not decode.
    pub fn run_rows(
        &self,
        partition: i32,
        messages: &Messages,
        wanted: &[Option<&BTreeSet<u32>>],
        account: &Account,
    ) -> Result<(Output, Vec<weirhouse_decode::Failure>), Failed> {
        let mut decoded = self.decode(partition, messages)?;
        let all = std::mem::take(&mut decoded.message_of_row);
        let is_wanted = |row: &u32| {
            wanted[all[*row as usize] as usize]
                .is_none_or(|rows| rows.contains(&row_in_message(&all, *row)))
        };
        let kept: Vec<u32> = (0..all.len() as u32).filter(is_wanted).collect();
        for column in decoded.batch.columns.iter_mut().flatten() {
            *column = column.take(&kept).map_err(|cause| Failed {
                view: None,
                failure: Problem::new(&[], cause).into(),
            })?;
        }
        (decoded.batch.len, decoded.message_of_row) = (
            kept.len(),
            kept.iter().map(|row| all[*row as usize]).collect(),
        );
        // A letter for one row stays one, so that its neighbours, which are stored, are never sent again.
        let mut absent: Vec<Fault> = Vec::new();
        for (at, rows) in wanted
            .iter()
            .enumerate()
            .filter_map(|(at, rows)| Some((at, (*rows)?)))
        {
            let count = all.partition_point(|other| *other <= at as u32)
                - all.partition_point(|other| *other < at as u32);
            let failure = decoded
                .failures
                .binary_search_by_key(&at, |failure| failure.message)
                .ok();
            let reason =
                failure.map_or("it has fewer rows", |found| &decoded.failures[found].reason);
            let reason = format!("its message no longer decodes to this row: {reason}");
            absent.extend(
                rows.range(count as u32..)
                    .map(|row| (at, *row, Stage::Plugin, reason.clone())),
            );
        }
        let letters = |mut faults: Vec<Fault>| {
            faults.extend(absent);
            faults.sort_by_key(|fault| (fault.0, fault.1));
            Letter::all(messages, partition, faults)
        };
        let view = self.output(
            &self.views[0],
            &decoded,
            |row| row_in_message(&all, kept[row as usize]),
            letters,
            messages,
            account,
        )?;
        decoded
            .failures
            .retain(|failure| wanted[failure.message].is_none());
        Ok((
            Output {
                views: vec![view],
                letters: Vec::new(),
                decode_seconds: 0.0,
            },
            decoded.failures,
        ))
    }

    /// `number` gives a row's place in its message.
    fn output(
        &self,
        view: &View,
        decoded: &Decoded,
        number: impl Fn(u32) -> u32,
        letters: impl FnOnce(Vec<Fault>) -> Vec<Letter>,
        messages: &Messages,
        account: &Account,
    ) -> Result<ViewOutput, Failed> {
        let began = cpu_time();
        let (targets, converted) =
            guarded(|| self.run_view(view, decoded))
                .flatten()
                .map_err(|problem| Failed {
                    view: Some(view.name.clone()),
                    failure: problem.into(),
                })?;
        let (mut pieces, mut rejects, mut used) = (Vec::new(), Vec::new(), Some(0));
        for each in converted {
            pieces.extend((!each.tables.is_empty()).then_some(each.tables));
            rejects.extend(each.rejects);
            used = used.zip(each.used).map(|(sum, more)| sum + more);
        }
        rejects.sort_by_key(|(_, reject)| reject.row);
        rejects.dedup_by_key(|(_, reject)| reject.row);
        let passed = decoded.batch.len - rejects.len();
        let faults = rejects.into_iter().map(|(stage, Reject { row, reason })| {
            (
                decoded.message_of_row[row as usize] as usize,
                number(row),
                stage,
                reason,
            )
        });
        let letters = letters(faults.collect());
        let with_rows = decoded.message_of_row.chunk_by(u32::eq).count();
        let counts = Counts {
            messages: messages.len() as u64,
            messages_decoded: with_rows as u64,
            messages_empty: (messages.len() - with_rows - decoded.failures.len()) as u64,
            messages_rejected: decoded.failures.len() as u64,
            rows_in: decoded.batch.len as u64,
            rows_used: used.unwrap_or(passed) as u64,
            rows_filtered: used.map_or(0, |used| passed.saturating_sub(used)) as u64,
            rows_rejected: letters.len() as u64,
            plugin_seconds: (cpu_time() - began).as_secs_f64(),
            ..Counts::default()
        };
        let oldest_at = (!messages.is_empty())
            .then(|| messages.get(0).timestamp)
            .flatten()
            .map(|millis| millis as f64 / 1e3);
        let bytes = pieces
            .iter()
            .flatten()
            .flatten()
            .map(Column::bytes)
            .chain(letters.iter().map(Letter::bytes))
            .sum();
        Ok(ViewOutput {
            targets,
            pieces,
            letters,
            counts,
            oldest_at,
            charge: account.charge(bytes),
        })
    }

    fn run_view(
        &self,
        view: &View,
        decoded: &Decoded,
    ) -> Result<(Arc<Targets>, Vec<Converted>), Problem> {
        let (batch, targets) = (
            &decoded.batch,
            view.targets(&self.host, &self.program.decoder)?,
        );
        let needs_person = |cause: String| Problem::new(&[], cause);
        let Some(transform) = &view.transform else {
            let mut rejects = Vec::new();
            let columns = targets[0]
                .binding
                .convert(|at| batch.columns[at].as_ref(), &mut rejects)
                .map_err(needs_person)?;
            let rows = Rows {
                len: batch.len,
                columns,
                origins: (!rejects.is_empty()).then(|| (0..batch.len as u32).collect()),
            };
            let converted =
                without_refused(vec![rows], rejects, Vec::new()).map_err(needs_person)?;
            return Ok((targets, vec![converted]));
        };
        let outcome = transform.run(batch, self.patience, &|piece| convert(piece, &targets));
        let mut outcome = outcome.map_err(|broken| needs_person(broken.to_string()))?;
        let rejects = outcome
            .rejects
            .into_iter()
            .map(|reject| (Stage::Plugin, reject))
            .collect();
        outcome.pieces.push(Converted {
            tables: Vec::new(),
            rejects,
            used: Some(0),
        });
        Ok((targets, outcome.pieces))
    }
}

fn row_in_message(message_of_row: &[u32], row: u32) -> u32 {
    row - message_of_row.partition_point(|other| *other < message_of_row[row as usize]) as u32
}

fn convert(mut piece: Piece, targets: &Targets) -> Result<Converted, String> {
    let mut refused = Vec::new();
    for (rows, target) in piece.outputs.iter_mut().zip(targets) {
        let mut rejects = Vec::new();
        rows.columns = target
            .binding
            .convert(|at| rows.columns.get(at), &mut rejects)?;
        for Reject { row, reason } in rejects {
            let reason = format!(
                "the plugin's output does not fit {}: {reason}",
                target.binding.table
            );
            // An aggregate's row has no origin, so the batch must be halved to find the input behind it.
            let Some(origins) = &rows.origins else {
                return Err(reason);
            };
            refused.push(Reject {
                row: origins[row as usize],
                reason,
            });
        }
    }
    // Nor can a refused row be taken out of an aggregate that has counted it.
    if let Some(reject) = refused
        .first()
        .filter(|_| piece.outputs.iter().any(|rows| rows.origins.is_none()))
    {
        return Err(reject.reason.clone());
    }
    without_refused(piece.outputs, refused, piece.rejects)
}

/// Takes out of every output the rows that came from an input row which some table refused.
fn without_refused(
    outputs: Vec<Rows>,
    refused: Vec<Reject>,
    of_plugin: Vec<Reject>,
) -> Result<Converted, String> {
    let origins: BTreeSet<u32> = refused.iter().map(|reject| reject.row).collect();
    let used = outputs
        .iter()
        .map(|rows| rows.origins.as_deref())
        .collect::<Option<Vec<_>>>()
        .map(|all| {
            let mut all = all.concat();
            all.sort();
            all.chunk_by(u32::eq).count() - origins.len()
        });
    let tables = outputs.into_iter().map(|rows| {
        match rows.origins.as_ref().filter(|_| !origins.is_empty()) {
            None => Ok(rows.columns),
            Some(own) => {
                let kept: Vec<u32> = (0..)
                    .zip(own)
                    .filter(|(_, origin)| !origins.contains(origin))
                    .map(|(row, _)| row)
                    .collect();
                rows.take(&kept).map(|rows| rows.columns)
            }
        }
    });
    let staged =
        |stage, rejects: Vec<Reject>| rejects.into_iter().map(move |reject| (stage, reject));
    let rejects = staged(Stage::Plugin, of_plugin)
        .chain(staged(Stage::Convert, refused))
        .collect();
    Ok(Converted {
        tables: tables.collect::<Result<_, String>>()?,
        rejects,
        used,
    })
}
