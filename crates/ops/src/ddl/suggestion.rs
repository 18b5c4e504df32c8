//! The engine and the key of a table that a plugin has suggested.

use std::collections::BTreeMap;

use weirhouse_clickhouse::Merging;
use weirhouse_sandbox::{MergeFunction, TableEngine, TableSuggestion, Versioning};
use weirhouse_types::{Field, Type};

/// The most digits of a decimal that takes 16 bytes, and of any decimal.
const DECIMAL_128_DIGITS: u8 = 38;
const DECIMAL_256_DIGITS: u8 = 76;

/// Why a suggested table would give wrong answers, or cannot be made.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SuggestionError {
    /// It names a column that the rows lack.
    #[error("the table that its plugin suggests needs the column {0:?}, which its rows lack")]
    NoSuchColumn(String),
    /// A replacing table with no key would keep one row in all.
    #[error(
        "its table must replace rows by a key, and its plugin cannot tell which; name the columns in the \
         plugin's `config`, as key = [\"id\"] does for `debezium`"
    )]
    NoKey,
    /// The step of this name has suggested it, and its rows are then split.
    #[error(
        "a later step makes several rows of each that step {0:?} gives, so the table that it suggests does not fit"
    )]
    Exploded(String),
    /// ClickHouse takes a column that marks deletions only after a version.
    #[error("the table that its plugin suggests marks deleted rows, and has no version column")]
    DeletedWithoutVersion,
    /// An aggregating table would keep any one of this column's values.
    #[error(
        "the table that its plugin suggests neither combines the column {0:?} nor has it in its key"
    )]
    NotCombined(String),
}

/// A suggestion that fits the rows.
pub(super) struct SuggestedTable {
    pub merging: Merging,
    pub key: Vec<Field>,
    /// The function that combines each column which is not in the key, if the table aggregates.
    functions: BTreeMap<String, MergeFunction>,
}

impl SuggestedTable {
    pub(super) fn new(
        suggestion: &TableSuggestion,
        fields: &[Field],
    ) -> Result<Self, SuggestionError> {
        let mut table = Self {
            merging: Merging::None,
            key: Vec::new(),
            functions: BTreeMap::new(),
        };
        for name in &suggestion.key {
            table.key.push(find_field(fields, name)?.clone());
        }

        match &suggestion.engine {
            TableEngine::KeepAll => {}
            TableEngine::Replacing(_) if table.key.is_empty() => {
                return Err(SuggestionError::NoKey);
            }
            TableEngine::Replacing(versioning) => table.merging = replacing(versioning, fields)?,
            TableEngine::Aggregating(columns) => {
                table.merging = Merging::Aggregating;
                for column in columns {
                    find_field(fields, &column.name)?;
                    table.functions.insert(column.name.clone(), column.function);
                }
                table.check_all_are_combined(fields)?;
            }
        }
        Ok(table)
    }

    fn check_all_are_combined(&self, fields: &[Field]) -> Result<(), SuggestionError> {
        for field in fields {
            if !self.key.contains(field) && !self.functions.contains_key(&field.name) {
                return Err(SuggestionError::NotCombined(field.name.clone()));
            }
        }
        Ok(())
    }

    /// The type of a column that the table combines. `None` for any other.
    pub(super) fn combined_type(&self, field: &Field) -> Option<String> {
        let (function, ty) = match self.functions.get(&field.name)? {
            MergeFunction::Sum => ("sum", type_of_sum(&field.ty)),
            MergeFunction::Min => ("min", field.ty.to_string()),
            MergeFunction::Max => ("max", field.ty.to_string()),
        };
        Some(format!("SimpleAggregateFunction({function}, {ty})"))
    }
}

fn find_field<'a>(fields: &'a [Field], name: &str) -> Result<&'a Field, SuggestionError> {
    let field = fields.iter().find(|field| field.name == name);
    field.ok_or_else(|| SuggestionError::NoSuchColumn(name.to_owned()))
}

fn replacing(versioning: &Versioning, fields: &[Field]) -> Result<Merging, SuggestionError> {
    if versioning.is_deleted.is_some() && versioning.version.is_none() {
        return Err(SuggestionError::DeletedWithoutVersion);
    }
    let mut columns = Vec::new();
    for name in versioning.version.iter().chain(&versioning.is_deleted) {
        columns.push(find_field(fields, name)?.name.clone());
    }
    Ok(Merging::Replacing { columns })
}

/// ClickHouse insists that a summed column has the type which `sum` gives.
fn type_of_sum(ty: &Type) -> String {
    let widest = match *ty.bare() {
        Type::Bool => Type::UInt(64),
        Type::Int(bits) => Type::Int(bits.max(64)),
        Type::UInt(bits) => Type::UInt(bits.max(64)),
        Type::Float(_) => Type::Float(64),
        Type::Decimal(digits, scale) if digits <= DECIMAL_128_DIGITS => {
            Type::Decimal(DECIMAL_128_DIGITS, scale)
        }
        Type::Decimal(_, scale) => Type::Decimal(DECIMAL_256_DIGITS, scale),
        _ => ty.bare().clone(),
    };
    if ty.is_nullable() {
        return format!("Nullable({widest})");
    }
    widest.to_string()
}

#[cfg(test)]
mod tests {
    use weirhouse_sandbox::MergedColumn;

    use super::*;

    fn fields() -> [Field; 2] {
        let cents = "Nullable(UInt32)".parse().unwrap();
        [Field::new("id", Type::UInt(64)), Field::new("cents", cents)]
    }

    fn table(engine: TableEngine, key: &[&str]) -> Result<SuggestedTable, SuggestionError> {
        let key = key.iter().map(ToString::to_string).collect();
        SuggestedTable::new(&TableSuggestion { engine, key }, &fields())
    }

    fn summing(column: &str) -> TableEngine {
        TableEngine::Aggregating(vec![MergedColumn {
            name: column.into(),
            function: MergeFunction::Sum,
        }])
    }

    fn replacing_with(version: Option<&str>, is_deleted: Option<&str>) -> TableEngine {
        TableEngine::Replacing(Versioning {
            version: version.map(String::from),
            is_deleted: is_deleted.map(String::from),
        })
    }

    #[test]
    fn a_summed_column_is_as_wide_as_its_sum() {
        let table = table(summing("cents"), &["id"]).unwrap();

        let [id, cents] = fields().map(|field| table.combined_type(&field));

        assert_eq!(id, None);
        assert_eq!(
            cents.unwrap(),
            "SimpleAggregateFunction(sum, Nullable(UInt64))"
        );
    }

    #[test]
    fn a_table_that_would_give_wrong_answers_is_refused() {
        use SuggestionError::{DeletedWithoutVersion, NoKey, NoSuchColumn, NotCombined};

        for (engine, key, expected) in [
            (replacing_with(None, None), &[][..], NoKey),
            (
                replacing_with(None, Some("cents")),
                &["id"],
                DeletedWithoutVersion,
            ),
            (summing("cents"), &[], NotCombined("id".into())),
            (summing("sum(1)"), &["id"], NoSuchColumn("sum(1)".into())),
            (
                TableEngine::KeepAll,
                &["rand()"],
                NoSuchColumn("rand()".into()),
            ),
        ] {
            assert_eq!(table(engine, key).err(), Some(expected));
        }
    }
}
