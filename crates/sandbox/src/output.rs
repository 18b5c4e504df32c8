//! Checks what a guest returned, before Arrow or any table sees it, and gathers the copied columns.

use weirhouse_types::{Batch, Column, Reject};

use crate::guest::cut;
use crate::plan::Output;
use crate::wit::view;
use crate::{CallError, Plan};

/// One output's rows from one call, in the order of their origins.
#[derive(Clone, Debug)]
pub struct Rows {
    pub len: usize,
    /// As in [`Output::fields`].
    pub columns: Vec<Column>,
    /// The batch's row behind each. An aggregate has none.
    pub origins: Option<Vec<u32>>,
}

/// What one call gave. A batch has several only if it had to be halved.
#[derive(Clone, Debug)]
pub struct Piece {
    pub outputs: Vec<Rows>,
    /// No output has a row from these.
    pub rejects: Vec<Reject>,
}

impl Rows {
    /// Keeps these rows, in this order.
    pub fn take(&self, rows: &[u32]) -> Result<Self, String> {
        let columns = self
            .columns
            .iter()
            .map(|column| column.take(rows))
            .collect::<Result<_, _>>()?;
        let origins = self
            .origins
            .as_ref()
            .map(|origins| rows.iter().map(|row| origins[*row as usize]).collect());
        Ok(Self {
            len: rows.len(),
            columns,
            origins,
        })
    }
}

impl Piece {
    /// `rows` are the batch's rows that the guest was given, and `room` is the limit on bytes.
    #[doc(hidden)]
    pub fn check(
        outcome: view::Outcome,
        plan: &Plan,
        batch: &Batch,
        rows: &[u32],
        mut room: usize,
    ) -> Result<Self, CallError> {
        if outcome.outputs.len() != plan.outputs.len() {
            return Err(format!(
                "it returned {} outputs, and its plan has {}",
                outcome.outputs.len(),
                plan.outputs.len()
            )
            .into());
        }
        let (mut rejected, mut rejects) = (vec![false; rows.len()], Vec::new());
        for view::Reject { row, reason } in outcome.rejects {
            let seen = rejected
                .get_mut(row as usize)
                .ok_or_else(|| format!("it rejected row {row} of {}", rows.len()))?;
            if !std::mem::replace(seen, true) {
                rejects.push(Reject {
                    row: rows[row as usize],
                    reason: cut(reason),
                });
            }
        }
        let outputs = outcome
            .outputs
            .into_iter()
            .zip(&plan.outputs)
            .map(|(given, output)| {
                gather(given, output, batch, rows, &rejected, &mut room).map_err(
                    |error| match error {
                        CallError::Failed(cause) => {
                            format!("output {:?}: {cause}", output.name).into()
                        }
                        other => other,
                    },
                )
            });
        Ok(Self {
            outputs: outputs.collect::<Result<_, _>>()?,
            rejects,
        })
    }
}

fn gather(
    given: view::Rows,
    output: &Output,
    batch: &Batch,
    rows: &[u32],
    rejected: &[bool],
    room: &mut usize,
) -> Result<Rows, CallError> {
    let mut spend = |bytes: usize| {
        *room = room.checked_sub(bytes).ok_or(CallError::OutputTooLarge)?;
        Ok::<_, CallError>(())
    };
    let view::Rows {
        computed: view::Batch { len, columns },
        origins,
    } = given;
    let len = len as usize;
    columns.iter().try_for_each(|column| {
        spend(column.validity.len() + column.offsets.len() + column.values.len())
    })?;
    let mut given = columns.into_iter();
    let columns = output.computed.iter().map(|wire| {
        let column = wire
            .column(&mut given)
            .and_then(|column| match column.len() == len {
                true => Ok(column),
                false => Err(format!(
                    "it has {} rows, and its batch has {len}",
                    column.len()
                )),
            });
        column.map_err(|cause| format!("column {:?} is invalid: {cause}", wire.field.name))
    });
    let mut computed = Rows {
        len,
        columns: columns.collect::<Result<_, _>>()?,
        origins: None,
    };
    if given.next().is_some() {
        return Err(CallError::Failed(
            "it has more columns than its schema".into(),
        ));
    }
    let origins = match origins {
        None if output.copied.is_empty() => return Ok(computed),
        None => {
            return Err(CallError::Failed(
                "it copies columns, so each row needs an origin".into(),
            ));
        }
        Some(origins) if origins.len() != len => {
            return Err(format!("it has {len} rows and {} origins", origins.len()).into());
        }
        Some(origins) => origins,
    };
    if let Some(origin) = origins
        .iter()
        .find(|origin| **origin as usize >= rows.len())
    {
        return Err(format!("an origin is row {origin} of {}", rows.len()).into());
    }
    computed.origins = Some(
        origins
            .iter()
            .map(|origin| rows[*origin as usize])
            .collect(),
    );
    if !origins.is_sorted() || rejected.contains(&true) {
        let mut kept: Vec<u32> = (0..len as u32)
            .filter(|row| !rejected[origins[*row as usize] as usize])
            .collect();
        kept.sort_by_key(|row| origins[*row as usize]);
        computed = computed.take(&kept)?;
    }
    let origins = computed.origins.as_deref().unwrap_or_default();
    let sources = output.copied.iter().map(|at| {
        batch.columns[*at]
            .as_ref()
            .ok_or_else(|| "a copied column was not decoded".to_owned())
    });
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    // Four bytes of `origins` can repeat a very large row, so count before copying.
    for cells in sources.iter().map(|column| column.cells()) {
        match cells.ty.width() {
            Some(width) => spend(width.saturating_mul(origins.len()))?,
            None => origins
                .iter()
                .try_for_each(|row| spend(cells.bytes_of(*row as usize..*row as usize + 1)))?,
        }
    }
    let copied = sources
        .iter()
        .map(|column| column.take(origins))
        .collect::<Result<Vec<_>, _>>()?;
    computed.columns.splice(..0, copied);
    Ok(computed)
}
