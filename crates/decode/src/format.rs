//! Hands a message to its format, and gives the formats what they share.

use weirhouse_types::{Builder, Field, Refusal};

use crate::avro::Avro;
use crate::budget::DecodeBudget;
use crate::csv::Csv;
use crate::direct::{declined, is_plain_decoding};
use crate::fill::{Row, fill_absent, find_strange_key, twice};
use crate::plan::Plan;
use crate::protobuf::Protobuf;
use crate::registry::{Envelope, Stop};
use crate::source::{Kind, Mark, Outcome, Source};
use crate::spec::MAX_DEPTH;
use crate::tape::Tape;
use crate::{Format, Framing, Layout, SchemaLookup, SpecError, json, nested, raw};

pub(crate) enum Reader {
    Json { framed: bool },
    Raw(Option<Framing>),
    Csv(Csv),
    Avro(Avro),
    Protobuf(Protobuf),
}

/// Refuses a key that the layout's format has no use for.
fn check_keys(layout: &Layout) -> Result<(), SpecError> {
    let only_for = |key: &str, formats: &str| {
        let cause = format!("`{key}` is only for {formats}; set `format`, or remove it");
        Err(SpecError::new(&[key], cause))
    };
    let has_schema = matches!(layout.format, Format::Avro | Format::Protobuf);
    if !layout.schema.is_empty() && !has_schema {
        return only_for("schema", "avro and protobuf");
    }
    if layout.message.is_some() && !has_schema {
        return only_for("message", "avro and protobuf");
    }
    if layout.framed && !has_schema && layout.format != Format::Json {
        return only_for("registry", "avro, protobuf and json");
    }
    if layout.csv != Default::default() && !matches!(layout.format, Format::Csv | Format::Tsv) {
        return only_for("csv", "csv and tsv");
    }
    match (layout.framing, layout.format) {
        (None, _) | (Some(Framing::Lines | Framing::JsonValues), Format::Raw) => Ok(()),
        (Some(Framing::LengthDelimited), Format::Protobuf) if !layout.framed => Ok(()),
        _ => Err(SpecError::new(
            &["framing"],
            "`framing` is \"length-delimited\" for protobuf without a `registry`, and \"lines\" or \"json-values\" for raw",
        )),
    }
}

impl Reader {
    pub fn new(
        layout: &Layout,
        is_lenient: bool,
        lookup: Option<SchemaLookup>,
    ) -> Result<Self, SpecError> {
        check_keys(layout)?;
        let lookup = lookup.filter(|_| layout.framed);
        Ok(match layout.format {
            Format::Json => Self::Json {
                framed: layout.framed,
            },
            Format::Raw => Self::Raw(layout.framing),
            Format::Csv | Format::Tsv => Self::Csv(Csv::new(layout.format, &layout.csv)?),
            Format::Avro => Self::Avro(Avro::new(layout, is_lenient, lookup)?),
            Format::Protobuf => Self::Protobuf(Protobuf::new(layout, lookup)?),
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

    /// Whether a lone column stands for the whole message, and not for one of its fields.
    pub fn gives_whole_message_to(&self, column: &Field, is_implied: bool) -> bool {
        match self {
            Self::Avro(avro) => avro.gives_whole_message_to(column, is_implied),
            _ => false,
        }
    }

    /// Compares the stream's own schema with its columns, and forgets what was made for an earlier plan.
    pub fn prepare(&mut self, plan: &Plan) -> Result<(), SpecError> {
        match self {
            Self::Avro(avro) => avro.prepare(plan),
            Self::Protobuf(protobuf) => protobuf.prepare(plan),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn decode(&self, bytes: &[u8], rows: &mut Rows<'_>) -> Result<(), Stop> {
        match self {
            Self::Protobuf(protobuf) => protobuf.decode(bytes, rows),
            _ if bytes.is_empty() => Ok(()),
            Self::Json { framed: false } => Ok(json::decode(bytes, rows)?),
            Self::Json { framed: true } => {
                Ok(json::decode(rows.envelope.unframe(bytes)?.body, rows)?)
            }
            Self::Raw(framing) => Ok(raw::decode(bytes, *framing, rows)?),
            Self::Csv(csv) => Ok(csv.decode(bytes, rows)?),
            Self::Avro(avro) => avro.decode(bytes, rows),
        }
    }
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
    pub envelope: Envelope<'a>,
}

impl Rows<'_> {
    /// Adds the row that `fill` starts. Columns that it leaves out are missing.
    #[inline(always)]
    pub fn add(&mut self, fill: impl FnOnce(&mut [Builder], usize) -> Outcome) -> Outcome {
        self.room = self.room.checked_sub(1).ok_or_else(|| {
            Refusal::new(
                "it has too many rows; split it at the producer, or raise `max_message_rows`",
            )
        })?;
        self.budget.allow_row(self.builders, self.len)?;
        fill(self.builders, self.len)?;
        let fields = &self.plan.fields;
        for &column in &self.plan.nested {
            let builder = &mut self.builders[column];
            if !builder.has_loose_members() {
                continue;
            }
            // Those members would otherwise end up in the next row.
            if builder.len() > self.len {
                return Err(twice(&fields[column].name));
            }
            builder
                .end_row_of_members()
                .map_err(|refusal| refusal.within(&fields[column].name))?;
        }
        fill_absent(self.builders, self.len, |column| &fields[column].name)?;
        self.len += 1;
        Ok(())
    }

    /// Has a direct plan add a row. It returns false if the plan declines, and all is then as it was before.
    #[inline(always)]
    pub fn add_directly<'a>(
        &mut self,
        tape: &mut Tape<'a>,
        fill: impl FnOnce(&mut Tape<'a>, &mut [Builder], usize) -> Outcome,
    ) -> Outcome<bool> {
        if is_plain_decoding() {
            return Ok(false);
        }
        let room = self.room;
        let allowance = self.budget.allowance();
        let bytes_left = allowance.left();
        let tokens_left = tape.tokens_left();
        let added = self.add(|builders, row| {
            fill(tape, builders, row)?;
            // Whether a message that fills no column is a reject depends on its names.
            if builders.iter().all(|builder| builder.len() == row) {
                return Err(declined());
            }
            #[cfg(test)]
            crate::direct::DIRECT_ROWS.with(|rows| rows.update(|rows| rows + 1));
            Ok(())
        });
        // Another way needs no less memory, and must not give another result when there is little.
        if added.is_ok() || allowance.is_exceeded() {
            return added.map(|()| true);
        }
        for builder in self.builders.iter_mut() {
            builder.truncate(self.len);
        }
        self.room = room;
        allowance.restore(bytes_left);
        tape.restore(tokens_left);
        Ok(false)
    }

    /// Adds a tombstone's row, of which nothing is required.
    pub fn add_blank(&mut self) -> Outcome {
        self.add(|builders, _| {
            builders.iter_mut().for_each(Builder::push_missing);
            Ok(())
        })
    }

    /// Adds the source's next value as a row. One that is not an object can only be the value of a lone column.
    #[inline]
    pub fn fill(&mut self, source: &mut impl Source) -> Outcome {
        let plan = self.plan;
        self.add(|builders, row| match (source.peek()?, builders) {
            (Kind::Object, builders) => {
                let start = source.mark();
                Row::fill(source, &plan.route, builders, row)?;
                let is_untouched =
                    |builder: &Builder| builder.len() == row && !builder.has_loose_members();
                if builders.iter().all(is_untouched) && !plan.is_lenient {
                    return check_empty_row(source, start, plan);
                }
                Ok(())
            }
            (_, [only]) => nested::fill(source, &plan.shapes[0], only)
                .map_err(|refusal| refusal.within(&plan.fields[0].name)),
            _ => Err(Refusal::new(
                "it is one value and not a record; declare exactly one column for it",
            )),
        })
    }
}

/// An object that fills no column is a row of defaults only if it is empty, or has the keys that lead to them.
#[cold]
fn check_empty_row(source: &mut impl Source, start: Mark, plan: &Plan) -> Outcome {
    source.go_to(start);
    match find_strange_key(source, &plan.route, &|column| plan.minds_absence[column])? {
        None => Ok(()),
        Some(key) => Err(Refusal::new(format!(
            "it fills no column, and has the key {key}, which no column takes; give the columns a `path` if the row is \
             inside an envelope, or set lenient = true to store defaults"
        ))),
    }
}

#[cold]
pub(crate) fn too_deep() -> Refusal {
    Refusal::new(format!(
        "it is nested more than {MAX_DEPTH} deep; flatten it at the producer, or use format = \"raw\""
    ))
}

/// Names the field in which a message is damaged. The path stays short, however deep that is.
#[cold]
pub(crate) fn within_unless_deep(refusal: Refusal, field: &str, depth: usize) -> Refusal {
    if depth < 8 {
        refusal.within(field)
    } else {
        refusal
    }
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
#[inline(always)]
pub(crate) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut rest = *bytes;
    let first = *rest.split_off_first()?;
    let mut value = u64::from(first & 0x7f);
    let mut last = first;
    let mut shift = 7;
    while last >= 0x80 {
        last = *rest.split_off_first()?;
        // The tenth byte has room for one bit.
        if shift == 63 && last > 1 {
            return None;
        }
        value |= u64::from(last & 0x7f) << shift;
        shift += 7;
    }
    *bytes = rest;
    Some(value)
}

#[inline]
pub(crate) fn zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
