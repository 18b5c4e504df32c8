//! The unit of work: decode some messages once, and run each view over them.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_decode::{Decoded, Messages, Origin};
use weirhouse_ledger::{Failure, ViewName};
use weirhouse_sandbox::{Patience, Piece, Rows};
use weirhouse_types::{Column, Reject};

use crate::dead_letters::{Letter, Stage};
use crate::memory::{Account, Charge};
use crate::pool::guarded;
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
}

pub(crate) struct ViewOutput {
    /// What the rows were converted for.
    pub targets: Arc<Targets>,
    /// For each call of the plugin, each table's columns.
    pub pieces: Vec<Vec<Vec<Column>>>,
    pub letters: Vec<Letter>,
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
}

impl Output {
    pub fn bytes(&self) -> usize {
        self.views.iter().map(|view| view.charge.bytes).sum()
    }
}

impl Work {
    pub fn run(&self, partition: i32, messages: &Messages, account: &Account) -> Result<Output, Failed> {
        let origin = Origin { stream: &self.program.config.name, topic: &self.topic, partition };
        let decoded = guarded(|| self.program.decoder.decode(messages, origin).map_err(Problem::outage));
        let mut decoded = decoded.flatten().map_err(|problem| Failed { view: None, failure: problem.into() })?;
        let failures = decoded.failures.drain(..).map(|failure| (failure.message, 0, Stage::Decode, failure.reason));
        let letters = Letter::all(messages, partition, failures);
        let mut shared_bytes: usize = letters.iter().map(Letter::bytes).sum();
        let views = self.views.iter().map(|view| {
            let (targets, converted) = guarded(|| self.run_view(view, &decoded))
                .flatten()
                .map_err(|problem| Failed { view: Some(view.name.clone()), failure: problem.into() })?;
            let (mut pieces, mut rejects) = (Vec::new(), Vec::new());
            for each in converted {
                pieces.extend((!each.tables.is_empty()).then_some(each.tables));
                rejects.extend(each.rejects);
            }
            rejects.sort_by_key(|(_, reject)| reject.row);
            rejects.dedup_by_key(|(_, reject)| reject.row);
            let faults = rejects.into_iter().map(|(stage, Reject { row, reason })| {
                let message = decoded.message_of_row[row as usize];
                let first = decoded.message_of_row.partition_point(|other| *other < message);
                (message as usize, row - first as u32, stage, reason)
            });
            let letters = Letter::all(messages, partition, faults);
            let columns: usize = pieces.iter().flatten().flatten().map(Column::bytes).sum();
            let bytes = columns + letters.iter().map(Letter::bytes).sum::<usize>() + std::mem::take(&mut shared_bytes);
            Ok(ViewOutput { targets, pieces, letters, charge: account.charge(bytes) })
        });
        Ok(Output { views: views.collect::<Result<_, _>>()?, letters })
    }

    fn run_view(&self, view: &View, decoded: &Decoded) -> Result<(Arc<Targets>, Vec<Converted>), Problem> {
        let (batch, targets) = (&decoded.batch, view.targets(&self.host, &self.program.decoder)?);
        let needs_person = |cause: String| Problem::new(&[], cause);
        let Some(transform) = &view.transform else {
            let mut rejects = Vec::new();
            let columns =
                targets[0].binding.convert(|at| batch.columns[at].as_ref(), &mut rejects).map_err(needs_person)?;
            let rows = Rows {
                len: batch.len,
                columns,
                origins: (!rejects.is_empty()).then(|| (0..batch.len as u32).collect()),
            };
            let converted = without_refused(vec![rows], rejects, Vec::new()).map_err(needs_person)?;
            return Ok((targets, vec![converted]));
        };
        let outcome = transform.run(batch, self.patience, &|piece| convert(piece, &targets));
        let mut outcome = outcome.map_err(|broken| needs_person(broken.to_string()))?;
        let rejects = outcome.rejects.into_iter().map(|reject| (Stage::Plugin, reject)).collect();
        outcome.pieces.push(Converted { tables: Vec::new(), rejects });
        Ok((targets, outcome.pieces))
    }
}

fn convert(mut piece: Piece, targets: &Targets) -> Result<Converted, String> {
    let mut refused = Vec::new();
    for (rows, target) in piece.outputs.iter_mut().zip(targets) {
        let mut rejects = Vec::new();
        rows.columns = target.binding.convert(|at| rows.columns.get(at), &mut rejects)?;
        for Reject { row, reason } in rejects {
            // An aggregate's row has no origin, so the batch must be halved to find the input behind it.
            let Some(origins) = &rows.origins else { return Err(reason) };
            refused.push(Reject { row: origins[row as usize], reason });
        }
    }
    // Nor can a refused row be taken out of an aggregate that has counted it.
    if let Some(reject) = refused.first().filter(|_| piece.outputs.iter().any(|rows| rows.origins.is_none())) {
        return Err(reject.reason.clone());
    }
    without_refused(piece.outputs, refused, piece.rejects)
}

/// Takes out of every output the rows that came from an input row which some table refused.
fn without_refused(outputs: Vec<Rows>, refused: Vec<Reject>, of_plugin: Vec<Reject>) -> Result<Converted, String> {
    let origins: BTreeSet<u32> = refused.iter().map(|reject| reject.row).collect();
    let tables = outputs.into_iter().map(|rows| match rows.origins.as_ref().filter(|_| !origins.is_empty()) {
        None => Ok(rows.columns),
        Some(own) => {
            let kept: Vec<u32> =
                (0..).zip(own).filter(|(_, origin)| !origins.contains(origin)).map(|(row, _)| row).collect();
            rows.take(&kept).map(|rows| rows.columns)
        }
    });
    let staged = |stage, rejects: Vec<Reject>| rejects.into_iter().map(move |reject| (stage, reject));
    let rejects = staged(Stage::Plugin, of_plugin).chain(staged(Stage::Convert, refused)).collect();
    Ok(Converted { tables: tables.collect::<Result<_, String>>()?, rejects })
}
