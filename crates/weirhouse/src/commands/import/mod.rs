//! `weirhouse import`: a config and the SQL for the switch, from a Kafka engine table. It changes nothing on the server.

mod settings;
mod switch;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weirhouse_clickhouse::{Table, TableName};
use weirhouse_pipeline::Host;

use super::output::{say, say_json};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Kafka engine table, as DATABASE.TABLE
    table: String,
    /// The server's HTTP interface. CLICKHOUSE_PASSWORD gives the password [default: the config's, if there is one]
    #[arg(long, env = "CLICKHOUSE_URL", hide_env_values = true)]
    url: Option<String>,
    #[arg(long, env = "CLICKHOUSE_USER")]
    user: Option<String>,
    /// The folder for weirhouse.toml, switch.sql and back.sql [default: the table's name]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// A Kafka engine table, as the server describes it.
struct Engine {
    table: Table,
    /// `Kafka(…) SETTINGS …`.
    definition: String,
    create: String,
    timezone: String,
    views: Vec<SqlView>,
}

struct SqlView {
    name: TableName,
    create: String,
    select: String,
}

fn read(host: &Host, name: &str) -> Result<Engine> {
    let table = host.wait(host.server.table(name))?;
    let sql = format!(
        "SELECT engine, engine_full, create_table_query, timezone(), dependencies_database, dependencies_table FROM system.tables WHERE {}",
        table.name.condition("name")
    );
    type Row = (String, String, String, String, Vec<String>, Vec<String>);
    let (engine, definition, create, timezone, databases, views) = host
        .wait(host.server.query::<Row>(&sql))?
        .pop()
        .unwrap_or_default();
    ensure!(
        engine == "Kafka",
        "{} has the engine {engine}; name a table with the engine Kafka",
        table.name
    );
    let views = databases.into_iter().zip(views).map(|(database, table)| {
        let name = TableName { database, table };
        let sql = format!(
            "SELECT create_table_query, as_select FROM system.tables WHERE {}",
            name.condition("name")
        );
        let (create, select) = host
            .wait(host.server.query(&sql))?
            .pop()
            .unwrap_or_default();
        Ok(SqlView {
            name,
            create,
            select,
        })
    });
    Ok(Engine {
        views: views.collect::<Result<_>>()?,
        table,
        definition,
        create,
        timezone,
    })
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let mut config = Config::load_servers(path)?;
    let server = &mut config.host.clickhouse;
    server.urls = arguments
        .url
        .clone()
        .map_or(server.urls.clone(), |url| vec![url]);
    server.user = arguments.user.clone().unwrap_or(server.user.clone());
    server.password = std::env::var("CLICKHOUSE_PASSWORD").unwrap_or(server.password.clone());
    let engine = super::host(&config).and_then(|(_runtime, host)| read(&host, &arguments.table))?;
    config
        .host
        .clickhouse
        .database
        .clone_from(&engine.table.name.database);
    let (_runtime, host) = super::host(&config)?;
    let mut untranslated = Vec::new();
    let toml = settings::config(&engine, &config.host.clickhouse, &mut untranslated);
    let [switch, back] = switch::scripts(&host, &engine, &mut untranslated)?;

    let folder = arguments
        .out
        .clone()
        .unwrap_or_else(|| settings::stream_name(&engine).into());
    let files = [
        ("weirhouse.toml", toml),
        ("switch.sql", switch),
        ("back.sql", back),
    ]
    .map(|(name, text)| (folder.join(name), text));
    ensure!(
        files.iter().all(|file| !file.0.exists()),
        "{} already has such files; choose another --out",
        folder.display()
    );
    std::fs::create_dir_all(&folder)?;
    for (path, text) in &files {
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let [toml, switch, back] = files.map(|file| file.0.display().to_string());
    if arguments.json {
        return say_json(
            &json!({ "config": toml, "switch": switch, "back": back, "untranslated": untranslated }),
        );
    }
    say(format!(
        "Wrote {toml}, {switch} and {back}, for {} views. Nothing on the server has changed.",
        engine.views.len()
    ))?;
    say(if untranslated.is_empty() {
        "\nEverything was translated."
    } else {
        "\nNot translated:"
    })?;
    untranslated
        .iter()
        .try_for_each(|line| say(format!("  - {line}")))?;
    Ok(say(format!(
        "\nNext:\n  weirhouse -c {toml} check --sample 10000\n  run {switch} on the server\n  weirhouse -c {toml} run"
    ))?)
}
