//! Shows the operator how cursors would move, and asks before they do.

use anyhow::{Result, bail};
use serde_json::json;
use weirhouse_ops::Move;

use crate::output::{format_table, print_json, print_line};

/// The options of a command that shows a plan.
#[derive(clap::Args)]
pub(super) struct PlanOptions {
    /// Carry out the plan without asking first
    #[arg(short, long)]
    yes: bool,

    /// Print the plan, and then the result, each as a line of JSON
    #[arg(long)]
    json: bool,
}

/// What a plan is for.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Stream(&'a str),
    View(&'a str),
}

/// The conversation with the operator about one plan.
pub(super) struct Review<'a> {
    subject: Subject<'a>,
    options: &'a PlanOptions,
}

impl<'a> Review<'a> {
    pub(super) fn new(subject: Subject<'a>, options: &'a PlanOptions) -> Self {
        Self { subject, options }
    }

    /// Shows the moves and a `note` on their consequences, and calls `carry_out` once the operator agrees.
    ///
    /// With no moves it only says so. It fails if the operator declines.
    pub(super) fn confirm_and_run(
        &self,
        moves: &[Move],
        note: &str,
        carry_out: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.show_plan(moves, note)?;
        if moves.is_empty() {
            return Ok(());
        }
        if !self.options.yes {
            ask_to_go_ahead()?;
        }

        carry_out()?;
        self.show_done()
    }

    fn show_plan(&self, moves: &[Move], note: &str) -> Result<()> {
        let kind = self.subject.kind();
        let name = self.subject.name();
        if self.options.json {
            return print_json(&json!({ kind: name, "plan": moves }));
        }
        if !moves.is_empty() {
            return print_line(format!("{kind} {name}\n{}\n{note}", format_moves(moves)));
        }
        print_line(match self.subject {
            Subject::Stream(_) => {
                format!("No partition of the stream {name} is held for its offset.")
            }
            Subject::View(_) => format!("There is nothing to do for the view {name}."),
        })
    }

    fn show_done(&self) -> Result<()> {
        if self.options.json {
            let kind = self.subject.kind();
            return print_json(&json!({ kind: self.subject.name(), "done": true }));
        }
        print_line("Done.")
    }
}

impl<'a> Subject<'a> {
    fn kind(self) -> &'static str {
        match self {
            Self::Stream(_) => "stream",
            Self::View(_) => "view",
        }
    }

    fn name(self) -> &'a str {
        match self {
            Self::Stream(name) | Self::View(name) => name,
        }
    }
}

fn format_moves(moves: &[Move]) -> String {
    let mut rows = Vec::new();
    for planned in moves {
        rows.push(vec![
            planned.topic.clone(),
            planned.partition.to_string(),
            planned.from.to_string(),
            planned.to.map_or("-".into(), |to| to.to_string()),
            planned.effect.to_string(),
        ]);
    }
    format_table(
        &["topic", "partition", "from", "to", "messages between"],
        &rows,
    )
}

/// It fails unless the operator answers yes.
pub(super) fn ask_to_go_ahead() -> Result<()> {
    eprint!("Go ahead? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was changed; answer y, or give --yes"),
    }
}
