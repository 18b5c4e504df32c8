//! Reads one row along its routes, and lists what no column takes.

use foldhash::HashSet;

use super::members::Members;
use super::takers::Takers;
use crate::document::json::JsonReader;
use crate::document::source::{Mark, Source, ValueKind};
use crate::plan::key_index::KeyMatch;
use crate::plan::route::{FillMode, Route};
use crate::plan::routing::Plan;
use crate::reject::Outcome;

/// The key of a row that is one value and not a record. An Avro schema implies the same name.
const LONE_VALUE: &str = "value";

/// Takes the source's next value, which is a row, and adds to `members` what the plan's columns leave of it.
pub(super) fn search_row(source: &mut impl Source, plan: &Plan, members: &mut Members) -> Outcome {
    let mut search = Search {
        members,
        name: Vec::new(),
    };
    let mut takers = Takers::default();
    if source.peek()? == ValueKind::Object {
        takers.add_route(plan.route());
        return search.visit_members(source, takers);
    }

    match plan.fields().first() {
        Some(only) => {
            search.name.extend_from_slice(only.name.as_bytes());
            takers.add_nesting(plan.nesting(0));
        }
        None => search.name.extend_from_slice(LONE_VALUE.as_bytes()),
    }
    search.visit(source, takers)
}

/// It goes only where some column does, so its depth is that of the paths and the types, whatever the row's.
struct Search<'a> {
    members: &'a mut Members,
    /// The keys that lead to the next value, joined by dots.
    name: Vec<u8>,
}

impl Search<'_> {
    /// Takes the next value.
    fn visit(&mut self, source: &mut impl Source, takers: Takers<'_>) -> Outcome {
        if takers.takes_all() {
            return source.skip();
        }
        let kind = source.peek()?;
        match kind {
            ValueKind::Object if takers.enters(kind) => {
                self.name.push(b'.');
                self.visit_members(source, takers)?;
                self.name.pop();
                Ok(())
            }
            ValueKind::Array if takers.enters(kind) => self.visit_items(source, &takers),
            ValueKind::Text if takers.is_on_path() => self.visit_text(source, takers),
            ValueKind::Null if takers.is_on_path() => source.skip(),
            _ if takers.is_stored() => source.skip(),
            _ => self.members.add(&self.name, source),
        }
    }

    /// Takes a string that is on a column's path, which may go on into it.
    fn visit_text(&mut self, source: &mut impl Source, takers: Takers<'_>) -> Outcome {
        let start = source.mark();
        let text = source.text()?;
        if takers.enters_text(text) {
            return self.visit(&mut JsonReader::inside_string(text), takers);
        }
        // As for the columns, an empty value is only a missing one.
        if takers.is_stored() || matches!(text, b"" | b"null" | b"[]" | b"{}") {
            return Ok(());
        }
        source.go_to(start);
        self.members.add(&self.name, source)
    }

    /// Takes an object. Its members' names start with `self.name`.
    fn visit_members(&mut self, source: &mut impl Source, mut takers: Takers<'_>) -> Outcome {
        if let Some(branch) = source.branch_name() {
            takers.add_branch(branch);
        }
        if takers.takes_all() {
            return source.skip();
        }

        let prefix_length = self.name.len();
        let mut exact_keys = ExactKeys::of_object_at(source.mark());
        let mut frame = source.enter()?;
        while source.next_member(&mut frame)? {
            if source.skip_unsent_member()? {
                continue;
            }
            self.name.extend_from_slice(source.key()?);

            let mut inner = takers.of_any_member();
            for route in takers.routes() {
                let found = route.find(&self.name[prefix_length..]);
                let Some(index) = found.in_any_case() else {
                    continue;
                };
                let below = &route.keys()[index].route;
                let is_own_key = found.exact().is_some() && !below.primary_columns().is_empty();
                if is_own_key || !exact_keys.fill_all(source, &takers, route, below.columns())? {
                    inner.add_route(below);
                }
            }
            self.visit(source, inner)?;
            self.name.truncate(prefix_length);
        }
        Ok(())
    }

    /// Takes an array.
    ///
    /// Where a column reads every item, each unknown key of the items becomes an array under a dotted
    /// name, as does a member of a Nested. If anything else is left of it, the whole array is.
    fn visit_items(&mut self, source: &mut impl Source, takers: &Takers<'_>) -> Outcome {
        let start = source.mark();
        let first_member = self.members.len();
        let mut item_of_member = Vec::new();
        let mut item_count = 0;
        let mut frame = source.enter()?;
        while source.next_item(&mut frame)? {
            self.visit(source, takers.of_item(item_count))?;
            item_of_member.resize(self.members.len() - first_member, item_count);
            item_count += 1;
        }

        if item_of_member.is_empty() {
            return Ok(());
        }
        if takers.reads_every_item() {
            let is_merged = self
                .members
                .merge_into_arrays(&item_of_member, item_count)?;
            if is_merged {
                return Ok(());
            }
        }
        self.members.truncate(first_member);
        source.go_to(start);
        self.members.add(&self.name, source)
    }
}

/// The columns that find their own key in one object, and so ignore its other spellings there.
struct ExactKeys {
    object: Mark,
    /// Each goes by the address of the object's route, and its index there. `None` until it is needed.
    columns: Option<HashSet<(*const Route, usize)>>,
}

impl ExactKeys {
    fn of_object_at(object: Mark) -> Self {
        Self {
            object,
            columns: None,
        }
    }

    /// Whether they fill all these columns of `route`. The source stays where it is.
    fn fill_all(
        &mut self,
        source: &mut impl Source,
        takers: &Takers<'_>,
        route: &Route,
        columns: &[usize],
    ) -> Outcome<bool> {
        let filled = match &mut self.columns {
            Some(filled) => filled,
            None => {
                let here = source.mark();
                source.go_to(self.object);
                let filled = columns_with_exact_keys(source, takers)?;
                source.go_to(here);
                self.columns.insert(filled)
            }
        };
        let route: *const Route = route;
        let is_filled = |column: &usize| filled.contains(&(route, *column));
        Ok(columns.iter().all(is_filled))
    }
}

/// Takes an object.
fn columns_with_exact_keys(
    source: &mut impl Source,
    takers: &Takers<'_>,
) -> Outcome<HashSet<(*const Route, usize)>> {
    let mut columns = HashSet::default();
    let mut frame = source.enter()?;
    while source.next_member(&mut frame)? {
        let key = source.key()?;
        for route in takers.routes() {
            let KeyMatch::Exact(index) = route.find(key) else {
                continue;
            };
            for target in route.keys()[index].route.targets() {
                // A Nested column has a key for each of its members.
                let is_member = matches!(target.mode, FillMode::NestedMember { .. });
                if !target.is_fallback && !is_member {
                    columns.insert((std::ptr::from_ref(route), target.column));
                }
            }
        }
        source.skip()?;
    }
    Ok(columns)
}
