//! The host's side of one instance: its memory and CPU accounts, and its log.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use wasmtime::{ResourceLimiter, bail};

use crate::Limits;
use crate::instance::CallLimits;
use crate::wit::host::{Host, Level};

/// The most that is kept of a log line, a reject's reason or a panic's text.
const MAX_TEXT: usize = 4096;

pub(crate) fn cut(mut text: String) -> String {
    if text.len() > MAX_TEXT {
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        text.push('…');
    }
    text
}

/// A view's log, shared by its instances.
pub(crate) struct Log {
    view: String,
    lines_per_second: u32,
    /// When the current second began, and the lines in it.
    window: Mutex<(Instant, u32)>,
}

impl Log {
    pub fn new(view: &str, lines_per_second: u32) -> Self {
        Self {
            view: view.into(),
            lines_per_second,
            window: Mutex::new((Instant::now(), 0)),
        }
    }

    fn write(&self, level: Level, text: String) {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if window.0.elapsed() >= Duration::from_secs(1) {
            *window = (Instant::now(), 0);
        }
        window.1 = window.1.saturating_add(1);
        let (view, text) = (&self.view, cut(text));
        match (window.1.saturating_sub(self.lines_per_second), level) {
            (0, Level::Debug) => tracing::debug!(target: "plugin", view, text),
            (0, Level::Info) => tracing::info!(target: "plugin", view, text),
            (0, Level::Warn) => tracing::warn!(target: "plugin", view, text),
            (0, _) => tracing::error!(target: "plugin", view, text),
            (1, _) => {
                tracing::warn!(
                    view,
                    "the plugin logs more than `max_log_lines` a second, and the rest is dropped"
                )
            }
            _ => {}
        }
    }
}

/// This thread's CPU time, which a busy machine does not inflate.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub(crate) struct Guest {
    limits: Limits,
    log: Arc<Log>,
    /// Over all its memories and tables.
    memory: usize,
    pub out_of_memory: bool,
    /// What `memory` may reach during this call.
    call_memory_limit: usize,
    pub grew_too_fast: bool,
    cpu_deadline: Duration,
    /// What it gave as the reason for failing, during this call.
    fatal: Option<String>,
    /// The unfinished lines of stdout and stderr.
    unfinished: [Vec<u8>; 2],
    /// The end of what this call wrote to stderr, where a WASI guest's panic goes.
    stderr: Vec<u8>,
    pub random: fastrand::Rng,
    pub monotonic_nanos: u64,
}

impl Guest {
    pub fn new(limits: Limits, log: Arc<Log>) -> Self {
        Self {
            limits,
            log,
            memory: 0,
            out_of_memory: false,
            call_memory_limit: usize::MAX,
            grew_too_fast: false,
            cpu_deadline: Duration::ZERO,
            fatal: None,
            unfinished: Default::default(),
            stderr: Vec::new(),
            random: fastrand::Rng::with_seed(0),
            monotonic_nanos: 0,
        }
    }

    pub fn begin_call(&mut self, limits: CallLimits) {
        self.cpu_deadline = cpu_time().saturating_add(limits.cpu);
        self.call_memory_limit = self.memory.saturating_add(limits.growth);
        self.fatal = None;
        self.stderr.clear();
        self.random.seed(0);
    }

    /// Ends a call, and returns what the guest said of its failure, if anything.
    pub fn end_call(&mut self) -> Option<String> {
        (0..2).for_each(|stream| self.end_line(stream));
        let stderr = String::from_utf8_lossy(self.stderr.trim_ascii());
        self.fatal
            .take()
            .or_else(|| (!stderr.is_empty()).then(|| stderr.into_owned()))
    }

    pub fn check_cpu(&self) -> wasmtime::Result<()> {
        if cpu_time() > self.cpu_deadline {
            bail!(
                "it ran past its CPU limit of {:?}; look for an endless loop, or raise the view's `max_cpu`",
                self.limits.cpu
            );
        }
        Ok(())
    }

    /// `stream` is 0 for stdout and 1 for stderr.
    pub fn print(&mut self, stream: usize, bytes: &[u8]) {
        if stream == 1 {
            self.stderr.extend_from_slice(bytes);
            self.stderr
                .drain(..self.stderr.len().saturating_sub(MAX_TEXT));
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished[stream].extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished[stream].len() > MAX_TEXT {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, stream: usize) {
        let line = std::mem::take(&mut self.unfinished[stream]);
        if !line.is_empty() {
            self.log.write(
                [Level::Info, Level::Warn][stream],
                String::from_utf8_lossy(line.trim_ascii_end()).into(),
            );
        }
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        self.out_of_memory = self.memory > self.limits.memory;
        if self.out_of_memory {
            bail!(
                "it asked for more than its memory limit of {} bytes; raise the view's `max_memory`",
                self.limits.memory
            );
        }
        self.grew_too_fast = self.memory > self.call_memory_limit;
        if self.grew_too_fast {
            bail!("its memory grew too fast");
        }
        Ok(true)
    }
}

impl Host for Guest {
    fn log(&mut self, level: Level, message: String) {
        if level == Level::Fatal {
            self.fatal = Some(cut(message))
        } else {
            self.log.write(level, message)
        }
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        )
    }

    /// Each memory takes gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        16
    }
}
