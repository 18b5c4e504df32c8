//! The formats of reference data, and the file extensions that choose them.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// How the bytes of reference data are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DataFormat {
    /// Anything that is not a table.
    Bytes,
    /// A header and rows. The header shows whether `,`, `;`, `|` or a tab separates the values.
    Csv,
    /// A header and rows, with tabs between the values. Quoting is as in CSV.
    Tsv,
    /// One JSON object on each line.
    JsonLines,
    /// A MaxMind DB file, whose keys are IP addresses.
    Mmdb,
    /// A query's result, in ClickHouse's `JSONCompactEachRowWithNamesAndTypes`.
    Query,
}

impl DataFormat {
    /// The format that a file's extension names, in any letter case, or else [`Self::Bytes`].
    pub fn of_path(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("csv") => Self::Csv,
            Some("tsv") => Self::Tsv,
            Some("jsonl" | "ndjson") => Self::JsonLines,
            Some("mmdb") => Self::Mmdb,
            _ => Self::Bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_extension_chooses_the_format_in_any_letter_case() {
        let cases = [
            ("plans.csv", DataFormat::Csv),
            ("data/PLANS.CSV", DataFormat::Csv),
            ("plans.Tsv", DataFormat::Tsv),
            ("plans.jsonl", DataFormat::JsonLines),
            ("plans.ndjson", DataFormat::JsonLines),
            ("city.2026.mmdb", DataFormat::Mmdb),
            ("plans.csv.gz", DataFormat::Bytes),
            ("plans.json", DataFormat::Bytes),
            ("csv", DataFormat::Bytes),
        ];
        for (path, format) in cases {
            assert_eq!(DataFormat::of_path(Path::new(path)), format, "{path}");
        }
    }
}
