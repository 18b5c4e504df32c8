//! Keeps plugins' compiled code on disk, where nobody else can write to it.
//!
//! A cached file is native code, which runs unchecked, with all of the host's rights. So it is loaded
//! only if both it and its folder belong to this process's user, and neither group nor others may
//! write to them. The checks are made on the open folder and the open file, and the file is opened
//! through that folder. Swapping a path after the check therefore achieves nothing.
//!
//! A file is wasmtime's serialized component, and then the SHA-256 of that, which detects damage.

use std::fs::{DirBuilder, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const DIGEST_BYTES: usize = 32;
const OWNER_ONLY: u32 = 0o700;
const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

/// Identifies compiled code: a digest of the plugin, and of wasmtime's version and settings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CacheKey([u8; DIGEST_BYTES]);

impl CacheKey {
    pub(crate) fn new(engine: &Engine, wasm: &[u8]) -> Self {
        let mut hasher = Sha256Hasher(Sha256::new_with_prefix(wasm));
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self(hasher.0.finalize().into())
    }

    fn file_name(self) -> String {
        let hex: String = self.0.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{hex}.compiled")
    }
}

/// Feeds [`Hash`] into a digest that is the same in every process.
struct Sha256Hasher(Sha256);

impl Hasher for Sha256Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let digest = self.0.clone().finalize();
        u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
    }
}

#[derive(Debug, thiserror::Error)]
enum CacheError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file does not match its digest, or wasmtime refuses it")]
    Damaged,
    #[error(transparent)]
    Untrusted(#[from] UntrustedError),
}

/// Somebody else could have written a file or folder of the cache.
#[derive(Debug, thiserror::Error)]
enum UntrustedError {
    #[error(
        "{path:?} belongs to user {owner}, and Weirhouse runs as user {user}; \
         delete it, or give this user a state directory of its own"
    )]
    OtherOwner {
        path: PathBuf,
        owner: u32,
        user: u32,
    },
    #[error(
        "{path:?} is writable by other users (mode {mode:03o}); \
         delete it, and Weirhouse will make it again for its own user alone"
    )]
    WritableByOthers { path: PathBuf, mode: u32 },
    #[error("{path:?} is not a regular file; delete it")]
    NotRegularFile { path: PathBuf },
}

/// A folder of compiled plugins. Trouble with it costs time, and never fails a load.
pub(crate) struct CodeCache {
    folder: PathBuf,
    /// The user who must own the folder and its files.
    user: u32,
    /// Whether the log has said that the cache is untrusted. Once is enough, however many plugins load.
    has_warned: AtomicBool,
}

impl CodeCache {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            user: effective_user(),
            has_warned: AtomicBool::new(false),
        }
    }

    /// Loads the cached code, or else compiles it and caches that.
    ///
    /// An untrusted cache is neither read nor written.
    pub(crate) fn load_or_compile<E>(
        &self,
        engine: &Engine,
        key: CacheKey,
        compile: impl FnOnce() -> Result<Component, E>,
    ) -> Result<Component, E> {
        let path = self.folder.join(key.file_name());
        match self.load(engine, key) {
            Ok(component) => {
                tracing::debug!(?path, "took a plugin's compiled code from the cache");
                return Ok(component);
            }
            Err(CacheError::Untrusted(error)) => {
                self.warn_once(&error);
                return compile();
            }
            Err(CacheError::Damaged) => {
                tracing::warn!(
                    ?path,
                    "a plugin's cached code is damaged, and is compiled again"
                );
            }
            // Usually it is not cached yet. If the folder is unusable, storing will say so.
            Err(CacheError::Io(_)) => {}
        }

        let component = compile()?;
        if let Err(error) = self.store(&component, &path) {
            tracing::warn!(?path, %error, "cannot cache a plugin's compiled code");
        }
        Ok(component)
    }

    fn warn_once(&self, error: &UntrustedError) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                %error,
                "the cache of compiled plugins is not safe to use, so plugins are compiled at every start"
            );
        }
    }

    #[allow(unsafe_code)]
    fn load(&self, engine: &Engine, key: CacheKey) -> Result<Component, CacheError> {
        let mut contents = Vec::new();
        self.open_file(key)?.read_to_end(&mut contents)?;

        let Some((code, digest)) = contents.split_last_chunk::<DIGEST_BYTES>() else {
            return Err(CacheError::Damaged);
        };
        if Sha256::digest(code)[..] != digest[..] {
            return Err(CacheError::Damaged);
        }

        // SAFETY: `open_file` has checked that only this user can have written the file, and the digest
        // shows that it is still whole. So these are the bytes that `Component::serialize` gave.
        let component = unsafe { Component::deserialize(engine, code) };
        component.map_err(|_| CacheError::Damaged)
    }

    /// Writes a temporary file, of mode 600, and renames it. No reader sees half a file.
    fn store(&self, component: &Component, path: &Path) -> Result<(), CacheError> {
        self.create_folder()?;
        self.open_folder()?;

        let code = component.serialize().map_err(io::Error::other)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&code)?;
        file.write_all(&Sha256::digest(&code))?;
        file.persist(path).map_err(io::Error::from)?;
        Ok(())
    }

    /// Only the folder itself gets a tight mode. Its parents hold other things too.
    fn create_folder(&self) -> io::Result<()> {
        if let Some(parent) = self.folder.parent() {
            std::fs::create_dir_all(parent)?;
        }
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
            .create(&self.folder)
    }

    /// Opens the folder, if it can be trusted.
    fn open_folder(&self) -> Result<File, CacheError> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::DIRECTORY;
        let opened = rustix::fs::open(&self.folder, flags, Mode::empty());
        let folder = File::from(opened.map_err(io::Error::from)?);

        self.check_only_user_can_write(&folder, &self.folder)?;
        Ok(folder)
    }

    /// Opens a cached file, if both it and the folder can be trusted.
    fn open_file(&self, key: CacheKey) -> Result<File, CacheError> {
        let folder = self.open_folder()?;
        let name = key.file_name();
        let path = self.folder.join(&name);

        // A symbolic link could lead out of the folder, and opening a named pipe could block.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = match rustix::fs::openat(&folder, name, flags, Mode::empty()) {
            Ok(descriptor) => File::from(descriptor),
            Err(Errno::LOOP) => return Err(UntrustedError::NotRegularFile { path }.into()),
            Err(errno) => return Err(CacheError::Io(errno.into())),
        };
        if !file.metadata()?.is_file() {
            return Err(UntrustedError::NotRegularFile { path }.into());
        }

        self.check_only_user_can_write(&file, &path)?;
        Ok(file)
    }

    /// `path` is only for the error.
    fn check_only_user_can_write(&self, opened: &File, path: &Path) -> Result<(), CacheError> {
        let metadata = opened.metadata()?;
        if metadata.uid() != self.user {
            return Err(CacheError::Untrusted(UntrustedError::OtherOwner {
                path: path.into(),
                owner: metadata.uid(),
                user: self.user,
            }));
        }
        if metadata.mode() & WRITABLE_BY_GROUP_OR_OTHERS != 0 {
            return Err(CacheError::Untrusted(UntrustedError::WritableByOthers {
                path: path.into(),
                mode: metadata.mode() & 0o777,
            }));
        }
        Ok(())
    }
}

#[allow(unsafe_code)]
fn effective_user() -> u32 {
    // SAFETY: it takes no argument, and cannot fail.
    unsafe { libc::geteuid() }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tempfile::TempDir;

    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[derive(Debug, PartialEq)]
    enum Source {
        Cache,
        Compiler,
    }

    /// A cache that holds one component.
    struct Fixture {
        state_dir: TempDir,
        engine: Engine,
        key: CacheKey,
        cache: CodeCache,
    }

    impl Fixture {
        fn new() -> Self {
            let state_dir = TempDir::new().unwrap();
            let engine = Engine::default();
            let fixture = Self {
                key: CacheKey::new(&engine, EMPTY_COMPONENT),
                cache: CodeCache::new(state_dir.path().join("compiled")),
                state_dir,
                engine,
            };
            assert_eq!(fixture.load(), Source::Compiler);
            fixture
        }

        fn load(&self) -> Source {
            let mut source = Source::Cache;
            let compile = || {
                source = Source::Compiler;
                Component::from_binary(&self.engine, EMPTY_COMPONENT)
            };
            let loaded = self.cache.load_or_compile(&self.engine, self.key, compile);
            assert!(loaded.is_ok());
            source
        }

        fn file(&self) -> PathBuf {
            self.cache.folder.join(self.key.file_name())
        }

        fn has_warned(&self) -> bool {
            self.cache.has_warned.load(Ordering::Relaxed)
        }
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    #[test]
    fn code_is_stored_for_its_owner_alone_and_loaded_again() {
        let fixture = Fixture::new();

        assert_eq!(fixture.load(), Source::Cache);
        assert_eq!(mode(&fixture.cache.folder), 0o700);
        assert_eq!(mode(&fixture.file()), 0o600);
        assert!(!fixture.has_warned());
    }

    #[test]
    fn a_cache_that_others_can_only_read_is_used() {
        let fixture = Fixture::new();

        set_mode(&fixture.cache.folder, 0o755);
        set_mode(&fixture.file(), 0o644);

        assert_eq!(fixture.load(), Source::Cache);
    }

    #[test]
    fn a_folder_that_others_can_write_is_neither_read_nor_written() {
        for folder_mode in [0o720, 0o702, 0o1777] {
            let fixture = Fixture::new();

            set_mode(&fixture.cache.folder, folder_mode);

            assert_eq!(fixture.load(), Source::Compiler);
            assert!(fixture.has_warned());
            fs::remove_file(fixture.file()).unwrap();
            assert_eq!(fixture.load(), Source::Compiler);
            assert!(!fixture.file().exists());
        }
    }

    #[test]
    fn a_file_that_others_can_write_is_not_loaded() {
        for file_mode in [0o620, 0o602] {
            let fixture = Fixture::new();

            set_mode(&fixture.file(), file_mode);

            assert_eq!(fixture.load(), Source::Compiler);
            assert!(fixture.has_warned());
        }
    }

    #[test]
    fn another_users_cache_is_not_loaded() {
        let mut fixture = Fixture::new();

        fixture.cache.user += 1;

        assert_eq!(fixture.load(), Source::Compiler);
        assert!(fixture.has_warned());
    }

    #[test]
    fn a_symbolic_link_out_of_the_folder_is_not_followed() {
        let fixture = Fixture::new();
        let elsewhere = fixture.state_dir.path().join("elsewhere");

        fs::rename(fixture.file(), &elsewhere).unwrap();
        symlink(&elsewhere, fixture.file()).unwrap();

        assert_eq!(fixture.load(), Source::Compiler);
        assert!(fixture.has_warned());
    }

    #[test]
    fn a_damaged_file_is_replaced() {
        let fixture = Fixture::new();
        let mut contents = fs::read(fixture.file()).unwrap();

        contents[100] ^= 1;
        fs::write(fixture.file(), contents).unwrap();

        assert_eq!(fixture.load(), Source::Compiler);
        assert_eq!(fixture.load(), Source::Cache);
    }
}
