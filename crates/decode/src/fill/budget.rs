//! Keeps the columns of one decode within a number of bytes.

use weirhouse_types::{Builder, MemoryQuota};

use crate::reject::Outcome;

/// Rows between two exact counts of the builders' bytes, which cost a visit to every column.
const ROWS_BETWEEN_COUNTS: usize = 256;

/// The memory that one decode may take.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    /// The most bytes in the decoded columns. The messages that they come from are not counted.
    pub bytes: usize,
    /// Whether this is the most that any message is ever given. A message that does not fit on its
    /// own is then rejected. Otherwise it is left for a decode with a higher limit.
    pub is_final: bool,
}

impl MemoryLimit {
    /// No limit at all.
    pub const NONE: Self = Self {
        bytes: usize::MAX,
        is_final: true,
    };

    /// What to tell the operator of a message that is over a final limit.
    pub fn rejection(self) -> String {
        let mebibytes = self.bytes >> 20;
        format!(
            "it does not fit the memory budget: its rows take over {mebibytes} MiB, \
             which is the most for one message; split it at the producer, or raise `host.memory`"
        )
    }
}

/// Estimates the builders' bytes before they are allocated.
///
/// Each row and array item is charged its fixed width, and each message its own size, before they
/// are built. That misses text which the schema supplies, such as a default, so the estimate is
/// corrected by an exact count every [`ROWS_BETWEEN_COUNTS`] rows.
pub(crate) struct DecodeBudget {
    limit: usize,
    /// What is left of the limit. The builders share it, and charge it for their arrays' items.
    quota: MemoryQuota,
    /// The fixed width of a row, over all columns.
    row_bytes: usize,
}

impl DecodeBudget {
    pub(crate) fn new(limit: usize, builders: &mut [Builder]) -> Self {
        let quota = MemoryQuota::new(limit);
        for builder in builders.iter_mut() {
            builder.set_quota(&quota);
        }
        Self {
            limit,
            quota,
            row_bytes: builders.iter().map(Builder::row_bytes).sum(),
        }
    }

    pub(crate) fn quota(&self) -> &MemoryQuota {
        &self.quota
    }

    /// Call it before adding a row to builders that hold `rows` rows.
    #[inline]
    pub(super) fn allow_row(&self, builders: &[Builder], rows: usize) -> Outcome {
        if rows % ROWS_BETWEEN_COUNTS == ROWS_BETWEEN_COUNTS - 1 {
            self.correct(builders)?;
        }
        self.quota.take(self.row_bytes)
    }

    /// Lowers the quota if the builders hold more than was estimated.
    #[cold]
    pub(crate) fn correct(&self, builders: &[Builder]) -> Outcome {
        let counted: usize = builders.iter().map(Builder::bytes).sum();
        let estimated = self.limit - self.quota.left();
        self.quota.take(counted.saturating_sub(estimated))
    }
}
