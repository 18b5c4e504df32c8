//! A table for each view's output.

use weirhouse_clickhouse::{Error, TableName};
use weirhouse_model::ViewName;
use weirhouse_transform::Program;
use weirhouse_types::{Field, Type, quote_name};

use crate::Connections;

pub struct TableStatement {
    pub view: ViewName,
    /// As the config names it.
    pub table: String,
    pub sql: String,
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

fn create_table(table: &str, fields: &[Field]) -> String {
    let name = match TableName::meanings(table, "").get(1) {
        Some(qualified) => qualified.to_string(),
        None => quote_name(table),
    };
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
        "CREATE TABLE IF NOT EXISTS {name} (\n{}\n) ENGINE = MergeTree ORDER BY {order}\nSETTINGS non_replicated_deduplication_window = 10000",
        columns.join(",\n")
    )
}

pub fn statements(program: &Program) -> Vec<TableStatement> {
    let mut statements = Vec::new();
    for view in &program.views {
        for (table, (_, fields)) in view.tables.iter().zip(view.outputs(&program.decoder)) {
            statements.push(TableStatement {
                view: view.name.clone(),
                table: table.clone(),
                sql: create_table(table, &fields),
            });
        }
    }
    statements
}

impl TableStatement {
    /// Returns whether the table was missing, and so was created.
    pub fn apply(&self, connections: &Connections) -> Result<bool, Error> {
        match connections.wait(connections.server.table(&self.table)) {
            Ok(_) => Ok(false),
            Err(error) if error.is_missing_table() => connections
                .wait(connections.server.execute(&self.sql))
                .map(|()| true),
            Err(error) => Err(error),
        }
    }
}
