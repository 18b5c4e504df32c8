//! The plan and the outcome of a step that adds columns.

use std::fmt::Display;

use crate::error::Error;
use crate::raw::{Column, Field, Keep, Kind, Outcome, Output, Reject, Rows, columns, declared};

/// Makes a field that may be null. A step that reads its input so is given a NULL, where otherwise
/// the host would reject the row.
pub fn nullable(name: &str, kind: Kind) -> Field {
    Field {
        nullable: true,
        ..Field::new(name, kind)
    }
}

/// The columns that a step adds, and what its config says about those beside them.
#[derive(Debug)]
pub struct NewColumns<'a> {
    /// Their schema, without the prefix.
    pub fields: Vec<Field>,
    /// The config's `prefix`, which goes before each of their names.
    pub prefix: &'a str,
    /// The config's `keep`. Without it, all declared columns are passed on.
    pub keep: Option<Keep>,
    /// A source column that they take the place of. It is passed on only if `keep` lists it.
    pub replaces: Option<&'a str>,
}

impl NewColumns<'_> {
    /// The step's output, which is named `rows`.
    ///
    /// # Errors
    ///
    /// If two of its columns would have the same name. The error is worded for the operator.
    pub fn into_output(self, source: &[Field]) -> Result<Output, Error> {
        let copied = match self.keep {
            Some(Keep::Only(names)) => names,
            Some(Keep::All) | None => declared(source)
                .filter(|name| Some(*name) != self.replaces)
                .map(String::from)
                .collect(),
        };

        let mut names = Vec::new();
        let mut computed = Vec::new();
        for column in columns(&self.fields) {
            let name = format!("{}{}", self.prefix, column[0].name);
            if copied.contains(&name) {
                return Err(Error(format!(
                    "the new column {name:?} has the name of one that is passed on; \
                     set a `prefix` for the new columns, or list the others under `keep`"
                )));
            }
            if names.contains(&name) {
                return Err(Error(format!(
                    "it would make two columns named {name:?}; take one out of the config"
                )));
            }
            names.push(name.clone());
            computed.push(Field { name, ..column[0] });
            computed.extend_from_slice(&column[1..]);
        }

        Ok(Output {
            name: "rows".into(),
            computed,
            copied,
        })
    }
}

/// The outcome of a step that gives one row for each input row that it does not reject.
///
/// `push_row` is given the input row's index, and the output's `field_count` columns. It appends a
/// row to them, or else appends nothing and returns the reason.
pub fn map_rows<E: Display>(
    row_count: u32,
    field_count: usize,
    mut push_row: impl FnMut(usize, &mut [Column]) -> Result<(), E>,
) -> Outcome {
    let mut computed = vec![Column::default(); field_count];
    let mut origins = Vec::new();
    let mut rejects = Vec::new();
    for row in 0..row_count {
        match push_row(row as usize, &mut computed) {
            Ok(()) => origins.push(row),
            Err(error) => {
                let reason = error.to_string();
                rejects.push(Reject { row, reason });
            }
        }
    }

    let rows = Rows::new(origins.len(), computed, Some(origins));
    Outcome {
        outputs: vec![rows],
        rejects,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_fields(names: &[&str]) -> Vec<Field> {
        let field = |name: &&str| Field::new(name, Kind::Text);
        names.iter().map(field).collect()
    }

    fn source() -> Vec<Field> {
        text_fields(&["id", "host", "_topic"])
    }

    fn adding(names: &[&str]) -> NewColumns<'static> {
        NewColumns {
            fields: text_fields(names),
            prefix: "",
            keep: None,
            replaces: None,
        }
    }

    #[test]
    fn a_clash_is_refused_and_each_cure_works() {
        let with_prefix = NewColumns {
            prefix: "url_",
            ..adding(&["host"])
        };
        let with_keep = NewColumns {
            keep: Some(Keep::Only(vec!["id".into()])),
            ..adding(&["host"])
        };

        let Error(reason) = adding(&["host"]).into_output(&source()).unwrap_err();
        let prefixed = with_prefix.into_output(&source()).unwrap();
        let narrowed = with_keep.into_output(&source()).unwrap();

        assert!(reason.contains("`prefix`"), "{reason}");
        assert_eq!(prefixed.computed[0].name, "url_host");
        assert_eq!(prefixed.copied, ["id", "host"]);
        assert_eq!(narrowed.copied, ["id"]);
    }

    #[test]
    fn a_replaced_column_is_no_clash() {
        let replacing = NewColumns {
            replaces: Some("host"),
            ..adding(&["host"])
        };

        assert_eq!(replacing.into_output(&source()).unwrap().copied, ["id"]);
    }

    #[test]
    fn two_new_columns_cannot_share_a_name() {
        assert!(adding(&["a", "a"]).into_output(&source()).is_err());
    }

    #[test]
    fn no_rows_still_give_origins() {
        let outcome = map_rows(0, 1, |_, _| Err("unused"));

        assert_eq!(outcome.outputs[0].origins, Some(Vec::new()));
    }
}
