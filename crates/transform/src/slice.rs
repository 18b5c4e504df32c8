//! Runs one slice a step at a time: the decode, and then each view.

use std::sync::Arc;
use std::time::Duration;

use weirhouse_decode::{MemoryLimit, Origin};
use weirhouse_sandbox::{RowFailurePolicy, cpu_time};

use crate::batch::{Batch, Output, ViewOutput};
use crate::counts::Counts;
use crate::dead_letter::{DeadLetter, Reject, Stage};
use crate::error::TransformError;
use crate::pace::Slice;
use crate::program::Program;
use crate::selection::DecodedRows;
use crate::view_run::{ViewRows, ViewRun, ViewStep};

/// What came of one call of [`SliceRun::advance`].
pub enum Step {
    /// Call [`SliceRun::advance`] again.
    More,
    /// All views have run. The output may end before the slice does, if the rest did not fit.
    Done(Output),
    /// The rows do not fit the slice's limit. Run a smaller slice, or one with a higher limit.
    OutOfRoom,
}

/// The CPU time of a slice's stages.
#[derive(Clone, Debug, Default)]
pub struct CpuTimes {
    /// Shared by all views.
    pub decode: Duration,
    /// In the order of [`Program::views`].
    pub views: Vec<Duration>,
}

/// One slice on its way through a program. It goes in short steps, so that a scheduler can let
/// other work run in between.
pub struct SliceRun {
    program: Arc<Program>,
    batch: Batch,
    slice: Slice,
    /// `None` until the slice is decoded.
    rows: Option<DecodedRows>,
    /// The view that is under way, which is the one after those in `outputs`.
    view_run: Option<ViewRun>,
    outputs: Vec<ViewOutput>,
    /// The memory of the rows and dead letters in `outputs`.
    used_bytes: usize,
    cpu: CpuTimes,
}

impl SliceRun {
    /// Does no work yet.
    pub fn new(program: Arc<Program>, batch: Batch, slice: Slice) -> Self {
        let cpu = CpuTimes {
            decode: Duration::ZERO,
            views: vec![Duration::ZERO; program.views.len()],
        };
        Self {
            program,
            batch,
            slice,
            rows: None,
            view_run: None,
            outputs: Vec::new(),
            used_bytes: 0,
            cpu,
        }
    }

    /// What the steps so far have taken.
    pub fn cpu_times(&self) -> &CpuTimes {
        &self.cpu
    }

    /// Decodes the slice, or makes one call of one plugin. The run is over unless it returns
    /// [`Step::More`].
    pub fn advance(&mut self) -> Result<Step, TransformError> {
        let Some(rows) = self.rows.take() else {
            return self.decode();
        };
        if self.outputs.len() == self.program.views.len() {
            return Ok(Step::Done(self.finish(rows)));
        }
        let step = self.advance_view(&rows);
        self.rows = Some(rows);
        step
    }

    fn decode(&mut self) -> Result<Step, TransformError> {
        let began = cpu_time();
        let origin = Origin {
            stream: &self.program.stream,
            topic: self.batch.partition.topic.as_str(),
            partition: self.batch.partition.index,
        };
        let indexes = self.slice.indexes.clone();
        let decoded = self.program.decoder.decode_within(
            &self.batch.messages,
            indexes,
            origin,
            self.slice.limit,
        )?;

        if decoded.end == self.slice.indexes.start {
            return Ok(Step::OutOfRoom);
        }
        let mut rows = DecodedRows::new(decoded);
        if let Some(wanted) = &self.batch.wanted_rows {
            rows.keep_only(wanted, self.slice.indexes.start)?;
        }
        self.rows = Some(rows);
        self.cpu.decode = cpu_time() - began;
        Ok(Step::More)
    }

    /// Under the final limit each view has all of it, so that a message's fate in a view does not
    /// depend on which views read it together.
    fn limit_for_next_view(&self) -> MemoryLimit {
        let mut limit = self.slice.limit;
        if !limit.is_final {
            limit.bytes = limit.bytes.saturating_sub(self.used_bytes);
        }
        limit
    }

    /// Runs one step of the view that is under way, and keeps its output once it is done.
    ///
    /// Under an ordinary limit all views share the memory, and an overflow ends the run with
    /// `OutOfRoom`. Under the final limit, a view that overflows by itself rejects the message. Views
    /// that overflow only together give `MustRunAlone`, unless the policy is `AlwaysReject`, as for a
    /// sealed block.
    fn advance_view(&mut self, rows: &DecodedRows) -> Result<Step, TransformError> {
        let index = self.outputs.len();
        let view = self.program.views[index].clone();
        let limit = self.limit_for_next_view();
        let mut run = self
            .view_run
            .take()
            .unwrap_or_else(|| ViewRun::new(limit, self.batch.row_failure_policy));

        let began = cpu_time();
        let step = run.advance(&view, &self.program.decoder, rows);
        self.cpu.views[index] += cpu_time() - began;
        let mut output = match step? {
            ViewStep::More => {
                self.view_run = Some(run);
                return Ok(Step::More);
            }
            ViewStep::Done(view_rows) => {
                self.used_bytes += run.used_bytes();
                self.view_output(view_rows, view.tables.len(), rows)
            }
            ViewStep::OutOfRoom if limit.is_final => self.reject_message(view.tables.len(), rows),
            ViewStep::OutOfRoom => return Ok(Step::OutOfRoom),
        };
        output.counts.plugin_seconds = self.cpu.views[index].as_secs_f64();

        if !limit.is_final {
            // Dead letters repeat their messages once they are encoded.
            self.used_bytes += DeadLetter::bytes(&output.dead_letters);
            if self.used_bytes > self.slice.limit.bytes {
                return Ok(Step::OutOfRoom);
            }
        } else if self.used_bytes > limit.bytes
            && self.batch.row_failure_policy == RowFailurePolicy::HoldIfMostFail
        {
            return Err(TransformError::MustRunAlone {
                view: view.name.clone(),
            });
        }
        self.outputs.push(output);
        Ok(Step::More)
    }

    /// The output of a view whose rows for the slice's only message are over the final limit.
    fn reject_message(&self, tables: usize, rows: &DecodedRows) -> ViewOutput {
        let reason = self.slice.limit.rejection();
        let rejects = if self.batch.wanted_rows.is_some() {
            // The message's other rows are stored, and a dead letter for all of it would have
            // them sent again.
            let every_row = 0..rows.batch().len as u32;
            every_row
                .map(|row| rows.reject(row, Stage::Convert, reason.clone()))
                .collect()
        } else {
            let message = self.slice.indexes.start;
            vec![Reject::of_message(message, Stage::Memory, reason)]
        };

        let view_rows = ViewRows {
            pieces: Vec::new(),
            rejects,
        };
        let mut output = self.view_output(view_rows, tables, rows);
        output.counts.rows_filtered = 0;
        output.counts.rows_rejected = rows.batch().len as u64;
        output
    }

    fn view_output(
        &self,
        view_rows: ViewRows,
        table_count: usize,
        rows: &DecodedRows,
    ) -> ViewOutput {
        let counts = self.count(&view_rows, rows);

        let ViewRows {
            pieces,
            mut rejects,
        } = view_rows;
        rejects.extend_from_slice(rows.absent());
        rejects.sort_by_key(|reject| (reject.message, reject.row));

        let mut tables = vec![Vec::new(); table_count];
        for piece in pieces {
            for (table, columns) in tables.iter_mut().zip(piece.tables) {
                table.push(columns);
            }
        }

        let first_message = self.batch.messages.get(self.slice.indexes.start);
        ViewOutput {
            tables,
            dead_letters: DeadLetter::for_rejects(
                &self.batch.messages,
                self.batch.partition,
                rejects,
            ),
            counts,
            oldest_at: first_message.timestamp.map(|millis| millis as f64 / 1e3),
        }
    }

    fn count(&self, view_rows: &ViewRows, rows: &DecodedRows) -> Counts {
        let messages = rows.end() - self.slice.indexes.start;
        let messages_decoded = rows.messages_with_rows();
        let messages_rejected = rows.undecoded().len();

        let rows_in = rows.batch().len;
        let rows_passed = rows_in.saturating_sub(view_rows.rejects.len());
        // An aggregate does not say which rows it used, and is taken to have used all.
        let rows_used: Option<usize> = view_rows.pieces.iter().map(|piece| piece.used_rows).sum();
        let rows_used = rows_used.unwrap_or(rows_passed);

        Counts {
            messages: messages as u64,
            messages_decoded: messages_decoded as u64,
            messages_empty: (messages - messages_decoded - messages_rejected) as u64,
            messages_rejected: messages_rejected as u64,
            rows_in: rows_in as u64,
            rows_used: rows_used as u64,
            rows_filtered: rows_passed.saturating_sub(rows_used) as u64,
            rows_rejected: (view_rows.rejects.len() + rows.absent().len()) as u64,
            ..Counts::default()
        }
    }

    fn finish(&mut self, rows: DecodedRows) -> Output {
        let batch = &self.batch;
        Output {
            end: rows.end(),
            has_values: rows.has_values().to_vec(),
            dead_letters: DeadLetter::for_rejects(
                &batch.messages,
                batch.partition,
                rows.into_undecoded(),
            ),
            views: std::mem::take(&mut self.outputs),
            decode_seconds: self.cpu.decode.as_secs_f64(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use weirhouse_clickhouse::{Binding, Table, TableColumn, TableName};
    use weirhouse_decode::{Decoder, Layout, Spec};
    use weirhouse_model::{Message, Messages, TopicName};
    use weirhouse_sandbox::Sandbox;

    use super::*;
    use crate::{BatchRun, Target, View, ViewConfig, WantedRows};

    const MIB: usize = 1 << 20;

    /// A stream with the column `v String`, and a view into a table of each of these types.
    fn program(table_types: &[&str]) -> Arc<Program> {
        let value = Layout {
            columns: Some("v String".into()),
            ..Layout::default()
        };
        let spec = Spec {
            value,
            ..Spec::default()
        };
        let decoder = Decoder::new(&spec, None).unwrap();
        let sandbox = Sandbox::new(None).unwrap();
        let mut views = Vec::new();
        for (index, ty) in table_types.iter().enumerate() {
            let config = ViewConfig {
                name: format!("v{index}"),
                tables: BTreeMap::from([(String::new(), "t".into())]),
                ..ViewConfig::default()
            };
            let view = View::new(&config, &spec, &decoder, &sandbox).unwrap();
            let table = Table {
                name: TableName::new("d", "t"),
                columns: vec![TableColumn::new("v", ty)],
            };
            let fields = view.columns_for(0, &table, &decoder);
            let binding = Binding::new(&table, fields, decoder.rules()).unwrap();
            views.push(view.with_targets(vec![Target {
                binding,
                spends_tokens: false,
                checked: Arc::default(),
                sql_views: BTreeMap::new(),
            }]));
        }
        Arc::new(Program::narrowed("s", decoder, views).unwrap())
    }

    fn batch(values: &[&str]) -> Batch {
        let mut messages = Messages::default();
        for (offset, value) in (0..).zip(values) {
            messages.push(Message {
                offset,
                value: Some(value.as_bytes()),
                ..Message::default()
            });
        }
        Batch::new(
            TopicName::new("t").partition(0),
            messages,
            RowFailurePolicy::HoldIfMostFail,
        )
    }

    fn run(program: Arc<Program>, batch: Batch) -> Result<Vec<Output>, TransformError> {
        let mut run = BatchRun::new(program, batch, MIB);
        std::iter::from_fn(|| run.next_output().transpose()).collect()
    }

    fn rows(output: &ViewOutput) -> usize {
        output.tables[0]
            .iter()
            .map(|columns| columns[0].len())
            .sum()
    }

    fn rows_in_one_message(count: usize) -> String {
        format!("[{}]", vec!["{}"; count].join(","))
    }

    #[test]
    fn a_row_that_one_table_rejects_is_kept_for_the_other() {
        let values = [r#"[{"v":"1"},{"v":"one"}]"#, "{bad", r#"{"v":"2"}"#];

        let outputs = run(program(&["String", "UInt8"]), batch(&values)).unwrap();

        let [text, number] = &outputs[0].views[..] else {
            panic!("there are two views")
        };
        assert_eq!(rows(text), 3);
        assert_eq!(rows(number), 2);
        let not_a_number = &number.dead_letters[0];
        assert_eq!(not_a_number.offset, 0);
        assert_eq!(not_a_number.reject.row, 1);
        assert_eq!(not_a_number.reject.stage, Stage::Convert);
        let not_json = &outputs[0].dead_letters[0];
        assert_eq!(not_json.offset, 1);
        assert_eq!(not_json.reject.stage, Stage::Decode);
    }

    #[test]
    fn a_batch_that_a_table_widens_comes_in_slices_within_the_limit() {
        let program = program(&["FixedString(65536)"]);

        let outputs = run(program, batch(&["{}"; 200])).unwrap();

        let mut total_rows = 0;
        for output in &outputs {
            let view = &output.views[0];
            assert!(rows(view) <= MIB / 65536);
            assert!(view.dead_letters.is_empty());
            total_rows += rows(view);
        }
        assert_eq!(total_rows, 200);
    }

    #[test]
    fn a_message_that_is_too_large_for_one_view_is_a_dead_letter_of_that_view_alone() {
        let program = program(&["String", "FixedString(65536)"]);
        let message = rows_in_one_message(100);

        let outputs = run(program, batch(&[&message])).unwrap();

        let [narrow, wide] = &outputs[0].views[..] else {
            panic!("there are two views")
        };
        assert_eq!(rows(narrow), 100);
        assert_eq!(rows(wide), 0);
        assert_eq!(wide.dead_letters.len(), 1);
        assert_eq!(wide.dead_letters[0].reject.stage, Stage::Memory);
        assert_eq!(wide.counts.rows_in, 100);
        assert_eq!(wide.counts.rows_rejected, 100);
    }

    #[test]
    fn views_whose_rows_fit_only_one_at_a_time_are_told_to_run_alone() {
        let program = program(&["FixedString(65536)"; 2]);
        let message = rows_in_one_message(10);

        let result = run(program, batch(&[&message]));

        assert!(matches!(result, Err(TransformError::MustRunAlone { view }) if &*view == "v1"));
    }

    #[test]
    fn a_replay_of_single_rows_leaves_their_neighbours_out() {
        let mut batch = batch(&[r#"[{"v":"1"},{"v":"2"},{"v":"x"}]"#, "{bad"]);
        let wanted_rows = [
            WantedRows::Only([1, 2, 5].into()),
            WantedRows::Only([0].into()),
        ];
        batch.wanted_rows = Some(wanted_rows.into());

        let outputs = run(program(&["UInt8"]), batch).unwrap();

        let output = &outputs[0].views[0];
        assert_eq!(rows(output), 1);
        let places: Vec<_> = output
            .dead_letters
            .iter()
            .map(|letter| (letter.offset, letter.reject.row))
            .collect();
        assert_eq!(places, [(0, 2), (0, 5), (1, 0)]);
        assert!(outputs[0].dead_letters.is_empty());
    }
}
