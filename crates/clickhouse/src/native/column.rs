//! Writes the prefix and the data of one column, by its type.
//!
//! Each function takes the column's pieces, and writes the rows that the runs name, in that order.

use weirhouse_types::{Cells, Type, append_first};

use super::dynamic;
use super::frames::Frames;
use super::low_cardinality::{self, LowCardinalityColumn};
use super::runs::Runs;
use super::value::{
    BASIC_DISCRIMINATORS, NULL_DISCRIMINATOR, bit_at, native_width, write_scalar, write_u64,
    write_varint,
};

/// The most bytes of a String's length, which is below 2 GiB.
const MAX_LENGTH_BYTES: usize = 5;
/// The version of a JSON column in which each value is sent as a String.
const JSON_AS_STRINGS: u64 = 1;

/// The versions of the encodings in a type, at any depth. They all come before any of its data.
pub(super) fn write_prefix(ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::LowCardinality(_) => write_u64(low_cardinality::VERSION, out),
        Type::Json(_) => write_u64(JSON_AS_STRINGS, out),
        Type::Dynamic(max_types) => dynamic::write_prefix(*max_types, out),
        Type::Nullable(inner) | Type::Geo(_, inner) => write_prefix(inner, out),
        Type::Variant(_) => {
            write_u64(BASIC_DISCRIMINATORS, out);
            write_prefixes_of_children(ty, out);
        }
        _ => write_prefixes_of_children(ty, out),
    }
}

fn write_prefixes_of_children(ty: &Type, out: &mut Vec<u8>) {
    for child in ty.children() {
        write_prefix(child, out);
    }
}

pub(super) fn write_data(ty: &Type, pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    match ty {
        // With no rows, as under empty arrays, there is not even a dictionary.
        Type::LowCardinality(_) if runs.row_count() == 0 => {}
        Type::LowCardinality(inner) => LowCardinalityColumn::new(inner, pieces).write(runs, frames),
        Type::Geo(_, inner) => write_data(inner, pieces, runs, frames),
        Type::Variant(members) => write_variant(members, pieces, runs, frames),
        Type::Dynamic(max_types) => dynamic::write_data(*max_types, pieces, runs, frames.current()),
        Type::Nullable(inner) => {
            write_null_map(pieces, runs, frames);
            write_data(inner, pieces, runs, frames);
        }
        Type::Array(item) | Type::Map(item) => {
            write_array_ends(pieces, runs, frames);
            let items = child_pieces(pieces, 0);
            write_data(item, &items, &runs.of_items(pieces), frames);
        }
        Type::Tuple(members) => {
            for (index, member) in members.iter().enumerate() {
                write_data(&member.ty, &child_pieces(pieces, index), runs, frames);
            }
        }
        Type::Bool => write_booleans(pieces, runs, frames),
        _ => match ty.width() {
            Some(arrow_width) => write_fixed_width(ty, arrow_width, pieces, runs, frames),
            None => write_strings(pieces, runs, frames),
        },
    }
}

fn child_pieces<'a>(pieces: &[Cells<'a>], index: usize) -> Vec<Cells<'a>> {
    pieces.iter().map(|cells| cells.child(index)).collect()
}

/// A byte for each row, which is 1 for a NULL.
fn write_null_map(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let validities: Vec<&[u8]> = pieces.iter().map(|cells| cells.validity()).collect();
    for run in runs.as_slice() {
        let validity = validities[run.piece()];
        let rows = run.rows();
        let out = frames.room_for(rows.len());
        // A piece with no NULLs has no bitmap.
        if validity.is_empty() {
            out.resize(out.len() + rows.len(), 0);
        } else {
            out.extend(rows.map(|row| 1 - bit_at(validity, row)));
        }
    }
}

fn write_booleans(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let bitmaps: Vec<&[u8]> = pieces.iter().map(|cells| cells.values()).collect();
    for run in runs.as_slice() {
        let bits = bitmaps[run.piece()];
        let rows = run.rows();
        let out = frames.room_for(rows.len());
        out.extend(rows.map(|row| bit_at(bits, row)));
    }
}

/// For each row, as a UInt64, how many items there are in it and in all rows before it.
fn write_array_ends(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let offsets_of_pieces: Vec<&[i32]> = pieces.iter().map(|cells| cells.offsets()).collect();
    let mut items_before_run = 0;
    for run in runs.as_slice() {
        let rows = run.rows();
        let offsets = &offsets_of_pieces[run.piece()][rows.start..=rows.end];
        let first_offset = offsets[0];
        let end_in_block = |offset: i32| items_before_run + (offset - first_offset) as u64;

        let out = frames.room_for(size_of::<u64>() * rows.len());
        let ends = offsets[1..].iter().map(|&offset| end_in_block(offset));
        out.extend(ends.flat_map(u64::to_le_bytes));
        items_before_run = end_in_block(offsets[rows.len()]);
    }
}

/// `arrow_width` is the bytes of a value in the pieces.
fn write_fixed_width(
    ty: &Type,
    arrow_width: usize,
    pieces: &[Cells<'_>],
    runs: &Runs,
    frames: &mut Frames,
) {
    let width = native_width(ty);
    let is_as_in_arrow = width == Some(arrow_width) && *ty != Type::Uuid;
    let values_of_pieces: Vec<&[u8]> = pieces.iter().map(|cells| cells.values()).collect();
    for run in runs.as_slice() {
        let rows = run.rows();
        let values = &values_of_pieces[run.piece()][rows.start * arrow_width..];
        let arrow_bytes = rows.len() * arrow_width;
        let out = frames.room_for(arrow_bytes);
        if is_as_in_arrow {
            append_first(arrow_bytes, values, out);
        } else {
            for index in 0..rows.len() {
                write_scalar(ty, width, &values[index * arrow_width..], out);
            }
        }
    }
}

pub(super) fn write_strings(pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let buffers: Vec<(&[i32], &[u8])> = pieces
        .iter()
        .map(|cells| (cells.offsets(), cells.values()))
        .collect();
    for run in runs.as_slice() {
        let (offsets, values) = buffers[run.piece()];
        for row in run.rows() {
            let start = offsets[row] as usize;
            let len = offsets[row + 1] as usize - start;
            let out = frames.room_for(MAX_LENGTH_BYTES + len);
            write_varint(len, out);
            append_first(len, &values[start..], out);
        }
    }
}

/// Each row's discriminator, and then for each member the rows that have it.
///
/// `members` are in the server's order, so a member's index is its discriminator.
fn write_variant(members: &[Type], pieces: &[Cells<'_>], runs: &Runs, frames: &mut Frames) {
    let mut rows_of_members = vec![Runs::default(); members.len()];
    for (piece, row) in runs.rows() {
        let discriminator = match pieces[piece].chosen_member(row) {
            Some((member, _)) => {
                rows_of_members[member].push(piece, row..row + 1);
                member as u8
            }
            None => NULL_DISCRIMINATOR,
        };
        frames.room_for(1).push(discriminator);
    }

    for (index, member) in members.iter().enumerate() {
        let values = child_pieces(pieces, index);
        write_data(
            &member.without_null(),
            &values,
            &rows_of_members[index],
            frames,
        );
    }
}
