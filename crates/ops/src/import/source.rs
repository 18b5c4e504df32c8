//! Puts other rows in the Kafka table's place in a materialized view's query, with the columns that only the table had.

use weirhouse_types::{quote_name, quote_text};

use super::engine::{EngineTable, MaterializedView, names_column};
use super::select::ViewSelect;
use super::virtual_columns::ERROR_COLUMNS;

pub(super) fn takes_only_bad_messages(engine: &EngineTable, view: &MaterializedView) -> bool {
    ViewSelect::parse(&view.select, engine.name())
        .is_some_and(|select| select.takes_only_bad_messages())
}

/// Whether it may store bad messages: whether it uses the error columns for anything but to leave those out.
pub(super) fn stores_errors(engine: &EngineTable, view: &MaterializedView) -> bool {
    let select = ViewSelect::parse(&view.select, engine.name());
    let has_filter = select
        .and_then(|select| select.without_error_filter())
        .is_some();
    !has_filter && ERROR_COLUMNS.iter().any(|column| view.reads(column))
}

/// The view's query over a stream's `source`, which has only good messages. `None` unless it reads the table once.
pub(super) fn over_source(
    engine: &EngineTable,
    view: &MaterializedView,
    stream_name: &str,
) -> Option<String> {
    let unfiltered = ViewSelect::parse(&view.select, engine.name())?.without_error_filter();
    let text = unfiltered.as_deref().unwrap_or(&view.select);

    let mut constants = Vec::from_iter(ERROR_COLUMNS.map(|column| (column, "")));
    constants.extend(table_constant(engine, stream_name));
    over_rows(engine, text, "source", &constants)
}

/// The engine's `_table`, if a stream would give another: to a stream, that column is the stream's name.
pub(super) fn table_constant<'a>(
    engine: &'a EngineTable,
    stream_name: &str,
) -> Option<(&'static str, &'a str)> {
    let table = engine.name().table.as_str();
    if table == stream_name {
        return None;
    }
    Some(("_table", table))
}

/// A query of the Kafka table, over other `rows` that have its parsed and its virtual columns.
///
/// A subquery adds what the query reads besides: the table's ALIAS columns, and the virtual columns in `constants`.
pub(super) fn over_rows(
    engine: &EngineTable,
    text: &str,
    rows: &str,
    constants: &[(&str, &str)],
) -> Option<String> {
    let select = ViewSelect::parse(text, engine.name())?;
    let is_read = |column: &str| names_column(text, column);

    let mut values = Vec::new();
    let mut needs_subquery = false;
    for column in engine.parsed_columns() {
        if select.has_wildcard() || is_read(&column.name) {
            values.push(quote_name(&column.name));
            // To a stream a Nested is one column, unless the query names its members.
            needs_subquery |= column.name.contains('.') && column.type_text.starts_with("Array(");
        }
    }

    let mut extra_columns = Vec::new();
    for column in engine
        .virtual_columns()
        .filter(|column| is_read(column.name))
    {
        let name = quote_name(column.name);
        match constants
            .iter()
            .find(|(constant, _)| *constant == column.name)
        {
            Some((_, text)) => {
                values.push(format!("{} AS {name}", quote_text(text)));
                needs_subquery = true;
            }
            None => values.push(name),
        }
        extra_columns.push(column.name);
    }

    // One of them may use another, so all come together.
    let computed = engine
        .columns
        .iter()
        .filter(|column| !column.takes_values());
    if computed.clone().any(|column| is_read(&column.name)) {
        for column in computed {
            let ty = quote_text(&column.type_text);
            values.push(format!(
                "CAST({}, {ty}) AS {}",
                column.expression,
                quote_name(&column.name)
            ));
            extra_columns.push(&column.name);
        }
        needs_subquery = true;
    }

    if !needs_subquery {
        return Some(select.reading(rows, &extra_columns));
    }
    let subquery = format!("(SELECT {} FROM {rows})", values.join(", "));
    Some(select.reading(&subquery, &extra_columns))
}

#[cfg(test)]
mod tests {
    use weirhouse_clickhouse::{TableColumn, TableName};

    use super::super::engine::EngineDefinition;
    use super::super::settings::EngineSettings;
    use super::*;

    /// `d.k (a UInt8, b String, twice UInt16 ALIAS a * 2)`, with one view.
    fn engine_with_view(select: &str) -> EngineTable {
        let twice = TableColumn {
            default_kind: "ALIAS".into(),
            expression: "a * 2".into(),
            ..TableColumn::new("twice", "UInt16")
        };
        EngineTable {
            definition: EngineDefinition {
                name: TableName::new("d", "k"),
                settings: EngineSettings::default(),
                create_statement: String::new(),
                view_names: Vec::new(),
            },
            columns: vec![
                TableColumn::new("a", "UInt8"),
                TableColumn::new("b", "String"),
                twice,
            ],
            views: vec![MaterializedView {
                name: TableName::new("d", "v"),
                create_statement: String::new(),
                select: select.into(),
                select_hash: 0,
            }],
        }
    }

    #[test]
    fn a_subquery_adds_only_what_source_lacks() {
        for (select, expected) in [
            (
                "SELECT a, _key FROM d.k WHERE _error = ''",
                "SELECT a, _key FROM source",
            ),
            (
                "SELECT b, _error FROM d.k",
                "SELECT b, _error FROM (SELECT `b`, '' AS `_error` FROM source)",
            ),
            (
                "SELECT * FROM d.k WHERE twice > 2",
                "SELECT * EXCEPT (`twice`) FROM (SELECT `a`, `b`, CAST(a * 2, 'UInt16') AS `twice` FROM source) \
                 WHERE twice > 2",
            ),
        ] {
            let engine = engine_with_view(select);

            assert_eq!(
                over_source(&engine, &engine.views[0], "k").unwrap(),
                expected
            );
        }
    }

    #[test]
    fn a_view_stores_errors_unless_it_leaves_them_out_or_ignores_them() {
        for (select, expected) in [
            ("SELECT a FROM d.k", false),
            ("SELECT _raw_message FROM d.k WHERE empty(_error)", false),
            ("SELECT if(_error = '', 1, 0) FROM d.k", true),
            ("SELECT a FROM d.k WHERE NOT (_error = '')", true),
        ] {
            let engine = engine_with_view(select);

            assert_eq!(
                stores_errors(&engine, &engine.views[0]),
                expected,
                "{select}"
            );
        }
    }
}
