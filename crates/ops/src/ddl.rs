//! Writes a `CREATE TABLE` for each output of each view.

use std::collections::BTreeMap;

use weirhouse_clickhouse::{Error, Layout, NewTable, TableName};
use weirhouse_decode::Decoder;
use weirhouse_model::ViewName;
use weirhouse_transform::Program;
use weirhouse_types::{Field, Type, quote_name};

use crate::connections::Connections;

const MAX_SHARDING_COLUMNS: usize = 4;

/// The SQL that creates one of a view's tables.
pub struct TableDefinition {
    /// The view that writes to the table.
    pub view: ViewName,
    /// The table, as the config names it.
    pub table: String,
    /// One statement, or two where there are shards: the local table, and the Distributed table over it.
    pub statements: Vec<String>,
}

impl TableDefinition {
    /// Creates the table, and returns whether it did. A table that exists is left as it is, whatever its columns.
    pub fn create_if_missing(&self, connections: &Connections) -> Result<bool, Error> {
        let clickhouse = connections.clickhouse();
        match connections.block_on(clickhouse.table(&self.table)) {
            Ok(_) => Ok(false),
            Err(error) if error.is_missing_table() => {
                connections.block_on(clickhouse.create(&self.statements))?;
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }
}

/// Defines a table for each output of the program's views. ClickHouse is asked only about its shards and replicas.
pub fn define_tables(
    connections: &Connections,
    program: &Program,
) -> Result<Vec<TableDefinition>, Error> {
    let mut database_layouts = BTreeMap::new();
    let mut definitions = Vec::new();
    for view in &program.views {
        let copied_from = match view.plugin {
            Some(_) => None,
            None => Some(&*program.decoder),
        };
        let outputs = view.outputs(&program.decoder);
        for (name, (_, fields)) in view.tables.iter().zip(outputs) {
            let table = new_table(name, &fields, copied_from);
            if !database_layouts.contains_key(&table.database) {
                let layout = read_layout(connections, &table)?;
                database_layouts.insert(table.database.clone(), layout);
            }
            definitions.push(TableDefinition {
                view: view.name.clone(),
                table: name.clone(),
                statements: table.statements(&database_layouts[&table.database]),
            });
        }
    }
    Ok(definitions)
}

/// Asks how the table's database is replicated and sharded.
///
/// With no `cluster` in the config an error is passed over, so that tables can be printed while ClickHouse is down.
fn read_layout(connections: &Connections, table: &NewTable) -> Result<Layout, Error> {
    let clickhouse = connections.clickhouse();
    let database = table.database.as_deref().unwrap_or(clickhouse.database());
    let has_cluster = connections.config().clickhouse.cluster.is_some();
    match connections.block_on(clickhouse.layout(database)) {
        Ok(layout) => Ok(layout),
        Err(error) if has_cluster => Err(error),
        Err(error) => {
            tracing::debug!(%error, "assuming that the database is not Replicated");
            Ok(Layout::OneServer)
        }
    }
}

/// `copied_from` is the stream's decoder, if the view has no plugin and so copies the stream's columns.
fn new_table(name: &str, fields: &[Field], copied_from: Option<&Decoder>) -> NewTable {
    let TableName { database, table } = TableName::to_create(name, "");
    let columns: Vec<String> = fields
        .iter()
        .map(|field| column_line(field, copied_from))
        .collect();
    NewTable {
        database: Some(database).filter(|database| !database.is_empty()),
        name: table,
        columns: format!("\n{}\n", columns.join(",\n")),
        order_by: sorting_key(fields),
        sharding_key: sharding_key(fields),
    }
}

/// A column's name and type. A copied column keeps the `DEFAULT` with which the stream declares it.
fn column_line(field: &Field, copied_from: Option<&Decoder>) -> String {
    let name = quote_name(&field.name);
    match copied_from.and_then(|decoder| definition_with_default(decoder, &field.name)) {
        Some(definition) => format!("    {name} {definition}"),
        None => format!("    {name} {}", storable_type(&field.ty)),
    }
}

/// `None` unless the stream declares the column with a `DEFAULT`.
fn definition_with_default(decoder: &Decoder, column: &str) -> Option<String> {
    let fields = decoder.fields();
    let index = fields.iter().position(|field| field.name == column)?;
    let default = decoder.default_of(index)?;
    Some(default.definition.clone())
}

/// The type without the `Nullable`s that ClickHouse does not allow in a table.
fn storable_type(ty: &Type) -> Type {
    let without_null = ty.without_null();
    if matches!(without_null, Type::Geo(..)) {
        return without_null;
    }
    match ty.bare() {
        Type::Array(item) => Type::array(storable_type(item)),
        Type::Map(entry) => Type::Map(storable_type(entry).into()),
        Type::Tuple(members) => {
            let members = members
                .iter()
                .map(|member| Field::new(&member.name, storable_type(&member.ty)));
            Type::Tuple(members.collect())
        }
        json @ Type::Json(_) => json.clone(),
        _ => ty.clone(),
    }
}

/// The first column that holds a date or a time, if there is one.
fn sorting_key(fields: &[Field]) -> String {
    let is_time = |field: &&Field| {
        matches!(
            field.ty,
            Type::Date | Type::Date32 | Type::DateTime(_) | Type::DateTime64(..)
        )
    };
    match fields.iter().find(is_time) {
        Some(field) => quote_name(&field.name),
        None => "tuple()".to_owned(),
    }
}

/// A hash of the first few columns. Unlike `rand()`, it sends a retry's rows to the shards that can deduplicate them.
fn sharding_key(fields: &[Field]) -> String {
    let is_plain = |field: &&Field| !field.ty.is_nullable() && field.ty.can_be_nullable();
    let plain_names = first_names(fields.iter().filter(is_plain));
    if plain_names.is_empty() {
        let names = first_names(fields.iter());
        return format!("cityHash64(toString(tuple({})))", names.join(", "));
    }
    format!("cityHash64({})", plain_names.join(", "))
}

fn first_names<'a>(fields: impl Iterator<Item = &'a Field>) -> Vec<String> {
    fields
        .take(MAX_SHARDING_COLUMNS)
        .map(|field| quote_name(&field.name))
        .collect()
}
