//! Tells an object of another shape from one that only lacks its values.
//!
//! Both fill no column. The first is a reject, since its row of defaults would hide lost data.

use weirhouse_types::excerpt;

use crate::document::source::{Source, ValueKind};
use crate::plan::route::Route;
use crate::reject::Outcome;

/// Takes a value that filled nothing, and looks for an object that has keys, but none that leads to a
/// column's primary place. Returns that object's first key, in quotes.
///
/// Where an object has a known key, it looks further in. An object there counts only if no column
/// takes it whole, and `minds_absence` holds for some column below it.
#[cold]
pub(super) fn find_unknown_key(
    source: &mut impl Source,
    route: &Route,
    minds_absence: &impl Fn(usize) -> bool,
) -> Outcome<Option<String>> {
    if source.peek()? != ValueKind::Object || route.keys().is_empty() || source.is_partial() {
        source.skip()?;
        return Ok(None);
    }

    let mut has_known_key = false;
    let mut first_unknown = None;
    let mut first_further_in = None;
    let mut frame = source.enter()?;
    while source.next_member(&mut frame)? {
        let written = source.key()?;
        let Some(index) = route.find(written).in_any_case() else {
            first_unknown.get_or_insert_with(|| excerpt(written));
            source.skip()?;
            continue;
        };

        let key = &route.keys()[index];
        let columns = key.route.primary_columns();
        if columns.is_empty() {
            first_unknown.get_or_insert_with(|| excerpt(key.name.as_bytes()));
        } else {
            has_known_key = true;
        }

        let further_in = find_unknown_key(source, &key.route, minds_absence)?;
        if key.route.targets().is_empty() && columns.iter().copied().any(minds_absence) {
            first_further_in = first_further_in.or(further_in);
        }
    }

    if has_known_key {
        Ok(first_further_in)
    } else {
        Ok(first_unknown)
    }
}
