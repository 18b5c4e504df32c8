//! One view's part of a slice: its plugin's calls, and the conversion of what they give.

use std::cell::Cell;

use weirhouse_decode::{Decoder, MemoryLimit};
use weirhouse_sandbox::{
    BrokenPluginError, Piece, Progress, Room, RowFailurePolicy, Rows, Run, Transform,
};

use crate::convert::{self, ConvertError, Converted};
use crate::dead_letter::{Reject, Stage};
use crate::error::TransformError;
use crate::selection::DecodedRows;
use crate::view::View;

/// What a finished view made of the rows.
pub(crate) struct ViewRows {
    pub pieces: Vec<Converted>,
    /// In the order of their rows, with one for each row.
    pub rejects: Vec<Reject>,
}

/// What came of one call of [`ViewRun::advance`].
pub(crate) enum ViewStep {
    More,
    Done(ViewRows),
    OutOfRoom,
}

/// One view on its way through a slice's rows.
pub(crate) struct ViewRun {
    limit: MemoryLimit,
    row_failure_policy: RowFailurePolicy,
    /// Kept between two calls of the plugin.
    plugin_run: Option<Run<Converted>>,
    used_bytes: usize,
}

impl ViewRun {
    pub(crate) fn new(limit: MemoryLimit, row_failure_policy: RowFailurePolicy) -> Self {
        Self {
            limit,
            row_failure_policy,
            plugin_run: None,
            used_bytes: 0,
        }
    }

    /// The size of the rows that it has made.
    pub(crate) fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// Calls the plugin once, or does all the work of a view that has none.
    pub(crate) fn advance(
        &mut self,
        view: &View,
        decoder: &Decoder,
        rows: &DecodedRows,
    ) -> Result<ViewStep, TransformError> {
        let Some(plugin) = &view.plugin else {
            return self.copy(view, decoder, rows);
        };
        self.call_plugin(plugin, view, rows)
            .map_err(|broken| TransformError::View {
                view: view.name.clone(),
                message: broken.row().map(|row| rows.message_of(row)),
                cause: Box::new(broken),
            })
    }

    /// Runs a view that has no plugin: converts the decoded columns straight to its table's types.
    fn copy(
        &mut self,
        view: &View,
        decoder: &Decoder,
        rows: &DecodedRows,
    ) -> Result<ViewStep, TransformError> {
        let converted = match view.targets.first() {
            Some(target) => convert::decoded_rows(rows.batch(), target, self.limit.bytes),
            None => convert::plugin_rows(declared_columns(decoder, rows), &[], self.limit.bytes),
        };
        match converted {
            Ok(converted) => {
                self.used_bytes = converted.value_bytes();
                Ok(self.finish(vec![converted], Vec::new(), rows))
            }
            Err(ConvertError::OutOfRoom) => Ok(ViewStep::OutOfRoom),
            Err(error) => Err(TransformError::View {
                view: view.name.clone(),
                message: None,
                cause: Box::new(error),
            }),
        }
    }

    /// Makes one call of the plugin, and converts what it gave, which is a *piece*. One call usually
    /// covers the slice. After a call fails, the sandbox halves the rows in further calls to find those
    /// to blame.
    fn call_plugin(
        &mut self,
        plugin: &Transform,
        view: &View,
        rows: &DecodedRows,
    ) -> Result<ViewStep, BrokenPluginError> {
        let mut run = match self.plugin_run.take() {
            Some(run) => run,
            None if plugin.least_input_bytes(rows.batch()) > self.limit.bytes => {
                return Ok(ViewStep::OutOfRoom);
            }
            None => {
                let room = Room {
                    bytes: self.limit.bytes,
                    is_final: self.limit.is_final,
                };
                Run::new(plugin, rows.batch(), self.row_failure_policy, room)?
            }
        };

        let room = self.limit.bytes.saturating_sub(self.used_bytes);
        let is_out_of_room = Cell::new(false);
        let accept = |piece| {
            let converted = convert::plugin_rows(piece, &view.targets, room);
            is_out_of_room.set(matches!(converted, Err(ConvertError::OutOfRoom)));
            converted
        };
        let pieces_before = run.pieces().len();
        let progress = run.advance(plugin, rows.batch(), accept);

        // The plugin is not to blame for a call that failed for want of room.
        if is_out_of_room.get() {
            return Ok(ViewStep::OutOfRoom);
        }
        for piece in &run.pieces()[pieces_before..] {
            self.used_bytes += piece.value_bytes();
        }
        match progress? {
            Progress::OutOfRoom => Ok(ViewStep::OutOfRoom),
            Progress::More if self.used_bytes > self.limit.bytes => Ok(ViewStep::OutOfRoom),
            Progress::More => {
                self.plugin_run = Some(run);
                Ok(ViewStep::More)
            }
            Progress::Done => {
                let outcome = run.finish();
                Ok(self.finish(outcome.pieces, outcome.rejects, rows))
            }
        }
    }

    /// Gathers the rejects of all pieces, one for each row, and checks that all still fits the limit.
    /// `failed_calls` are the rows on which a call of the plugin failed.
    fn finish(
        &mut self,
        mut pieces: Vec<Converted>,
        failed_calls: Vec<weirhouse_types::Reject>,
        rows: &DecodedRows,
    ) -> ViewStep {
        let mut rejects = Vec::new();
        for piece in &mut pieces {
            let by_plugin = std::mem::take(&mut piece.rejected_by_plugin);
            rejects.extend(locate(by_plugin, Stage::Plugin, rows));
            let by_table = std::mem::take(&mut piece.rejected_by_table);
            rejects.extend(locate(by_table, Stage::Convert, rows));
        }
        rejects.extend(locate(failed_calls, Stage::Plugin, rows));
        // A row that was rejected several times keeps its first reason.
        rejects.sort_by_key(|reject| (reject.message, reject.row));
        rejects.dedup_by_key(|reject| (reject.message, reject.row));

        let sizes = rejects
            .iter()
            .map(|reject| size_of::<Reject>() + reject.reason.len());
        self.used_bytes += sizes.sum::<usize>();
        if self.used_bytes > self.limit.bytes {
            return ViewStep::OutOfRoom;
        }
        ViewStep::Done(ViewRows { pieces, rejects })
    }
}

/// Finds the message of each rejected row.
fn locate(
    rejects: Vec<weirhouse_types::Reject>,
    stage: Stage,
    rows: &DecodedRows,
) -> impl Iterator<Item = Reject> {
    rejects
        .into_iter()
        .map(move |reject| rows.reject(reject.row, stage, reject.reason))
}

/// The output of a view that has neither a plugin nor a table: the stream's columns as they are.
fn declared_columns(decoder: &Decoder, rows: &DecodedRows) -> Piece {
    let batch = rows.batch();
    let columns = decoder
        .declared()
        .filter_map(|index| batch.columns[index].clone());
    let output = Rows {
        len: batch.len,
        columns: columns.collect(),
        origins: None,
    };
    Piece {
        outputs: vec![output],
        rejects: Vec::new(),
    }
}
