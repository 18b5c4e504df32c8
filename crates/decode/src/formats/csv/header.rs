//! Matches the names in a header line to columns.

use weirhouse_types::excerpt;

use crate::plan::key_index::KeyMatch;
use crate::plan::route::Route;
use crate::plan::routing::Plan;

/// Which columns each field of a line fills.
pub(super) struct Header {
    columns_by_position: Vec<Vec<usize>>,
    /// The position and the name of each field that has a name, and fills no column.
    unknown_names: Vec<(usize, Vec<u8>)>,
}

/// What is wrong with a header. Its text follows the words "its header".
#[derive(Debug, thiserror::Error)]
pub(super) enum HeaderError {
    #[error("names no column")]
    NamesNoColumn,
    /// The column's name may be misspelt as the unknown one, which is already in quotes.
    #[error("lacks the column {column:?}, and has {unknown}, which no column takes")]
    LacksColumn { column: String, unknown: String },
}

impl HeaderError {
    pub(super) fn cure(&self) -> &'static str {
        match self {
            Self::NamesNoColumn => "start with the names, or set header = false",
            Self::LacksColumn { .. } => {
                "give the column that name as its `path`, or set required = false for it"
            }
        }
    }
}

impl Header {
    pub(super) fn new(names: &[&[u8]], plan: &Plan) -> Result<Self, HeaderError> {
        let route = plan.route();
        let mut columns_by_position: Vec<Vec<usize>> = Vec::new();
        for key in match_keys(names, route) {
            let targets = match key {
                Some(key) => route.keys()[key].route.targets(),
                None => &[],
            };
            columns_by_position.push(targets.iter().map(|target| target.column).collect());
        }

        let mut unknown_names = Vec::new();
        for (position, name) in names.iter().enumerate() {
            if !name.is_empty() && columns_by_position[position].is_empty() {
                unknown_names.push((position, name.to_vec()));
            }
        }

        let header = Self {
            columns_by_position,
            unknown_names,
        };
        header.check(plan)?;
        Ok(header)
    }

    #[inline]
    pub(super) fn columns_at(&self, position: usize) -> &[usize] {
        &self.columns_by_position[position]
    }

    pub(super) fn unknown_names(&self) -> &[(usize, Vec<u8>)] {
        &self.unknown_names
    }

    /// A header may leave columns out, or have unknown names. If it does both, a name is likely misspelt.
    fn check(&self, plan: &Plan) -> Result<(), HeaderError> {
        if !plan.fields().is_empty() && self.columns_by_position.iter().all(Vec::is_empty) {
            return Err(HeaderError::NamesNoColumn);
        }

        let Some((_, unknown)) = self.unknown_names.first() else {
            return Ok(());
        };

        let mut is_named = vec![false; plan.fields().len()];
        for column in self.columns_by_position.iter().flatten() {
            is_named[*column] = true;
        }
        match plan.first_missed(&is_named) {
            Some(column) => Err(HeaderError::LacksColumn {
                column: column.into(),
                unknown: excerpt(unknown),
            }),
            None => Ok(()),
        }
    }
}

/// For each name, which of the route's keys it stands for.
///
/// Names are matched in three rounds: exactly, in another letter case, and loosely. A key that one
/// round has given out is not given out in a later one.
fn match_keys(names: &[&[u8]], route: &Route) -> Vec<Option<usize>> {
    let matches: Vec<KeyMatch> = names.iter().map(|name| route.find(name)).collect();
    let mut key_of_name: Vec<Option<usize>> = matches.iter().map(|found| found.exact()).collect();

    let is_taken = taken_keys(&key_of_name, route);
    for (position, found) in matches.iter().enumerate() {
        if let KeyMatch::OtherCase(key) = *found
            && !is_taken[key]
        {
            key_of_name[position] = Some(key);
        }
    }

    let is_taken = taken_keys(&key_of_name, route);
    let mut free_keys = Vec::new();
    for (index, key) in route.keys().iter().enumerate() {
        if !is_taken[index] && !key.route.targets().is_empty() {
            free_keys.push((index, loose_form(key.name.as_bytes())));
        }
    }
    for (position, found) in matches.iter().enumerate() {
        if *found == KeyMatch::Unknown && !free_keys.is_empty() {
            key_of_name[position] = find_loosely(names[position], &free_keys);
        }
    }
    key_of_name
}

/// For each of the route's keys, whether some name has it.
fn taken_keys(key_of_name: &[Option<usize>], route: &Route) -> Vec<bool> {
    let mut is_taken = vec![false; route.keys().len()];
    for key in key_of_name.iter().flatten() {
        is_taken[*key] = true;
    }
    is_taken
}

/// `keys` has the index and the loose form of each key that the name may match.
fn find_loosely(name: &[u8], keys: &[(usize, String)]) -> Option<usize> {
    let wanted = loose_form(name);
    if wanted.is_empty() {
        return None;
    }
    let (index, _) = keys.iter().find(|(_, loose)| *loose == wanted)?;
    Some(*index)
}

/// Only the letters and digits, in lower case, so that `Seen At` and `seenAt` are `seen_at`.
fn loose_form(name: &[u8]) -> String {
    let mut loose = String::from_utf8_lossy(name).to_lowercase();
    loose.retain(char::is_alphanumeric);
    loose
}
