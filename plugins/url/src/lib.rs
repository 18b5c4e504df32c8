//! Adds the parts of a URL or of a request's target, and any of its query parameters.

mod params;
mod parts;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::enrich::{self, NewColumns};
use weirhouse_sdk::raw::{self, Batch, Column, Field, Keep, Kind, Outcome, Plan, View};

use crate::params::Params;
use crate::parts::{Parts, UrlError};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the URLs.
    column: String,
    /// The parts to add. By default, all.
    parts: Option<Vec<Part>>,
    /// The query parameters to add.
    #[serde(default)]
    params: Params,
    #[serde(default)]
    prefix: String,
    keep: Option<Keep>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Scheme,
    Host,
    Port,
    Path,
    Query,
    Fragment,
}

impl Part {
    const ALL: [Self; 6] = [
        Self::Scheme,
        Self::Host,
        Self::Port,
        Self::Path,
        Self::Query,
        Self::Fragment,
    ];

    fn field(self) -> Field {
        match self {
            Self::Scheme => Field::new("scheme", Kind::Text),
            Self::Host => Field::new("host", Kind::Text),
            Self::Port => Field::new("port", Kind::Uint(16)),
            Self::Path => Field::new("path", Kind::Text),
            Self::Query => Field::new("query", Kind::Text),
            Self::Fragment => Field::new("fragment", Kind::Text),
        }
    }

    fn push(self, url: &Parts, column: &mut Column) {
        match self {
            Self::Scheme => column.push_bytes(url.scheme.as_bytes()),
            Self::Host => column.push_bytes(url.host.as_bytes()),
            Self::Port => column.push_fixed(&url.port.to_le_bytes()),
            Self::Path => column.push_bytes(url.path.as_bytes()),
            Self::Query => column.push_bytes(url.query.as_bytes()),
            Self::Fragment => column.push_bytes(url.fragment.as_bytes()),
        }
    }
}

struct UrlSplitter {
    parts: Vec<Part>,
    params: Params,
    field_count: usize,
}

impl View for UrlSplitter {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let parts = config.parts.unwrap_or(Part::ALL.to_vec());
        let mut fields = Vec::from_iter(parts.iter().map(|part| part.field()));
        fields.extend(config.params.fields());

        let view = Self {
            parts,
            params: config.params,
            field_count: fields.len(),
        };
        let new_columns = NewColumns {
            fields,
            prefix: &config.prefix,
            keep: config.keep,
            replaces: None,
        };
        let plan = Plan {
            reads: vec![enrich::nullable(&config.column, Kind::Text)],
            outputs: vec![new_columns.into_output(source)?],
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let urls = &input.columns[0];
        let outcome = enrich::map_rows(input.len, self.field_count, |row, columns| {
            let text = if urls.is_null(row) {
                ""
            } else {
                urls.text(row)
            };
            self.push_row(text, columns)
        });
        Ok(outcome)
    }
}

impl UrlSplitter {
    fn push_row(&self, text: &str, columns: &mut [Column]) -> Result<(), UrlError> {
        let url = parts::split(text)?;
        let (part_columns, param_columns) = columns.split_at_mut(self.parts.len());
        for (part, column) in self.parts.iter().zip(part_columns) {
            part.push(&url, column);
        }
        self.params.push(url.query, param_columns);
        Ok(())
    }
}

weirhouse_sdk::export!(UrlSplitter);

#[cfg(test)]
mod tests {
    use super::*;

    fn configure(config: &str) -> Result<(UrlSplitter, Plan), Error> {
        UrlSplitter::configure(config, &[Field::new("path", Kind::Text)])
    }

    #[test]
    fn a_null_gives_empty_parts_and_other_text_is_rejected() {
        let config = r#"{"column":"path","parts":["host"],"params":["x"]}"#;
        let (view, _) = configure(config).unwrap();
        let mut urls = Column::default();
        for text in ["http://a.example/?x=1", "hello", "placeholder"] {
            urls.push_bytes(text.as_bytes());
        }
        urls.make_last_null();
        let input = Batch {
            len: urls.len,
            columns: vec![urls],
        };

        let outcome = view.transform(input).unwrap();

        let columns = &outcome.outputs[0].computed.columns;
        assert_eq!([columns[0].text(0), columns[1].text(0)], ["a.example", "1"]);
        assert_eq!([columns[0].text(1), columns[1].text(1)], ["", ""]);
        assert_eq!(outcome.outputs[0].origins, Some(vec![0, 2]));
        assert_eq!(outcome.rejects[0].row, 1);
    }

    #[test]
    fn a_wrong_config_is_refused_with_its_cure() {
        for (config, cure) in [
            (r#"{"column":"path"}"#, "`prefix`"),
            (r#"{"column":"path","params":"x"}"#, "a list of names"),
            (r#"{"column":"path","param":[]}"#, "unknown field"),
        ] {
            let Error(reason) = configure(config).err().unwrap();

            assert!(reason.contains(cure), "{reason}");
        }
    }
}
