//! What a table's engine does to rows after they are stored.

use std::collections::BTreeSet;

use crate::defaults::dependencies;
use crate::engine::engine_arguments;
use crate::sql::split_name;
use crate::storage::Storage;
use crate::table::Table;

/// Whether a row that was inserted can be expected to be there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeRule {
    /// Every row stays.
    Keeps,
    /// A ReplacingMergeTree: of the rows with one key, only the last with the highest version need stay.
    Replaces {
        /// Its sorting key, as SQL.
        key: String,
        /// Its version column. `None` if it has none, or a row's version cannot be worked out again.
        version: Option<String>,
    },
    /// It adds rows up, cancels them or keeps none, or its key cannot be worked out again. This is the engine's name.
    Other(String),
}

impl MergeRule {
    pub(super) fn of(storage: &Storage) -> Self {
        let (engine, _) = split_name(&storage.engine_full);
        let family = engine
            .trim_start_matches("Replicated")
            .trim_start_matches("Shared");
        match family {
            "MergeTree" => Self::Keeps,
            "ReplacingMergeTree" => Self::Replaces {
                key: storage.sorting_key.clone(),
                version: version_column(&storage.engine_full),
            },
            _ => Self::Other(engine),
        }
    }

    /// Leaves out what depends on the `unstable` columns.
    pub(super) fn without_unstable(self, table: &Table, unstable: &BTreeSet<String>) -> Self {
        let Self::Replaces { key, version } = self else {
            return self;
        };
        let key_columns = dependencies(&table.columns, &key);
        if key_columns.iter().any(|name| unstable.contains(*name)) {
            return Self::Other("ReplacingMergeTree whose key comes from the clock".to_owned());
        }
        let version = version.filter(|column| !unstable.contains(column));
        Self::Replaces { key, version }
    }
}

/// It is the first argument after a replica's path and name, which are strings.
fn version_column(engine_full: &str) -> Option<String> {
    let mut arguments = engine_arguments(engine_full).into_iter();
    let argument =
        arguments.find(|argument| !argument.is_empty() && !argument.starts_with('\''))?;
    let (name, _) = split_name(argument);
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule_of(engine_full: &str) -> MergeRule {
        MergeRule::of(&Storage::with_engine(engine_full, "id"))
    }

    fn replaces(version: Option<&str>) -> MergeRule {
        MergeRule::Replaces {
            key: "id".into(),
            version: version.map(String::from),
        }
    }

    #[test]
    fn a_replicated_engine_has_the_rule_of_its_family() {
        let replicated = "ReplicatedMergeTree('/t/{shard}', '{replica}') ORDER BY id";
        let replacing = "ReplicatedReplacingMergeTree('/t', 'r', `the version`, gone) ORDER BY id";

        assert_eq!(rule_of(replicated), MergeRule::Keeps);
        assert_eq!(rule_of(replacing), replaces(Some("the version")));
        assert_eq!(rule_of("ReplacingMergeTree ORDER BY id"), replaces(None));
    }

    #[test]
    fn an_engine_that_is_not_known_to_keep_its_rows_is_named() {
        for engine in ["SummingMergeTree", "Null", "VersionedCollapsingMergeTree"] {
            assert_eq!(rule_of(engine), MergeRule::Other(engine.into()));
        }
    }
}
