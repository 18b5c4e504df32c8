//! Pairs the fields of a reader's record with those of a writer's.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::schema::RecordField;

/// For each of the reader's fields, its position among the writer's.
///
/// Names are matched before aliases, so an alias never takes a field from one of that name.
pub(super) fn match_fields(writers: &[RecordField], readers: &[RecordField]) -> Vec<Option<usize>> {
    let names = writers.iter().map(|field| field.name.as_str());
    let mut unmatched: HashMap<&str, usize> = names.zip(0..).collect();

    let mut positions = Vec::new();
    for field in readers {
        positions.push(unmatched.remove(field.name.as_str()));
    }
    for (field, position) in readers.iter().zip(&mut positions) {
        for alias in &field.aliases {
            if position.is_none() {
                *position = unmatched.remove(alias.as_str());
            }
        }
    }
    positions
}

/// Whether the writer has some of the reader's fields, and all that do not default to null.
pub(super) fn gives_every_value(writers: &[RecordField], readers: &[RecordField]) -> bool {
    let positions = match_fields(writers, readers);
    for (field, position) in readers.iter().zip(&positions) {
        if position.is_none() && field.default != Some(Json::Null) {
            return false;
        }
    }
    positions.iter().any(Option::is_some)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::avro::schema::NodeId;

    fn field(name: &str, aliases: &[&str]) -> RecordField {
        RecordField {
            name: name.into(),
            node: NodeId::default(),
            aliases: aliases.iter().map(ToString::to_string).collect(),
            default: None,
        }
    }

    #[test]
    fn an_alias_takes_only_a_field_that_no_name_has() {
        let writers = [field("a", &[]), field("b", &[])];
        let readers = [
            field("new", &["a", "b"]),
            field("a", &[]),
            field("c", &["a"]),
        ];

        let positions = match_fields(&writers, &readers);

        assert_eq!(positions, [Some(1), Some(0), None]);
    }
}
