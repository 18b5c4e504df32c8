//! The host's state for one instance, and the functions of the contract that work on it.

use crate::counters::Counters;
use crate::declaration::{Suggestions, TableSuggestion};
use crate::files::{Files, OpenFiles, TableRequest};
use crate::limits::{CallLimits, Limits, Meter};
use crate::log::LogLine;
use crate::plan::MAX_OUTPUTS;
use crate::random::{RandomNumbers, RowIds};
use crate::stdio::Stdio;
use crate::wit::host::{Level, TableEngine};
use crate::wit::{files, host};

/// Enough for the names of as many columns as a schema may have.
const MAX_SUGGESTION_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the table that it suggests has over {MAX_SUGGESTION_BYTES} bytes of names")]
struct SuggestionTooLargeError;

/// What a call did besides returning or failing. It has no effect until the caller gives it one, since
/// the rows of a call may be run again.
#[derive(Default)]
pub(crate) struct CallEffects {
    pub log_lines: Vec<LogLine>,
    pub counters: Counters,
    pub suggestions: Suggestions,
    /// It drew random numbers for several rows, without saying which row each was for.
    pub has_ambiguous_random: bool,
}

pub(crate) struct GuestState {
    meter: Meter,
    stdio: Stdio,
    files: OpenFiles,
    random: RandomNumbers,
    counters: Counters,
    suggestions: Suggestions,
    /// The guest's monotonic clock. It moves only when the guest reads it or waits for it.
    clock_nanos: u64,
}

impl GuestState {
    pub(crate) fn new(limits: Limits, files: Files) -> Self {
        Self {
            meter: Meter::new(limits),
            stdio: Stdio::new(limits.log_lines),
            files: OpenFiles::new(files, limits.memory),
            random: RandomNumbers::default(),
            counters: Counters::default(),
            suggestions: Suggestions::new(),
            clock_nanos: 0,
        }
    }

    pub(crate) fn begin_call(&mut self, limits: CallLimits, rows: RowIds) {
        self.meter.begin_call(limits);
        self.stdio.begin_call();
        self.random = RandomNumbers::new(rows);
    }

    /// Takes the effects of the call that has just ended.
    pub(crate) fn take_effects(&mut self) -> CallEffects {
        CallEffects {
            log_lines: self.stdio.take_lines(),
            counters: std::mem::take(&mut self.counters),
            suggestions: std::mem::take(&mut self.suggestions),
            has_ambiguous_random: self.random.are_ambiguous(),
        }
    }

    pub(crate) fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }

    pub(crate) fn stdio(&mut self) -> &mut Stdio {
        &mut self.stdio
    }

    pub(crate) fn random_numbers(&mut self) -> &mut RandomNumbers {
        &mut self.random
    }

    /// Returns the new time.
    pub(crate) fn advance_clock_by(&mut self, nanos: u64) -> u64 {
        self.clock_nanos = self.clock_nanos.saturating_add(nanos);
        self.clock_nanos
    }

    /// The clock never goes back.
    pub(crate) fn advance_clock_to(&mut self, nanos: u64) {
        self.clock_nanos = self.clock_nanos.max(nanos);
    }
}

impl host::Host for GuestState {
    fn log(&mut self, level: Level, message: String) {
        self.stdio.log(level, message);
    }

    fn count(&mut self, name: String, amount: u64) -> wasmtime::Result<()> {
        Ok(self.counters.count(name, amount)?)
    }

    fn seed_random(&mut self, row: u32) -> wasmtime::Result<()> {
        Ok(self.random.seed(row)?)
    }

    fn random(&mut self) -> u64 {
        self.random.next_u64()
    }

    fn suggest_table(
        &mut self,
        output: String,
        engine: TableEngine,
        key: Vec<String>,
    ) -> wasmtime::Result<()> {
        let suggestion = TableSuggestion { engine, key };
        if output.len() + suggestion.bytes() > MAX_SUGGESTION_BYTES {
            return Err(SuggestionTooLargeError.into());
        }
        if self.suggestions.len() < MAX_OUTPUTS {
            self.suggestions.insert(output, suggestion);
        }
        Ok(())
    }
}

impl files::Host for GuestState {
    fn size(&mut self, file: String) -> Result<u64, String> {
        self.files.size(&file).map_err(|error| error.to_string())
    }

    fn read(&mut self, file: String, offset: u64, length: u32) -> Result<Vec<u8>, String> {
        let bytes = self.files.read(&file, offset, length);
        bytes.map_err(|error| error.to_string())
    }

    fn columns(&mut self, file: String) -> Result<Vec<files::TableColumn>, String> {
        self.files.columns(&file).map_err(|error| error.to_string())
    }

    fn open_table(
        &mut self,
        file: String,
        key: String,
        wanted: Vec<String>,
    ) -> Result<u32, String> {
        let table = self.files.open_table(TableRequest { file, key, wanted });
        table.map_err(|error| error.to_string())
    }

    fn find(&mut self, table: u32, key: String) -> Result<Option<String>, String> {
        let row = self.files.find(table, &key);
        row.map_err(|error| error.to_string())
    }
}
