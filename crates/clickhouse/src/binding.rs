//! Matches a view's output to a table by name, and converts it to the table's types.

use std::sync::Arc;

use weirhouse_types::{
    Column, Conversion, Field, Reject, Rules, ShortCalendar, Strictness, Type, convertible,
    quote_name,
};

use crate::defaults::{ChainedDefaults, input_name};
use crate::native::{Body, Runs, Writer, format_clause, sort};
use crate::{Flaws, Table, TableColumn, TableName};

#[derive(Clone, Debug)]
pub struct Binding {
    pub table: TableName,
    statement: Arc<str>,
    columns: Vec<Bound>,
    short_calendar: ShortCalendar,
    chained_defaults: Option<ChainedDefaults>,
    /// The places in `columns` of the table's sorting key, if blocks may be sent sorted by it.
    sorting_key: Vec<usize>,
}

/// The order of the rows in an INSERT.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowOrder {
    AsTheyCame,
    /// By the key that [`Binding::sort_by`] has accepted, if any. It takes [`Binding::bytes_to_sort`] more memory.
    Sorted,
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
            sorting_key: Vec::new(),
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

    /// Allows blocks to be sent sorted by these columns, if the table would store just the same as it does otherwise.
    pub fn sort_by(&mut self, sorting_key: &[String], table: &Table) {
        let place = |name: &String| {
            let mut fields = self.fields();
            fields.position(|field| field.name == *name && sort::is_sortable(&field.ty))
        };
        if let Some(places) = sorting_key.iter().map(place).collect()
            && table.columns.iter().all(TableColumn::ignores_row_order)
        {
            self.sorting_key = places;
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
            && self.sorting_key == other.sorting_key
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

    /// The memory that [`RowOrder::Sorted`] takes for these rows, or `None` if they cannot be sorted.
    pub fn bytes_to_sort(&self, pieces: &[Vec<Column>]) -> Option<usize> {
        let key_types = self
            .sorting_key
            .iter()
            .map(|index| &self.columns[*index].conversion.to.ty);
        let bytes_for_row = key_types.map(sort::scratch_bytes_for_row).max()?;
        // No piece of a column can be freed until all of it has been written.
        let bytes_of_column = |index: usize| {
            let cells = pieces.iter().map(|columns| columns[index].cells());
            cells
                .map(|cells| cells.bytes_of(0..cells.len()))
                .sum::<usize>()
        };
        let largest_column = (0..self.columns.len()).map(bytes_of_column).max()?;
        let rows: usize = row_counts(pieces).iter().sum();
        Some(largest_column + rows * bytes_for_row)
    }

    fn sorted(&self, pieces: &[Vec<Column>]) -> Runs {
        let key_column =
            |index: &usize| Vec::from_iter(pieces.iter().map(|columns| columns[*index].cells()));
        let keys = Vec::from_iter(self.sorting_key.iter().map(key_column));
        let row_counts = row_counts(pieces);
        Runs::of_order(
            &sort::sorted_rows(&keys, row_counts.iter().sum()),
            &row_counts,
        )
    }

    /// Makes one Native block of converted rows, or nothing if there are none.
    pub fn encode(
        &self,
        pieces: Vec<Vec<Column>>,
        order: RowOrder,
        compress: bool,
    ) -> Option<Body> {
        let rows = row_counts(&pieces).iter().sum();
        if rows == 0 {
            return None;
        }
        let spelt_out = self
            .chained_defaults
            .as_ref()
            .filter(|defaults| defaults.are_at_risk(&pieces, rows));
        let runs = (order == RowOrder::Sorted).then(|| self.sorted(&pieces));
        let mut writer = Writer::new(self.columns.len(), rows, compress, runs);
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
        Some(writer.finish(statement))
    }
}

fn row_counts(pieces: &[Vec<Column>]) -> Vec<usize> {
    let row_count = |columns: &Vec<Column>| columns.first().map_or(0, Column::len);
    pieces.iter().map(row_count).collect()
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

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Shape, Value};

    use super::*;

    fn table(types: &[&str]) -> Table {
        let column = |(index, ty): (usize, &&str)| TableColumn::new(&format!("c{index}"), ty);
        Table {
            name: TableName::to_create("t", "d"),
            columns: types.iter().enumerate().map(column).collect(),
        }
    }

    /// It sends every column, and sorts by the first if it can.
    fn binding(table: &Table) -> Binding {
        let field = |column: &TableColumn| Field::new(&column.name, column.ty.clone().unwrap());
        let fields = Vec::from_iter(table.columns.iter().map(field));
        let mut binding =
            Binding::new(table, fields.iter().enumerate(), &Rules::default()).unwrap();
        binding.sort_by(&["c0".into()], table);
        binding
    }

    fn push_random(builder: &mut Builder, rng: &mut fastrand::Rng) {
        match builder.shape() {
            Shape::Array | Shape::Map => {
                for _ in 0..rng.u8(..3) {
                    push_random(builder.child(0), rng);
                }
            }
            Shape::Tuple => {
                for member in builder.children() {
                    push_random(member, rng);
                }
            }
            _ => loop {
                let uuid = format!("{:032x}", rng.u128(..));
                let values = [
                    Value::Null,
                    Value::Int(rng.i64(-3..9)),
                    Value::Text(uuid.as_bytes()),
                ];
                if builder.push(rng.choice(values).unwrap()).is_ok() {
                    return;
                }
            },
        }
        builder.end_row().unwrap();
    }

    #[test]
    fn a_sorted_block_has_the_bytes_of_one_whose_rows_came_sorted() {
        let binding = binding(&table(&[
            "Int8",
            "String",
            "Bool",
            "UUID",
            "Date",
            "Decimal(9, 2)",
            "Nullable(Int64)",
            "Array(Array(Nullable(String)))",
            "Map(String, Tuple(a UInt8, b String))",
            "Variant(Int8, String, UUID)",
            "Dynamic",
        ]));
        let mut rng = fastrand::Rng::with_seed(1);
        let mut columns = Vec::new();
        for field in binding.fields() {
            let mut builder = Builder::new(&field.ty, &Rules::default());
            for _ in 0..20_000 {
                push_random(&mut builder, &mut rng);
            }
            columns.push(builder.finish());
        }
        let piece =
            |rows: &[u32]| Vec::from_iter(columns.iter().map(|column| column.take(rows).unwrap()));
        let mut rows = Vec::from_iter(0..20_000);
        let as_they_came = Vec::from_iter(rows.chunks(777).map(piece));
        rows.sort_by_key(|row| columns[0].cells().values()[*row as usize] as i8);

        let sorted = binding
            .encode(as_they_came, RowOrder::Sorted, false)
            .unwrap();

        let expected = binding
            .encode(vec![piece(&rows)], RowOrder::AsTheyCame, false)
            .unwrap();
        assert!(sorted.frames().concat() == expected.frames().concat());
    }

    #[test]
    fn only_a_key_whose_equal_values_have_equal_bytes_is_sorted_by() {
        for (ty, is_sorted_by) in [
            ("LowCardinality(String)", true),
            ("DateTime64(3)", true),
            ("Float64", false),
            ("Nullable(Int8)", false),
            ("UUID", false),
        ] {
            assert_eq!(
                binding(&table(&[ty])).bytes_to_sort(&[]).is_some(),
                is_sorted_by,
                "{ty}"
            );
        }
    }
}
