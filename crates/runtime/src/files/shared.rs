//! Keeps each version of a file in memory once, however many streams and replays use it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use weirhouse_reference::{DataFormat, ReferenceData};

/// The versions that are in use.
#[derive(Default)]
pub(crate) struct SharedFiles(Mutex<Vec<Weak<ReferenceData>>>);

impl SharedFiles {
    pub(crate) fn find(&self, format: DataFormat, digest: &str) -> Option<Arc<ReferenceData>> {
        let versions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        find_in(&versions, format, digest)
    }

    /// Returns the same data that is in use already, if there is any, and otherwise this.
    pub(crate) fn share(&self, data: ReferenceData) -> Arc<ReferenceData> {
        let mut versions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(in_use) = find_in(&versions, data.format(), data.digest()) {
            return in_use;
        }
        let data = Arc::new(data);
        versions.retain(|version| version.strong_count() > 0);
        versions.push(Arc::downgrade(&data));
        data
    }
}

fn find_in(
    versions: &[Weak<ReferenceData>],
    format: DataFormat,
    digest: &str,
) -> Option<Arc<ReferenceData>> {
    let mut in_use = versions.iter().filter_map(Weak::upgrade);
    in_use.find(|data| data.format() == format && data.digest() == digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(text: &str) -> ReferenceData {
        ReferenceData::new(DataFormat::Bytes, text.into()).unwrap()
    }

    #[test]
    fn the_same_bytes_are_held_once_and_only_while_they_are_used() {
        let shared = SharedFiles::default();

        let first = shared.share(data("a"));
        let second = shared.share(data("a"));
        let other = shared.share(data("b"));

        assert!(Arc::ptr_eq(&first, &second));
        assert!(!Arc::ptr_eq(&first, &other));
        drop(other);
        assert!(shared.find(DataFormat::Bytes, data("b").digest()).is_none());
    }
}
