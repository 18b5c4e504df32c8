//! How much memory the messages may take, so that the process stays within twice `host.memory` and
//! 128 MiB.

/// What a stream holds however idle it is, mostly in its Kafka client and that client's threads.
const STREAM_OVERHEAD: usize = 1 << 20;
/// The overhead of this many streams is part of the 128 MiB.
const STREAMS_ALLOWED_FOR: usize = 16;
const MIN_FETCH_ALLOWANCE: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemoryPlan {
    /// The capacity of the budget.
    pub pool: usize,
    /// What librdkafka may fetch ahead, besides the budget.
    pub fetch_allowance: usize,
}

impl MemoryPlan {
    /// Further streams' overhead comes out of `memory`. Half is always left, so that no stream is
    /// refused.
    pub(crate) fn new(memory: usize, streams: usize) -> Self {
        let overhead = streams.saturating_sub(STREAMS_ALLOWED_FOR) * STREAM_OVERHEAD;
        let pool = memory - overhead.min(memory / 2);
        Self {
            pool,
            fetch_allowance: (pool / 2).max(MIN_FETCH_ALLOWANCE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_streams_leave_less_for_messages_but_never_under_half() {
        let mebibytes = |streams| {
            let plan = MemoryPlan::new(192 << 20, streams);
            (plan.pool >> 20, plan.fetch_allowance >> 20)
        };

        assert_eq!(
            [1, 16, 48, 1000].map(mebibytes),
            [(192, 96), (192, 96), (160, 80), (96, 48)]
        );
    }
}
