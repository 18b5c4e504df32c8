//! Parses a column of text as syslog, as logfmt, or as a time with a given pattern.

mod clock;
mod logfmt;
mod syslog;
mod time;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::enrich::{self, NewColumns};
use weirhouse_sdk::raw::{self, Batch, Column, Field, Keep, Kind, Outcome, Plan, View};

use crate::clock::Clock;
use crate::logfmt::Keys;
use crate::time::TimeParser;

/// The time of the Kafka message, which gives a year to a time that has none.
const MESSAGE_TIME: &str = "_timestamp";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the text.
    column: String,
    format: Format,
    /// For logfmt: the keys to make columns of. By default, all are put in a Map.
    keys: Option<Keys>,
    /// For a time: its pattern, such as `%d/%b/%Y:%H:%M:%S %z`.
    pattern: Option<String>,
    /// For syslog or a time: the zone of a time that has none. By default, UTC.
    timezone: Option<String>,
    #[serde(default)]
    prefix: String,
    keep: Option<Keep>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Format {
    Syslog,
    Logfmt,
    Time,
}

enum Parser {
    Syslog(Clock),
    Logfmt(Keys),
    Time(TimeParser),
}

impl Parser {
    fn new(config: &Config) -> Result<Self, Error> {
        let format = config.format;
        if config.keys.is_some() && format != Format::Logfmt {
            return Err("`keys` is only for the format \"logfmt\"; remove it".into());
        }
        if config.pattern.is_some() && format != Format::Time {
            return Err("`pattern` is only for the format \"time\"; remove it".into());
        }
        if config.timezone.is_some() && format == Format::Logfmt {
            return Err("`timezone` is not for the format \"logfmt\"; remove it".into());
        }

        let clock = Clock::new(config.timezone.as_deref())?;
        match (format, &config.pattern) {
            (Format::Syslog, _) => Ok(Self::Syslog(clock)),
            (Format::Logfmt, _) => Ok(Self::Logfmt(config.keys.clone().unwrap_or_default())),
            (Format::Time, Some(pattern)) => Ok(Self::Time(TimeParser::new(pattern, clock)?)),
            (Format::Time, None) => {
                Err("a time needs a `pattern`, such as \"%d/%b/%Y:%H:%M:%S %z\"".into())
            }
        }
    }

    fn fields(&self, input: &Field) -> Vec<Field> {
        match self {
            Self::Syslog(_) => syslog::fields(),
            Self::Logfmt(keys) => keys.fields(),
            Self::Time(parser) => vec![Field {
                kind: parser.kind(),
                ..input.clone()
            }],
        }
    }

    fn needs_message_time(&self) -> bool {
        match self {
            Self::Syslog(_) => true,
            Self::Logfmt(_) => false,
            Self::Time(parser) => parser.lacks_year(),
        }
    }
}

struct Parse {
    parser: Parser,
    fields: Vec<Field>,
}

impl View for Parse {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let parser = Parser::new(&config)?;
        let fields = parser.fields(&raw::find(source, &config.column)?[0]);

        let mut reads = vec![enrich::nullable(&config.column, Kind::Text)];
        if parser.needs_message_time() {
            reads.push(enrich::nullable(MESSAGE_TIME, Kind::Timestamp(0)));
        }
        let replaces_input = config.format == Format::Time && config.prefix.is_empty();
        let new_columns = NewColumns {
            fields: fields.clone(),
            prefix: &config.prefix,
            keep: config.keep,
            replaces: replaces_input.then_some(&config.column),
        };
        let plan = Plan {
            reads,
            outputs: vec![new_columns.into_output(source)?],
        };
        Ok((Self { parser, fields }, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let outcome = enrich::map_rows(input.len, self.fields.len(), |row, columns| {
            self.push_row(&input, row, columns)
        });
        Ok(outcome)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum RowError {
    Syslog(#[from] syslog::SyslogError),
    Logfmt(#[from] logfmt::LogfmtError),
    Time(#[from] clock::TimeError),
}

impl Parse {
    fn push_row(&self, input: &Batch, row: usize, columns: &mut [Column]) -> Result<(), RowError> {
        let texts = &input.columns[0];
        if texts.is_null(row) || self.counts_as_null(texts.text(row)) {
            enrich::push_defaults(&self.fields, columns);
            return Ok(());
        }

        let text = texts.text(row);
        let message_time = message_time(input, row);
        match &self.parser {
            Parser::Syslog(clock) => syslog::push(text, clock, message_time, columns)?,
            Parser::Logfmt(keys) => keys.push(text, columns)?,
            Parser::Time(parser) => {
                let ticks = parser.parse(text, message_time)?;
                columns[0].push_fixed(&ticks.to_le_bytes());
            }
        }
        Ok(())
    }

    /// A log's `-` or empty text is no time, but only a Nullable column can say so.
    fn counts_as_null(&self, text: &str) -> bool {
        let is_time = matches!(self.parser, Parser::Time(_));
        is_time && self.fields[0].nullable && matches!(text, "" | "-")
    }
}

/// In seconds, if the plan reads it and the message has one.
fn message_time(input: &Batch, row: usize) -> Option<i64> {
    let times = input.columns.get(1)?;
    if times.is_null(row) {
        return None;
    }
    Some(i64::from_le_bytes(times.fixed(row)))
}

/// The fields of a Map from text to text.
fn map_fields(name: &str) -> [Field; 4] {
    [
        Field::new(name, Kind::Map),
        Field::new("", Kind::Struct(2)),
        Field::new("key", Kind::Text),
        Field::new("value", Kind::Text),
    ]
}

/// Appends a row to the columns of [`map_fields`].
fn push_map<Key: AsRef<str>, Value: AsRef<str>>(pairs: &[(Key, Value)], columns: &mut [Column]) {
    for (key, value) in pairs {
        columns[1].push_fixed(&[]);
        columns[2].push_bytes(key.as_ref().as_bytes());
        columns[3].push_bytes(value.as_ref().as_bytes());
    }
    let entry_count = columns[1].len;
    columns[0].push_end(entry_count);
}

weirhouse_sdk::export!(Parse);

#[cfg(test)]
mod tests {
    use super::*;

    /// `settings` is the config without its braces and its `column`.
    fn configure(settings: &str) -> Result<(Parse, Plan), Error> {
        let source = [
            Field::new("id", Kind::Uint(64)),
            enrich::nullable("text", Kind::Text),
        ];
        Parse::configure(&format!(r#"{{"column":"text",{settings}}}"#), &source)
    }

    #[test]
    fn a_time_replaces_its_column_unless_it_has_a_prefix() {
        let (_, replacing) = configure(r#""format":"time","pattern":"%F""#).unwrap();
        let (_, adding) = configure(r#""format":"time","pattern":"%F","prefix":"a_""#).unwrap();

        let expected = [enrich::nullable("text", Kind::Timestamp(0))];
        assert_eq!(replacing.outputs[0].computed, expected);
        assert_eq!(replacing.outputs[0].copied, ["id"]);
        assert_eq!(adding.outputs[0].computed[0].name, "a_text");
        assert_eq!(adding.outputs[0].copied, ["id", "text"]);
    }

    #[test]
    fn a_null_or_a_dash_gives_no_time_and_other_text_is_rejected() {
        let (view, _) = configure(r#""format":"time","pattern":"%F""#).unwrap();
        let mut texts = Column::default();
        for text in ["1970-01-02", "soon", "-", "placeholder"] {
            texts.push_bytes(text.as_bytes());
        }
        texts.make_last_null();
        let input = Batch {
            len: texts.len,
            columns: vec![texts],
        };

        let outcome = view.transform(input).unwrap();

        let times = &outcome.outputs[0].computed.columns[0];
        assert_eq!(i64::from_le_bytes(times.fixed(0)), 86_400);
        assert!(times.is_null(1) && times.is_null(2));
        assert_eq!(outcome.outputs[0].origins, Some(vec![0, 2, 3]));
        assert_eq!(outcome.rejects[0].row, 1);
    }

    #[test]
    fn a_wrong_config_is_refused_with_its_cure() {
        for (settings, cure) in [
            (r#""format":"time""#, "needs a `pattern`"),
            (r#""format":"syslog","keys":[]"#, "`keys` is only for"),
            (r#""format":"syslog","pattern":"%F""#, "`pattern` is only"),
            (r#""format":"syslog","timezone":"Mars""#, "Europe/Oslo"),
            (r#""format":"logfmt","timezone":"UTC""#, "remove it"),
            (r#""format":"logfmt","keys":["id"]"#, "`prefix`"),
            (r#""format":"logfmt","key":"a""#, "unknown field"),
        ] {
            let Error(reason) = configure(settings).err().unwrap();

            assert!(reason.contains(cure), "{reason}");
        }
    }
}
