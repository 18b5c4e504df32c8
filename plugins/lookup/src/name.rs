//! Matches a name in the config with a table's columns, as the host does.

use weirhouse_sdk::files::TableColumn;

/// The columns with exactly this name, or else those that differ only in letter case and in the
/// spaces around the name.
pub(crate) fn matching<'a>(columns: &'a [TableColumn], name: &str) -> Vec<&'a TableColumn> {
    let exact = Vec::from_iter(columns.iter().filter(|column| column.name == name));
    if !exact.is_empty() {
        return exact;
    }
    let folded = fold(name);
    Vec::from_iter(columns.iter().filter(|column| fold(&column.name) == folded))
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}
