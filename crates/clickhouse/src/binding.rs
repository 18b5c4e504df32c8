//! Matches a view's output to a table by name, and converts it to the table's types.

use std::sync::Arc;

use weirhouse_types::{
    Column, Conversion, Field, Reject, Rules, ShortCalendar, Strictness, Type, convertible,
    quote_name,
};

use crate::defaults::{ChainedDefaults, input_name};
use crate::native::{Body, Writer, format_clause};
use crate::{Flaws, Table, TableColumn, TableName};

#[derive(Clone, Debug)]
pub struct Binding {
    pub table: TableName,
    statement: Arc<str>,
    columns: Vec<Bound>,
    short_calendar: ShortCalendar,
    chained_defaults: Option<ChainedDefaults>,
}

#[derive(Clone, Debug)]
struct Bound {
    source: usize,
    /// Set where the output has a whole Nested, and the table has its members.
    member: Option<usize>,
    conversion: Conversion,
    type_text: String,
}

impl Table {
    pub(crate) fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether a view without a plugin copies a stream's column of this name.
    pub fn takes(&self, name: &str) -> bool {
        self.column(name).is_some_and(TableColumn::takes_values)
    }
}

impl Binding {
    /// `output` has each field with its place among the columns that [`Binding::convert`] will get.
    pub fn new<'a>(
        table: &Table,
        output: impl IntoIterator<Item = (usize, &'a Field)>,
        rules: &Rules,
    ) -> Result<Self, String> {
        let mut columns = Vec::new();
        for (source, field) in output {
            let members = field
                .ty
                .nested_members()
                .filter(|_| table.column(&field.name).is_none());
            let member = |(at, member): (usize, &Field)| {
                (
                    Some(at),
                    Field::new(
                        format!("{}.{}", field.name, member.name),
                        Type::array(member.ty.clone()),
                    ),
                )
            };
            let parts = members.map_or_else(
                || vec![(None, field.clone())],
                |members| members.iter().enumerate().map(member).collect(),
            );
            for (member, field) in parts {
                let (to, type_text) = target(table, &field)?;
                columns.push(Bound {
                    source,
                    member,
                    conversion: Conversion {
                        to,
                        rules: rules.clone(),
                    },
                    type_text,
                });
            }
        }
        let names: Vec<String> = columns
            .iter()
            .map(|bound| quote_name(&bound.conversion.to.name))
            .collect();
        let statement = format!(
            "INSERT INTO {} ({}) {}",
            table.name,
            names.join(", "),
            format_clause(columns.iter().map(|bound| &bound.conversion.to.ty))
        )
        .into();
        Ok(Self {
            table: table.name.clone(),
            statement,
            columns,
            short_calendar: ShortCalendar::default(),
            chained_defaults: None,
        })
    }

    /// From now on, no value is sent in a way that servers with these flaws would change.
    pub fn work_around(&mut self, flaws: &Flaws, table: &Table) {
        self.short_calendar = flaws.short_calendar.clone();
        if flaws.miscomputes_chained_defaults {
            let sent = self
                .columns
                .iter()
                .map(|bound| (&bound.conversion.to, bound.type_text.as_str()));
            self.chained_defaults = ChainedDefaults::find(table, &Vec::from_iter(sent));
        }
    }

    /// The columns that are sent.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().map(|bound| &bound.conversion.to)
    }

    /// Whether rows converted for one can be sent by the other.
    pub fn sends_as(&self, other: &Self) -> bool {
        self.statement == other.statement
            && self.fields().eq(other.fields())
            && self.short_calendar == other.short_calendar
            && self.chained_defaults == other.chained_defaults
    }

    /// The places of the columns that it takes.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|bound| bound.source)
    }

    /// The least that [`Binding::convert`] allocates for these columns.
    pub fn least_bytes<'a>(&self, source: impl Fn(usize) -> Option<&'a Column>) -> usize {
        let sizes = self.columns.iter().filter_map(|bound| {
            let whole = source(bound.source)?;
            Some(match bound.member {
                Some(member) => bound.conversion.least_bytes(&whole.member(member)?),
                None => bound.conversion.least_bytes(whole),
            })
        });
        sizes.fold(0, usize::saturating_add)
    }

    /// Converts an output's rows. Those that cannot be stored are added to `rejects`, and must then be left out.
    pub fn convert<'a>(
        &self,
        source: impl Fn(usize) -> Option<&'a Column>,
        rejects: &mut Vec<Reject>,
    ) -> Result<Vec<Column>, String> {
        let columns = self.columns.iter().map(|bound| {
            let whole = source(bound.source);
            let column = bound
                .member
                .map_or_else(|| whole.cloned(), |member| whole?.member(member));
            let column = column.ok_or_else(|| {
                format!("the column {:?} was not decoded", bound.conversion.to.name)
            })?;
            let converted = bound.conversion.apply(&column, rejects);
            self.short_calendar
                .check(&bound.conversion.to, &converted, rejects);
            Ok(converted)
        });
        let columns = columns.collect::<Result<Vec<_>, String>>()?;
        // ClickHouse would refuse the whole block for one row whose Nested members differ in length.
        fn nest(field: &Field) -> Option<&str> {
            field
                .name
                .split_once('.')
                .filter(|_| matches!(field.ty, Type::Array(_)))
                .map(|(outer, _)| outer)
        }
        for (field, cells) in self
            .fields()
            .zip(&columns)
            .filter(|(field, _)| nest(field).is_some())
            .map(|(field, column)| (field, column.cells()))
        {
            let Some((first, column)) = self
                .fields()
                .zip(&columns)
                .find(|(other, _)| nest(other) == nest(field))
            else {
                continue;
            };
            let uneven = (0..cells.len())
                .filter(|row| cells.span(*row).len() != column.cells().span(*row).len());
            rejects.extend(uneven.map(|row| Reject {
                row: row as u32,
                reason: format!(
                    "the arrays {:?} and {:?} differ in length; give each member of a Nested the same",
                    first.name, field.name
                ),
            }));
        }
        Ok(columns)
    }

    /// Makes one Native block of converted rows, or nothing if there are none.
    pub fn encode(&self, pieces: Vec<Vec<Column>>, compress: bool) -> Option<Body> {
        let rows = pieces
            .iter()
            .filter_map(|columns| columns.first())
            .map(Column::len)
            .sum();
        if rows == 0 {
            return None;
        }
        let spelt_out = self
            .chained_defaults
            .as_ref()
            .filter(|defaults| defaults.are_at_risk(&pieces, rows));
        let mut writer = Writer::new(self.columns.len(), rows, compress);
        let mut pieces: Vec<_> = pieces.into_iter().map(Vec::into_iter).collect();
        for bound in &self.columns {
            let mut field = bound.conversion.to.clone();
            if spelt_out.is_some() {
                field.name = input_name(&field.name);
            }
            let column = pieces.iter_mut().filter_map(Iterator::next).collect();
            writer.column(&field, &bound.type_text, column);
        }
        let statement = match spelt_out {
            Some(defaults) => defaults.statement.as_str().into(),
            None => self.statement.clone(),
        };
        Some(writer.finish(statement, rows))
    }
}

/// The field to send for an output's field, and how the block spells its type.
fn target(table: &Table, field: &Field) -> Result<(Field, String), String> {
    let (name, table_name) = (&field.name, &table.name);
    let column = table.column(name).ok_or_else(|| {
        let has: Vec<String> = table.columns.iter().map(|column| format!("{} {}", column.name, column.type_text)).collect();
        format!(
            "{table_name} has no column {name:?}; add it, or leave it out of the output\n  the view gives: {field}\n  the table has:  {}",
            has.join(", ")
        )
    })?;
    if !column.takes_values() {
        return Err(format!(
            "the column {name:?} of {table_name} is {}, and takes no values; leave it out",
            column.default_kind
        ));
    }
    let in_column = |error| format!("the column {name:?} of {table_name}: {error}");
    let own = column.ty.clone().map_err(in_column)?;
    convertible(&field.ty, &own, Strictness::Parse).map_err(|cause| {
        format!(
            "{cause}; change one side\n  the view gives: {field}\n  {table_name} has: {name} {}",
            column.type_text
        )
    })?;
    let sent = if field.ty.is_nullable() {
        column.sent_type().map_err(in_column)?
    } else {
        own.clone()
    };
    let text = if sent == own {
        column.type_text.clone()
    } else {
        sent.to_string()
    };
    Ok((Field::new(name, sent), text))
}
