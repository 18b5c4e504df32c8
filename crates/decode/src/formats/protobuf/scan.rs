//! Gathers what a message has for each of its fields.
//!
//! On the wire, fields come in any order, and any of them may come several times.

use super::error::{EncodingError, invalid};
use super::schema::Message;
use super::wire::{WireValue, take_tag, take_wire_value};
use crate::reject::Outcome;

/// Room for this many saves a usual message's list from growing.
const USUAL_OCCURRENCES: usize = 16;

/// One appearance of a field in a message.
#[derive(Clone, Copy, Default)]
pub(super) struct Occurrence<'a> {
    /// The field's index in its message.
    pub field: usize,
    pub value: WireValue<'a>,
}

/// The member of a oneof that was set last, and so has cleared the others.
struct ChosenMember {
    oneof: i32,
    field: usize,
    /// How many occurrences came before it took over. The oneof's among those no longer count.
    since: usize,
}

/// The occurrences of a message's known fields, ordered by field and then as they were written.
///
/// A message that comes in several `pieces` is read as if they were one.
pub(super) fn scan<'a>(
    message: &Message,
    pieces: &[Occurrence<'a>],
    depth: usize,
) -> Outcome<Vec<Occurrence<'a>>> {
    let mut occurrences = Vec::with_capacity(message.fields().len().min(USUAL_OCCURRENCES));
    let mut chosen_members = Vec::new();
    for piece in pieces {
        let mut bytes = piece.value.bytes;
        while !bytes.is_empty() {
            let tag = take_tag(&mut bytes)?;
            let value = take_wire_value(&mut bytes, tag.wire_type, depth)?;
            let Some(field) = message.field_numbered(tag.number) else {
                continue;
            };

            let definition = &message.fields()[field];
            if !definition.takes(tag.wire_type) {
                let error = EncodingError::WrongWireType { number: tag.number };
                return Err(invalid(error).within(&definition.name));
            }
            if let Some(oneof) = definition.oneof {
                choose(&mut chosen_members, oneof, field, occurrences.len());
            }
            occurrences.push(Occurrence { field, value });
        }
    }

    if !chosen_members.is_empty() {
        drop_cleared_members(&mut occurrences, message, &chosen_members);
    }
    if !occurrences.is_sorted_by_key(|occurrence| occurrence.field) {
        occurrences.sort_by_key(|occurrence| occurrence.field);
    }
    Ok(occurrences)
}

/// Those of one field, out of occurrences that are ordered by field.
pub(super) fn of_field<'s, 'a>(sorted: &'s [Occurrence<'a>], field: usize) -> &'s [Occurrence<'a>] {
    let start = sorted.partition_point(|occurrence| occurrence.field < field);
    let rest = &sorted[start..];
    let count = rest.partition_point(|occurrence| occurrence.field == field);
    &rest[..count]
}

/// Notes that the occurrence at `position` sets this member of a oneof.
fn choose(chosen_members: &mut Vec<ChosenMember>, oneof: i32, field: usize, position: usize) {
    let member = ChosenMember {
        oneof,
        field,
        since: position,
    };
    match chosen_members
        .iter_mut()
        .find(|chosen| chosen.oneof == oneof)
    {
        Some(chosen) if chosen.field == field => {}
        Some(chosen) => *chosen = member,
        None => chosen_members.push(member),
    }
}

fn drop_cleared_members(
    occurrences: &mut Vec<Occurrence<'_>>,
    message: &Message,
    chosen_members: &[ChosenMember],
) {
    let mut position = 0;
    occurrences.retain(|occurrence| {
        let oneof = message.fields()[occurrence.field].oneof;
        let is_cleared = chosen_members
            .iter()
            .any(|chosen| Some(chosen.oneof) == oneof && position < chosen.since);
        position += 1;
        !is_cleared
    });
}
