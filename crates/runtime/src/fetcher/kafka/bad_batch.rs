//! Finds where a record batch that cannot be decompressed ends.

/// A search for the offset after a bad record batch. librdkafka names only the first offset of such a
/// batch, and then fetches it again for ever.
///
/// A fetch from any offset inside the batch fails in the same way, and a fetch from a later one does
/// not. So this doubles its stride until a fetch is beyond the batch, and then bisects. Invariant: the
/// batch contains `inside`, and does not contain `beyond`.
pub(super) struct EndSearch {
    base_offset: i64,
    inside: i64,
    beyond: Option<i64>,
    stride: i64,
}

impl EndSearch {
    pub(super) fn new(base_offset: i64, inside: i64) -> Self {
        Self {
            base_offset,
            inside,
            beyond: None,
            stride: 1,
        }
    }

    /// The offset to fetch from next.
    pub(super) fn trial(&self) -> i64 {
        match self.beyond {
            Some(beyond) => self.inside.midpoint(beyond),
            None => self.inside.saturating_add(self.stride),
        }
    }

    /// `failed_batch` is the first offset of the batch on which the fetch from [`EndSearch::trial`]
    /// failed. Returns the offset after the batch, once that is known.
    pub(super) fn record(&mut self, failed_batch: Option<i64>) -> Option<i64> {
        if failed_batch == Some(self.base_offset) {
            self.inside = self.trial();
            self.stride = self.stride.saturating_mul(2);
        } else {
            self.beyond = Some(self.trial());
        }
        if self.beyond == Some(self.inside + 1) {
            return self.beyond;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_batch_of_any_length_is_found_in_few_fetches() {
        for end in 101..1100 {
            let mut search = EndSearch::new(100, 100);

            let found = (0..20).find_map(|_| {
                // The batch after it is bad too.
                let failed_batch = if search.trial() < end { 100 } else { end };
                search.record(Some(failed_batch))
            });

            assert_eq!(found, Some(end));
        }
    }
}
