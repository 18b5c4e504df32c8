//! Hands a message to its format, and gives the formats what they share.

use weirhouse_types::{Builder, Field, Refusal, Value};

use crate::avro::Avro;
use crate::budget::DecodeBudget;
use crate::csv::Csv;
use crate::fill::{self, Kind, Outcome, Source};
use crate::protobuf::Protobuf;
use crate::registry::{Stop, unframe};
use crate::route::{Route, Shape};
use crate::spec::MAX_DEPTH;
use crate::{Format, Layout, SchemaLookup, SpecError, json};

pub(crate) enum Reader {
    Json { framed: bool },
    Raw,
    Csv(Csv),
    Avro(Avro),
    Protobuf(Protobuf),
}

impl Reader {
    pub fn new(layout: &Layout, lookup: Option<SchemaLookup>) -> Result<Self, SpecError> {
        let binary = matches!(layout.format, Format::Avro | Format::Protobuf);
        let text = matches!(layout.format, Format::Csv | Format::Tsv);
        let misplaced = [
            (
                "schema",
                !layout.schema.is_empty() && !binary,
                "avro and protobuf",
            ),
            (
                "message",
                layout.message.is_some() && layout.format != Format::Protobuf,
                "protobuf",
            ),
            (
                "registry",
                layout.framed && !binary && layout.format != Format::Json,
                "avro, protobuf and json",
            ),
            (
                "csv",
                layout.csv != Default::default() && !text,
                "csv and tsv",
            ),
        ];
        if let Some((key, _, formats)) = misplaced.iter().find(|entry| entry.1) {
            return Err(SpecError::new(
                &[key],
                format!("`{key}` is only for {formats}; set `format`, or remove it"),
            ));
        }
        let lookup = lookup.filter(|_| layout.framed);
        let in_schema = |cause| SpecError::new(&["schema"], cause);
        Ok(match layout.format {
            Format::Json => Self::Json {
                framed: layout.framed,
            },
            Format::Raw => Self::Raw,
            Format::Csv | Format::Tsv => Self::Csv(Csv::new(layout.format, &layout.csv)?),
            Format::Avro => Self::Avro(Avro::new(&layout.schema, lookup).map_err(in_schema)?),
            Format::Protobuf => Self::Protobuf(Protobuf::new(layout, lookup).map_err(in_schema)?),
        })
    }

    /// The columns that the schema implies.
    pub fn implied_columns(&self) -> Option<Vec<Field>> {
        match self {
            Self::Avro(avro) => avro.columns(),
            Self::Protobuf(protobuf) => protobuf.columns(),
            _ => None,
        }
    }

    #[inline]
    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Result<(), Stop> {
        match self {
            Self::Protobuf(protobuf) => protobuf.decode(bytes, rows),
            _ if bytes.is_empty() => Ok(()),
            Self::Json { framed } => Ok(json::decode(
                if *framed { unframe(bytes)?.1 } else { bytes },
                rows,
            )?),
            Self::Raw => Ok(rows
                .add(|builders, _| builders[0].push(Value::Text(bytes)))
                .map_err(|refusal| refusal.within(&rows.plan.fields[0].name))?),
            Self::Csv(csv) => Ok(csv.decode(bytes, rows)?),
            Self::Avro(avro) => avro.decode(bytes, rows),
        }
    }
}

/// The ordinary columns of a value or a key, and the way to each.
pub(crate) struct Plan {
    pub fields: Vec<Field>,
    pub shapes: Vec<Shape>,
    pub route: Route,
    /// The Nested columns, whose members may come as arrays of their own.
    pub nested: Vec<usize>,
}

/// Where a format puts the rows of one message.
pub(crate) struct Rows<'a> {
    pub plan: &'a Plan,
    pub builders: &'a mut [Builder],
    /// Rows in the builders.
    pub len: usize,
    /// Rows that this message may still add.
    pub room: usize,
    pub budget: &'a DecodeBudget,
}

impl Rows<'_> {
    /// Adds the row that `fill` starts. Columns that it leaves out are missing.
    #[inline]
    pub fn add(&mut self, fill: impl FnOnce(&mut [Builder], usize) -> Outcome) -> Outcome {
        self.room = self.room.checked_sub(1).ok_or_else(|| {
            Refusal::new(
                "it has too many rows; split it at the producer, or raise `max_message_rows`",
            )
        })?;
        self.budget.allow_row(self.builders, self.len)?;
        fill(self.builders, self.len)?;
        for &column in &self.plan.nested {
            let builder = &mut self.builders[column];
            if builder.len() == self.len {
                builder
                    .end_row_of_members()
                    .map_err(|refusal| refusal.within(&self.plan.fields[column].name))?;
            }
        }
        fill::fill_missing(self.builders, self.len);
        self.len += 1;
        Ok(())
    }

    /// Adds the source's next value as a row. One that is not an object can only be the value of a lone column.
    #[inline]
    pub fn fill(&mut self, source: &mut impl Source) -> Outcome {
        let plan = self.plan;
        self.add(|builders, row| match (source.peek()?, builders) {
            (Kind::Object, builders) => fill::place(source, &plan.route, builders, row),
            (_, [only]) => fill::value(source, &plan.shapes[0], only)
                .map_err(|refusal| refusal.within(&plan.fields[0].name)),
            _ => Err(Refusal::new(
                "it is one value and not a record; declare exactly one column for it",
            )),
        })
    }
}

#[cold]
pub(crate) fn too_deep() -> Refusal {
    Refusal::new(format!(
        "it is nested more than {MAX_DEPTH} deep; flatten it at the producer, or use format = \"raw\""
    ))
}

#[inline]
pub(crate) fn strip_bom(bytes: &[u8]) -> Outcome<&[u8]> {
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => Ok(rest),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Refusal::new("it is UTF-16; send UTF-8")),
        _ => Ok(bytes),
    }
}

/// Takes a base-128 integer, as Avro and Protobuf write them.
#[inline]
pub(crate) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (shift < 63 || byte < 2).then_some(value);
        }
    }
    None
}

#[inline]
pub(crate) fn zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
