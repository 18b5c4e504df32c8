//! `weirhouse ddl`: prints, or creates, a table for each output of each view.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use weirhouse_ops::Connections;
use weirhouse_ops::ddl::{
    DefinitionError, StepSummary, TableDefinition, create_table, define_tables, table_exists,
};

use crate::config::Config;
use crate::output::{join_errors, print_json, print_raw};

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
    let mut refusals = Vec::new();
    for index in 0..config.streams.len() {
        let stream = config.prepare_offline(index, connections.host().sandbox())?;
        for definition in define_tables(&connections, &stream)? {
            match handle_definition(&connections, &definition, arguments)? {
                None => {}
                Some(DefinitionError::Query(error)) => {
                    refusals.push(config.explain(index, error).to_string())
                }
                Some(
                    error @ (DefinitionError::Template
                    | DefinitionError::NoColumns
                    | DefinitionError::NoKey),
                ) => {
                    let view = stream.config.view(&definition.view);
                    let routing = view.and_then(|view| view.routing.as_ref());
                    let creates = routing.is_some_and(|routing| routing.create);
                    if creates || matches!(error, DefinitionError::Template) {
                        print_left_out(&definition, error, creates, arguments)?;
                    } else {
                        refusals.push(format!(
                            "view {:?}: {error}\n  set that, or `create = true`",
                            definition.view
                        ));
                    }
                }
                Some(error) => refusals.push(format!(
                    "view {:?}: {error}\n  or create {:?} yourself",
                    definition.view, definition.table
                )),
            }
        }
    }
    if !refusals.is_empty() {
        return Err(join_errors(&refusals));
    }
    Ok(())
}

/// Prints a table, and creates it if that is asked. Returns why it cannot be, which stops no other table.
fn handle_definition<'a>(
    connections: &Connections,
    definition: &'a TableDefinition,
    arguments: &Arguments,
) -> Result<Option<&'a DefinitionError>> {
    if arguments.apply && table_exists(connections, &definition.table)? {
        print_definition(definition, Outcome::AlreadyExists, arguments)?;
        return Ok(None);
    }
    let statements = match &definition.statements {
        Ok(statements) => statements,
        Err(error) => return Ok(Some(error)),
    };

    let mut outcome = Outcome::OnlyPrinted;
    if arguments.apply {
        create_table(connections, statements)?;
        outcome = Outcome::Created;
    }
    print_definition(definition, outcome, arguments)?;
    Ok(None)
}

/// Says why a routed view's table is not printed, and what makes it.
fn print_left_out(
    definition: &TableDefinition,
    reason: &DefinitionError,
    creates: bool,
    arguments: &Arguments,
) -> Result<()> {
    let maker = if creates {
        "`weirhouse run` creates what is missing"
    } else {
        "create them yourself, or set `create = true`"
    };
    let note = format!("{reason}; {maker}");
    if arguments.json {
        return print_json(&json!({
            "view": definition.view,
            "table": definition.table,
            "sql": "",
            "created": false,
            "note": note,
        }));
    }
    print_raw(format!("-- {:?}: {note}\n\n", definition.table))
}

fn print_definition(
    definition: &TableDefinition,
    outcome: Outcome,
    arguments: &Arguments,
) -> Result<()> {
    let sql = definition
        .statements
        .as_deref()
        .unwrap_or_default()
        .join(";\n\n");
    if arguments.json {
        let mut object = json!({
            "view": definition.view,
            "table": definition.table,
            "sql": sql,
            "created": outcome == Outcome::Created,
        });
        if !definition.steps.is_empty() {
            object["steps"] = definition.steps.iter().map(step_to_json).collect();
        }
        return print_json(&object);
    }

    let steps: String = definition.steps.iter().map(step_comment).collect();
    let text = match outcome {
        Outcome::OnlyPrinted => format!("{steps}{sql};"),
        Outcome::Created => format!("-- created\n{steps}{sql};"),
        Outcome::AlreadyExists => format!("-- {:?} exists, and is left as it is", definition.table),
    };
    // It may be piped into a client, so it is not escaped for the terminal.
    print_raw(format!("{text}\n\n"))
}

fn step_to_json(step: &StepSummary) -> Value {
    json!({ "name": step.name, "makes": step.makes, "passes_on": step.passes_on })
}

/// A line of SQL comment. It is escaped, so that no name can end the line.
fn step_comment(step: &StepSummary) -> String {
    let made = if step.makes.is_empty() {
        "no column".to_owned()
    } else {
        step.makes.join(", ")
    };
    let text = format!(
        "step {} makes {made}, and passes on {}",
        step.name,
        step.passes_on.len()
    );
    format!("-- {}\n", text.escape_debug())
}
