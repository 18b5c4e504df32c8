//! The SQL that puts a Null table in the Kafka engine table's place, and the SQL that undoes it.

use anyhow::Result;
use weirhouse_clickhouse::sql::{name, view_target, words};
use weirhouse_clickhouse::{Hazard, TableName};
use weirhouse_runtime::sink::DeadLetterTable;
use weirhouse_types::{quote_name, quote_text};

use super::{Engine, SqlView};
use crate::Connections;

/// The engine's virtual columns, each with its type and its value in the dead-letter table.
const VIRTUAL: [(&str, &str, &str); 11] = [
    ("_topic", "LowCardinality(String)", "letter.topic"),
    ("_key", "String", "letter.key"),
    ("_offset", "UInt64", "letter.offset"),
    ("_partition", "UInt64", "letter.partition"),
    (
        "_timestamp",
        "Nullable(DateTime)",
        "toDateTime(letter.timestamp)",
    ),
    (
        "_timestamp_ms",
        "Nullable(DateTime64(3))",
        "letter.timestamp",
    ),
    ("_headers.name", "Array(String)", "letter.headers.name"),
    ("_headers.value", "Array(String)", "letter.headers.value"),
    ("_table", "LowCardinality(String)", "letter.stream"),
    ("_raw_message", "String", "letter.value"),
    ("_error", "String", "letter.reason"),
];

impl SqlView {
    fn reads(&self, column: &str) -> bool {
        let first = column.split('.').next().unwrap_or(column);
        words(&self.select)
            .iter()
            .any(|(word, _)| word == column || word == first)
    }

    /// Whether it stores bad messages, and does not just leave them out.
    fn wants_errors(&self) -> bool {
        let filters = [
            "_error = ''",
            "length(_error) = 0",
            "(empty(_error)",
            " empty(_error)",
        ];
        let rest = filters.iter().fold(self.select.clone(), |select, filter| {
            select.replace(filter, " ")
        });
        words(&rest).iter().any(|(word, _)| word == "_error")
    }

    /// Its query with `source` in the table's place.
    fn reading(&self, table: &TableName, source: &str) -> Option<String> {
        self.select.match_indices(" FROM ").find_map(|(at, from)| {
            let (database, rest) = name(&self.select[at + from.len()..]);
            let (own, rest) = name(rest.strip_prefix('.')?);
            (database == table.database && own == table.table)
                .then(|| format!("{} FROM ({source}){rest}", &self.select[..at]))
        })
    }
}

/// A view on the dead-letter table that gives the same rows as `view` did for bad messages, and its name.
fn error_view(
    connections: &Connections,
    engine: &Engine,
    view: &SqlView,
) -> Option<(TableName, String)> {
    let ordinary = engine
        .table
        .columns
        .iter()
        .filter(|column| VIRTUAL.iter().all(|own| own.0 != column.name));
    let defaults = ordinary.map(|column| {
        format!(
            "defaultValueOfTypeName({}) AS {}",
            quote_text(&column.type_text),
            quote_name(&column.name)
        )
    });
    let virtuals = VIRTUAL
        .iter()
        .filter(|own| view.reads(own.0))
        .map(|(name, _, value)| format!("{value} AS {}", quote_name(name)));
    let letters = TableName::meanings(
        &connections.host.config.dead_letter_table,
        connections.server.database(),
    )
    .pop()?;
    let source = format!(
        "SELECT {} FROM {letters} AS letter WHERE letter.stream = {} AND letter.stage = 'decode'",
        defaults.chain(virtuals).collect::<Vec<_>>().join(", "),
        quote_text(&super::settings::stream_name(engine))
    );
    let name = TableName {
        table: format!("{}_dead_letters", view.name.table),
        ..view.name.clone()
    };
    let (target, select) = (
        view_target(&view.create)?,
        view.reading(&engine.table.name, &source)?,
    );
    let create = format!("CREATE MATERIALIZED VIEW IF NOT EXISTS {name} TO {target} AS {select}");
    Some((name, create))
}

/// The engine's statement, without any secret that the server shows.
fn without_secrets(create: &str) -> String {
    [
        "kafka_sasl_password = ",
        "format_avro_schema_registry_url = ",
    ]
    .iter()
    .fold(create.into(), |create: String, key| {
        match create
            .split_once(key)
            .map(|(before, value)| (before, name(value)))
        {
            Some((before, (value, after))) if key.contains("password") || value.contains('@') => {
                format!("{before}{key}'[HIDDEN]'{after}")
            }
            _ => create,
        }
    })
}

pub fn scripts(
    connections: &Connections,
    engine: &Engine,
    untranslated: &mut Vec<String>,
) -> Result<[String; 2]> {
    let (table, mut switch, mut back) = (&engine.table.name, Vec::new(), Vec::new());
    let report = connections.wait(connections.server.check_target(table, &[]))?;
    for window in report.windows.iter().filter(|window| window.size == 0) {
        switch.push(format!(
            "-- It must remember tokens, for exactly-once.\nALTER TABLE {} MODIFY SETTING {} = 10000",
            window.table, window.setting
        ));
    }
    for finding in report.findings {
        if finding.hazard != Hazard::RepeatsUntilSwitch {
            untranslated.push(finding.text);
        }
    }
    untranslated.extend(engine.views.is_empty().then(|| {
        "no view reads the table, so its Null table would drop every row; give the view a real `table`".into()
    }));
    untranslated.extend(
        engine
            .create
            .contains("kafka_keeper_path")
            .then(|| "offsets in Keeper: only those committed to Kafka carry over".into()),
    );
    switch.extend(connections.wait(DeadLetterTable::create_statements(
        &connections.server,
        &connections.host.config,
    ))?);
    for view in engine.views.iter().filter(|view| view.wants_errors()) {
        match error_view(connections, engine, view) {
            Some((name, create)) => {
                switch.push(format!("-- Bad messages now go to the dead-letter table, and from there to where they went before.\n{create}"));
                back.push(format!("DROP VIEW IF EXISTS {name}"));
            }
            None => untranslated.push(format!(
                "{} reads _error and has no TO table; read bad messages from the dead-letter table",
                view.name
            )),
        }
    }
    let declared = engine.table.columns.iter().map(|column| {
        format!(
            "{} {} {} {}",
            quote_name(&column.name),
            column.type_text,
            column.default_kind,
            column.expression
        )
        .trim_end()
        .to_owned()
    });
    let undeclared = |name: &str| {
        engine
            .table
            .columns
            .iter()
            .all(|column| column.name != name)
    };
    let read = VIRTUAL
        .iter()
        .filter(|own| undeclared(own.0) && engine.views.iter().any(|view| view.reads(own.0)));
    let columns: Vec<String> = declared
        .chain(read.map(|(name, ty, _)| format!("{} {ty}", quote_name(name))))
        .collect();
    let drop = format!("DROP TABLE {table} SYNC");
    switch.push(format!(
        "-- The engine stores and commits its last block. Kafka may count it as a member for 45 s more.\n{drop}"
    ));
    switch.push(format!(
        "CREATE TABLE {table} (\n    {}\n) ENGINE = Null",
        columns.join(",\n    ")
    ));
    back.extend([drop, without_secrets(&engine.create)]);
    let back = format!(
        "-- First stop every Weirhouse host with SIGTERM, and see it exit with 0.\n{};\n",
        back.join(";\n\n")
    );
    Ok([switch.join(";\n\n") + ";\n", back])
}
