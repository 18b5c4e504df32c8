//! Writes a file of `state_dir` whole or not at all.

use std::io::Write;
use std::path::Path;

pub(crate) fn write(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    let path = folder.join(name);
    if std::fs::read(&path).is_ok_and(|kept| kept == bytes) {
        return Ok(());
    }
    std::fs::create_dir_all(folder)?;
    // It is readable by its owner alone, since a plugin's config may hold a secret.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
