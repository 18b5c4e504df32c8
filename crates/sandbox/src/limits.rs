//! What a plugin may use, and the meter that holds one instance to it.

use std::time::Duration;

use wasmtime::ResourceLimiter;

use crate::cpu_time::cpu_time;

/// Each memory takes gigabytes of address space, however small it is.
const MAX_MEMORIES: usize = 16;

/// What one step's plugin may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Bytes for each instance, over all its memories and tables. The default is 256 MiB.
    /// A step has up to one instance for each worker.
    pub memory: usize,
    /// The thread's CPU time for one call. The default is 2 s. It is checked every 50 ms.
    pub cpu: Duration,
    /// Bytes from one call, with the columns that the host copies for it. The default is 256 MiB.
    pub output: usize,
    /// Log lines in one second, over all instances. The default is 100.
    pub log_lines: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            cpu: Duration::from_secs(2),
            output: 256 << 20,
            log_lines: 100,
        }
    }
}

/// The memory that the caller has reserved for one call's output.
#[derive(Clone, Copy)]
pub struct Room {
    /// The size of the reservation.
    pub bytes: usize,
    /// Whether the caller can neither reserve more nor give fewer rows.
    pub is_final: bool,
}

impl Room {
    /// Only the step's own [`Limits`] apply.
    pub const UNLIMITED: Self = Self {
        bytes: usize::MAX,
        is_final: true,
    };
}

/// What one call may use.
#[derive(Clone, Copy)]
pub(crate) struct CallLimits {
    pub cpu: Duration,
    pub output_bytes: usize,
    /// What the guest's memories may grow by.
    pub growth_bytes: usize,
}

/// The limit at which a guest was stopped. It reaches the caller inside wasmtime's error.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum LimitError {
    #[error("it ran past its CPU limit of {0:?}; look for an endless loop, or raise its `max_cpu`")]
    Cpu(Duration),
    #[error("it asked for more than its memory limit of {0} bytes; raise its `max_memory`")]
    Memory(usize),
    #[error("its memory grew too fast")]
    Growth,
}

/// Counts one instance's memory and CPU time.
pub(crate) struct Meter {
    limits: Limits,
    /// Over all its memories and tables. wasmtime's own limit is for each memory alone.
    memory_bytes: usize,
    /// What `memory_bytes` may reach during this call.
    call_memory_limit: usize,
    /// The thread's CPU time at which this call is stopped.
    cpu_deadline: Duration,
}

impl Meter {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            memory_bytes: 0,
            call_memory_limit: usize::MAX,
            cpu_deadline: Duration::ZERO,
        }
    }

    /// It must be called on the thread that makes the call.
    pub(crate) fn begin_call(&mut self, limits: CallLimits) {
        self.cpu_deadline = cpu_time().saturating_add(limits.cpu);
        self.call_memory_limit = self.memory_bytes.saturating_add(limits.growth_bytes);
    }

    pub(crate) fn check_cpu(&self) -> Result<(), LimitError> {
        if cpu_time() > self.cpu_deadline {
            return Err(LimitError::Cpu(self.limits.cpu));
        }
        Ok(())
    }

    fn grow(&mut self, bytes: usize) -> Result<(), LimitError> {
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        if self.memory_bytes > self.limits.memory {
            return Err(LimitError::Memory(self.limits.memory));
        }
        if self.memory_bytes > self.call_memory_limit {
            return Err(LimitError::Growth);
        }
        Ok(())
    }
}

/// Growth past a limit is an error, which traps. `Ok(false)` would let the guest hide the cause.
impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let new_elements = desired.saturating_sub(current);
        self.grow(new_elements.saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memories_and_tables_count_against_one_limit() {
        let mut meter = Meter::new(Limits {
            memory: 1000,
            ..Limits::default()
        });

        let memory = meter.memory_growing(0, 1000 - size_of::<usize>(), None);
        let table = meter.table_growing(0, 1, None);

        assert!(memory.unwrap() && table.unwrap());
        assert_eq!(meter.grow(1), Err(LimitError::Memory(1000)));
    }

    #[test]
    fn growth_is_counted_from_the_start_of_the_call() {
        let mut meter = Meter::new(Limits::default());
        meter.grow(500).unwrap();

        meter.begin_call(CallLimits {
            cpu: Duration::MAX,
            output_bytes: 0,
            growth_bytes: 100,
        });

        assert_eq!(meter.grow(100), Ok(()));
        assert_eq!(meter.grow(1), Err(LimitError::Growth));
    }
}
