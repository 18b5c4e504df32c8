//! Matches a view's output to a table by name, converts it to the table's types, and encodes it.

mod column;
mod error;
mod row_check;
mod stored_rows;
mod through_query;

use weirhouse_types::{Column, Field, Reject, Rules, ShortCalendar, quote_name};

use self::column::BoundColumn;
pub use self::error::{BindingError, UndecodedColumnError};
use self::row_check::RowCheck;
pub use self::row_check::{UnreadableCheckError, Violation};
use self::through_query::BoundQuery;
use crate::defaults::{Risk, SentColumn, SpeltDefaults, input_name};
use crate::native::{
    Block, BlockColumn, Body, Statement, format_clause, is_sortable, sort_bytes_per_row,
};
use crate::select::Select;
use crate::server_bugs::ServerBugs;
use crate::sql::structure;
use crate::table::{Table, TableColumn};
use crate::table_name::TableName;

/// The order of the rows in an INSERT.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowOrder {
    /// Piece by piece, which leaves the sorting to the server.
    AsTheyCame,
    /// By the key that [`Binding::sort_by`] has accepted, if any. Encoding then takes
    /// [`Binding::bytes_to_sort`] more memory.
    Sorted,
}

/// How the columns of one output go into one table.
///
/// Rows are converted in *pieces*, each of which has one [`Column`] for each of [`Binding::fields`].
/// Many pieces are then encoded as one block.
#[derive(Clone, Debug)]
pub struct Binding {
    table: TableName,
    statement: Statement,
    /// Those of the block: the table's own, or those that a view's `sql` reads.
    columns: Vec<BoundColumn>,
    query: Option<BoundQuery>,
    /// `None` if no row can be refused.
    row_check: Option<RowCheck>,
    short_calendar: ShortCalendar,
    /// The INSERT for a server that miscomputes one DEFAULT from another.
    chained_defaults: Option<SpeltDefaults>,
    /// The INSERT for a table with DEFAULTs that can fail. It is used only once a block has been refused.
    fallible_defaults: Option<SpeltDefaults>,
    /// The table's sorting key as indexes in `columns`, or empty if blocks may not be sent sorted.
    sorting_key: Vec<usize>,
}

impl Binding {
    /// `output` has each field, with its index among the columns that [`Binding::convert`] will get.
    pub fn new<'a>(
        table: &Table,
        output: impl IntoIterator<Item = (usize, &'a Field)>,
        rules: &Rules,
    ) -> Result<Self, BindingError> {
        let mut columns = Vec::new();
        for (index, field) in output {
            columns.extend(BoundColumn::bind_field(table, index, field, rules)?);
        }
        Ok(Self {
            table: table.name.clone(),
            statement: Statement::Plain(insert_statement(&table.name, &columns).into()),
            columns,
            query: None,
            row_check: None,
            short_calendar: ShortCalendar::default(),
            chained_defaults: None,
            fallible_defaults: None,
            sorting_key: Vec::new(),
        })
    }

    fn format_clause(&self) -> &'static str {
        format_clause(self.fields().map(|field| &field.ty))
    }

    /// The columns of `table` to which it gives values.
    fn sent_columns(&self, table: &Table) -> Vec<SentColumn> {
        match &self.query {
            Some(query) => query.sent.clone(),
            None => self
                .columns
                .iter()
                .map(|column| column.to_sent(table))
                .collect(),
        }
    }

    /// The names of the table's columns to which it gives values.
    pub fn filled_columns(&self) -> Vec<String> {
        match &self.query {
            Some(query) => query.sent.iter().map(|sent| sent.name.clone()).collect(),
            None => self.fields().map(|field| field.name.clone()).collect(),
        }
    }

    /// The names of the table's columns to which it gives a value in every row, so that they never get their DEFAULT.
    pub fn always_filled_columns(&self, table: &Table) -> Vec<String> {
        let mut sent = self.sent_columns(table);
        sent.retain(|column| !column.null_means_default);
        sent.into_iter().map(|column| column.name).collect()
    }

    /// From now on, no value is sent in a way that servers with these bugs would store wrongly.
    pub fn work_around(&mut self, bugs: &ServerBugs, table: &Table) {
        self.short_calendar = bugs.short_calendar().clone();

        // The statement of a query always spells the defaults out.
        if bugs.miscomputes_chained_defaults() && self.query.is_none() {
            let sent_columns = self.sent_columns(table);
            let risks = Risk::of_chains(table, &sent_columns);
            self.chained_defaults =
                SpeltDefaults::new(risks, table, &sent_columns, self.format_clause());
        }
    }

    /// Allows blocks to be sent sorted by these columns, if the table would then store just the
    /// same as it does otherwise. If not, it does nothing.
    pub fn sort_by(&mut self, sorting_key: &[String], table: &Table) {
        if self.query.is_some() || !table.columns.iter().all(TableColumn::ignores_row_order) {
            return;
        }

        let mut indexes = Vec::new();
        for name in sorting_key {
            let is_key = |field: &Field| field.name == *name && is_sortable(&field.ty);
            let Some(index) = self.fields().position(is_key) else {
                return;
            };
            indexes.push(index);
        }
        self.sorting_key = indexes;
    }

    /// The table that rows are inserted into.
    pub fn table(&self) -> &TableName {
        &self.table
    }

    /// The columns that are sent, with the types in which they are sent.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().map(BoundColumn::field)
    }

    /// The indexes of the output's columns that it reads. One may come several times.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.source.column)
    }

    /// Whether rows that were converted by one binding can be sent by the other.
    pub fn sends_as(&self, other: &Self) -> bool {
        self.statement == other.statement
            && self.fields().eq(other.fields())
            && self.short_calendar == other.short_calendar
            && self.chained_defaults == other.chained_defaults
            && self.sorting_key == other.sorting_key
            && self.row_check == other.row_check
    }

    /// The least that [`Binding::convert`] allocates for these columns.
    pub fn least_bytes<'a>(&self, output: impl Fn(usize) -> Option<&'a Column>) -> usize {
        let mut bytes = 0_usize;
        for column in &self.columns {
            if let Some(output_column) = output(column.source.column) {
                bytes = bytes.saturating_add(column.least_bytes(output_column));
            }
        }
        bytes
    }

    /// Makes a piece out of an output's rows. `output` gives the column at an index.
    ///
    /// The rows that the table cannot store are added to `rejects`. They are still in the piece,
    /// and the caller must take them out.
    pub fn convert<'a>(
        &self,
        output: impl Fn(usize) -> Option<&'a Column>,
        rejects: &mut Vec<Reject>,
    ) -> Result<Vec<Column>, UndecodedColumnError> {
        let mut piece = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            let values = output(column.source.column).and_then(|whole| column.values_in(whole));
            let Some(values) = values else {
                let column = column.field().name.clone();
                return Err(UndecodedColumnError { column });
            };

            let converted = column.conversion.apply(&values, rejects);
            self.short_calendar
                .check(column.field(), &converted, rejects);
            piece.push(converted);
        }

        if self.query.is_none() {
            self.reject_uneven_nested(&piece, rejects);
        }
        Ok(piece)
    }

    /// ClickHouse would refuse the whole block for one row whose Nested members differ in length.
    fn reject_uneven_nested(&self, piece: &[Column], rejects: &mut Vec<Reject>) {
        for (index, column) in self.columns.iter().enumerate() {
            let Some(first_index) = self.earlier_member_of_same_nested(index) else {
                continue;
            };

            let first_arrays = piece[first_index].cells();
            let arrays = piece[index].cells();
            for row in 0..arrays.len() {
                if arrays.span(row).len() == first_arrays.span(row).len() {
                    continue;
                }
                let reason = format!(
                    "the arrays {:?} and {:?} differ in length; \
                     give each member of a Nested the same",
                    self.columns[first_index].field().name,
                    column.field().name
                );
                let row = row as u32;
                rejects.push(Reject { row, reason });
            }
        }
    }

    /// The index of the first member of this column's Nested, unless this is that one.
    fn earlier_member_of_same_nested(&self, index: usize) -> Option<usize> {
        let nested = self.columns[index].nested_name()?;
        self.columns[..index]
            .iter()
            .position(|earlier| earlier.nested_name() == Some(nested))
    }

    /// The memory that [`RowOrder::Sorted`] takes for these rows, or `None` if they cannot be sorted.
    pub fn bytes_to_sort(&self, pieces: &[Vec<Column>]) -> Option<usize> {
        let key_types = self
            .sorting_key
            .iter()
            .map(|&index| &self.columns[index].field().ty);
        let bytes_per_row = sort_bytes_per_row(key_types)?;

        // No piece of a sorted column can be freed until all of the column has been written.
        let largest_column = (0..self.columns.len())
            .map(|index| bytes_of_column(pieces, index))
            .max()?;
        Some(largest_column + row_count(pieces) * bytes_per_row)
    }

    /// Makes one INSERT of converted rows, or nothing if there are none.
    ///
    /// `compresses` is what [`Server::compresses`](crate::Server::compresses) says.
    pub fn encode(
        &self,
        pieces: Vec<Vec<Column>>,
        order: RowOrder,
        compresses: bool,
    ) -> Option<Body> {
        self.encode_with(None, pieces, order, compresses)
    }

    /// As [`Binding::encode`], for what is left of a block that was refused. No row then fails on a DEFAULT that
    /// it does not use, just as none does in a [`Binding::check`].
    pub fn encode_after_refusal(
        &self,
        pieces: Vec<Vec<Column>>,
        order: RowOrder,
        compresses: bool,
    ) -> Option<Body> {
        self.encode_with(self.fallible_defaults.as_ref(), pieces, order, compresses)
    }

    fn encode_with(
        &self,
        fallible_defaults: Option<&SpeltDefaults>,
        pieces: Vec<Vec<Column>>,
        order: RowOrder,
        compresses: bool,
    ) -> Option<Body> {
        let row_count = row_count(&pieces);
        if row_count == 0 {
            return None;
        }

        let mut defaults = self.chained_defaults.iter().chain(fallible_defaults);
        let defaults_at_risk = defaults.find(|defaults| defaults.are_at_risk(&pieces, row_count));
        let mut columns = self.block_columns(pieces);
        let mut statement = self.statement.clone();
        if let Some(defaults) = defaults_at_risk {
            statement = Statement::Plain(defaults.statement().into());
            for column in &mut columns {
                column.name = input_name(&column.name);
            }
        }

        let mut block = Block::new(columns);
        if order == RowOrder::Sorted {
            block.sort_by(&self.sorting_key);
        }
        Some(block.encode(statement, compresses))
    }

    /// Whether the table's rows are those of the pieces, one for one.
    pub fn sends_rows_as_they_are(&self) -> bool {
        self.query.is_none()
    }

    /// A query over the block's columns at these indexes.
    fn select(&self, query: &str, indexes: &[usize], pieces: &[Vec<Column>]) -> Option<Select> {
        if row_count(pieces) == 0 {
            return None;
        }
        let mut columns = Vec::new();
        for &index in indexes {
            let of_pieces = pieces.iter().map(|piece| piece[index].clone());
            columns.push(self.columns[index].to_block_column(of_pieces.collect()));
        }

        let structure = block_structure(indexes.iter().map(|&index| &self.columns[index]));
        let compresses = false;
        let block = Block::new(columns).encode(Statement::WithQuery(query.into()), compresses);
        Some(Select::new(&block, &structure))
    }

    /// Turns pieces of columns into columns of pieces.
    fn block_columns(&self, pieces: Vec<Vec<Column>>) -> Vec<BlockColumn<'_>> {
        let mut columns = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            columns.push(column.to_block_column(Vec::with_capacity(pieces.len())));
        }

        for piece in pieces {
            for (column, values) in columns.iter_mut().zip(piece) {
                column.pieces.push(values);
            }
        }
        columns
    }
}

fn block_structure<'a>(columns: impl IntoIterator<Item = &'a BoundColumn>) -> String {
    let columns = columns.into_iter();
    structure(columns.map(|column| (&column.field().name, &*column.type_text)))
}

fn insert_statement(table: &TableName, columns: &[BoundColumn]) -> String {
    let names: Vec<String> = columns
        .iter()
        .map(|column| quote_name(&column.field().name))
        .collect();
    let format = format_clause(columns.iter().map(|column| &column.field().ty));
    format!("INSERT INTO {table} ({}) {format}", names.join(", "))
}

fn row_count(pieces: &[Vec<Column>]) -> usize {
    pieces
        .iter()
        .filter_map(|piece| piece.first())
        .map(Column::len)
        .sum()
}

fn bytes_of_column(pieces: &[Vec<Column>], index: usize) -> usize {
    pieces
        .iter()
        .map(|piece| piece[index].cells())
        .map(|cells| cells.bytes_of(0..cells.len()))
        .sum()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use weirhouse_types::{Builder, Shape, Type, Value};

    use super::*;

    /// A table with the columns `c0`, `c1` and so on.
    fn table(types: &[&str]) -> Table {
        let columns = types
            .iter()
            .enumerate()
            .map(|(index, ty)| TableColumn::new(&format!("c{index}"), ty));
        Table {
            name: TableName::new("d", "t"),
            columns: columns.collect(),
        }
    }

    /// It sends every column, and sorts by `c0` if it can.
    fn bind_all(table: &Table) -> Binding {
        let fields: Vec<Field> = table
            .columns
            .iter()
            .map(|column| Field::new(&column.name, column.ty.clone().unwrap()))
            .collect();
        let mut binding =
            Binding::new(table, fields.iter().enumerate(), &Rules::default()).unwrap();
        binding.sort_by(&["c0".into()], table);
        binding
    }

    fn random_column(ty: &Type, rows: u32, rng: &mut Rng) -> Column {
        let mut builder = Builder::new(ty, &Rules::default());
        for _ in 0..rows {
            push_random(&mut builder, rng);
        }
        builder.finish()
    }

    fn push_random(builder: &mut Builder, rng: &mut Rng) {
        match builder.shape() {
            Shape::Array | Shape::Map => {
                for _ in 0..rng.u8(..3) {
                    push_random(builder.child(0), rng);
                }
                builder.end_row().unwrap();
            }
            Shape::Tuple => {
                for member in builder.children() {
                    push_random(member, rng);
                }
                builder.end_row().unwrap();
            }
            _ => push_random_scalar(builder, rng),
        }
    }

    /// Offers values until the column takes one.
    fn push_random_scalar(builder: &mut Builder, rng: &mut Rng) {
        loop {
            let uuid = format!("{:032x}", rng.u128(..));
            let values = [
                Value::Null,
                Value::Int(rng.i64(-3..9)),
                Value::Text(uuid.as_bytes()),
            ];
            if builder.push(rng.choice(values).unwrap()).is_ok() {
                return;
            }
        }
    }

    fn arrays_of_lengths(lengths: [usize; 3]) -> Column {
        let mut builder = Builder::new(&"Array(UInt8)".parse().unwrap(), &Rules::default());
        for length in lengths {
            for _ in 0..length {
                builder.child(0).push(Value::UInt(0)).unwrap();
            }
            builder.end_row().unwrap();
        }
        builder.finish()
    }

    fn take_piece(columns: &[Column], rows: &[u32]) -> Vec<Column> {
        columns
            .iter()
            .map(|column| column.take_rows(rows).unwrap())
            .collect()
    }

    fn encode(binding: &Binding, pieces: Vec<Vec<Column>>, order: RowOrder) -> Vec<u8> {
        let compresses = false;
        binding
            .encode(pieces, order, compresses)
            .unwrap()
            .frames()
            .concat()
    }

    #[test]
    fn a_sorted_block_has_the_bytes_of_one_whose_rows_came_sorted() {
        const ROWS: u32 = 20_000;
        let binding = bind_all(&table(&[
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
        let mut rng = Rng::with_seed(1);
        let columns: Vec<Column> = binding
            .fields()
            .map(|field| random_column(&field.ty, ROWS, &mut rng))
            .collect();
        let mut rows: Vec<u32> = (0..ROWS).collect();
        let unsorted_pieces = rows
            .chunks(777)
            .map(|rows| take_piece(&columns, rows))
            .collect();
        rows.sort_by_key(|&row| columns[0].cells().values()[row as usize] as i8);
        let sorted_piece = take_piece(&columns, &rows);

        let sorted_here = encode(&binding, unsorted_pieces, RowOrder::Sorted);

        assert!(sorted_here == encode(&binding, vec![sorted_piece], RowOrder::AsTheyCame));
    }

    #[test]
    fn only_a_key_whose_equal_values_have_equal_bytes_is_sorted_by() {
        let cases = [
            ("LowCardinality(String)", true),
            ("DateTime64(3)", true),
            ("Float64", false),
            ("Nullable(Int8)", false),
            ("UUID", false),
        ];
        for (ty, is_sorted_by) in cases {
            let binding = bind_all(&table(&[ty]));

            assert_eq!(binding.bytes_to_sort(&[]).is_some(), is_sorted_by, "{ty}");
        }
    }

    #[test]
    fn a_row_whose_nested_members_differ_in_length_is_rejected() {
        let table = Table {
            name: TableName::new("d", "t"),
            columns: vec![
                TableColumn::new("n.a", "Array(UInt8)"),
                TableColumn::new("n.b", "Array(UInt8)"),
            ],
        };
        let output = [arrays_of_lengths([1, 2, 0]), arrays_of_lengths([1, 3, 0])];
        let mut rejects = Vec::new();

        bind_all(&table)
            .convert(|index| output.get(index), &mut rejects)
            .unwrap();

        assert_eq!(rejects.len(), 1);
        assert_eq!(rejects[0].row, 1);
        assert!(
            rejects[0]
                .reason
                .contains(r#""n.a" and "n.b" differ in length"#)
        );
    }

    #[test]
    fn a_field_that_the_table_lacks_is_shown_beside_the_tables_columns() {
        let field = Field::new("other", Type::String);

        let error = Binding::new(&table(&["UInt8"]), [(0, &field)], &Rules::default()).unwrap_err();

        let expected = format!(
            "`d`.`t` has no column \"other\"; add it, or leave it out of the output\n  \
             the view gives: {field}\n  \
             the table has:  c0 UInt8"
        );
        assert_eq!(error.to_string(), expected);
    }
}
