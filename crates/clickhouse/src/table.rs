//! A table's name and columns.

use std::fmt;

use weirhouse_types::{Type, TypeError, quote_name, quote_text};

use crate::{Error, Server};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    /// What a name in the config can mean: a table of the default database, or `database.table`.
    pub fn meanings(text: &str, default_database: &str) -> Vec<Self> {
        let name = |database: &str, table: &str| Self {
            database: database.into(),
            table: table.into(),
        };
        let split = text
            .split_once('.')
            .filter(|(database, table)| !database.is_empty() && !table.is_empty());
        [name(default_database, text)]
            .into_iter()
            .chain(split.map(|(database, table)| name(database, table)))
            .collect()
    }

    /// A condition on a system table, whose column for the table's name is `column`.
    pub fn condition(&self, column: &str) -> String {
        format!(
            "database = {} AND {column} = {}",
            quote_text(&self.database),
            quote_text(&self.table)
        )
    }
}

/// As SQL.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}",
            quote_name(&self.database),
            quote_name(&self.table)
        )
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<TableColumn>,
}

#[derive(Clone, Debug)]
pub struct TableColumn {
    pub name: String,
    /// An unsupported type is an error only if a view writes to the column.
    pub ty: Result<Type, TypeError>,
    pub type_text: String,
    /// DEFAULT, MATERIALIZED, ALIAS, EPHEMERAL, or empty.
    pub default_kind: String,
    pub expression: String,
    pub(crate) in_partition_key: bool,
}

impl TableColumn {
    /// A column with no default, outside the partition key.
    pub fn new(name: &str, type_text: &str) -> Self {
        Self {
            name: name.to_owned(),
            ty: type_text.parse(),
            type_text: type_text.to_owned(),
            default_kind: String::new(),
            expression: String::new(),
            in_partition_key: false,
        }
    }

    pub fn takes_values(&self) -> bool {
        !matches!(self.default_kind.as_str(), "MATERIALIZED" | "ALIAS")
    }

    /// The type to send. Where the server can put the column's DEFAULT for a NULL, it is Nullable.
    pub fn sent_type(&self) -> Result<Type, TypeError> {
        let defaults = !self.expression.is_empty() && self.takes_values();
        self.ty.clone().map(|ty| {
            if defaults && ty.can_be_nullable() {
                ty.nullable()
            } else {
                ty
            }
        })
    }
}

impl Server {
    /// Reads a table that the config names.
    pub async fn table(&self, text: &str) -> Result<Table, Error> {
        for name in TableName::meanings(text, self.database()) {
            if let Some(table) = self.describe(name).await? {
                return Ok(table);
            }
        }
        Err(Error::no_table(format!(
            "there is no table {text:?} in the database {:?}, or this user cannot see it; `weirhouse ddl` prints one",
            self.database()
        )))
    }

    pub(crate) async fn describe(&self, name: TableName) -> Result<Option<Table>, Error> {
        let sql = format!(
            "SELECT name, type, default_kind, default_expression, is_in_partition_key FROM system.columns WHERE {} ORDER BY position",
            name.condition("table")
        );
        let rows: Vec<(String, String, String, String, u8)> = self.query(&sql).await?;
        let columns =
            rows.into_iter()
                .map(
                    |(name, type_text, default_kind, expression, in_key)| TableColumn {
                        ty: type_text.parse(),
                        name,
                        type_text,
                        default_kind,
                        expression,
                        in_partition_key: in_key != 0,
                    },
                );
        Ok(Some(Table {
            name,
            columns: columns.collect(),
        })
        .filter(|table| !table.columns.is_empty()))
    }
}
