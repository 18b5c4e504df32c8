//! The log, on stderr.

use std::io::{self, IsTerminal, Write};

use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

use crate::output::error_line;

/// How many lines may wait for stderr before further ones are dropped.
const MAX_QUEUED_LINES: usize = 4096;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    /// For people
    Text,
    /// An object on each line, for a log collector
    Json,
}

/// Whether lines of text begin with the time. Lines of JSON always have it.
enum Timestamps {
    Shown,
    Hidden,
}

/// The process's log. Only one can be started.
pub(crate) struct Log {
    format: LogFormat,
    /// Only a host has one.
    queue: Option<Queue>,
}

/// Lines that wait for the thread that writes them.
struct Queue {
    writer: NonBlocking,
    /// Dropping it waits a moment for the last lines.
    _flush_guard: WorkerGuard,
}

/// Counts the lines that were dropped because stderr did not take them in time.
#[derive(Clone)]
pub(crate) struct DroppedLines(Option<ErrorCounter>);

impl Log {
    /// Writes each line at once. `default_filter` applies unless WEIRHOUSE_LOG gives another.
    pub(crate) fn start_for_command(format: LogFormat, default_filter: &str) -> Self {
        install(format, default_filter, Timestamps::Hidden, io::stderr);
        Self {
            format,
            queue: None,
        }
    }

    /// Loading matters more than the log. So a host's lines go through a thread of their own, and are dropped while
    /// stderr is closed, full or blocked. Panics are logged in the same way.
    pub(crate) fn start_for_host(format: LogFormat) -> Self {
        let (writer, flush_guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(MAX_QUEUED_LINES)
            .lossy(true)
            .thread_name("log")
            .finish(LossyStderr);
        install(format, "info", Timestamps::Shown, writer.clone());
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(%panic, "an internal error; please report it");
        }));

        let queue = Queue {
            writer,
            _flush_guard: flush_guard,
        };
        Self {
            format,
            queue: Some(queue),
        }
    }

    pub(crate) fn dropped_lines(&self) -> DroppedLines {
        let queue = self.queue.as_ref();
        DroppedLines(queue.map(|queue| queue.writer.error_counter()))
    }

    /// Says why the command failed, as the log's last line.
    pub(crate) fn report_failure(self, error: &anyhow::Error) {
        if self.format == LogFormat::Json {
            tracing::error!("{error:#}");
            return;
        }
        let line = error_line(error);
        // If stderr fails, there is nowhere left to say so.
        let _ = match &self.queue {
            Some(queue) => queue.writer.clone().write_all(line.as_bytes()),
            None => io::stderr().write_all(line.as_bytes()),
        };
    }
}

impl DroppedLines {
    pub(crate) fn count(&self) -> u64 {
        match &self.0 {
            Some(counter) => counter.dropped_lines() as u64,
            None => 0,
        }
    }
}

fn install<Writer>(format: LogFormat, default_filter: &str, timestamps: Timestamps, writer: Writer)
where
    Writer: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let filter = EnvFilter::try_from_env("WEIRHOUSE_LOG").unwrap_or_else(|_| default_filter.into());
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .with_target(false)
        // It would report a failed write on stderr, and panic when that fails too.
        .log_internal_errors(false);

    let has_colours = io::stderr().is_terminal();
    match (format, timestamps) {
        (LogFormat::Json, _) => builder
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .init(),
        (LogFormat::Text, Timestamps::Shown) => builder.with_ansi(has_colours).init(),
        (LogFormat::Text, Timestamps::Hidden) => {
            builder.with_ansi(has_colours).without_time().init()
        }
    }
}

/// stderr, on which a failed write loses its line and nothing else.
struct LossyStderr;

impl Write for LossyStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = io::stderr().write_all(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
