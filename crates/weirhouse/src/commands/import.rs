//! `weirhouse import`: a config and the SQL for the switch, from a Kafka engine table.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weirhouse_ops::import::Import;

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

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let mut config = Config::load_servers(path)?;
    let server = &mut config.host.clickhouse;
    server.urls = arguments
        .url
        .clone()
        .map_or(server.urls.clone(), |url| vec![url]);
    server.user = arguments.user.clone().unwrap_or(server.user.clone());
    server.password = std::env::var("CLICKHOUSE_PASSWORD").unwrap_or(server.password.clone());
    let import = Import::read(&config.connect()?, &arguments.table)?;
    let untranslated = import.untranslated;

    let folder = arguments
        .out
        .clone()
        .unwrap_or_else(|| import.stream_name.into());
    let files = [
        ("weirhouse.toml", import.config),
        ("switch.sql", import.switch_sql),
        ("back.sql", import.back_sql),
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
        import.view_count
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
