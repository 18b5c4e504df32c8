//! `weirhouse ddl`: a table for each view's output.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use weirhouse_clickhouse::TableName;
use weirhouse_types::{Field, Type, quote_name};

use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also create the tables that are missing
    #[arg(long)]
    apply: bool,
    /// Print the tables as JSON lines
    #[arg(long)]
    json: bool,
}

/// The type without the `Nullable`s that ClickHouse does not allow.
fn storable(ty: &Type) -> Type {
    match ty.bare() {
        Type::Array(item) => Type::array(storable(item)),
        Type::Map(entry) => Type::Map(storable(entry).into()),
        Type::Tuple(members) => Type::Tuple(
            members
                .iter()
                .map(|member| Field::new(&member.name, storable(&member.ty)))
                .collect(),
        ),
        Type::Json => Type::Json,
        _ => ty.clone(),
    }
}

fn statement(table: &str, fields: &[Field]) -> String {
    let columns: Vec<String> = fields
        .iter()
        .map(|field| format!("    {} {}", quote_name(&field.name), storable(&field.ty)))
        .collect();
    let is_time = |field: &&Field| {
        matches!(
            field.ty,
            Type::Date | Type::Date32 | Type::DateTime(_) | Type::DateTime64(..)
        )
    };
    let order = fields
        .iter()
        .find(is_time)
        .map_or("tuple()".into(), |field| quote_name(&field.name));
    format!(
        "CREATE TABLE IF NOT EXISTS {table} (\n{}\n) ENGINE = MergeTree ORDER BY {order}\nSETTINGS non_replicated_deduplication_window = 10000",
        columns.join(",\n")
    )
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(path)?;
    let (_runtime, host) = super::host(&config)?;
    for at in 0..config.streams.len() {
        let program = config.program(at, &host.sandbox)?;
        for view in &program.views {
            for (table, (_, fields)) in view.tables.iter().zip(view.outputs(&program.decoder)) {
                let qualified = TableName::meanings(table, "").into_iter().nth(1);
                let sql = statement(
                    &qualified.map_or_else(|| quote_name(table), |name| name.to_string()),
                    &fields,
                );
                let created = match arguments.apply.then(|| host.wait(host.server.table(table))) {
                    Some(Err(error)) if error.is_missing_table() => {
                        host.wait(host.server.execute(&sql)).map(|()| true)?
                    }
                    other => other.transpose().map(|_| false)?,
                };
                let text = match (arguments.json, arguments.apply) {
                    (true, _) => {
                        json!({ "view": view.name, "table": table, "sql": sql, "created": created })
                            .to_string()
                    }
                    (_, true) if created => format!("-- created\n{sql};\n"),
                    (_, true) => format!("-- {table:?} exists, and is left as it is\n"),
                    _ => format!("{sql};\n"),
                };
                writeln!(std::io::stdout(), "{text}")?;
            }
        }
    }
    Ok(())
}
