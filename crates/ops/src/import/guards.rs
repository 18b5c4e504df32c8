//! The statements with which a script refuses to run on a server that is not as it was at the import.

use weirhouse_clickhouse::TableName;
use weirhouse_clickhouse::sql::text_list;
use weirhouse_types::quote_text;

use super::catalog::Catalog;
use super::engine::EngineDefinition;
use super::plan::TablePlan;
use super::settings::GROUP;

/// A Kafka table's group as its definition spells it: by name, or else as the third argument. Empty if it is in a
/// named collection.
const GROUP_IN_DEFINITION: &str = r"arrayFirst(text -> text != '', [
            extract(engine_full, 'kafka_group_name = \'([^\']*)\''),
            extract(engine_full, '^Kafka\\(\'[^\']*\', \'[^\']*\', \'([^\']*)\'')])";

/// Writes the guards of the scripts that move these tables.
pub(super) struct Guards<'a> {
    /// `system.tables`, of every server on which the scripts act.
    pub system_tables: String,
    pub tables: &'a [&'a TablePlan],
}

impl Guards<'_> {
    /// Fails if a table that stays may be in one of the groups.
    ///
    /// SQL cannot read a macro's or a named collection's group, so any such table that is new counts.
    ///
    /// A table whose definition spells out its group is judged by that, unless it is moved or is on other brokers. One
    /// whose definition does not is let through only if the import saw it in another group.
    pub(super) fn groups_are_whole(&self, catalog: &Catalog) -> String {
        let moved: Vec<&EngineDefinition> = self
            .tables
            .iter()
            .map(|table| &table.engine.definition)
            .collect();
        let groups = moved
            .iter()
            .filter_map(|engine| engine.settings.known(GROUP));
        // No group has an empty name, and so that keeps the list from being empty.
        let groups = text_list(groups.chain([""]));

        let mut exempt = self.moved_names();
        let mut in_other_groups = self.moved_names();
        for other in &catalog.engines {
            if moved.iter().any(|engine| engine.shares_group_with(other)) {
                continue;
            }
            in_other_groups.push(&other.name);
            if moved
                .iter()
                .all(|engine| engine.shares_brokers_with(other) == Some(false))
            {
                exempt.push(&other.name);
            }
        }

        let condition = format!(
            "engine = 'Kafka' AND notEmpty(dependencies_table) AND (database, name) NOT IN {}\n    \
             AND if(match({GROUP_IN_DEFINITION} AS consumer_group, '^$|[{{]'),\n        \
             (database, name) NOT IN {},\n        consumer_group IN ({groups}))",
            name_list(exempt),
            name_list(in_other_groups),
        );
        self.refuse_if(
            &condition,
            "Another Kafka table may now share a consumer group with those that this moves. \
             Nothing has been changed. Run weirhouse import again",
        )
    }

    /// Fails if a Kafka table has gained or lost a materialized view, or one that is dropped has another query.
    pub(super) fn views_are_unchanged(&self) -> String {
        let mut conditions = Vec::new();
        for table in self.tables {
            let names = table.views.iter().map(|view| &view.view.name);
            let names = text_list(names.map(super::unquoted));
            conditions.push(format!(
                "({} AND engine = 'Kafka'\n        AND arraySort(arrayMap((d, t) -> concat(d, '.', t), \
                 dependencies_database, dependencies_table)) != arraySort([{names}]))",
                table.engine.name().condition("name")
            ));
            for view in table.views.iter().filter(|view| !view.is_kept()) {
                conditions.push(format!(
                    "({} AND cityHash64(as_select) != {})",
                    view.view.name.condition("name"),
                    view.view.select_hash
                ));
            }
        }
        self.refuse_if(
            &conditions.join("\n    OR "),
            "The materialized views of a Kafka table are not those that were imported. \
             Nothing has been changed. Run weirhouse import again",
        )
    }

    /// Fails if a table that the script drops could have rows.
    pub(super) fn tables_hold_no_rows(&self) -> String {
        let condition = format!(
            "(database, name) IN {} AND engine NOT IN ('Kafka', 'Null')",
            name_list(self.moved_names())
        );
        self.refuse_if(
            &condition,
            "Another table has taken the name of a Kafka table, and this would drop it. \
             Nothing has been changed. Rename that table",
        )
    }

    fn moved_names(&self) -> Vec<&TableName> {
        self.tables
            .iter()
            .map(|table| table.engine.name())
            .collect()
    }

    fn refuse_if(&self, condition: &str, message: &str) -> String {
        format!(
            "SELECT throwIf(count() > 0, {})\nFROM {}\nWHERE {condition}\nFORMAT Null",
            quote_text(message),
            self.system_tables
        )
    }
}

/// What goes after `(database, name) IN`.
fn name_list(names: Vec<&TableName>) -> String {
    let pairs: Vec<String> = names
        .iter()
        .map(|name| {
            format!(
                "({}, {})",
                quote_text(&name.database),
                quote_text(&name.table)
            )
        })
        .collect();
    format!("[{}]", pairs.join(", "))
}
