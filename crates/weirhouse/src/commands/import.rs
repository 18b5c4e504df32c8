//! `weirhouse import`: writes a config, and the SQL for the switch, from a Kafka engine table.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weirhouse_clickhouse::Settings;
use weirhouse_ops::import::Import;

use crate::config::Config;
use crate::output::{print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse import analytics.events_queue
  weirhouse import analytics.events_queue --url https://clickhouse.example.com:8443 --user admin --out events";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The table with the engine Kafka, as DATABASE.TABLE
    table: String,

    /// The URL of ClickHouse's HTTP interface [default: the config's if there is one, or http://127.0.0.1:8123]
    #[arg(long, env = "CLICKHOUSE_URL", hide_env_values = true)]
    url: Option<String>,

    /// The ClickHouse user. The variable CLICKHOUSE_PASSWORD gives the password
    /// [default: the config's if there is one, or default]
    #[arg(long, env = "CLICKHOUSE_USER")]
    user: Option<String>,

    /// The folder in which to write weirhouse.toml, switch.sql and back.sql [default: the table's name]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,

    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
}

/// Where the files were written.
struct Paths {
    config: PathBuf,
    switch: PathBuf,
    back: PathBuf,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let mut config = Config::load_without_streams(config_path)?;
    override_server(&mut config.host.clickhouse, arguments);
    let import = Import::read(&config.connect()?, &arguments.table)?;

    let default_folder = Path::new(&import.stream_name);
    let folder = arguments.out.as_deref().unwrap_or(default_folder);
    let paths = write_files(&import, folder)?;

    if arguments.json {
        return print_json(&json!({
            "config": paths.config.to_string_lossy(),
            "switch": paths.switch.to_string_lossy(),
            "back": paths.back.to_string_lossy(),
            "untranslated": import.untranslated,
        }));
    }
    print_summary(&import, &paths)
}

fn override_server(clickhouse: &mut Settings, arguments: &Arguments) {
    if let Some(url) = &arguments.url {
        clickhouse.urls = vec![url.clone()];
    }
    if let Some(user) = &arguments.user {
        clickhouse.user = user.clone();
    }
    // It is no option, since other users can see a process's arguments.
    if let Ok(password) = std::env::var("CLICKHOUSE_PASSWORD") {
        clickhouse.password = password;
    }
}

/// Writes nothing if any of the files exists.
fn write_files(import: &Import, folder: &Path) -> Result<Paths> {
    let paths = Paths {
        config: folder.join("weirhouse.toml"),
        switch: folder.join("switch.sql"),
        back: folder.join("back.sql"),
    };
    let files = [
        (&paths.config, &import.config),
        (&paths.switch, &import.switch_sql),
        (&paths.back, &import.back_sql),
    ];
    ensure!(
        files.iter().all(|(path, _)| !path.exists()),
        "{} already has such files; choose another --out",
        folder.display()
    );

    fs::create_dir_all(folder)?;
    for (path, text) in files {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(paths)
}

fn print_summary(import: &Import, paths: &Paths) -> Result<()> {
    let config = paths.config.display();
    let switch = paths.switch.display();
    let back = paths.back.display();
    print_line(format!(
        "Wrote {config}, {switch} and {back}, for {} views. Nothing on the server has changed.",
        import.view_count
    ))?;

    if import.untranslated.is_empty() {
        print_line("\nEverything was translated.")?;
    } else {
        print_line("\nNot translated:")?;
    }
    for note in &import.untranslated {
        print_line(format!("  - {note}"))?;
    }

    print_line("\nNext:")?;
    print_line(format!("  weirhouse -c {config} check --sample 10000"))?;
    print_line(format!("  run {switch} on the server"))?;
    print_line(format!("  weirhouse -c {config} run"))
}
