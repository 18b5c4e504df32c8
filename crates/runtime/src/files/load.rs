//! Reads files and runs queries.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use weirhouse_reference::ReferenceData;
use weirhouse_transform::{FileContents, FileId};

use super::FileError;
use crate::{FileConfig, FileOrigin, Host, StreamConfig, StreamError};

/// Changes whenever a file on disk is written, replaced or made readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    inode: u64,
    bytes: u64,
    changed_seconds: i64,
    changed_nanos: i64,
}

impl Stamp {
    fn new(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            bytes: metadata.len(),
            changed_seconds: metadata.ctime(),
            changed_nanos: metadata.ctime_nsec(),
        }
    }

    /// `None` if the file is missing. It follows links, which is how a mounted volume is replaced.
    pub(super) fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::new)
    }
}

/// The version of a file that a stream runs with.
#[derive(Clone)]
pub(crate) struct LoadedFile {
    pub data: Arc<ReferenceData>,
    /// That of the file on disk when it was read.
    pub(super) stamp: Option<Stamp>,
    /// Set if this is a kept version, to why the present one cannot be used.
    pub stale_because: Option<String>,
}

/// Each of a stream's files, or why it has no version.
#[derive(Clone, Default)]
pub(crate) struct LoadedFiles(BTreeMap<FileId, Result<LoadedFile, StreamError>>);

impl LoadedFiles {
    /// Loads each file as it is now. One that cannot be loaded gets its last kept version, if it has any.
    pub(crate) async fn load(host: &Arc<Host>, stream: &StreamConfig) -> Self {
        let attempts = stream
            .files
            .keys()
            .map(|id| load_or_fall_back(host, stream, id));
        let files = join_all(attempts).await;
        Self(stream.files.keys().cloned().zip(files).collect())
    }

    pub(crate) fn of_contents(contents: &FileContents) -> Self {
        let mut files = Self::default();
        for (id, data) in contents {
            let file = LoadedFile {
                data: data.clone(),
                stamp: None,
                stale_because: None,
            };
            files.set(id, file);
        }
        files
    }

    /// Takes the version that the stream last ran with, in place of one that has led to this error.
    /// Returns whether that is another one.
    pub(crate) async fn fall_back(
        &mut self,
        host: &Arc<Host>,
        stream: &StreamConfig,
        id: &FileId,
        error: &StreamError,
    ) -> bool {
        if let Some(Ok(loaded)) = self.get(id)
            && let Some(kept) = load_kept(host, stream, id, error).await
            && kept.data.digest() != loaded.data.digest()
        {
            self.set(id, kept);
            return true;
        }
        false
    }

    pub(crate) fn get(&self, id: &FileId) -> Option<&Result<LoadedFile, StreamError>> {
        self.0.get(id)
    }

    pub(crate) fn set(&mut self, id: &FileId, file: LoadedFile) {
        self.0.insert(id.clone(), Ok(file));
    }

    /// Those that have a version.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = (&FileId, &LoadedFile)> {
        let files = self.0.iter();
        files.filter_map(|(id, file)| Some((id, file.as_ref().ok()?)))
    }

    pub(crate) fn contents(&self) -> FileContents {
        let files = self.loaded();
        files
            .map(|(id, file)| (id.clone(), file.data.clone()))
            .collect()
    }
}

/// Loads each of a stream's files as it is now, and fails if one cannot be.
pub async fn load_contents(
    host: &Arc<Host>,
    stream: &StreamConfig,
) -> Result<FileContents, StreamError> {
    let mut contents = FileContents::new();
    for (id, file) in &stream.files {
        let loaded = load(host, id, file).await.map_err(|error| error.of(file))?;
        contents.insert(id.clone(), loaded.data);
    }
    Ok(contents)
}

pub(super) async fn load(
    host: &Arc<Host>,
    id: &FileId,
    file: &FileConfig,
) -> Result<LoadedFile, FileError> {
    let max_bytes = file.max_bytes;
    let (bytes, stamp) = match &file.origin {
        FileOrigin::Path(path) => {
            let path = path.clone();
            let (bytes, stamp) = host
                .call_blocking(move || read_file(&path, max_bytes))
                .await?;
            (bytes, Some(stamp))
        }
        FileOrigin::Query { sql, .. } => {
            (host.services().sink.read_query(sql, max_bytes).await?, None)
        }
    };
    if bytes.len() > max_bytes {
        return Err(FileError::TooLarge(max_bytes));
    }

    let format = id.format();
    let data = host
        .call_blocking(move || ReferenceData::new(format, bytes))
        .await?;
    Ok(LoadedFile {
        data: host.shared_files().share(data),
        stamp,
        stale_because: None,
    })
}

async fn load_or_fall_back(
    host: &Arc<Host>,
    stream: &StreamConfig,
    id: &FileId,
) -> Result<LoadedFile, StreamError> {
    let file = &stream.files[id];
    let error = match load(host, id, file).await {
        Ok(loaded) => return Ok(loaded),
        Err(error) => error,
    };
    // A query that only takes too long must not have the whole stream wait, as an outage does.
    let is_outage = error.had_no_reply() && host.services().sink.uptime().await.is_err();
    let mut error = error.of(file);
    if is_outage {
        error = StreamError::outage(error);
    }
    load_kept(host, stream, id, &error).await.ok_or(error)
}

async fn load_kept(
    host: &Arc<Host>,
    stream: &StreamConfig,
    id: &FileId,
    error: &StreamError,
) -> Option<LoadedFile> {
    let shared_host = host.clone();
    let group = stream.group.clone();
    let id = id.clone();
    let data = host
        .call_blocking(move || shared_host.kept_files(&group).newest(&id))
        .await?;
    Some(LoadedFile {
        data,
        stamp: None,
        stale_because: Some(error.to_string()),
    })
}

/// Reads at most one byte more than `max_bytes`.
fn read_file(path: &Path, max_bytes: usize) -> Result<(Vec<u8>, Stamp), FileError> {
    let unreadable = |cause| FileError::Unreadable {
        path: path.to_owned(),
        cause,
    };
    let file = File::open(path).map_err(unreadable)?;
    let stamp = Stamp::new(&file.metadata().map_err(unreadable)?);
    if stamp.bytes > max_bytes as u64 {
        return Err(FileError::TooLarge(max_bytes));
    }

    let mut bytes = Vec::with_capacity(stamp.bytes as usize);
    let mut limited = (&file).take(max_bytes as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(unreadable)?;
    if Stamp::new(&file.metadata().map_err(unreadable)?) != stamp {
        return Err(FileError::BeingWritten);
    }
    Ok((bytes, stamp))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_up_to_its_limit_and_refused_past_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        std::fs::write(&path, "1234").unwrap();

        assert_eq!(read_file(&path, 4).unwrap().0, b"1234");
        assert!(matches!(read_file(&path, 3), Err(FileError::TooLarge(3))));
    }

    #[test]
    fn a_file_of_the_same_size_that_is_renamed_into_place_has_another_stamp() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let new_path = folder.path().join("new");
        std::fs::write(&path, "old").unwrap();
        std::fs::write(&new_path, "new").unwrap();
        let before = Stamp::read(&path);

        std::fs::rename(&new_path, &path).unwrap();

        assert_ne!(Stamp::read(&path), before);
    }
}
