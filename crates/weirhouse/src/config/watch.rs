//! Notices that files have changed. It polls, which also follows the swapped links of a mounted volume.

use std::path::PathBuf;
use std::time::SystemTime;

#[derive(PartialEq)]
pub struct Stamps(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Stamps {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let stamp = |file: &PathBuf| {
            file.metadata()
                .and_then(|own| Ok((own.modified()?, own.len())))
                .ok()
        };
        Self(
            files
                .into_iter()
                .map(|file| (file.clone(), stamp(file)))
                .collect(),
        )
    }

    /// The same files as they are now.
    pub fn again(&self) -> Self {
        Self::of(self.0.iter().map(|entry| &entry.0))
    }

    /// Adds the files that it lacks.
    pub fn include(&mut self, files: &[PathBuf]) {
        let new = Self::of(
            files
                .iter()
                .filter(|file| self.0.iter().all(|entry| entry.0 != **file)),
        );
        self.0.extend(new.0);
    }
}
