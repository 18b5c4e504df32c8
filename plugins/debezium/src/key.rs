//! Chooses the key of the table that the plugin suggests, and says whether a tombstone has it.

use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Field};

use crate::layout::{find_tuple, has_member};

/// The columns of the table's ORDER BY: those of the config's `key`, or else what the stream makes
/// certain. With none, `weirhouse ddl` refuses to make the table.
pub(crate) fn table_key(
    configured: Option<Vec<String>>,
    source: &[Field],
) -> Result<Vec<String>, Error> {
    let before = find_tuple(source, "before")?;
    let after = find_tuple(source, "after")?;
    let Some(key) = configured else {
        return Ok(certain_key(before));
    };

    if key.is_empty() {
        return Err("`key` is empty; list the columns of the source table's primary key".into());
    }
    for (index, name) in key.iter().enumerate() {
        if key[..index].contains(name) {
            return Err(format!("`key` has {name:?} twice; remove one").into());
        }
        if !has_member(after, name) {
            return Err(Error(format!(
                "`key` has {name:?}, which is not a member of `after`; correct it, or declare it there"
            )));
        }
        if !has_member(before, name) {
            return Err(Error(format!(
                "`key` has {name:?}, which is not a member of `before`, so a delete would miss its row; \
                 declare it there too"
            )));
        }
    }
    Ok(key)
}

/// Whether the stream has a column of its own for each part of the table's `key`. With only some, a
/// tombstone would delete the row that has defaults for the rest.
///
/// A key that is not known is somewhere in `before`, so then any member of that will do.
pub(crate) fn has_key_columns(key: &[String], source: &[Field]) -> Result<bool, Error> {
    let is_column = |name: &String| raw::find(source, name).is_ok();
    if key.is_empty() {
        let before = find_tuple(source, "before")?;
        let after = find_tuple(source, "after")?;
        let mut names = raw::children(before).map(|member| &before[member].name);
        return Ok(names.any(|name| is_column(name) && has_member(after, name)));
    }
    Ok(key.iter().all(is_column))
}

/// Deletes work only if `before` has the whole key, so its only member must be the key. Of several,
/// any may be an ordinary column, and with that in the key an update would leave the old row behind.
fn certain_key(before: &[Field]) -> Vec<String> {
    let members = Vec::from_iter(raw::children(before));
    match members[..] {
        [only] => vec![before[only].name.clone()],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_sdk::raw::Kind;

    use super::*;

    /// The key for a stream whose `after` has `shop`, `id` and `status`.
    fn key_of(configured: Option<&[&str]>, before: &[&str]) -> Result<Vec<String>, Error> {
        let mut source = Vec::new();
        for (tuple, members) in [("before", before), ("after", &["shop", "id", "status"])] {
            source.push(Field::new(tuple, Kind::Struct(members.len() as u32)));
            source.extend(members.iter().map(|name| Field::new(name, Kind::Text)));
        }
        let configured = configured.map(|names| names.iter().map(ToString::to_string).collect());
        table_key(configured, &source)
    }

    #[test]
    fn a_key_is_inferred_only_from_a_before_of_one_member() {
        assert_eq!(key_of(None, &["id"]).unwrap(), ["id"]);
        assert!(key_of(None, &["id", "status"]).unwrap().is_empty());
        assert!(key_of(None, &["shop", "id", "status"]).unwrap().is_empty());
    }

    #[test]
    fn a_configured_key_keeps_its_order() {
        let key = key_of(Some(&["id", "shop"]), &["shop", "id", "status"]);

        assert_eq!(key.unwrap(), ["id", "shop"]);
    }

    #[test]
    fn a_key_that_cannot_name_a_row_is_refused() {
        let cases: [(&[&str], &str); 4] = [
            (&[], "is empty"),
            (&["id", "id"], "twice"),
            (&["di"], "not a member of `after`"),
            (&["shop", "id"], "not a member of `before`"),
        ];

        for (key, expected) in cases {
            let Error(reason) = key_of(Some(key), &["id"]).unwrap_err();

            assert!(reason.contains(expected), "{key:?}: {reason}");
        }
    }
}
