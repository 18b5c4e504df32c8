//! The log, on stderr.

use std::io::{IsTerminal, Write};

use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

use crate::commands::output::printable;

/// Lines that may wait for stderr before further ones are dropped.
const LINES_BUFFERED: usize = 4096;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone)]
pub struct DroppedLines(Option<ErrorCounter>);

impl DroppedLines {
    pub fn count(&self) -> u64 {
        self.0
            .as_ref()
            .map_or(0, |counter| counter.dropped_lines() as u64)
    }
}

struct Queue {
    writer: NonBlocking,
    /// Dropping it waits a moment for the last lines.
    _flush: WorkerGuard,
}

pub struct Log {
    format: LogFormat,
    queue: Option<Queue>,
}

fn install<Writer>(format: LogFormat, default_level: &str, with_time: bool, writer: Writer)
where
    Writer: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let filter = EnvFilter::try_from_env("WEIRHOUSE_LOG").unwrap_or_else(|_| default_level.into());
    // It would report a failed write on stderr, and panic when that fails too.
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text if with_time => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Text => log
            .with_ansi(std::io::stderr().is_terminal())
            .without_time()
            .init(),
    }
}

impl Log {
    pub fn start_for_command(format: LogFormat, default_level: &str) -> Self {
        install(format, default_level, false, std::io::stderr);
        Self {
            format,
            queue: None,
        }
    }

    /// Messages matter more than the log. So lines go through a thread of their own, and are dropped while
    /// stderr is closed, full or blocked.
    pub fn start_for_host(format: LogFormat) -> Self {
        let builder = NonBlockingBuilder::default()
            .buffered_lines_limit(LINES_BUFFERED)
            .lossy(true)
            .thread_name("log");
        let (writer, flush) = builder.finish(Stderr);
        install(format, "info", true, writer.clone());
        std::panic::set_hook(Box::new(
            |panic| tracing::error!(%panic, "an internal error; please report it"),
        ));
        Self {
            format,
            queue: Some(Queue {
                writer,
                _flush: flush,
            }),
        }
    }

    pub fn dropped_lines(&self) -> DroppedLines {
        DroppedLines(
            self.queue
                .as_ref()
                .map(|queue| queue.writer.error_counter()),
        )
    }

    /// Says why the command failed.
    pub fn report_failure(self, error: &anyhow::Error) {
        if self.format == LogFormat::Json {
            return tracing::error!("{error:#}");
        }
        let line = format!("error: {}\n", printable(&format!("{error:#}")));
        // If stderr fails, there is nowhere left to say so.
        let _ = match &self.queue {
            Some(queue) => queue.writer.clone().write_all(line.as_bytes()),
            None => std::io::stderr().write_all(line.as_bytes()),
        };
    }
}

/// stderr, on which a failed write loses its line and nothing else.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let _ = std::io::stderr().write_all(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
