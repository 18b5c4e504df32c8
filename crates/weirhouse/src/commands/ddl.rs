//! `weirhouse ddl`: a table for each view's output.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use weirhouse_ops::ddl::{TableStatement, statements};

use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also create the tables that are missing
    #[arg(long)]
    apply: bool,
    /// Print the tables as JSON lines
    #[arg(long)]
    json: bool,
}

fn describe(statement: &TableStatement, created: bool, arguments: &Arguments) -> String {
    let TableStatement {
        view,
        table,
        statements,
    } = statement;
    let sql = statements.join(";\n\n");
    if arguments.json {
        json!({ "view": view, "table": table, "sql": sql, "created": created }).to_string()
    } else if created {
        format!("-- created\n{sql};\n")
    } else if arguments.apply {
        format!("-- {table:?} exists, and is left as it is\n")
    } else {
        format!("{sql};\n")
    }
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(path)?;
    let connections = config.connect()?;
    for index in 0..config.streams.len() {
        let program = config.offline(index, &connections.host.sandbox)?.program;
        for statement in statements(&connections, &program)? {
            let created = arguments.apply && statement.apply(&connections)?;
            writeln!(
                std::io::stdout(),
                "{}",
                describe(&statement, created, arguments)
            )?;
        }
    }
    Ok(())
}
