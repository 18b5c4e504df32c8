//! One `[[stream]]`, with its defaults filled in and its files read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weirhouse_decode::{Format, Layout, SchemaFile, Spec, proto_imports};
use weirhouse_model::TopicName;
use weirhouse_registry::RegistrySettings;
use weirhouse_runtime::StreamConfig;
use weirhouse_transform::ViewConfig;

use super::file::{Key, Stream, View};
use super::units::Several;

/// The key under the stream, and the cause.
type Fault = (Vec<String>, String);

fn fault(key: &[&str], cause: impl Into<String>) -> Fault {
    (key.iter().map(ToString::to_string).collect(), cause.into())
}

fn under(outer: &[&str]) -> impl Fn(Fault) -> Fault {
    move |(key, cause)| ([fault(outer, "").0, key].concat(), cause)
}

/// Names go into tokens, commit metadata and logs.
fn check_name(name: &str) -> Result<(), Fault> {
    let plain = (1..=100).contains(&name.len())
        && !name.contains(|char: char| char.is_control() || char == ':');
    if plain {
        Ok(())
    } else {
        Err(fault(
            &["name"],
            "a name has from 1 to 100 bytes, and no colon or control character",
        ))
    }
}

fn json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(json).collect(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key, json(value)))
            .collect(),
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}

/// A schema, and the files that it imports. Those are looked for in its folder, and then in each above it.
fn schema(path: &Path, format: Format, read: &mut Vec<PathBuf>) -> Result<Vec<SchemaFile>, Fault> {
    let mut load = |name: String, path: PathBuf| {
        let text = std::fs::read_to_string(&path).map_err(|error| {
            fault(
                &["schema"],
                format!("cannot read {}: {error}", path.display()),
            )
        })?;
        read.push(path);
        Ok(SchemaFile { name, text })
    };
    let mut files = vec![load(
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        path.into(),
    )?];
    let mut at = 0;
    while format == Format::Protobuf && at < files.len() {
        for name in proto_imports(&files[at]) {
            let places = || path.ancestors().skip(1).map(|folder| folder.join(&name));
            if let Some(found) = places()
                .find(|path| path.exists())
                .filter(|_| files.iter().all(|file| file.name != name))
            {
                files.push(load(name, found)?);
            }
        }
        at += 1;
    }
    Ok(files)
}

fn layout(
    Key {
        format,
        columns,
        schema: path,
        message,
        csv,
        registry,
    }: Key,
    folder: &Path,
    read: &mut Vec<PathBuf>,
) -> Result<Layout, Fault> {
    let schema = path
        .map(|path| schema(&folder.join(path), format, read))
        .transpose()?
        .unwrap_or_default();
    Ok(Layout {
        format,
        columns,
        schema,
        message,
        framed: registry == Some(true),
        csv,
        framing: None,
    })
}

fn view(view: View, folder: &Path, read: &mut Vec<PathBuf>) -> Result<ViewConfig, Fault> {
    check_name(&view.name)?;
    let tables = match (view.table, view.tables) {
        (Some(_), Some(_)) => return Err(fault(&["tables"], "give `table` or `tables`, not both")),
        (table, tables) => tables.unwrap_or_else(|| {
            BTreeMap::from([(String::new(), table.unwrap_or(view.name.clone()))])
        }),
    };
    if view.plugin.is_none()
        && view
            .config
            .as_ref()
            .is_some_and(|config| !config.is_empty())
    {
        return Err(fault(
            &["config"],
            "`config` is for a plugin; add plugin = \"NAME.wasm\", or remove it",
        ));
    }
    let plugin = view.plugin.map(|path| folder.join(path)).map(|path| {
        let cure = "paths are relative to the config, and `weirhouse plugin build` makes the file";
        let wasm = std::fs::read(&path).map_err(|error| {
            fault(
                &["plugin"],
                format!("cannot read {}: {error}; {cure}", path.display()),
            )
        })?;
        read.push(path);
        Ok(wasm.into())
    });
    let default = weirhouse_sandbox::Limits::default();
    let limits = weirhouse_sandbox::Limits {
        memory: view.max_memory.map_or(default.memory, |size| size.0),
        cpu: view.max_cpu.map_or(default.cpu, |span| span.0),
        output: view.max_output.map_or(default.output, |size| size.0),
        log_lines: view.max_log_lines.unwrap_or(default.log_lines),
    };
    if limits.output > 1 << 30 {
        return Err(fault(&["max_output"], "`max_output` is at most 1GiB"));
    }
    let config = json(view.config.unwrap_or_default().into()).to_string();
    let View {
        name,
        paused,
        delivery,
        replay,
        start,
        ..
    } = view;
    Ok(ViewConfig {
        name,
        plugin: plugin.transpose()?,
        config,
        tables,
        limits,
        paused,
        start: start.map(|start| start.0),
        delivery,
        replay,
    })
}

/// `others` are the streams before this one, and `read` collects the files that it names.
pub fn read(
    stream: Stream,
    folder: &Path,
    others: &[StreamConfig],
    read: &mut Vec<PathBuf>,
) -> Result<StreamConfig, Fault> {
    let Stream {
        name,
        format,
        columns,
        schema,
        message,
        csv,
        column,
        timezone,
        tombstones,
        ..
    } = stream;
    check_name(&name)?;
    let group = stream.group.unwrap_or_else(|| format!("weirhouse-{name}"));
    let topics = stream
        .topics
        .map_or_else(|| vec![name.clone()], Several::list);
    let is_topic = |topic: &String| {
        !topic.is_empty()
            && topic
                .chars()
                .all(|char| char.is_ascii_alphanumeric() || "._-".contains(char))
    };
    if topics.is_empty()
        || topics
            .iter()
            .enumerate()
            .any(|(at, topic)| !is_topic(topic) || topics[..at].contains(topic))
    {
        return Err(fault(
            &["topics"],
            "list each topic once, by its name of letters, digits, '.', '_' and '-'",
        ));
    }
    let topics: Vec<TopicName> = topics.iter().map(|topic| TopicName::new(topic)).collect();
    if others.iter().any(|other| other.name == name) {
        return Err(fault(
            &["name"],
            format!("there are two streams named {name:?}"),
        ));
    }
    if group.is_empty()
        || others.iter().any(|other| {
            other.group == group && other.topics.iter().any(|topic| topics.contains(topic))
        })
    {
        return Err(fault(
            &["group"],
            "give this stream a group of its own, or each stream would see only some partitions",
        ));
    }
    let registry = stream.registry.map(|url| RegistrySettings {
        url: url.0,
        user: stream.registry_user,
        password: stream.registry_password.map(|secret| secret.0),
        token: stream.registry_token.map(|secret| secret.0),
        ca_file: stream.registry_ca_file.map(|path| folder.join(path)),
    });
    let mut value = layout(
        Key {
            format,
            columns,
            schema,
            message,
            csv,
            registry: Some(registry.is_some()),
        },
        folder,
        read,
    )?;
    value.framing = stream.framing;
    let key = stream.key.map(|key| {
        let framed = registry.is_some()
            && key
                .registry
                .unwrap_or(matches!(key.format, Format::Avro | Format::Protobuf));
        layout(
            Key {
                registry: Some(framed),
                ..key
            },
            folder,
            read,
        )
        .map_err(under(&["key"]))
    });
    let default = weirhouse_decode::Limits::default();
    let limits = weirhouse_decode::Limits {
        message_bytes: stream
            .max_message_bytes
            .map_or(default.message_bytes, |size| size.0),
        message_rows: stream
            .max_message_rows
            .map_or(default.message_rows, usize::from),
    };
    let decode = Spec {
        value,
        key: key.transpose()?,
        column,
        timezone,
        tombstones,
        limits,
        lenient: stream.lenient,
    };
    let mut views: Vec<ViewConfig> = Vec::new();
    for (at, each) in stream.view.into_iter().enumerate() {
        let twice = views.iter().any(|view| view.name == each.name).then(|| {
            fault(
                &["name"],
                format!("there are two views named {:?}", each.name),
            )
        });
        views.push(
            twice
                .map_or_else(|| view(each, folder, read), Err)
                .map_err(under(&["view", &at.to_string()]))?,
        );
    }
    if views.is_empty() {
        return Err(fault(
            &[],
            "the stream has no view; add a [[stream.view]] with a `name` and a `table`",
        ));
    }
    Ok(StreamConfig {
        name,
        topics,
        group,
        decode,
        registry,
        start: stream.start.map(|start| start.0).unwrap_or_default(),
        flush: stream.flush.map_or(Duration::from_secs(1), |span| span.0),
        block_messages: stream.block_messages.map_or(250_000, usize::from),
        block_bytes: stream.block_bytes.map_or(64 << 20, |size| size.0),
        block_partitions: stream.block_partitions.map_or(32, usize::from),
        views,
    })
}
