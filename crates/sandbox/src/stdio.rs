//! Turns what a guest prints into log lines, and keeps what it says of a failure.

use std::sync::Arc;

use crate::log::{MOST_TEXT_BYTES, PluginLog, truncate};
use crate::wit::host::Level;

/// One output stream, whose bytes are logged a line at a time.
struct LineWriter {
    level: Level,
    unfinished_line: Vec<u8>,
}

impl LineWriter {
    fn new(level: Level) -> Self {
        Self {
            level,
            unfinished_line: Vec::new(),
        }
    }

    fn write(&mut self, bytes: &[u8], log: &PluginLog) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend_from_slice(part);
            if part.ends_with(b"\n") || self.unfinished_line.len() > MOST_TEXT_BYTES {
                self.flush(log);
            }
        }
    }

    fn flush(&mut self, log: &PluginLog) {
        let line = std::mem::take(&mut self.unfinished_line);
        if !line.is_empty() {
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            log.write(self.level, text.into_owned());
        }
    }
}

/// One instance's stdout, stderr and calls of the contract's `log`.
pub(crate) struct Stdio {
    log: Arc<PluginLog>,
    stdout: LineWriter,
    stderr: LineWriter,
    /// The end of what this call wrote to stderr, which is where a WASI guest's panic goes.
    stderr_tail: Vec<u8>,
    /// What this call logged at [`Level::Fatal`].
    fatal_message: Option<String>,
}

impl Stdio {
    pub(crate) fn new(log: Arc<PluginLog>) -> Self {
        Self {
            log,
            stdout: LineWriter::new(Level::Info),
            stderr: LineWriter::new(Level::Warn),
            stderr_tail: Vec::new(),
            fatal_message: None,
        }
    }

    pub(crate) fn begin_call(&mut self) {
        self.fatal_message = None;
        self.stderr_tail.clear();
    }

    /// Logs any unfinished lines, and returns the text that best explains a failure of the call.
    pub(crate) fn end_call(&mut self) -> Option<String> {
        self.stdout.flush(&self.log);
        self.stderr.flush(&self.log);

        if let Some(message) = self.fatal_message.take() {
            return Some(message);
        }
        let stderr = self.stderr_tail.trim_ascii();
        if stderr.is_empty() {
            return None;
        }
        Some(String::from_utf8_lossy(stderr).into_owned())
    }

    /// A fatal message is not logged. It goes into the dead letter.
    pub(crate) fn log(&mut self, level: Level, message: String) {
        if level == Level::Fatal {
            self.fatal_message = Some(truncate(message));
        } else {
            self.log.write(level, message);
        }
    }

    pub(crate) fn write_stdout(&mut self, bytes: &[u8]) {
        self.stdout.write(bytes, &self.log);
    }

    pub(crate) fn write_stderr(&mut self, bytes: &[u8]) {
        self.stderr_tail.extend_from_slice(bytes);
        let excess = self.stderr_tail.len().saturating_sub(MOST_TEXT_BYTES);
        self.stderr_tail.drain(..excess);

        self.stderr.write(bytes, &self.log);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stdio() -> Stdio {
        Stdio::new(Arc::new(PluginLog::new("view", 0)))
    }

    #[test]
    fn a_fatal_message_explains_a_failure_better_than_stderr() {
        let mut stdio = stdio();

        stdio.log(Level::Fatal, "the reason".into());
        stdio.write_stderr(b"noise\n");

        assert_eq!(stdio.end_call().as_deref(), Some("the reason"));
    }

    #[test]
    fn only_the_end_of_stderr_is_kept() {
        let mut stdio = stdio();

        stdio.write_stderr(&[b'a'; MOST_TEXT_BYTES]);
        stdio.write_stderr(b"the end");

        let explanation = stdio.end_call().unwrap();
        assert_eq!(explanation.len(), MOST_TEXT_BYTES);
        assert!(explanation.ends_with("the end"));
    }

    #[test]
    fn neither_stdout_nor_an_earlier_call_explains_a_failure() {
        let mut stdio = stdio();
        stdio.write_stderr(b"earlier\n");

        stdio.begin_call();
        stdio.write_stdout(b"progress\n");

        assert_eq!(stdio.end_call(), None);
    }
}
