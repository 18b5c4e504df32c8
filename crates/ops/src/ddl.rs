//! A table for each view's output.

use std::collections::BTreeMap;

use weirhouse_clickhouse::{Error, Layout, NewTable, TableName};
use weirhouse_decode::Decoder;
use weirhouse_model::ViewName;
use weirhouse_transform::Program;
use weirhouse_types::{Field, Type, quote_name};

use crate::Connections;

const MOST_SHARDING_COLUMNS: usize = 4;

pub struct TableStatement {
    pub view: ViewName,
    /// As the config names it.
    pub table: String,
    /// Two, where there are shards.
    pub statements: Vec<String>,
}

/// The type without the `Nullable`s that ClickHouse does not allow.
fn storable(ty: &Type) -> Type {
    match ty.bare() {
        _ if matches!(ty.without_null(), Type::Geo(..)) => ty.without_null(),
        Type::Array(item) => Type::array(storable(item)),
        Type::Map(entry) => Type::Map(storable(entry).into()),
        Type::Tuple(members) => Type::Tuple(
            members
                .iter()
                .map(|member| Field::new(&member.name, storable(&member.ty)))
                .collect(),
        ),
        json @ Type::Json(_) => json.clone(),
        _ => ty.clone(),
    }
}

/// A hash of the first few plain columns, which spreads rows and gives a retry the same shards.
fn sharding_key(fields: &[Field]) -> String {
    let is_plain = |field: &&Field| !field.ty.is_nullable() && field.ty.can_be_nullable();
    let names = |fields: Vec<&Field>| {
        let first = fields.into_iter().take(MOST_SHARDING_COLUMNS);
        Vec::from_iter(first.map(|field| quote_name(&field.name))).join(", ")
    };
    let plain: Vec<&Field> = fields.iter().filter(is_plain).collect();
    if plain.is_empty() {
        format!(
            "cityHash64(toString(tuple({})))",
            names(fields.iter().collect())
        )
    } else {
        format!("cityHash64({})", names(plain))
    }
}

/// A column's type, or the type and `DEFAULT` that the stream declares it with.
fn definition(field: &Field, copied_from: Option<&Decoder>) -> String {
    let default = copied_from.and_then(|decoder| {
        let index = decoder
            .fields()
            .iter()
            .position(|own| own.name == field.name)?;
        decoder.default_of(index)
    });
    match default {
        Some(default) => default.definition.clone(),
        None => storable(&field.ty).to_string(),
    }
}

/// `copied_from` is the stream's decoder, for a view without a plugin.
fn new_table(table: &str, fields: &[Field], copied_from: Option<&Decoder>) -> NewTable {
    let name = TableName::to_create(table, "");
    let columns: Vec<String> = fields
        .iter()
        .map(|field| {
            format!(
                "    {} {}",
                quote_name(&field.name),
                definition(field, copied_from)
            )
        })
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
    NewTable {
        database: Some(name.database).filter(|database| !database.is_empty()),
        name: name.table,
        columns: format!("\n{}\n", columns.join(",\n")),
        order_by: order,
        sharding_key: sharding_key(fields),
    }
}

/// With no `cluster` in the config, the tables can be printed while no server is there to ask.
fn layout(connections: &Connections, table: &NewTable) -> Result<Layout, Error> {
    let server = &connections.server;
    match connections.wait(server.layout(table.database.as_deref().unwrap_or(server.database()))) {
        Err(error) if connections.host.config.clickhouse.cluster.is_none() => {
            tracing::debug!(%error, "the database is taken not to be Replicated");
            Ok(Layout::OneServer)
        }
        layout => layout,
    }
}

pub fn statements(
    connections: &Connections,
    program: &Program,
) -> Result<Vec<TableStatement>, Error> {
    let mut layouts = BTreeMap::new();
    let mut statements = Vec::new();
    for view in &program.views {
        let copied_from = view.plugin.is_none().then_some(&*program.decoder);
        for (name, (_, fields)) in view.tables.iter().zip(view.outputs(&program.decoder)) {
            let table = new_table(name, &fields, copied_from);
            if !layouts.contains_key(&table.database) {
                layouts.insert(table.database.clone(), layout(connections, &table)?);
            }
            statements.push(TableStatement {
                view: view.name.clone(),
                table: name.clone(),
                statements: table.statements(&layouts[&table.database]),
            });
        }
    }
    Ok(statements)
}

impl TableStatement {
    /// Returns whether the table was missing, and so was created.
    pub fn apply(&self, connections: &Connections) -> Result<bool, Error> {
        match connections.wait(connections.server.table(&self.table)) {
            Ok(_) => Ok(false),
            Err(error) if error.is_missing_table() => connections
                .wait(connections.server.create(&self.statements))
                .map(|()| true),
            Err(error) => Err(error),
        }
    }
}
