//! Compares the rows that a view gives with those that its table has, by hashes. It stores nothing.
//!
//! The server makes the hashes of both sides, with one expression. So the view's `sql`, its casts and the table's
//! DEFAULTs are worked out just as they are in an insert.

mod merge_rule;
mod queries;

use std::collections::BTreeSet;

use weirhouse_model::Range;
use weirhouse_types::{quote_name, quote_text};

pub use self::merge_rule::MergeRule;
pub use self::queries::{HashTotals, HashedRow, Survivor};
use crate::binding::Binding;
use crate::create::PLACE_COLUMNS;
use crate::defaults::dependencies;
use crate::storage::Storage;
use crate::table::Table;

const TOPIC: &str = PLACE_COLUMNS[0];
const PARTITION: &str = PLACE_COLUMNS[1];
const OFFSET: &str = PLACE_COLUMNS[2];

/// How the rows of one table are hashed, and found by their place in Kafka.
pub struct Comparison {
    table: Table,
    /// The columns that go into a row's hash.
    hashed: Vec<String>,
    /// The columns that the view fills, and whose values can differ each time that it does.
    unstable: BTreeSet<String>,
    /// Those of `_topic`, `_partition` and `_offset` that the view fills with a message's own.
    places: BTreeSet<&'static str>,
    merge_rule: MergeRule,
}

impl Comparison {
    /// `bindings` are those of the view's outputs that go to this table. The `ignored` columns are not compared.
    pub fn new(table: Table, storage: &Storage, bindings: &[&Binding], ignored: &[String]) -> Self {
        let mut unstable = BTreeSet::new();
        // An EPHEMERAL column takes values, and keeps none.
        let kept = table
            .columns
            .iter()
            .filter(|column| column.default_kind != "EPHEMERAL");
        let mut filled: Vec<String> = kept.map(|column| column.name.clone()).collect();
        let mut places = BTreeSet::from(PLACE_COLUMNS);
        for binding in bindings {
            unstable.extend(binding.unstable_columns(&table));
            let of_binding = binding.filled_columns();
            filled.retain(|name| of_binding.contains(name));
            places.retain(|name| binding.passes_on(name));
        }
        places.retain(|name| filled.iter().any(|column| column == name));
        places.retain(|&name| name == TOPIC || is_integer(&table, name));

        let merge_rule = MergeRule::of(storage).without_unstable(&table, &unstable);
        unstable.retain(|name| filled.contains(name));
        let mut hashed = filled;
        hashed.retain(|name| !unstable.contains(name) && !ignored.contains(name));
        Self {
            table,
            hashed,
            unstable,
            places,
            merge_rule,
        }
    }

    /// The table, as it was read.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// What its engine does to rows after they are stored.
    pub fn merge_rule(&self) -> &MergeRule {
        &self.merge_rule
    }

    /// The columns that are left out, since the view's SQL or their DEFAULT calls `now` or the like.
    pub fn unstable_columns(&self) -> &BTreeSet<String> {
        &self.unstable
    }

    /// Whether each row has its message's `_partition` and `_offset`.
    pub fn has_offsets(&self) -> bool {
        self.places.contains(PARTITION) && self.places.contains(OFFSET)
    }

    /// Whether each row has its message's `_topic`.
    pub fn has_topics(&self) -> bool {
        self.places.contains(TOPIC)
    }

    /// SQL that selects the rows of these ranges' messages. The table must [have offsets](Self::has_offsets).
    pub fn is_within(&self, ranges: &[Range]) -> String {
        let mut alternatives = vec!["0".to_owned()];
        for Range {
            partition,
            start,
            end,
        } in ranges
        {
            let index = partition.index;
            let mut condition =
                format!("{PARTITION} = {index} AND {OFFSET} >= {start} AND {OFFSET} < {end}");
            if self.has_topics() {
                condition += &format!(" AND {TOPIC} = {}", quote_text(partition.topic.as_str()));
            }
            alternatives.push(format!("({condition})"));
        }
        alternatives.join(" OR ")
    }

    /// The SQL for a row's partition and its offset, with a comma between them. They are -1 where it has none.
    fn place(&self) -> String {
        if !self.has_offsets() {
            return "-1, -1".to_owned();
        }
        format!("ifNull(toInt64({PARTITION}), -1), ifNull(toInt64({OFFSET}), -1)")
    }

    /// The SQL for a row's topic, which is empty where it has none.
    fn topic(&self) -> String {
        if !self.has_topics() {
            return "''".to_owned();
        }
        format!("ifNull(toString({TOPIC}), '')")
    }

    fn row_hash(&self) -> String {
        let names: Vec<String> = self.hashed.iter().map(|name| quote_name(name)).collect();
        hash_of(&names.join(", "))
    }

    /// The SQL for the hash of a row's sorting key, and for its version. They are 0 unless it can be replaced.
    fn key_and_version(&self) -> (String, String) {
        let MergeRule::Replaces { key, version } = &self.merge_rule else {
            return ("0".to_owned(), "0".to_owned());
        };
        let version = match version {
            // Unlike a cast, this keeps the fraction of a DateTime64.
            Some(column) => format!("reinterpretAsUInt128({})", quote_name(column)),
            None => "0".to_owned(),
        };
        (hash_of(key), version)
    }

    /// The columns that any of the expressions above reads.
    fn read_columns(&self) -> Vec<&str> {
        let mut names: BTreeSet<&str> = self.hashed.iter().map(String::as_str).collect();
        names.extend(&self.places);
        if let MergeRule::Replaces { key, version } = &self.merge_rule {
            names.extend(dependencies(&self.table.columns, key));
            names.extend(version.as_deref());
        }
        Vec::from_iter(names)
    }
}

/// The hash of a list of values, which may be empty. Unlike the values themselves, their text can be hashed whatever
/// their types are, and is never NULL.
fn hash_of(values: &str) -> String {
    if values.is_empty() {
        return "toUInt64(0)".to_owned();
    }
    format!("sipHash64(toString(tuple({values})))")
}

fn is_integer(table: &Table, column: &str) -> bool {
    let column = table.column(column);
    column.is_some_and(|column| column.type_text.contains("Int"))
}

#[cfg(test)]
mod tests {
    use weirhouse_model::TopicName;
    use weirhouse_types::{Field, Rules};

    use super::*;
    use crate::table::TableColumn;
    use crate::table_name::TableName;

    /// A plain table with these columns, of which the view fills the first `filled_count`.
    fn comparison(columns: Vec<TableColumn>, filled_count: usize) -> Comparison {
        let name = TableName::new("d", "t");
        let table = Table { name, columns };
        let fields: Vec<Field> = table.columns[..filled_count]
            .iter()
            .map(|column| Field::new(&column.name, column.ty.clone().unwrap().nullable()))
            .collect();
        let binding = Binding::new(&table, fields.iter().enumerate(), &Rules::default()).unwrap();
        let storage = Storage::with_engine("MergeTree ORDER BY n", "n");
        Comparison::new(table, &storage, &[&binding], &[])
    }

    fn place_columns() -> Vec<TableColumn> {
        vec![
            TableColumn::new("_partition", "UInt64"),
            TableColumn::new("_offset", "UInt64"),
            TableColumn::new("_topic", "String"),
        ]
    }

    #[test]
    fn a_column_that_the_view_does_not_fill_says_nothing_of_a_rows_place() {
        assert!(!comparison(place_columns(), 1).has_offsets());
        assert!(comparison(place_columns(), 2).has_offsets());
        assert!(!comparison(place_columns(), 2).has_topics());
    }

    #[test]
    fn no_ranges_select_no_rows_and_a_topics_name_stays_text() {
        let comparison = comparison(place_columns(), 3);
        let range = Range {
            partition: TopicName::new("it's").partition(3),
            start: 10,
            end: 20,
        };

        assert_eq!(comparison.is_within(&[]), "0");
        assert_eq!(
            comparison.is_within(&[range]),
            r"0 OR (_partition = 3 AND _offset >= 10 AND _offset < 20 AND _topic = 'it\'s')"
        );
    }

    #[test]
    fn a_column_whose_default_is_the_time_is_not_hashed() {
        let seen_at = TableColumn {
            default_kind: "DEFAULT".into(),
            expression: "now()".into(),
            ..TableColumn::new("seen_at", "DateTime")
        };

        let comparison = comparison(vec![TableColumn::new("n", "UInt64"), seen_at], 2);

        assert_eq!(comparison.hashed, ["n"]);
        assert!(comparison.unstable_columns().contains("seen_at"));
    }
}
