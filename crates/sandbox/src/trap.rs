//! Explains a trap to the plugin's author: its cause, and where in their code it happened.

use std::fmt;

use wasmtime::{Trap, WasmBacktrace};

use crate::limits::LimitError;
use crate::log::truncate;

const MAX_FRAMES: usize = 12;
/// Parts of the names of functions that only raise a panic, and so say nothing of its cause.
const PANIC_FUNCTIONS: [&str; 5] = ["panic", "__rust", "abort", "std::sys::", "_failed"];
/// Parts of the paths of the SDK and the standard library, which only lead to the author's code.
const LIBRARY_PATHS: [&str; 3] = ["crates/sdk/", "/library/core/", "/library/std/"];

/// A call ended abnormally. It prints as the cause, and then a line for each frame of the guest's stack.
#[derive(Debug, thiserror::Error)]
pub struct TrapError {
    error: wasmtime::Error,
    /// What the guest said before it trapped, such as a panic's message.
    explanation: Option<String>,
}

impl TrapError {
    pub(crate) fn new(error: wasmtime::Error, explanation: Option<String>) -> Self {
        Self { error, explanation }
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        matches!(self.error.downcast_ref(), Some(LimitError::Memory(_)))
    }

    fn cause(&self) -> String {
        let root_cause = self.error.root_cause();
        match (self.error.downcast_ref::<Trap>(), &self.explanation) {
            // This is how a panic ends, and the instruction adds nothing to its message.
            (Some(Trap::UnreachableCodeReached), Some(explanation)) => explanation.clone(),
            (Some(Trap::StackOverflow), _) => {
                "it overflowed its stack; look for endless recursion".into()
            }
            (Some(Trap::MemoryOutOfBounds), _) => {
                "it reached outside its memory, as a stack overflow does; look for endless recursion, or a bad pointer"
                    .into()
            }
            (_, Some(explanation)) => format!("{root_cause}\n{explanation}"),
            (_, None) => root_cause.to_string(),
        }
    }
}

impl fmt::Display for TrapError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![self.cause()];
        if let Some(backtrace) = self.error.downcast_ref::<WasmBacktrace>() {
            let frames = authors_frames(named_frames(backtrace));
            lines.extend(frames.map(|frame| format!("  in {frame}")));
        }
        formatter.write_str(&truncate(lines.join("\n")))
    }
}

/// One function on the guest's stack.
struct Frame<'a> {
    /// As the compiler mangled it.
    symbol: &'a str,
    /// The file and line, if the plugin has debug information.
    location: Option<(&'a str, u32)>,
}

impl Frame<'_> {
    fn function(&self) -> String {
        format!("{:#}", rustc_demangle::demangle(self.symbol))
    }

    fn raises_panic(&self) -> bool {
        let function = self.function();
        PANIC_FUNCTIONS.iter().any(|part| function.contains(part))
    }

    fn is_in_library(&self) -> bool {
        let Some((file, _line)) = self.location else {
            return false;
        };
        LIBRARY_PATHS.iter().any(|part| file.contains(part))
    }
}

impl fmt::Display for Frame<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.function())?;
        if let Some((file, line)) = self.location {
            write!(formatter, " at {file}:{line}")?;
        }
        Ok(())
    }
}

/// The frames that have a name, innermost first. With debug information, inlined functions count too.
fn named_frames(backtrace: &WasmBacktrace) -> Vec<Frame<'_>> {
    let mut frames = Vec::new();
    for frame in backtrace.frames() {
        if frame.symbols().is_empty()
            && let Some(symbol) = frame.func_name()
        {
            let location = None;
            frames.push(Frame { symbol, location });
        }
        for debug_info in frame.symbols() {
            if let Some(symbol) = debug_info.name() {
                let location = debug_info.file().zip(debug_info.line());
                frames.push(Frame { symbol, location });
            }
        }
    }
    frames
}

/// The innermost frames of the author's own code.
fn authors_frames(frames: Vec<Frame<'_>>) -> impl Iterator<Item = Frame<'_>> {
    frames
        .into_iter()
        .skip_while(Frame::raises_panic)
        .filter(|frame| !frame.is_in_library())
        .take(MAX_FRAMES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_described_by_its_message_alone() {
        let trap = Trap::UnreachableCodeReached.into();

        let error = TrapError::new(trap, Some("told to panic".into()));

        assert_eq!(error.to_string(), "told to panic");
    }

    #[test]
    fn a_backtrace_shows_only_the_authors_frames() {
        let frame = |symbol, file| Frame {
            symbol,
            location: Some((file, 7)),
        };
        let frames = vec![
            frame("core::panicking::panic_fmt", "panicking.rs"),
            frame("hello::parse", "src/lib.rs"),
            frame("core::iter::map", "/rustc/library/core/src/iter.rs"),
            frame("hello::panic_button", "src/lib.rs"),
        ];

        let shown = authors_frames(frames).map(|frame| frame.to_string());

        assert_eq!(
            shown.collect::<Vec<_>>(),
            [
                "hello::parse at src/lib.rs:7",
                "hello::panic_button at src/lib.rs:7"
            ]
        );
    }
}
