//! Makes columns of a query's parameters.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use weirhouse_sdk::raw::{Column, Field, Kind};

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "`params` is a list of names, or \"*\" for a Map of all"
)]
pub(crate) enum Params {
    /// A column for each of these. It has the first value, or is empty.
    Only(Vec<String>),
    /// One Map, with every pair in order.
    All(Star),
}

#[derive(Deserialize)]
pub(crate) enum Star {
    #[serde(rename = "*")]
    Star,
}

impl Default for Params {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Params {
    /// They are `Bytes`, since `%E9` decodes to something that is not UTF-8.
    pub(crate) fn fields(&self) -> Vec<Field> {
        match self {
            Self::Only(names) => {
                Vec::from_iter(names.iter().map(|name| Field::new(name, Kind::Bytes)))
            }
            Self::All(_) => vec![
                Field::new("params", Kind::Map),
                Field::new("", Kind::Struct(2)),
                Field::new("key", Kind::Bytes),
                Field::new("value", Kind::Bytes),
            ],
        }
    }

    /// Appends a row to the columns of [`Params::fields`].
    pub(crate) fn push(&self, query: &str, columns: &mut [Column]) {
        match self {
            Self::Only(names) => {
                for (name, column) in names.iter().zip(columns) {
                    let pair = pairs(query).find(|(key, _)| decode(key) == name.as_bytes());
                    let (_, value) = pair.unwrap_or_default();
                    column.push_bytes(&decode(value));
                }
            }
            Self::All(_) => {
                for (key, value) in pairs(query) {
                    columns[1].push_fixed(&[]);
                    columns[2].push_bytes(&decode(key));
                    columns[3].push_bytes(&decode(value));
                }
                let entry_count = columns[1].len;
                columns[0].push_end(entry_count);
            }
        }
    }
}

fn pairs(query: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

/// Undoes a form's encoding. A `%` that starts no escape stays.
fn decode(text: &str) -> Cow<'_, [u8]> {
    if !text.contains('+') {
        return percent_decode_str(text).into();
    }
    let spaced = text.replace('+', " ");
    Cow::Owned(percent_decode_str(&spaced).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &str = "q=a+b%2B%E9&&%71=second&flag&rate=5%";

    fn columns_of(params: &Params) -> Vec<Column> {
        let mut columns = vec![Column::default(); params.fields().len()];
        params.push(QUERY, &mut columns);
        columns
    }

    #[test]
    fn a_chosen_parameter_has_its_first_value_with_every_byte() {
        let params = Params::Only(vec!["q".into(), "absent".into(), "rate".into()]);

        let columns = columns_of(&params);

        assert_eq!(columns[0].bytes(0), b"a b+\xe9");
        assert_eq!([columns[1].text(0), columns[2].text(0)], ["", "5%"]);
    }

    #[test]
    fn the_map_has_every_pair_in_order() {
        let columns = columns_of(&Params::All(Star::Star));

        let keys = Vec::from_iter(columns[0].span(0).map(|entry| columns[2].text(entry)));
        assert_eq!(keys, ["q", "q", "flag", "rate"]);
        assert_eq!([columns[3].text(1), columns[3].text(2)], ["second", ""]);
    }
}
