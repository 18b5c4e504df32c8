//! Runs messages through a stream's decoder and plugins, as `run` would, and keeps what comes out.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use weirhouse_decode::{Message, Messages, Origin};
use weirhouse_pipeline::{Program, View};
use weirhouse_sandbox::{Patience, Piece, Rows};
use weirhouse_types::{Field, Reject};

const BATCH: usize = 4096;
/// Every message gets this Kafka timestamp, 2026-01-01, so that saved output stays true.
const TIMESTAMP: i64 = 1_767_225_600_000;

#[derive(PartialEq)]
pub struct Table {
    pub view: String,
    pub output: String,
    pub fields: Vec<Field>,
    /// Each row's values as JSON.
    pub rows: Vec<Vec<String>>,
}

#[derive(PartialEq)]
pub struct Rejected {
    /// The message's place in the file.
    pub message: usize,
    /// `None` if it did not decode.
    pub view: Option<String>,
    pub reason: String,
}

pub struct Trial {
    pub tables: Vec<Table>,
    pub rejects: Vec<Rejected>,
    pub rows_in: usize,
    /// In the decoder and the plugins.
    pub time: Duration,
}

impl Trial {
    pub fn run(
        program: &Program,
        views: &[&View],
        input: &[(usize, Vec<u8>)],
        patience: Patience,
    ) -> Result<Self> {
        let outputs = views.iter().flat_map(|view| {
            view.outputs(&program.decoder)
                .into_iter()
                .map(|output| (&view.name, output))
        });
        let tables = outputs.map(|(view, (output, fields))| Table {
            view: view.to_string(),
            output,
            fields,
            rows: Vec::new(),
        });
        let mut trial = Self {
            tables: tables.collect(),
            rejects: Vec::new(),
            rows_in: 0,
            time: Duration::ZERO,
        };
        let origin = Origin {
            stream: &program.config.name,
            topic: &program.config.topics[0],
            partition: 0,
        };
        for (chunk, first) in input.chunks(BATCH).zip((0..).step_by(BATCH)) {
            let mut messages = Messages::default();
            for ((_, value), offset) in chunk.iter().zip(first as i64..) {
                messages.push(Message {
                    offset,
                    timestamp: Some(TIMESTAMP),
                    key: None,
                    value: Some(value),
                });
            }
            let decoded = trial.timed(|| program.decoder.decode(&messages, origin))?;
            let batch = &decoded.batch;
            trial.rows_in += batch.len;
            trial
                .rejects
                .extend(decoded.failures.iter().map(|failure| Rejected {
                    message: first + failure.message,
                    view: None,
                    reason: failure.reason.clone(),
                }));
            for view in views {
                let (pieces, mut rejects) = match &view.transform {
                    Some(transform) => {
                        let outcome = trial
                            .timed(|| transform.run(batch, patience, &Ok))
                            .map_err(|broken| {
                                let (line, message) = &chunk[broken.row.map_or(0, |row| {
                                    decoded.message_of_row[row as usize] as usize
                                })];
                                anyhow!(
                                    "view {:?} would be held: {broken}\n  line {line}: {}",
                                    view.name,
                                    super::shown(message)
                                )
                            })?;
                        (outcome.pieces, outcome.rejects)
                    }
                    None => {
                        let columns = program
                            .decoder
                            .declared()
                            .filter_map(|at| batch.columns[at].clone())
                            .collect();
                        (
                            vec![Piece {
                                outputs: vec![Rows {
                                    len: batch.len,
                                    columns,
                                    origins: None,
                                }],
                                rejects: Vec::new(),
                            }],
                            Vec::new(),
                        )
                    }
                };
                for piece in pieces {
                    rejects.extend(piece.rejects);
                    let tables = trial
                        .tables
                        .iter_mut()
                        .filter(|table| table.view == *view.name);
                    tables
                        .zip(&piece.outputs)
                        .for_each(|(table, rows)| table.add(rows));
                }
                trial
                    .rejects
                    .extend(rejects.into_iter().map(|Reject { row, reason }| Rejected {
                        message: first + decoded.message_of_row[row as usize] as usize,
                        view: Some(view.name.to_string()),
                        reason,
                    }));
            }
        }
        trial.rejects.sort_by_key(|reject| reject.message);
        Ok(trial)
    }

    fn timed<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        self.time += began.elapsed();
        result
    }
}

impl Table {
    fn add(&mut self, rows: &Rows) {
        let value = |column: &weirhouse_types::Column, row| {
            let mut json = Vec::new();
            column.cells().write_json(row, &mut json);
            // An object that was kept as it came may span lines.
            String::from_utf8_lossy(&json).replace(['\n', '\r'], " ")
        };
        self.rows.extend((0..rows.len).map(|row| {
            rows.columns
                .iter()
                .map(|column| value(column, row))
                .collect()
        }));
    }
}
