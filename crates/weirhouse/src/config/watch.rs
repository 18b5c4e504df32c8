//! Notices that files have changed. It polls, and so also follows the swapped links of a mounted volume.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Some files, each as it was when it was last looked at.
#[derive(Default)]
pub(crate) struct WatchedFiles {
    /// `None` for a file that was missing.
    stamps: BTreeMap<PathBuf, Option<Stamp>>,
}

#[derive(PartialEq)]
struct Stamp {
    modified: SystemTime,
    bytes: u64,
}

impl WatchedFiles {
    /// Watches a file from now on. One that is watched already keeps its stamp, so that no change is missed.
    pub(crate) fn add(&mut self, path: &Path) {
        let entry = self.stamps.entry(path.to_owned());
        entry.or_insert_with(|| Stamp::read(path));
    }

    pub(crate) fn add_all(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.add(path);
        }
    }

    /// Looks at every file again, and returns whether any has changed, appeared or gone.
    pub(crate) fn refresh(&mut self) -> bool {
        let mut has_changed = false;
        for (path, stamp) in &mut self.stamps {
            let current = Stamp::read(path);
            has_changed |= current != *stamp;
            *stamp = current;
        }
        has_changed
    }
}

impl Stamp {
    fn read(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            modified: metadata.modified().ok()?,
            bytes: metadata.len(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_noticed_once_even_if_the_file_is_added_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("plugin.wasm");
        let mut files = WatchedFiles::default();
        files.add(&path);

        std::fs::write(&path, "built").unwrap();
        files.add(&path);

        assert!(files.refresh());
        assert!(!files.refresh());
    }
}
