//! One column of a rollup: what it adds to a row's group key, and what it gives for a group.

use std::cmp::Ordering;
use std::slice;

use weirhouse_sdk::raw::{self, Column, Field, Kind, MergedColumn};
use weirhouse_sdk::{Error, Timestamp};

use crate::role::Role;

/// One column's share of the key that rows are grouped by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KeyPart<'a> {
    Null,
    BucketStart(i64),
    Boolean(bool),
    /// Any other value, as its column stores it.
    Bytes(&'a [u8]),
}

pub(crate) struct RollupColumn {
    role: Role,
    /// How the column is read. The output has the same kind.
    field: Field,
}

impl RollupColumn {
    pub(crate) fn new(role: Role, declared: &Field) -> Result<Self, Error> {
        let name = &declared.name;
        let Some(kind) = role.working_kind(declared.kind) else {
            return Err(Error(format!(
                "the column {name:?} has the wrong type; `keys` take no Array, Map or Tuple, `sum` takes \
                 numbers, and `min` and `max` take dates, times and numbers that fit an Int128 or a Float64; \
                 give it such a type in `columns`, or in the `types` of the step that makes it"
            )));
        };

        // A row with no time belongs in no bucket, and this has the host reject it.
        let is_time = matches!(role, Role::Time { .. });
        let field = Field {
            name: name.clone(),
            kind,
            nullable: declared.nullable && !is_time,
        };
        Ok(Self { role, field })
    }

    pub(crate) fn input_field(&self) -> Field {
        self.field.clone()
    }

    pub(crate) fn output_field(&self) -> Field {
        Field {
            name: format!("{}{}", self.role.prefix(), self.field.name),
            kind: self.field.kind,
            // A sum of nothing but nulls is zero.
            nullable: self.field.nullable && self.role != Role::Sum,
        }
    }

    /// How a table combines the output column, or `None` if it is part of the key.
    pub(crate) fn merged_column(&self) -> Option<MergedColumn> {
        let function = self.role.merge_function()?;
        Some(MergedColumn::new(&self.output_field().name, function))
    }

    /// What a row's value adds to its group key, or `None` if rows are not grouped by this column.
    pub(crate) fn key_part<'a>(&self, input: &'a Column, row: usize) -> Option<KeyPart<'a>> {
        let part = match self.role {
            Role::Time { bucket_seconds } => {
                KeyPart::BucketStart(bucket_start(input, row, bucket_seconds))
            }
            Role::Key if input.is_null(row) => KeyPart::Null,
            Role::Key => match self.field.kind {
                Kind::Boolean => KeyPart::Boolean(input.boolean(row)),
                Kind::Bytes => KeyPart::Bytes(input.bytes(row)),
                _ => KeyPart::Bytes(self.fixed_bytes(input, row)),
            },
            Role::Sum | Role::Min | Role::Max => return None,
        };
        Some(part)
    }

    /// Appends this column's value for one group, which has at least one row.
    ///
    /// As in SQL, aggregates skip nulls. If all are null, so are the minimum and the maximum.
    pub(crate) fn summarize(
        &self,
        input: &Column,
        rows: &[usize],
        output: &mut Column,
    ) -> Result<(), Error> {
        let first_row = rows[0];
        let non_null_rows = rows.iter().copied().filter(|row| !input.is_null(*row));
        let by_value = |left: &usize, right: &usize| self.compare(input, *left, *right);

        match self.role {
            Role::Time { bucket_seconds } => {
                let start = bucket_start(input, first_row, bucket_seconds);
                output.push_fixed(&start.to_le_bytes());
            }
            Role::Key => self.copy_row(input, first_row, output),
            Role::Sum => self.push_sum(input, non_null_rows, output)?,
            Role::Min => {
                let least = non_null_rows.min_by(by_value);
                self.copy_row(input, least.unwrap_or(first_row), output);
            }
            Role::Max => {
                let greatest = non_null_rows.max_by(by_value);
                self.copy_row(input, greatest.unwrap_or(first_row), output);
            }
        }
        Ok(())
    }

    fn push_sum(
        &self,
        input: &Column,
        rows: impl Iterator<Item = usize>,
        output: &mut Column,
    ) -> Result<(), Error> {
        if let Kind::Float(_) = self.field.kind {
            let sum = rows.fold(0.0, |sum, row| sum + float(input, row));
            output.push_fixed(&sum.to_le_bytes());
            return Ok(());
        }

        let mut sum = 0i128;
        for row in rows {
            let term = self.integer(input, row);
            sum = sum.checked_add(term).ok_or("a sum overflows")?;
        }
        // Only terms of up to 32 bits have a narrower sum, and no batch has enough to overflow its 64.
        output.push_fixed(&sum.to_le_bytes()[..self.width()]);
        Ok(())
    }

    fn compare(&self, input: &Column, left: usize, right: usize) -> Ordering {
        match self.field.kind {
            Kind::Float(_) => float(input, left).total_cmp(&float(input, right)),
            _ => self.integer(input, left).cmp(&self.integer(input, right)),
        }
    }

    fn copy_row(&self, input: &Column, row: usize, output: &mut Column) {
        let fields = slice::from_ref(&self.field);
        raw::copy_row(fields, slice::from_ref(input), row, slice::from_mut(output));
    }

    /// Reads a row of any kind that is stored as an integer of up to 128 bits.
    fn integer(&self, input: &Column, row: usize) -> i128 {
        let bytes = self.fixed_bytes(input, row);
        let is_signed = !matches!(self.field.kind, Kind::Uint(_));
        let is_negative = is_signed && bytes[bytes.len() - 1] >= 0x80;

        // Start with the sign in every bit, and shift the bytes in from the most significant down.
        let mut number = if is_negative { -1 } else { 0 };
        for byte in bytes.iter().rev() {
            number = (number << 8) | i128::from(*byte);
        }
        number
    }

    fn fixed_bytes<'a>(&self, input: &'a Column, row: usize) -> &'a [u8] {
        let start = row * self.width();
        &input.values[start..start + self.width()]
    }

    fn width(&self) -> usize {
        self.field.kind.width().unwrap_or(0)
    }
}

fn float(input: &Column, row: usize) -> f64 {
    f64::from_le_bytes(input.fixed(row))
}

/// The start of a row's bucket, in seconds from the epoch.
fn bucket_start(input: &Column, row: usize, bucket_seconds: u32) -> i64 {
    let time = Timestamp::<0>(i64::from_le_bytes(input.fixed(row)));
    time.bucket(bucket_seconds).seconds()
}
