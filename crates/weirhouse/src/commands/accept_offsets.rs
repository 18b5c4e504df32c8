//! `weirhouse accept-offsets`: lets hosts go on with partitions whose offsets they cannot trust.

use std::path::Path;

use anyhow::Result;
use weirhouse_ops::accept::Acceptance;

use super::plan::{PlanOptions, Review, Subject};
use crate::config::{Config, StartPoint};

const EXAMPLES: &str = "\
Examples:
  weirhouse accept-offsets
  weirhouse accept-offsets --stream events --from 2026-01-05T00:00:00Z";

const NOTE: &str = "Messages from there on that a table already has will be there twice, and those before it are \
                    not read.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The stream to resume. It is needed if the config has several
    #[arg(long)]
    stream: Option<String>,

    /// Where those partitions go on: earliest, latest, or a time such as 2026-01-05T00:00:00Z
    /// [default: the offsets that the consumer group has]
    #[arg(long, value_name = "POSITION")]
    from: Option<StartPoint>,

    #[command(flatten)]
    options: PlanOptions,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let index = config.choose_stream(arguments.stream.as_deref(), None)?;
    let stream = &config.streams[index];
    let connections = config.connect()?;
    let explain = |error| config.explain(index, &error);

    let from = arguments.from.map(|from| from.0);
    let acceptance = Acceptance::plan(&connections, stream, from).map_err(explain)?;
    let moves = acceptance.moves().to_vec();

    let review = Review::new(Subject::Stream(&stream.name), &arguments.options);
    review.confirm_and_run(&moves, NOTE, || acceptance.apply().map_err(explain))
}
