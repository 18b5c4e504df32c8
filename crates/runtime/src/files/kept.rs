//! The last versions of each file, in `state_dir`.
//!
//! They let an open block be made again from the data that it was first made from, and a stream start
//! while a file cannot be loaded. Each file has a folder, in which a version is named by its SHA-256.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use weirhouse_reference::ReferenceData;
use weirhouse_transform::{FileContents, FileId, Recipe, hex_digest};

use super::SharedFiles;
use crate::prepare::state_file;

/// An open block is rarely more than one version old, and a restart may bring another.
const VERSIONS_KEPT: usize = 3;
/// The most combinations of versions that are tried, which is all of them for up to nine files.
const MOST_COMBINATIONS: usize = 20_000;
const DIGEST_HEX_DIGITS: usize = 64;

/// The kept versions of one stream's files.
pub(crate) struct KeptFiles<'a> {
    folder: PathBuf,
    shared: &'a SharedFiles,
}

impl<'a> KeptFiles<'a> {
    /// Configs that share a `state_dir` may mean other files by the same path. `owner` tells them apart.
    pub(crate) fn new(folder: PathBuf, owner: &str, shared: &'a SharedFiles) -> Self {
        Self {
            folder: folder.join(&hex_digest(owner.as_bytes())[..16]),
            shared,
        }
    }

    fn folder_of(&self, id: &FileId) -> PathBuf {
        self.folder.join(id.hash())
    }

    /// Makes this the newest version, and removes the oldest.
    pub(crate) fn save(&self, id: &FileId, data: &ReferenceData) -> io::Result<()> {
        let folder = self.folder_of(id);
        let path = folder.join(data.digest());
        if !path.exists() {
            state_file::write(&folder, data.digest(), data.bytes())?;
        }
        File::open(path)?.set_modified(SystemTime::now())?;

        for digest in self.digests(id).iter().skip(VERSIONS_KEPT) {
            fs::remove_file(folder.join(digest))?;
        }
        Ok(())
    }

    /// Those of the file's versions, newest first.
    fn digests(&self, id: &FileId) -> Vec<String> {
        let Ok(entries) = fs::read_dir(self.folder_of(id)) else {
            return Vec::new();
        };
        let mut versions = Vec::new();
        for entry in entries.flatten() {
            if let Ok(digest) = entry.file_name().into_string()
                && digest.len() == DIGEST_HEX_DIGITS
                && let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified())
            {
                versions.push((Reverse(modified), digest));
            }
        }
        versions.sort();
        versions.into_iter().map(|(_, digest)| digest).collect()
    }

    /// `None` unless that version is here and whole.
    fn load(&self, id: &FileId, digest: &str) -> Option<Arc<ReferenceData>> {
        if let Some(in_use) = self.shared.find(id.format(), digest) {
            return Some(in_use);
        }
        let bytes = fs::read(self.folder_of(id).join(digest)).ok()?;
        let data = ReferenceData::new(id.format(), bytes).ok()?;
        if data.digest() != digest {
            return None;
        }
        Some(self.shared.share(data))
    }

    /// The version that the stream last ran with.
    pub(crate) fn newest(&self, id: &FileId) -> Option<Arc<ReferenceData>> {
        self.load(id, self.digests(id).first()?)
    }

    /// The versions of the recipe's files that give an open block's fingerprint, if all are here.
    ///
    /// A fingerprint cannot be taken apart, so each combination of the kept versions is tried.
    pub(crate) fn contents_of(&self, recipe: &Recipe, fingerprint: u64) -> Option<FileContents> {
        let ids = recipe.files();
        let kept: Vec<Vec<String>> = ids.iter().map(|id| self.digests(id)).collect();
        let recipe_fingerprint = recipe.fingerprint();
        let mut combinations =
            (0..MOST_COMBINATIONS).map_while(|number| combination(&kept, number));
        let digests = combinations
            .find(|digests| Recipe::add_contents(recipe_fingerprint, digests) == fingerprint)?;

        let mut contents = FileContents::new();
        for (id, digest) in ids.into_iter().zip(digests) {
            contents.insert(id.clone(), self.load(id, digest)?);
        }
        Some(contents)
    }
}

/// One item of each list, chosen by the digits of `number`. `None` past the last such choice.
fn combination(lists: &[Vec<String>], mut number: usize) -> Option<Vec<&str>> {
    let mut items = Vec::new();
    for list in lists {
        items.push(list[number.checked_rem(list.len())?].as_str());
        number /= list.len();
    }
    if number > 0 {
        return None;
    }
    Some(items)
}

#[cfg(test)]
mod tests {
    use weirhouse_decode::Spec;
    use weirhouse_reference::DataFormat;
    use weirhouse_transform::{StepConfig, StreamRecipe, ViewConfig};

    use super::*;

    fn id(name: &str) -> FileId {
        FileId::new(name, DataFormat::Bytes)
    }

    fn data(text: &str) -> Arc<ReferenceData> {
        Arc::new(ReferenceData::new(DataFormat::Bytes, text.into()).unwrap())
    }

    fn recipe_with_files(names: &[&str]) -> Recipe {
        let step = StepConfig {
            files: names
                .iter()
                .map(|name| (name.to_string(), id(name)))
                .collect(),
            ..StepConfig::default()
        };
        let stream = StreamRecipe {
            decode: &Spec::default(),
            steps: &[step],
        };
        Recipe::new(stream, &ViewConfig::default())
    }

    #[test]
    fn a_fingerprint_leads_to_its_versions_while_they_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedFiles::default();
        let kept = KeptFiles::new(folder.path().into(), "stream", &shared);
        let recipe = recipe_with_files(&["a", "b"]);
        let contents = FileContents::from([(id("a"), data("a1")), (id("b"), data("b2"))]);
        let fingerprint = recipe.fingerprint_with(&contents);
        for version in ["a1", "a2", "a3", "b1", "b2", "b3"] {
            kept.save(&id(&version[..1]), &data(version)).unwrap();
        }

        let found = kept.contents_of(&recipe, fingerprint).unwrap();
        assert_eq!(found[&id("a")].bytes(), b"a1");
        assert_eq!(found[&id("b")].bytes(), b"b2");

        kept.save(&id("a"), &data("a4")).unwrap();
        assert!(kept.contents_of(&recipe, fingerprint).is_none());
    }

    #[test]
    fn a_version_that_comes_back_is_the_newest_again() {
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedFiles::default();
        let kept = KeptFiles::new(folder.path().into(), "stream", &shared);

        for version in ["1", "2", "1"] {
            kept.save(&id("a"), &data(version)).unwrap();
        }

        assert_eq!(kept.newest(&id("a")).unwrap().bytes(), b"1");
        let of_another = KeptFiles::new(folder.path().into(), "another", &shared);
        assert!(of_another.newest(&id("a")).is_none());
    }

    #[test]
    fn a_damaged_version_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedFiles::default();
        let kept = KeptFiles::new(folder.path().into(), "stream", &shared);
        let version = data("whole");
        kept.save(&id("a"), &version).unwrap();

        fs::write(kept.folder_of(&id("a")).join(version.digest()), "cut").unwrap();

        assert!(kept.newest(&id("a")).is_none());
    }
}
