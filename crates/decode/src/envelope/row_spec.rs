//! The spec by which rows are decoded once they are out of their envelope.

use std::collections::HashSet;

use weirhouse_types::{Field, parse_columns, quote_name};

use super::CHANGE_COLUMNS;
use crate::spec::envelope::{DebeziumOptions, EnvelopeKind};
use crate::spec::path::{self, Step};
use crate::spec::{Layout, Path, Spec, UnknownKeys};

/// The same stream, for messages of plain JSON. `implied` are its columns if it declares none.
pub(crate) fn row_spec(spec: &Spec, implied: &[Field]) -> Spec {
    let mut rows = Spec {
        value: Layout {
            columns: spec.value.columns.clone(),
            ..Layout::default()
        },
        envelope: None,
        debezium: DebeziumOptions::default(),
        ..spec.clone()
    };
    // The limit is on a message as it was sent.
    rows.limits.message_bytes = usize::MAX;

    if rows.value.columns.is_none() && !implied.is_empty() {
        let definitions = implied.iter().map(|Field { name, ty }| {
            let name = quote_name(name);
            format!("{name} {ty}")
        });
        rows.value.columns = Some(definitions.collect::<Vec<_>>().join(", "));
    }
    if spec.envelope == Some(EnvelopeKind::Debezium) {
        add_change_columns(&mut rows);
    }
    rows
}

/// The same spec with no column `required`, or `None` if it has none.
pub(crate) fn without_required(spec: &Spec) -> Option<Spec> {
    let mut relaxed = spec.clone();
    for options in relaxed.column.values_mut() {
        if options.required == Some(true) {
            options.required = None;
        }
    }
    if relaxed == *spec {
        None
    } else {
        Some(relaxed)
    }
}

/// A spec whose columns are missing or do not parse is left as it is, so that its error is the usual one.
fn add_change_columns(spec: &mut Spec) {
    let declared = match spec.value.columns.as_deref().map(parse_columns) {
        Some(Ok(columns)) => columns,
        None if spec.keeps_rest => Vec::new(),
        Some(Err(_)) | None => return,
    };

    let mut definitions = Vec::new();
    for (name, ty) in CHANGE_COLUMNS {
        if declared.iter().all(|column| column.field.name != name) {
            definitions.push(format!("{name} {ty}"));
        }
        // With a path, it takes no key of the row's that only resembles its name.
        let options = spec.column.entry(name.to_owned()).or_default();
        options.path = Some(Path::Keys(vec![name.to_owned()]));
    }
    if definitions.is_empty() {
        return;
    }

    let more = definitions.join(", ");
    let total = declared.len() + definitions.len();
    spec.value.columns = match &spec.value.columns {
        Some(list) => append_columns(list, &more, total),
        None => Some(more),
    };
}

/// Adds the definitions in `more` to the end of a list of columns, so that it has `total` columns.
///
/// A list may be in brackets, and may end in a comma or a comment. So this tries the end of the text, and then the
/// place before each `)`, with and without a comma. The first result that parses to `total` columns is taken.
fn append_columns(list: &str, more: &str, total: usize) -> Option<String> {
    let brackets = list.rmatch_indices(')').map(|(position, _)| position);
    for position in std::iter::once(list.len()).chain(brackets) {
        let (before, after) = list.split_at(position);
        for separator in ["\n, ", "\n"] {
            let candidate = format!("{before}{separator}{more}{after}");
            if parse_columns(&candidate).is_ok_and(|columns| columns.len() == total) {
                return Some(candidate);
            }
        }
    }
    None
}

/// The keys of a row that may reach a table. It errs towards too many.
pub(super) enum TakenKeys {
    All,
    /// By [`loose_name`].
    Only(HashSet<String>),
}

impl TakenKeys {
    pub(super) fn new(spec: &Spec) -> Self {
        if spec.keeps_rest || matches!(spec.unknown_keys, UnknownKeys::Collect(_)) {
            return Self::All;
        }
        let Some(Ok(columns)) = spec.value.columns.as_deref().map(parse_columns) else {
            return Self::All;
        };

        let mut names = HashSet::new();
        for column in columns {
            let name = &column.field.name;
            let options = spec.column.get(name);
            let Some(path) = options.and_then(|options| options.path.as_ref()) else {
                names.insert(loose_name(name));
                continue;
            };
            let steps = path::parse(path);
            let Ok([Step::Key(first), ..]) = steps.as_deref() else {
                return Self::All;
            };
            names.insert(loose_name(first));
        }
        Self::Only(names)
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&loose_name(&String::from_utf8_lossy(key))),
        }
    }
}

/// What a column's name has in common with every key that it can take: the letters and digits before any dot.
fn loose_name(name: &str) -> String {
    let before_dot = name.chars().take_while(|character| *character != '.');
    before_dot
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_change_columns_follow_a_list_however_that_is_written() {
        for list in [
            "a Decimal(9, 2)",
            "a Decimal(9, 2),",
            "(a Decimal(9, 2))",
            " ( a Decimal(9, 2), ) ",
            "a Decimal(9, 2) -- in (euros)",
            "(a Decimal(9, 2) DEFAULT 1) -- in (euros)",
            "a Decimal(9, 2), _op String",
            "a Int8, _op String, _version UInt256, _is_deleted Bool,",
        ] {
            let mut spec = Spec {
                envelope: Some(EnvelopeKind::Debezium),
                ..Spec::default()
            };
            spec.value.columns = Some(list.into());

            let text = row_spec(&spec, &[]).value.columns.unwrap();

            let columns = parse_columns(&text).unwrap();
            let names: Vec<&str> = columns
                .iter()
                .map(|column| column.field.name.as_str())
                .collect();
            assert_eq!(names, ["a", "_op", "_version", "_is_deleted"], "{list}");
        }
    }
}
