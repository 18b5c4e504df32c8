//! Converts a view's rows to its tables' types, and takes out those that a table cannot store.

use std::collections::BTreeSet;

use weirhouse_sandbox::{Piece, Rows};
use weirhouse_types::{Column, Reject};

use crate::Target;

/// Rows that the tables will take, and the input rows that were rejected.
pub(crate) struct Converted {
    /// The columns for each table.
    pub tables: Vec<Vec<Column>>,
    pub rejected_by_plugin: Vec<Reject>,
    pub rejected_by_table: Vec<Reject>,
    /// How many input rows gave a row. `None` where an output does not say which those are.
    pub used_rows: Option<usize>,
}

/// Why some rows cannot be converted together.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConvertError {
    #[error("its rows do not fit in memory")]
    OutOfRoom,
    #[error("{0}")]
    Refused(String),
}

impl Converted {
    /// The size of the values, without the spare capacity of their buffers.
    pub fn value_bytes(&self) -> usize {
        let columns = self.tables.iter().flatten();
        columns
            .map(|column| column.cells().bytes_of(0..column.len()))
            .sum()
    }
}

/// Converts one table's columns, unless that would allocate more than `room`, which it then lowers.
fn convert<'a>(
    target: &Target,
    source: impl Fn(usize) -> Option<&'a Column>,
    room: &mut usize,
    rejects: &mut Vec<Reject>,
) -> Result<Vec<Column>, ConvertError> {
    *room = room
        .checked_sub(target.binding.least_bytes(&source))
        .ok_or(ConvertError::OutOfRoom)?;
    target
        .binding
        .convert(source, rejects)
        .map_err(ConvertError::Refused)
}

/// For a view without a plugin, whose one table takes the decoded columns.
pub(crate) fn decoded_rows(
    batch: &weirhouse_types::Batch,
    target: &Target,
    mut room: usize,
) -> Result<Converted, ConvertError> {
    let mut rejects = Vec::new();
    let columns = convert(
        target,
        |index| batch.columns[index].as_ref(),
        &mut room,
        &mut rejects,
    )?;
    let mut rows = Rows {
        len: batch.len,
        columns,
        origins: None,
    };
    if !rejects.is_empty() {
        rows.origins = Some((0..batch.len as u32).collect());
    }
    without_rejected(
        Piece {
            outputs: vec![rows],
            rejects: Vec::new(),
        },
        rejects,
    )
}

/// For what one call of a plugin gave. With no targets, the columns keep their types.
pub(crate) fn plugin_rows(
    mut piece: Piece,
    targets: &[Target],
    mut room: usize,
) -> Result<Converted, ConvertError> {
    let has_aggregate = piece.outputs.iter().any(|rows| rows.origins.is_none());
    let mut rejected_inputs = Vec::new();
    for (rows, target) in piece.outputs.iter_mut().zip(targets) {
        let mut rejects = Vec::new();
        rows.columns = convert(
            target,
            |index| rows.columns.get(index),
            &mut room,
            &mut rejects,
        )?;
        for reject in rejects {
            let reason = format!(
                "the plugin's output does not fit {}: {}",
                target.binding.table, reject.reason
            );
            match &rows.origins {
                Some(origins) if !has_aggregate => {
                    rejected_inputs.push(Reject {
                        row: origins[reject.row as usize],
                        reason,
                    });
                }
                // An aggregate does not say which input is behind its row, and cannot take back an input
                // that it has counted. Failing the call has the input found by halving.
                _ => return Err(ConvertError::Refused(reason)),
            }
        }
    }
    without_rejected(piece, rejected_inputs)
}

/// Takes out of every output the rows that came from an input row which some table rejected.
fn without_rejected(
    piece: Piece,
    rejected_by_table: Vec<Reject>,
) -> Result<Converted, ConvertError> {
    let rejected: BTreeSet<u32> = rejected_by_table.iter().map(|reject| reject.row).collect();
    let used_rows = count_origins(&piece.outputs).map(|count| count - rejected.len());
    let mut tables = Vec::new();
    for mut rows in piece.outputs {
        if let Some(origins) = &rows.origins
            && !rejected.is_empty()
        {
            let is_kept = |row: &u32| !rejected.contains(&origins[*row as usize]);
            let kept: Vec<u32> = (0..rows.len as u32).filter(is_kept).collect();
            rows = rows.take(&kept).map_err(ConvertError::Refused)?;
        }
        tables.push(rows.columns);
    }
    Ok(Converted {
        tables,
        rejected_by_plugin: piece.rejects,
        rejected_by_table,
        used_rows,
    })
}

/// How many different input rows are behind the outputs' rows.
fn count_origins(outputs: &[Rows]) -> Option<usize> {
    let mut origins = Vec::new();
    for rows in outputs {
        origins.extend(
            rows.origins
                .as_deref()?
                .chunk_by(u32::eq)
                .map(|same| same[0]),
        );
    }
    origins.sort();
    origins.dedup();
    Some(origins.len())
}
