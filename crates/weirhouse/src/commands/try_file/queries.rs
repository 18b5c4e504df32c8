//! Runs the views' `sql` for `try`, if a server is at hand.

use anyhow::{Result, bail};
use weirhouse_ops::trial::{Trial, TrialInput, TrialRunner};
use weirhouse_transform::Program;

use crate::config::Config;

/// The `sql` of one stream's views.
pub(super) struct Queries<'a> {
    pub config: &'a Config,
    /// The stream's index in the config.
    pub stream: usize,
    /// Whether the result is to be judged, which means nothing unless the SQL has run.
    pub needs_server: bool,
}

impl Queries<'_> {
    /// Puts each query's rows into the trial. With no server, that keeps the rows that would go into it.
    pub(super) fn run(
        &self,
        runner: &TrialRunner<'_>,
        program: &Program,
        input: &TrialInput,
        trial: &mut Trial,
    ) -> Result<()> {
        let views = Vec::from_iter(
            program
                .views
                .iter()
                .filter(|view| view.config.sql.is_some()),
        );
        if views.is_empty() {
            return Ok(());
        }

        let connections = self.config.connect()?;
        for view in views {
            let Err(error) = runner.run_query(&connections, program, view, input, trial) else {
                continue;
            };
            if !error.is_outage() {
                let mut configs = self.config.streams[self.stream].views.iter();
                let index = configs
                    .position(|config| config.name == *view.name)
                    .unwrap_or_default();
                let error = error.in_view(index, &view.name);
                return Err(self.config.explain(self.stream, &error));
            }

            let not_run = format!(
                "the SQL of view {} needs a server, and was not run: {error}",
                view.name
            );
            if self.needs_server {
                bail!(not_run);
            }
            tracing::warn!("{not_run}; the rows shown are those of its `source`");
        }
        Ok(())
    }
}
