//! The size at which a block is sealed, which follows what the server has memory for.

/// The size is never halved below this.
const MIN_BYTES: usize = 1 << 20;
/// Inserts in a row that must succeed before the size doubles again.
const INSERTS_BEFORE_GROWTH: u32 = 16;

#[derive(Default)]
pub(super) struct BlockSize {
    halvings: u32,
    inserts_since_change: u32,
}

impl BlockSize {
    /// The size to use in place of the configured one.
    pub(super) fn bytes(&self, configured: usize) -> usize {
        let smallest = MIN_BYTES.min(configured);
        let halved = configured >> self.halvings;
        halved.max(smallest)
    }

    pub(super) fn record_out_of_memory(&mut self, configured: usize) {
        if self.bytes(configured) > MIN_BYTES {
            self.halvings += 1;
        }
        self.inserts_since_change = 0;
    }

    pub(super) fn record_insert(&mut self) {
        self.inserts_since_change += 1;
        if self.inserts_since_change == INSERTS_BEFORE_GROWTH {
            self.halvings = self.halvings.saturating_sub(1);
            self.inserts_since_change = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_shrink_when_the_server_runs_out_of_memory_and_grow_back() {
        let configured = 4 * MIN_BYTES;
        let mut size = BlockSize::default();

        for _ in 0..100 {
            size.record_out_of_memory(configured);
        }

        for expected in [1, 2, 4, 4] {
            assert_eq!(size.bytes(configured), expected * MIN_BYTES);
            for _ in 0..INSERTS_BEFORE_GROWTH {
                size.record_insert();
            }
        }
    }
}
