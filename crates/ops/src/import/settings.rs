//! Parses the settings of a Kafka engine table.

use std::collections::BTreeMap;

use weirhouse_clickhouse::sql;

/// The settings that `Kafka(…)` takes by position.
const POSITIONAL_SETTINGS: [&str; 8] = [
    "kafka_broker_list",
    "kafka_topic_list",
    "kafka_group_name",
    "kafka_format",
    "kafka_row_delimiter",
    "kafka_schema",
    "kafka_num_consumers",
    "kafka_max_block_size",
];

/// The settings that have not been translated yet.
#[derive(Default)]
pub(super) struct EngineSettings {
    /// By name. Strings are without their quotes.
    values: BTreeMap<String, String>,
    named_collection: Option<String>,
}

impl EngineSettings {
    /// Parses `Kafka(…) SETTINGS …`, of which the arguments and the settings are both optional.
    pub(super) fn parse(engine_clause: &str) -> Self {
        let (call, named_settings) = engine_clause
            .split_once(" SETTINGS ")
            .unwrap_or((engine_clause, ""));
        let mut items = match call.strip_prefix("Kafka(") {
            Some(arguments) => sql::split_list(arguments),
            None => Vec::new(),
        };
        items.extend(sql::split_list(named_settings));

        let mut settings = Self::default();
        for (position, item) in items.into_iter().enumerate() {
            if !item.is_empty() {
                settings.add(position, item);
            }
        }
        settings
    }

    /// An item is `name = value`, the name of a collection, or a value that its position gives a name.
    fn add(&mut self, position: usize, item: &str) {
        let (name, rest) = sql::split_name(item);
        if let Some(value) = rest.strip_prefix(" = ") {
            self.values.insert(name, unquote(value));
        } else if position == 0 && !item.starts_with('\'') {
            self.named_collection = Some(item.to_owned());
        } else if let Some(&name) = POSITIONAL_SETTINGS.get(position) {
            self.values.insert(name.to_owned(), unquote(item));
        }
    }

    /// The collection on the server that holds further settings, if the table names one.
    pub(super) fn named_collection(&self) -> Option<&str> {
        self.named_collection.as_deref()
    }

    /// Gives a setting's value, and counts it as translated.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)
    }

    /// As [`Self::take`], for a number. To the engine, 0 stands for its default.
    pub(super) fn take_number(&mut self, name: &str) -> Option<u64> {
        let number: u64 = self.take(name)?.parse().ok()?;
        if number == 0 { None } else { Some(number) }
    }

    /// The names of the settings that have not been taken.
    pub(super) fn remaining(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }
}

fn unquote(value: &str) -> String {
    if !value.starts_with('\'') {
        return value.to_owned();
    }
    let (text, _) = sql::split_name(value);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_found_by_position_and_by_name() {
        let clause =
            "Kafka('broker:9092', 'a,b') SETTINGS kafka_format = 'CSV', kafka_max_block_size = 500";

        let mut settings = EngineSettings::parse(clause);

        assert_eq!(settings.take("kafka_topic_list").unwrap(), "a,b");
        assert_eq!(settings.take("kafka_format").unwrap(), "CSV");
        assert_eq!(settings.take_number("kafka_max_block_size"), Some(500));
        assert_eq!(Vec::from_iter(settings.remaining()), ["kafka_broker_list"]);
    }
}
