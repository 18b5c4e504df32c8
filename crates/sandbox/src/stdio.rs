//! Turns what a guest prints into log lines, and keeps what it says of a failure.

use crate::log::{LogLine, MAX_TEXT_BYTES, truncate};
use crate::wit::host::Level;

/// The lines of the present call.
struct PendingLines {
    lines: Vec<LogLine>,
    lines_per_second: u32,
}

impl PendingLines {
    /// One line more than the log takes in a second is kept, so that the log warns of the flood.
    fn push(&mut self, level: Level, text: String) {
        if self.lines.len() <= self.lines_per_second as usize {
            let text = truncate(text);
            self.lines.push(LogLine { level, text });
        }
    }
}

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

    fn write(&mut self, bytes: &[u8], log: &mut PendingLines) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend_from_slice(part);
            if part.ends_with(b"\n") || self.unfinished_line.len() > MAX_TEXT_BYTES {
                self.flush(log);
            }
        }
    }

    fn flush(&mut self, log: &mut PendingLines) {
        let line = std::mem::take(&mut self.unfinished_line);
        if !line.is_empty() {
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            log.push(self.level, text.into_owned());
        }
    }
}

/// One instance's stdout, stderr and calls of the contract's `log`.
pub(crate) struct Stdio {
    log: PendingLines,
    stdout: LineWriter,
    stderr: LineWriter,
    /// The end of what this call wrote to stderr, which is where a WASI guest's panic goes.
    stderr_tail: Vec<u8>,
    /// What this call logged at [`Level::Fatal`].
    fatal_message: Option<String>,
}

impl Stdio {
    pub(crate) fn new(lines_per_second: u32) -> Self {
        Self {
            log: PendingLines {
                lines: Vec::new(),
                lines_per_second,
            },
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

    /// Ends any unfinished lines, and returns the text that best explains a failure of the call.
    pub(crate) fn end_call(&mut self) -> Option<String> {
        self.stdout.flush(&mut self.log);
        self.stderr.flush(&mut self.log);

        if let Some(message) = self.fatal_message.take() {
            return Some(message);
        }
        let stderr = self.stderr_tail.trim_ascii();
        if stderr.is_empty() {
            return None;
        }
        Some(String::from_utf8_lossy(stderr).into_owned())
    }

    /// What the call that has ended wrote.
    pub(crate) fn take_lines(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.log.lines)
    }

    /// A fatal message is not logged. It goes into the dead letter.
    pub(crate) fn log(&mut self, level: Level, message: String) {
        if level == Level::Fatal {
            self.fatal_message = Some(truncate(message));
        } else {
            self.log.push(level, message);
        }
    }

    pub(crate) fn write_stdout(&mut self, bytes: &[u8]) {
        self.stdout.write(bytes, &mut self.log);
    }

    pub(crate) fn write_stderr(&mut self, bytes: &[u8]) {
        self.stderr_tail.extend_from_slice(bytes);
        let excess = self.stderr_tail.len().saturating_sub(MAX_TEXT_BYTES);
        self.stderr_tail.drain(..excess);

        self.stderr.write(bytes, &mut self.log);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stdio() -> Stdio {
        Stdio::new(0)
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

        stdio.write_stderr(&[b'a'; MAX_TEXT_BYTES]);
        stdio.write_stderr(b"the end");

        let explanation = stdio.end_call().unwrap();
        assert_eq!(explanation.len(), MAX_TEXT_BYTES);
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
