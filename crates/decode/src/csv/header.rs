//! Matches the names in a header line to columns.

use weirhouse_types::{Refusal, excerpt};

use crate::plan::Plan;
use crate::route::Match;

pub(super) enum HeaderError {
    NamesNoColumn,
    /// The column's name may be misspelt as the unknown one.
    LacksColumn {
        column: String,
        unknown: String,
    },
}

impl HeaderError {
    /// `other_dialect` is the cure, if the line looks as if it were written with other options.
    pub fn refusal(self, line: &[u8], other_dialect: Option<String>) -> Refusal {
        let line = excerpt(line.trim_ascii());
        let (fault, cure) = match self {
            Self::NamesNoColumn => (
                "names no column".to_owned(),
                "start with the names, or set header = false",
            ),
            Self::LacksColumn { column, unknown } => (
                format!("lacks the column {column:?}, and has {unknown}, which no column takes"),
                "give the column that name as its `path`, or set required = false for it",
            ),
        };
        let cure = other_dialect.as_deref().unwrap_or(cure);
        Refusal::new(format!("its header {line} {fault}; {cure}"))
    }
}

/// Only the letters and digits, in lower case, so that `Seen At` and `seenAt` are `seen_at`.
fn loose(name: &[u8]) -> String {
    let lower = String::from_utf8_lossy(name).to_lowercase();
    lower
        .chars()
        .filter(|char| char.is_alphanumeric())
        .collect()
}

/// The columns that each name fills. A key goes to the names that match it best: exactly, in another case, or loosely.
pub(super) fn columns(names: &[&[u8]], plan: &Plan) -> Vec<Vec<usize>> {
    let keys = &plan.route.keys;
    let matches: Vec<Match> = names.iter().map(|name| plan.route.find(name)).collect();
    let mut key_of_name: Vec<Option<usize>> = matches.iter().map(Match::exact).collect();
    let mut is_taken = vec![false; keys.len()];
    for key in key_of_name.iter().flatten() {
        is_taken[*key] = true;
    }
    for (key, found) in key_of_name.iter_mut().zip(&matches) {
        if let Match::OtherCase(index) = *found
            && !is_taken[index]
        {
            *key = Some(index);
        }
    }
    for key in key_of_name.iter().flatten() {
        is_taken[*key] = true;
    }
    let mut untaken = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        if !is_taken[index] && !key.route.targets.is_empty() {
            untaken.push((index, loose(key.name.as_bytes())));
        }
    }
    for ((key, found), name) in key_of_name.iter_mut().zip(&matches).zip(names) {
        if matches!(found, Match::None) && !untaken.is_empty() {
            let name = loose(name);
            let similar = untaken
                .iter()
                .find(|(_, other)| *other == name && !name.is_empty());
            *key = similar.map(|(index, _)| *index);
        }
    }
    let columns_of = |key: usize| {
        keys[key]
            .route
            .targets
            .iter()
            .map(|target| target.column)
            .collect()
    };
    key_of_name
        .into_iter()
        .map(|key| key.map(columns_of).unwrap_or_default())
        .collect()
}

/// A header may leave columns out, and it may have names to spare. With both, one name is likely to be wrong.
pub(super) fn check(
    names: &[&[u8]],
    columns: &[Vec<usize>],
    plan: &Plan,
) -> Result<(), HeaderError> {
    if columns.iter().all(Vec::is_empty) {
        return Err(HeaderError::NamesNoColumn);
    }
    let is_unknown = |index: &usize| columns[*index].is_empty() && !names[*index].is_empty();
    let Some(unknown) = (0..names.len()).find(is_unknown) else {
        return Ok(());
    };
    let mut is_named = vec![false; plan.fields.len()];
    for column in columns.iter().flatten() {
        is_named[*column] = true;
    }
    match plan.first_missed(&is_named) {
        Some(field) => Err(HeaderError::LacksColumn {
            column: field.name.clone(),
            unknown: excerpt(names[unknown]),
        }),
        None => Ok(()),
    }
}
