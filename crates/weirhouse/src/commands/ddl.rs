//! `weirhouse ddl`: prints, or creates, a table for each output of each view.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use weirhouse_ops::ddl::{TableDefinition, define_tables};

use crate::config::Config;
use crate::output::print_json;

const EXAMPLES: &str = "\
Examples:
  weirhouse ddl > tables.sql
  weirhouse ddl --apply";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Also create the tables that are missing. A table that exists is left as it is
    #[arg(long)]
    apply: bool,

    /// Print a line of JSON for each table
    #[arg(long)]
    json: bool,
}

/// What was done about a table.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    OnlyPrinted,
    Created,
    AlreadyExists,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let connections = config.connect()?;
    for index in 0..config.streams.len() {
        let stream = config.prepare_offline(index, connections.host().sandbox())?;
        for definition in define_tables(&connections, &stream.program)? {
            let outcome = if !arguments.apply {
                Outcome::OnlyPrinted
            } else if definition.create_if_missing(&connections)? {
                Outcome::Created
            } else {
                Outcome::AlreadyExists
            };
            print_definition(&definition, outcome, arguments)?;
        }
    }
    Ok(())
}

fn print_definition(
    definition: &TableDefinition,
    outcome: Outcome,
    arguments: &Arguments,
) -> Result<()> {
    let sql = definition.statements.join(";\n\n");
    if arguments.json {
        return print_json(&json!({
            "view": definition.view,
            "table": definition.table,
            "sql": sql,
            "created": outcome == Outcome::Created,
        }));
    }

    let text = match outcome {
        Outcome::OnlyPrinted => format!("{sql};"),
        Outcome::Created => format!("-- created\n{sql};"),
        Outcome::AlreadyExists => format!("-- {:?} exists, and is left as it is", definition.table),
    };
    // It may be piped into a client, so it is not escaped for the terminal.
    writeln!(io::stdout(), "{text}\n")?;
    Ok(())
}
