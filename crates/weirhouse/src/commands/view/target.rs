//! The arguments that every `weirhouse view` command takes.

use anyhow::Result;

use crate::commands::plan::{PlanOptions, Review, Subject};
use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The name of the view
    view: String,

    /// The view's stream. It is needed if the config has several, unless just one of them has a view of that name
    #[arg(long)]
    stream: Option<String>,

    #[command(flatten)]
    options: PlanOptions,
}

impl Target {
    pub(super) fn view(&self) -> &str {
        &self.view
    }

    /// The index of the view's stream.
    pub(super) fn choose_stream(&self, config: &Config) -> Result<usize> {
        config.choose_stream(self.stream.as_deref(), Some(&self.view))
    }

    pub(super) fn review(&self) -> Review<'_> {
        Review::new(Subject::View(&self.view), &self.options)
    }
}
