//! Count, sum, min and max by keys and a time bucket. Each batch gives partial rows, which the table combines.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;
use weirhouse_sdk::raw::{self, Batch, Column, Field, Kind, Outcome, Output, Plan, Rows, View};
use weirhouse_sdk::{Error, Timestamp};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    keys: Vec<String>,
    /// A date or time column, which is cut to the start of its bucket.
    time: Option<String>,
    /// The default is a minute.
    bucket_seconds: Option<NonZeroU32>,
    sum: Vec<String>,
    min: Vec<String>,
    max: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Time,
    Key,
    Sum,
    Min,
    Max,
}

struct Rollup {
    /// Each input column gives the output column at the same place. `count` comes last.
    columns: Vec<(Role, Field)>,
    bucket: u32,
}

fn fixed(column: &Column, row: usize, kind: Kind) -> &[u8] {
    let width = kind.width().unwrap_or(0);
    &column.values[row * width..][..width]
}

/// A row of any kind of up to 128 bits that is stored as an integer.
fn integer(column: &Column, row: usize, kind: Kind) -> i128 {
    let (bytes, signed) = (fixed(column, row, kind), !matches!(kind, Kind::Uint(_)));
    let sign = -i128::from(signed && bytes[bytes.len() - 1] >= 0x80);
    bytes
        .iter()
        .rev()
        .fold(sign, |number, byte| number << 8 | i128::from(*byte))
}

fn float(column: &Column, row: usize) -> f64 {
    f64::from_le_bytes(column.fixed(row))
}

impl View for Rollup {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let Config {
            keys,
            time,
            bucket_seconds,
            sum,
            min,
            max,
        } = raw::config(config)?;
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        let time = Vec::from_iter(time);
        let roles = [
            (Role::Time, "", time),
            (Role::Key, "", keys),
            (Role::Sum, "sum_", sum),
        ];
        for (role, prefix, names) in roles
            .into_iter()
            .chain([(Role::Min, "min_", min), (Role::Max, "max_", max)])
        {
            for name in names {
                let given = raw::as_bytes(raw::find(source, &name)?).remove(0);
                let kind = match (role, given.kind) {
                    (Role::Time, _) => Kind::Timestamp(0),
                    (Role::Key, kind)
                        if !matches!(kind, Kind::Array | Kind::Map | Kind::Struct(_)) =>
                    {
                        kind
                    }
                    (_, Kind::Float(_)) => Kind::Float(64),
                    (Role::Sum, Kind::Int(..=32) | Kind::Uint(..=32) | Kind::Boolean) => {
                        Kind::Int(64)
                    }
                    (Role::Sum, Kind::Int(_) | Kind::Uint(_)) => Kind::Int(128),
                    (Role::Sum, Kind::Decimal((_, scale))) => Kind::Decimal((38, scale)),
                    (
                        Role::Min | Role::Max,
                        kind @ (Kind::Int(..=128) | Kind::Uint(..=64) | Kind::Date),
                    ) => kind,
                    (
                        Role::Min | Role::Max,
                        kind @ (Kind::Decimal((..=38, _)) | Kind::Timestamp(_)),
                    ) => kind,
                    _ => {
                        return Err(format!(
                            "{name:?} cannot be used so: keys are scalars, and the rest numbers"
                        )
                        .into());
                    }
                };
                // A row with no time is rejected, and a sum of nothing is zero.
                let read = Field {
                    kind,
                    nullable: given.nullable && role != Role::Time,
                    ..given
                };
                computed.push(Field {
                    name: format!("{prefix}{name}"),
                    kind,
                    nullable: read.nullable && role != Role::Sum,
                });
                columns.push((role, read));
            }
        }
        computed.push(Field::new("count", Kind::Uint(64)));
        let reads = columns.iter().map(|column| column.1.clone()).collect();
        let outputs = vec![Output {
            name: "totals".into(),
            computed,
            copied: Vec::new(),
        }];
        Ok((
            Self {
                columns,
                bucket: bucket_seconds.map_or(60, u32::from),
            },
            Plan { reads, outputs },
        ))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let bucket = |column: &Column, row| {
            Timestamp::<0>(i64::from_le_bytes(column.fixed(row)))
                .bucket(self.bucket)
                .0
        };
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for row in 0..input.len as usize {
            let parts =
                self.columns
                    .iter()
                    .zip(&input.columns)
                    .map_while(|((role, field), column)| {
                        Some(match (role, field.kind) {
                            (Role::Time, _) => (bucket(column, row), &[][..]),
                            (Role::Key, _) if column.is_null(row) => (-1, &[][..]),
                            (Role::Key, Kind::Boolean) => (column.boolean(row).into(), &[][..]),
                            (Role::Key, Kind::Bytes) => (0, column.bytes(row)),
                            (Role::Key, kind) => (0, fixed(column, row, kind)),
                            _ => return None,
                        })
                    });
            groups
                .entry(parts.collect::<Vec<_>>())
                .or_default()
                .push(row);
        }
        let mut output = vec![Column::default(); self.columns.len() + 1];
        for rows in groups.values() {
            for (at, ((role, field), column)) in self.columns.iter().zip(&input.columns).enumerate()
            {
                let (mut present, kind) = (
                    rows.iter().copied().filter(|row| !column.is_null(*row)),
                    field.kind,
                );
                let order = |a: &usize, b: &usize| match kind {
                    Kind::Float(_) => float(column, *a).total_cmp(&float(column, *b)),
                    _ => integer(column, *a, kind).cmp(&integer(column, *b, kind)),
                };
                match (role, kind) {
                    (Role::Time, _) => {
                        output[at].push_fixed(&bucket(column, rows[0]).to_le_bytes())
                    }
                    (Role::Sum, Kind::Float(_)) => {
                        output[at].push_fixed(
                            &present
                                .fold(0.0, |sum, row| sum + float(column, row))
                                .to_le_bytes(),
                        );
                    }
                    (Role::Sum, _) => {
                        let sum = present.try_fold(0i128, |sum, row| {
                            sum.checked_add(integer(column, row, kind))
                        });
                        output[at].push_fixed(
                            &sum.ok_or("a sum overflows")?.to_le_bytes()
                                [..kind.width().unwrap_or(0)],
                        );
                    }
                    _ => {
                        let best = match role {
                            Role::Min => present.min_by(order),
                            Role::Max => present.max_by(order),
                            _ => None,
                        };
                        let (fields, row) = (std::slice::from_ref(field), best.unwrap_or(rows[0]));
                        raw::copy_row(fields, &input.columns[at..], row, &mut output[at..]);
                    }
                }
            }
            output[self.columns.len()].push_fixed(&(rows.len() as u64).to_le_bytes());
        }
        Ok(Outcome {
            outputs: vec![Rows::new(groups.len(), output, None)],
            rejects: Vec::new(),
        })
    }
}

weirhouse_sdk::export!(Rollup);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negative_numbers_are_summed_and_compared() {
        let config = r#"{"sum":["n"],"min":["n"],"max":["n"]}"#;
        let (view, _) = Rollup::configure(config, &[Field::new("n", Kind::Int(128))]).unwrap();
        let mut column = Column::default();
        [3i128, -9, 4]
            .iter()
            .for_each(|number| column.push_fixed(&number.to_le_bytes()));
        let outcome = view
            .transform(Batch {
                len: 3,
                columns: vec![column; 3],
            })
            .unwrap();
        let row: Vec<i8> = outcome.outputs[0]
            .computed
            .columns
            .iter()
            .map(|column| column.values[0] as i8)
            .collect();
        assert_eq!(row, [-2, -9, 4, 3]);
    }
}
