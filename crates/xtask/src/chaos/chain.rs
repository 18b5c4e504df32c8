//! The steps that `--chain` adds to a chaos run, and the file that they read.
//!
//! The file gives each event type and each country the number of its *edition*, and is replaced in each
//! round. A step of the stream looks up the event type, so that every view's rows depend on the file. The
//! view `chained` takes the country out of the payload, looks that up too, and keeps both editions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::clickhouse::Sql;
use crate::clicks::{COUNTRIES, EVENT_TYPES};

/// It follows the example's views in the config.
pub(super) const SECTIONS: &str = r#"
[[stream.step]]
plugin = "lookup"
config = { column = "event_type", key = "key", prefix = "first_", missing = "reject" }
files = { table = "editions.csv" }

[[stream.view]]
name = "chained"

[[stream.view.step]]
plugin = "regex"
config = { column = "payload", pattern = '"country":"(?<country>..)"', keep = "*" }

[[stream.view.step]]
plugin = "lookup"
config = { column = "country", key = "key", missing = "reject" }
files = { table = "editions.csv" }

[[stream.view.step]]
plugin = "select"
config = { keep = ["event_id", "country", "first_edition", "edition"] }
"#;

/// The file beside the hosts' config.
pub(super) struct Editions {
    folder: PathBuf,
    written: usize,
}

impl Editions {
    /// Writes the first edition.
    pub(super) fn start(folder: &Path) -> Result<Self> {
        let mut editions = Self {
            folder: folder.to_owned(),
            written: 0,
        };
        editions.write_next()?;
        Ok(editions)
    }

    pub(super) fn write_next(&mut self) -> Result<()> {
        self.written += 1;
        let mut text = "key,edition\n".to_owned();
        for key in EVENT_TYPES.iter().chain(&COUNTRIES) {
            text += &format!("{key},{}\n", self.written);
        }
        let new_file = self.folder.join("editions.new");
        fs::write(&new_file, text)?;
        Ok(fs::rename(new_file, self.folder.join("editions.csv"))?)
    }
}

/// Fails unless `chained` has each row of `events` once, made with one edition of the file, and several
/// editions were in use.
pub(super) fn check_table(sql: &Sql) -> Result<()> {
    let digest = |country: &str, table: &str| {
        sql.run(&format!(
            "SELECT count(), sum(cityHash64(event_id, {country})) FROM {table}"
        ))
    };
    let found = digest("country", "chained")?;
    let expected = digest("JSONExtractString(payload, 'country')", "events")?;
    ensure!(
        found == expected,
        "chained differs from events: its rows and their hash are {found:?}, and should be {expected:?}"
    );

    let mixed_rows = sql.count("chained WHERE edition != first_edition")?;
    ensure!(
        mixed_rows == 0,
        "{mixed_rows} rows were made with two editions of the file"
    );
    let editions = sql.count("(SELECT DISTINCT edition FROM chained)")?;
    ensure!(
        editions > 1,
        "no new edition of the file took over, so replacing it proved nothing"
    );
    println!("chained has each click once, over {editions} editions of its file");
    Ok(())
}
