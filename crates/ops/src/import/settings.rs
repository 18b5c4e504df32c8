//! The Kafka engine's settings as a config.

use std::collections::BTreeMap;

use weirhouse_clickhouse::sql::{arguments, name};
use weirhouse_types::quote_name;

use super::Engine;

/// The settings that `Kafka(…)` takes by position.
const POSITIONS: [&str; 8] = [
    "kafka_broker_list",
    "kafka_topic_list",
    "kafka_group_name",
    "kafka_format",
    "kafka_row_delimiter",
    "kafka_schema",
    "kafka_num_consumers",
    "kafka_max_block_size",
];
/// What workers, exactly-once and dead letters make needless.
const NEEDLESS: [&str; 9] = [
    "kafka_num_consumers",
    "kafka_thread_per_consumer",
    "kafka_commit_every_batch",
    "kafka_handle_error_mode",
    "kafka_skip_broken_messages",
    "kafka_poll_timeout_ms",
    "kafka_poll_max_batch_size",
    "input_format_skip_unknown_fields",
    "date_time_input_format",
];
const PROPERTIES: [(&str, &str); 4] = [
    ("kafka_security_protocol", "security.protocol"),
    ("kafka_sasl_mechanism", "sasl.mechanism"),
    ("kafka_sasl_username", "sasl.username"),
    ("kafka_client_id", "client.id"),
];

/// A TOML string that the config's `${…}` leaves alone.
fn quoted(text: &str) -> String {
    toml::Value::from(text.replace("${", "$${")).to_string()
}

pub fn stream_name(engine: &Engine) -> String {
    engine
        .table
        .name
        .table
        .chars()
        .take(25)
        .map(|char| if char.is_alphanumeric() { char } else { '_' })
        .collect()
}

fn parse(definition: &str, untranslated: &mut Vec<String>) -> BTreeMap<String, String> {
    let value = |text: &str| {
        if text.starts_with('\'') {
            name(text).0
        } else {
            text.to_owned()
        }
    };
    let (head, named) = definition
        .split_once(" SETTINGS ")
        .unwrap_or((definition, ""));
    let (mut settings, given) = (
        BTreeMap::new(),
        head.strip_prefix("Kafka(")
            .map(arguments)
            .unwrap_or_default(),
    );
    for (at, each) in given
        .into_iter()
        .chain(arguments(named))
        .enumerate()
        .filter(|(_, each)| !each.is_empty())
    {
        match (name(each), POSITIONS.get(at)) {
            ((key, rest), _) if rest.starts_with(" = ") => {
                drop(settings.insert(key, value(&rest[3..])))
            }
            _ if at == 0 && !each.starts_with('\'') => {
                untranslated.push(format!(
                    "the named collection {each}: copy its brokers, topics, group and format into the config"
                ));
            }
            (_, position) => settings.extend(position.map(|key| (key.to_string(), value(each)))),
        }
    }
    settings
}

fn format(
    format: &str,
    settings: &mut BTreeMap<String, String>,
    untranslated: &mut Vec<String>,
) -> Vec<String> {
    let (plain, header) = format
        .strip_suffix("WithNames")
        .map_or((format, false), |plain| (plain, true));
    let own = match plain {
        "JSONEachRow" | "JSONLines" | "NDJSON" | "JSONStringsEachRow" => "json",
        "RawBLOB" | "JSONAsString" | "LineAsString" => "raw",
        "CSV" => "csv",
        "TSV" | "TabSeparated" => "tsv",
        "Avro" | "AvroConfluent" => "avro",
        "Protobuf" | "ProtobufSingle" => "protobuf",
        _ => {
            untranslated.push(format!(
                "the format {format} has no counterpart; set `format`"
            ));
            format
        }
    };
    let mut lines = vec![format!("format = {}", quoted(own))];
    let framing = match plain {
        "JSONAsString" => Some("json-values"),
        "LineAsString" => Some("lines"),
        "Protobuf" => Some("length-delimited"),
        _ => None,
    };
    if let Some(framing) = framing {
        lines.push(format!("framing = {}", quoted(framing)));
    }
    lines.extend(header.then(|| "csv.header = true".into()));
    lines.extend(
        settings
            .remove("format_csv_delimiter")
            .map(|delimiter| format!("csv.delimiter = {}", quoted(&delimiter))),
    );
    match settings
        .remove("format_avro_schema_registry_url")
        .filter(|url| !url.contains(['@', '[']))
    {
        Some(url) => lines.push(format!("registry = {}", quoted(&url))),
        None if plain == "AvroConfluent" => {
            untranslated.push(
                "the schema registry's URL is secret or set elsewhere; set SCHEMA_REGISTRY_URL"
                    .into(),
            );
            lines.push("registry = \"${SCHEMA_REGISTRY_URL}\"".into());
        }
        None => {}
    }
    let schema = settings
        .remove("kafka_schema")
        .or_else(|| settings.remove("format_schema"));
    if let Some((file, message)) = schema.as_ref().and_then(|schema| schema.rsplit_once(':')) {
        let file = format!("{}.proto", file.trim_end_matches(".proto"));
        lines.extend([
            format!("schema = {}", quoted(&file)),
            format!("message = {}", quoted(message)),
        ]);
        untranslated.push(format!(
            "copy {file} from the server's format_schemas folder to beside the config"
        ));
    }
    lines
}

pub fn config(
    engine: &Engine,
    server: &weirhouse_clickhouse::Settings,
    untranslated: &mut Vec<String>,
) -> String {
    let mut settings = parse(&engine.definition, untranslated);
    let [brokers, topics, group, own_format] = std::array::from_fn(|at| {
        let value = settings.remove(POSITIONS[at]).unwrap_or_default();
        untranslated.extend(
            value
                .contains('{')
                .then(|| format!("{} has a macro; write its value", POSITIONS[at])),
        );
        value
    });
    let mut lines = vec![format!(
        "# Made from the Kafka engine table {:?}.\n\n[kafka]\nbrokers = {}",
        engine.table.name.table,
        quoted(&brokers)
    )];
    for (setting, property) in PROPERTIES {
        lines.extend(
            settings
                .remove(setting)
                .map(|value| format!("properties.\"{property}\" = {}", quoted(&value))),
        );
    }
    if settings.remove("kafka_sasl_password").is_some() {
        lines.push("properties.\"sasl.password\" = \"${KAFKA_PASSWORD}\"".into());
        untranslated.push(
            "the SASL password is not copied: set KAFKA_PASSWORD, and put it into back.sql".into(),
        );
    }
    let [url, database, user] =
        [&server.urls.join(","), &server.database, &server.user].map(|text| quoted(text));
    lines.push(format!(
        "\n[clickhouse]\nurl = {url}\ndatabase = {database}\nuser = {user}\npassword = \"${{CLICKHOUSE_PASSWORD:-}}\""
    ));
    lines.extend(server.ca_file.as_ref().and_then(|path| {
        Some(format!(
            "ca_file = {}",
            quoted(std::path::absolute(path).ok()?.to_str()?)
        ))
    }));

    let (name, topics) = (
        quoted(&stream_name(engine)),
        topics
            .split(',')
            .map(|topic| quoted(topic.trim()))
            .collect::<Vec<_>>(),
    );
    lines.push(format!(
        "\n[[stream]]\nname = {name}\ntopics = [{}]",
        topics.join(", ")
    ));
    lines.push(format!(
        "group = {}   # the engine's own, so that it goes on from the same offsets",
        quoted(&group)
    ));
    lines.extend(format(&own_format, &mut settings, untranslated));
    let columns = engine
        .table
        .columns
        .iter()
        .filter(|column| column.takes_values())
        .map(|column| {
            untranslated.extend(
                column
                    .ty
                    .as_ref()
                    .err()
                    .map(|error| format!("the column {:?}: {error}", column.name)),
            );
            format!("{} {}", quote_name(&column.name), column.type_text)
        });
    lines.push(format!(
        "columns = {}\ntimezone = {}",
        quoted(&columns.collect::<Vec<_>>().join(", ")),
        quoted(&engine.timezone)
    ));
    let mut number = |name: &str| {
        settings
            .remove(name)?
            .parse::<u64>()
            .ok()
            .filter(|number| *number > 0)
    };
    lines.extend(number("kafka_flush_interval_ms").map(|millis| format!("flush = \"{millis}ms\"")));
    lines.extend(number("kafka_max_block_size").map(|rows| format!("block_messages = {rows}")));
    lines.push(format!(
        "\n# After switch.sql this is a Null table, with the SQL views behind it.\n[[stream.view]]\nname = {name}"
    ));
    lines.push(format!("table = {}\n", quoted(&engine.table.name.table)));
    // Only the name, since the value may be a secret.
    untranslated.extend(
        settings
            .keys()
            .filter(|key| !NEEDLESS.contains(&key.as_str()))
            .map(|key| format!("the setting {key}")),
    );
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_with_several_values_in_a_message_gets_its_framing() {
        for (engines, own, framing) in [
            ("Protobuf", "protobuf", "length-delimited"),
            ("LineAsString", "raw", "lines"),
            ("JSONAsString", "raw", "json-values"),
        ] {
            let mut untranslated = Vec::new();
            assert_eq!(
                format(engines, &mut BTreeMap::new(), &mut untranslated),
                [
                    format!("format = {own:?}"),
                    format!("framing = {framing:?}")
                ]
            );
            assert!(untranslated.is_empty());
        }
    }
}
