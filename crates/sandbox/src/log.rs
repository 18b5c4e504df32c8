//! What a plugin writes to the host's log, within limits on rate and length.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::wit::host::Level;

/// The most that is kept of a log line, a reject's reason or a panic's text.
pub(crate) const MAX_TEXT_BYTES: usize = 4096;

/// Shortens a guest's text to [`MAX_TEXT_BYTES`], and marks the cut.
pub(crate) fn truncate(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}

/// Counts the lines of the current second.
struct Window {
    began: Instant,
    lines: u32,
}

impl Window {
    fn new(now: Instant) -> Self {
        Self {
            began: now,
            lines: 0,
        }
    }

    /// Counts one line, and returns how many there have been in its second.
    fn count_line(&mut self, now: Instant) -> u32 {
        if now.duration_since(self.began) >= Duration::from_secs(1) {
            *self = Self::new(now);
        }
        self.lines = self.lines.saturating_add(1);
        self.lines
    }
}

/// One line that a guest has written. Its text has been shortened.
#[derive(Debug, PartialEq)]
pub(crate) struct LogLine {
    pub level: Level,
    pub text: String,
}

/// A step's log, shared by its instances.
pub(crate) struct PluginLog {
    /// `None` for a step of the stream.
    view: Option<String>,
    /// `None` for a view's only plugin.
    step: Option<String>,
    lines_per_second: u32,
    window: Mutex<Window>,
}

impl PluginLog {
    pub(crate) fn new(view: Option<&str>, step: Option<&str>, lines_per_second: u32) -> Self {
        Self {
            view: view.map(String::from),
            step: step.map(String::from),
            lines_per_second,
            window: Mutex::new(Window::new(Instant::now())),
        }
    }

    /// The first line over the rate is replaced by a warning, and the rest of that second's are dropped.
    pub(crate) fn write(&self, lines: Vec<LogLine>) {
        for line in lines {
            let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
            let lines_so_far = window.count_line(Instant::now());

            if lines_so_far <= self.lines_per_second {
                self.emit(line);
            } else if lines_so_far == self.lines_per_second + 1 {
                self.warn(
                    "the plugin logs more than `max_log_lines` a second, and the rest is dropped",
                );
            }
        }
    }

    /// Writes a warning of the host's own about the plugin.
    pub(crate) fn warn(&self, warning: &str) {
        tracing::warn!(view = self.view, step = self.step, "{warning}");
    }

    fn emit(&self, LogLine { level, text }: LogLine) {
        let view = &self.view;
        let step = &self.step;
        match level {
            Level::Debug => tracing::debug!(target: "plugin", view, step, text),
            Level::Info => tracing::info!(target: "plugin", view, step, text),
            Level::Warn => tracing::warn!(target: "plugin", view, step, text),
            Level::Error | Level::Fatal => tracing::error!(target: "plugin", view, step, text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        let start = "a".repeat(MAX_TEXT_BYTES - 1);

        assert_eq!(truncate(format!("{start}b")), format!("{start}b"));
        assert_eq!(truncate(format!("{start}é")), format!("{start}…"));
    }

    #[test]
    fn text_that_is_cut_gives_up_its_memory() {
        let kept = truncate("a".repeat(1 << 20));

        assert!(kept.capacity() < 2 * MAX_TEXT_BYTES);
    }

    #[test]
    fn lines_are_counted_afresh_after_a_second() {
        let start = Instant::now();
        let mut window = Window::new(start);

        let counts = [0, 999, 1000].map(|millis| {
            let now = start + Duration::from_millis(millis);
            window.count_line(now)
        });

        assert_eq!(counts, [1, 2, 1]);
    }
}
