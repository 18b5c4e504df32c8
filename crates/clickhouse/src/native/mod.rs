//! Arrow columns to one block of ClickHouse's Native format.
//!
//! One block, because the server deduplicates a retry only if it is cut as the first attempt was,
//! and because a body that is cut short then stores nothing.

mod dynamic;

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use weirhouse_types::{Cells, Column, Field, Type};

const FRAME: usize = 1 << 20;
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
    out: Vec<u8>,
    frames: Vec<Bytes>,
    compress: bool,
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

/// Calls `each` with every row's Arrow bytes. A Bool is given as one byte.
#[inline]
fn each_value<'a>(cells: Cells<'a>, mut each: impl FnMut(&'a [u8])) {
    let values = cells.values();
    match (cells.ty.width(), cells.offsets()) {
        (Some(width), _) => values.chunks_exact(width).for_each(each),
        (_, []) => (0..cells.len()).for_each(|row| {
            each(if values[row / 8] >> (row % 8) & 1 == 1 {
                &[1]
            } else {
                &[0]
            })
        }),
        (_, offsets) => offsets
            .windows(2)
            .for_each(|span| each(&values[span[0] as usize..span[1] as usize])),
    }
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

#[inline(always)]
fn scalar(ty: &Type, width: Option<usize>, value: &[u8], out: &mut Vec<u8>) {
    match (ty, value.first_chunk::<16>(), width) {
        // A UUID is two little-endian halves.
        (Type::Uuid, Some(bytes), _) => {
            out.extend(u128::from_be_bytes(*bytes).rotate_left(64).to_le_bytes())
        }
        (.., Some(width)) => out.extend_from_slice(&value[..width]),
        _ => string(value, out),
    }
}

/// ClickHouse's own framing: a checksum, the method, both sizes, and an LZ4 block.
fn lz4_frame(plain: &[u8]) -> Vec<u8> {
    const HEADER: usize = 16 + 9;
    let mut frame = vec![0; HEADER + lz4_flex::block::get_maximum_output_size(plain.len())];
    let len = lz4_flex::block::compress_into(plain, &mut frame[HEADER..]).unwrap_or(0);
    frame.truncate(HEADER + len);
    frame[16] = 0x82;
    frame[17..21].copy_from_slice(&(9 + len as u32).to_le_bytes());
    frame[21..25].copy_from_slice(&(plain.len() as u32).to_le_bytes());
    let checksum = cityhash_rs::cityhash_102_128(&frame[16..]).rotate_right(64);
    frame[..16].copy_from_slice(&checksum.to_le_bytes());
    frame.shrink_to_fit();
    frame
}

impl Writer {
    pub fn new(columns: usize, rows: usize, compress: bool) -> Self {
        let mut out = Vec::new();
        varint(columns, &mut out);
        varint(rows, &mut out);
        Self {
            out,
            frames: Vec::new(),
            compress,
        }
    }

    pub fn column(&mut self, field: &Field, type_text: &str, pieces: Vec<Column>) {
        string(field.name.as_bytes(), &mut self.out);
        string(type_text.as_bytes(), &mut self.out);
        self.prefix(&field.ty);
        if matches!(field.ty, Type::String) {
            // Most of a block is text, so each piece makes room for the next to be written into.
            pieces
                .into_iter()
                .for_each(|piece| self.data(&field.ty, &[piece.cells()]));
        } else {
            self.data(&field.ty, &Vec::from_iter(pieces.iter().map(Column::cells)));
        }
    }

    pub fn finish(mut self, statement: Arc<str>, rows: usize) -> Body {
        self.cut();
        Body {
            rows,
            statement,
            frames: self.frames,
            compressed: self.compress,
        }
    }

    fn cut(&mut self) {
        let plain = std::mem::take(&mut self.out);
        if self.compress {
            self.frames.extend(
                plain
                    .chunks(FRAME)
                    .map(|chunk| Bytes::from(lz4_frame(chunk))),
            );
        } else if !plain.is_empty() {
            self.frames.push(plain.into());
        }
    }

    /// Starts a new frame rather than move a large one to make it grow.
    fn make_room(&mut self, bytes: usize) {
        if self.out.capacity() - self.out.len() < bytes && self.out.len() + bytes > FRAME / 4 {
            self.cut();
            self.out.reserve_exact(bytes.max(FRAME / 4));
        }
    }

    fn word(&mut self, value: usize) {
        self.out.extend((value as u64).to_le_bytes());
    }

    /// The versions of a column's serializations come before any of its data.
    fn prefix(&mut self, ty: &Type) {
        match ty {
            // For JSON, version 1 means that values are sent as strings.
            Type::LowCardinality(_) | Type::Json(_) => self.word(1),
            Type::Nullable(inner) | Type::Geo(_, inner) => self.prefix(inner),
            Type::Dynamic(max_types) => dynamic::write_prefix(*max_types, &mut self.out),
            Type::Variant(members) => {
                // Each row has a discriminator of its own.
                self.word(0);
                members.iter().for_each(|member| self.prefix(member));
            }
            _ => ty
                .children()
                .into_iter()
                .for_each(|child| self.prefix(child)),
        }
    }

    fn data(&mut self, ty: &Type, pieces: &[Cells<'_>]) {
        let children = |at: usize| {
            pieces
                .iter()
                .map(|cells| cells.child(at))
                .collect::<Vec<_>>()
        };
        match ty {
            Type::LowCardinality(inner) => self.dictionary(inner, pieces),
            Type::Geo(_, inner) => self.data(inner, pieces),
            Type::Variant(members) => self.variant(members, pieces),
            Type::Dynamic(max_types) => dynamic::write_data(*max_types, pieces, &mut self.out),
            Type::Nullable(inner) => {
                for cells in pieces {
                    self.make_room(cells.len());
                    self.out
                        .extend((0..cells.len()).map(|row| u8::from(cells.is_null(row))));
                }
                self.data(inner, pieces);
            }
            Type::Array(item) | Type::Map(item) => {
                let mut base = 0;
                for cells in pieces {
                    self.make_room(cells.len() * 8);
                    cells.offsets()[1..]
                        .iter()
                        .for_each(|end| self.word(base + *end as usize));
                    base += cells.child(0).len();
                }
                self.data(item, &children(0));
            }
            Type::Tuple(members) => members
                .iter()
                .enumerate()
                .for_each(|(at, member)| self.data(&member.ty, &children(at))),
            _ => {
                let width = native_width(ty);
                for cells in pieces {
                    self.make_room(
                        width.map_or(cells.values().len() + cells.len() * 2, |width| {
                            width * cells.len()
                        }),
                    );
                    if width.is_some() && width == ty.width() && *ty != Type::Uuid {
                        self.out.extend_from_slice(cells.values());
                    } else {
                        each_value(*cells, |value| scalar(ty, width, value, &mut self.out));
                    }
                }
            }
        }
    }

    /// Each row's member, and then each member's own rows. `members` are in the server's order.
    fn variant(&mut self, members: &[Type], pieces: &[Cells<'_>]) {
        for cells in pieces {
            self.make_room(cells.len());
            for row in 0..cells.len() {
                let chosen = cells.chosen_member(row);
                self.out
                    .push(chosen.map_or(NO_MEMBER, |(index, _)| index as u8));
            }
        }
        for (index, member) in members.iter().enumerate() {
            let own_rows = Vec::from_iter(
                pieces
                    .iter()
                    .map(|cells| cells.child(index).without_nulls()),
            );
            self.data(
                &member.without_null(),
                &Vec::from_iter(own_rows.iter().map(Column::cells)),
            );
        }
    }

    /// The distinct values once, and then each row's place among them. It spares the server a hash for each row.
    fn dictionary(&mut self, inner: &Type, pieces: &[Cells<'_>]) {
        const KEYS_FOLLOW: usize = 1 << 9 | 1 << 10;
        let (ty, rows) = (inner.bare(), pieces.iter().map(|cells| cells.len()).sum());
        if rows == 0 {
            return;
        }
        let (width, mut keys) = (native_width(ty), Vec::new());
        // Place 0 stands for NULL.
        let first = u32::from(inner.is_nullable());
        keys.resize(first as usize * width.unwrap_or(1), 0);
        let (mut places, mut indexes) =
            (HashMap::<&[u8], u32>::default(), Vec::with_capacity(rows));
        for cells in pieces {
            let (start, has_nulls) = (indexes.len(), cells.has_nulls());
            each_value(*cells, |value| {
                let next = first + places.len() as u32;
                let is_null = has_nulls && cells.is_null(indexes.len() - start);
                indexes.push(match is_null {
                    true => 0,
                    false => *places.entry(value).or_insert_with(|| {
                        scalar(ty, width, value, &mut keys);
                        next
                    }),
                });
            });
        }
        let count = first as usize + places.len();
        let size = usize::from(count > 0xff) + usize::from(count > 0xffff);
        self.make_room(24 + keys.len() + (rows << size));
        self.word(KEYS_FOLLOW | size);
        self.word(count);
        self.out.extend(keys);
        self.word(rows);
        match size {
            0 => self.out.extend(indexes.iter().map(|index| *index as u8)),
            1 => self.out.extend(
                indexes
                    .iter()
                    .flat_map(|index| (*index as u16).to_le_bytes()),
            ),
            _ => self
                .out
                .extend(indexes.iter().flat_map(|index| index.to_le_bytes())),
        }
    }
}
