//! Arrow columns to one block of ClickHouse's Native format.
//!
//! One block, because the server deduplicates a retry only if it is cut as the first attempt was,
//! and because a body that is cut short then stores nothing.

mod dictionary;
mod dynamic;
mod frames;
mod runs;
pub(crate) mod sort;

use std::sync::Arc;

use bytes::Bytes;
use dictionary::Dictionary;
use frames::Frames;
pub(crate) use runs::Runs;
use weirhouse_types::{Cells, Column, Field, Type, append_first};

/// The most bytes of a String's length, which is below 2 GiB.
const LENGTH_BYTES: usize = 5;
/// In a Variant, the discriminator of a NULL.
const NO_MEMBER: u8 = 255;

/// An INSERT, ready to be sent any number of times.
pub struct Body {
    pub rows: usize,
    pub(crate) statement: Arc<str>,
    pub(crate) frames: Vec<Bytes>,
    pub(crate) compressed: bool,
}

impl Body {
    /// What is sent, in order.
    pub fn frames(&self) -> &[Bytes] {
        &self.frames
    }

    pub fn bytes(&self) -> usize {
        self.frames.iter().map(Bytes::len).sum()
    }
}

pub(crate) struct Writer {
    frames: Frames,
    rows: usize,
    compress: bool,
    /// Without it, the rows are written as they came.
    order: Option<Runs>,
}

fn has_typed_times(ty: &Type, is_in_json: bool) -> bool {
    match ty.bare() {
        Type::Json(paths) => paths.iter().any(|path| has_typed_times(&path.ty, true)),
        Type::DateTime(_) | Type::DateTime64(..) => is_in_json,
        _ => ty
            .children()
            .into_iter()
            .any(|child| has_typed_times(child, is_in_json)),
    }
}

/// The end of an INSERT of columns of these types.
///
/// The server parses a JSON column's typed paths itself, and by default older ones take no time with a zone.
pub(crate) fn format_clause<'a>(mut types: impl Iterator<Item = &'a Type>) -> &'static str {
    if types.any(|ty| has_typed_times(ty, false)) {
        "SETTINGS date_time_input_format = 'best_effort' FORMAT Native"
    } else {
        "FORMAT Native"
    }
}

#[inline]
fn varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn string(bytes: &[u8], out: &mut Vec<u8>) {
    varint(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// The bytes of a fixed-width value in Native, which may be fewer than in Arrow.
fn native_width(ty: &Type) -> Option<usize> {
    match ty {
        Type::Bool => Some(1),
        Type::Date => Some(2),
        Type::DateTime(_) | Type::Decimal(..=9, _) => Some(4),
        Type::Decimal(..=18, _) => Some(8),
        _ => ty.width(),
    }
}

fn word(value: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(value as u64).to_le_bytes());
}

/// Writes one value, given as its Arrow bytes. `width` is [`native_width`].
#[inline(always)]
fn scalar(ty: &Type, width: Option<usize>, value: &[u8], out: &mut Vec<u8>) {
    match (ty, value.first_chunk::<16>(), width) {
        // A UUID is two little-endian halves.
        (Type::Uuid, Some(bytes), _) => {
            out.extend_from_slice(&u128::from_be_bytes(*bytes).rotate_left(64).to_le_bytes())
        }
        (.., Some(width)) => out.extend_from_slice(&value[..width]),
        _ => string(value, out),
    }
}

impl Writer {
    pub fn new(columns: usize, rows: usize, compress: bool, order: Option<Runs>) -> Self {
        let mut frames = Frames::new(compress);
        varint(columns, &mut frames.current);
        varint(rows, &mut frames.current);
        Self {
            frames,
            rows,
            compress,
            order,
        }
    }

    pub fn column(&mut self, field: &Field, type_text: &str, pieces: Vec<Column>) {
        let out = &mut self.frames.current;
        string(field.name.as_bytes(), out);
        string(type_text.as_bytes(), out);
        prefix(&field.ty, out);
        if self.order.is_none() && field.ty == Type::String {
            // Most of a block is text, so each piece makes room for the next to be written into.
            for piece in pieces {
                strings(
                    &[piece.cells()],
                    &Runs::whole([piece.len()]),
                    &mut self.frames,
                );
            }
            return;
        }
        let as_they_came = Runs::whole(pieces.iter().map(Column::len));
        let runs = self.order.as_ref().unwrap_or(&as_they_came);
        data(
            &field.ty,
            &Vec::from_iter(pieces.iter().map(Column::cells)),
            runs,
            &mut self.frames,
        );
    }

    pub fn finish(self, statement: Arc<str>) -> Body {
        Body {
            rows: self.rows,
            statement,
            frames: self.frames.finish(),
            compressed: self.compress,
        }
    }
}

/// The versions of a column's serializations come before any of its data.
fn prefix(ty: &Type, out: &mut Vec<u8>) {
    match ty {
        // For JSON, version 1 means that values are sent as strings.
        Type::LowCardinality(_) | Type::Json(_) => word(1, out),
        Type::Nullable(inner) | Type::Geo(_, inner) => prefix(inner, out),
        Type::Dynamic(max_types) => dynamic::write_prefix(*max_types, out),
        _ => {
            if matches!(ty, Type::Variant(_)) {
                // Each row has a discriminator of its own.
                word(0, out);
            }
            for child in ty.children() {
                prefix(child, out);
            }
        }
    }
}

fn children<'a>(pieces: &[Cells<'a>], index: usize) -> Vec<Cells<'a>> {
    pieces.iter().map(|cells| cells.child(index)).collect()
}

fn data(ty: &Type, pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    match ty {
        Type::LowCardinality(inner) => low_cardinality(inner, pieces, runs, frames),
        Type::Geo(_, inner) => data(inner, pieces, runs, frames),
        Type::Variant(members) => variant(members, pieces, runs, frames),
        Type::Dynamic(max_types) => {
            dynamic::write_data(*max_types, pieces, runs, &mut frames.current)
        }
        Type::Nullable(inner) => {
            null_map(pieces, runs, frames);
            data(inner, pieces, runs, frames);
        }
        Type::Array(item) | Type::Map(item) => {
            array_ends(pieces, runs, frames);
            data(item, &children(pieces, 0), &runs.of_items(pieces), frames);
        }
        Type::Tuple(members) => {
            for (index, member) in members.iter().enumerate() {
                data(&member.ty, &children(pieces, index), runs, frames);
            }
        }
        Type::Bool => booleans(pieces, runs, frames),
        _ => match ty.width() {
            Some(width) => fixed_values(ty, width, pieces, runs, frames),
            None => strings(pieces, runs, frames),
        },
    }
}

#[inline(always)]
fn bit(bits: &[u8], index: usize) -> u8 {
    bits[index / 8] >> (index % 8) & 1
}

fn null_map(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let validities = Vec::from_iter(pieces.iter().map(|cells| cells.validity()));
    for run in runs.as_slice() {
        let out = frames.room_for(run.rows().len());
        match validities[run.piece()] {
            [] => out.resize(out.len() + run.rows().len(), 0),
            validity => out.extend(run.rows().map(|row| 1 - bit(validity, row))),
        }
    }
}

fn booleans(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let values = Vec::from_iter(pieces.iter().map(|cells| cells.values()));
    for run in runs.as_slice() {
        let bits = values[run.piece()];
        frames
            .room_for(run.rows().len())
            .extend(run.rows().map(|row| bit(bits, row)));
    }
}

/// For each row, how many items there are up to its end.
fn array_ends(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let offsets = Vec::from_iter(pieces.iter().map(|cells| cells.offsets()));
    let mut items_before = 0;
    for run in runs.as_slice() {
        let offsets = &offsets[run.piece()][run.rows().start..=run.rows().end];
        let end_of = |offset: &i32| items_before + (offset - offsets[0]) as u64;
        let out = frames.room_for(8 * run.rows().len());
        out.extend(
            offsets[1..]
                .iter()
                .flat_map(|offset| end_of(offset).to_le_bytes()),
        );
        items_before = end_of(&offsets[run.rows().len()]);
    }
}

/// `arrow_width` is the bytes of a value in the pieces.
fn fixed_values(
    ty: &Type,
    arrow_width: usize,
    pieces: &[Cells<'_>],
    runs: &Runs,
    frames: &mut Frames,
) {
    let width = native_width(ty);
    let is_as_in_arrow = width == Some(arrow_width) && *ty != Type::Uuid;
    let values = Vec::from_iter(pieces.iter().map(|cells| cells.values()));
    for run in runs.as_slice() {
        let from_run = &values[run.piece()][run.rows().start * arrow_width..];
        let len = run.rows().len() * arrow_width;
        let out = frames.room_for(len);
        if is_as_in_arrow {
            append_first(len, from_run, out);
            continue;
        }
        for row in 0..run.rows().len() {
            scalar(ty, width, &from_run[row * arrow_width..], out);
        }
    }
}

fn strings(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let buffers = Vec::from_iter(pieces.iter().map(|cells| (cells.offsets(), cells.values())));
    for run in runs.as_slice() {
        let (offsets, values) = buffers[run.piece()];
        for row in run.rows() {
            let start = offsets[row] as usize;
            let len = offsets[row + 1] as usize - start;
            let out = frames.room_for(LENGTH_BYTES + len);
            varint(len, out);
            append_first(len, &values[start..], out);
        }
    }
}

/// Each row's member, and then each member's own rows. `members` are in the server's order.
fn variant(members: &[Type], pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let mut rows_of_members = Vec::from_iter(members.iter().map(|_| Runs::default()));
    for (piece, row) in runs.rows() {
        let mut discriminator = NO_MEMBER;
        if let Some((member, _)) = pieces[piece].chosen_member(row) {
            rows_of_members[member].push(piece, row..row + 1);
            discriminator = member as u8;
        }
        frames.room_for(1).push(discriminator);
    }
    for (index, (member, own_rows)) in members.iter().zip(&rows_of_members).enumerate() {
        data(
            &member.without_null(),
            &children(pieces, index),
            own_rows,
            frames,
        );
    }
}

/// The distinct values once, and then each row's place among them. It spares the server a hash for each row.
fn low_cardinality(inner: &Type, pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    const KEYS_FOLLOW: usize = 1 << 9 | 1 << 10;
    if runs.row_count() == 0 {
        return;
    }
    let ty = inner.bare();
    let width = native_width(ty);
    let mut dictionary = Dictionary::new(pieces);
    let mut keys = Vec::new();
    let mut key_count = dictionary.values.len();
    if inner.is_nullable() {
        // Place 0 stands for NULL.
        keys.resize(width.unwrap_or(1), 0);
        key_count += 1;
        for (indexes, cells) in dictionary.indexes.iter_mut().zip(pieces) {
            for (row, index) in indexes.iter_mut().enumerate() {
                *index = if cells.is_null(row) { 0 } else { *index + 1 };
            }
        }
    }
    for value in &dictionary.values {
        scalar(ty, width, value, &mut keys);
    }
    // An index has 2 to this power bytes.
    let size = usize::from(key_count > 0xff) + usize::from(key_count > 0xffff);
    let out = frames.room_for(24 + keys.len());
    word(KEYS_FOLLOW | size, out);
    word(key_count, out);
    out.extend(keys);
    word(runs.row_count(), out);
    for run in runs.as_slice() {
        let indexes = dictionary.indexes[run.piece()][run.rows()].iter();
        let out = frames.room_for(indexes.len() << size);
        match size {
            0 => out.extend(indexes.map(|index| *index as u8)),
            1 => out.extend(indexes.flat_map(|index| (*index as u16).to_le_bytes())),
            _ => out.extend(indexes.flat_map(|index| index.to_le_bytes())),
        }
    }
}
