//! Where in a document each column's value is, as one tree.
//!
//! A column has *primary* places, which its name or `path` gives, and may have *fallbacks*: other
//! spellings, which count only if no primary place has a value. The members of a Tuple are found in
//! the same way, by a tree of their own, in which a "column" is a member.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::key_index::{KeyIndex, KeyMatch};
use crate::document::source::ValueKind;
use crate::spec::path::Step;

/// A place in a document, and what is wanted at it and below it.
#[derive(Default)]
pub(crate) struct Route {
    /// The columns that take the value here.
    targets: Vec<Target>,
    /// The members that are wanted of an object here, in the order in which they were added.
    keys: Vec<Key>,
    key_index: KeyIndex,
    /// The items that are wanted of an array here.
    items: Vec<Item>,
    /// The column of each target at or below this place.
    columns: Vec<usize>,
    /// Those of `columns` whose target is not a fallback.
    primary_columns: Vec<usize>,
    expectations: Vec<Expectation>,
    /// Whether some expectation does not allow an object.
    is_blocked_by_objects: bool,
    /// Whether some expectation does not allow an array.
    is_blocked_by_arrays: bool,
    /// Whether a string here is read as JSON, to find a column in it.
    leads_into_strings: bool,
    /// Made when the first document is read, after the last target has been added.
    usual_keys: OnceLock<Vec<UsualKey>>,
}

pub(crate) struct Key {
    pub name: String,
    /// `"name":`, or nothing if JSON would escape the name.
    pub json_prefix: Vec<u8>,
    pub route: Route,
}

struct Item {
    index: usize,
    route: Route,
}

/// One of [`Route::usual_keys`]. It copies what the walk reads for every value, so that this is together in memory.
pub(crate) struct UsualKey {
    pub name: String,
    pub json_prefix: Vec<u8>,
    pub column: usize,
    /// The same as [`Target::is_leaf`].
    pub is_leaf: bool,
}

/// A column that takes the value at some place.
pub(crate) struct Target {
    pub column: usize,
    /// What a reject calls the column.
    pub name: String,
    pub mode: FillMode,
    pub is_fallback: bool,
}

impl Target {
    /// Whether the value goes into the column's builder as it is.
    #[inline(always)]
    pub(crate) fn is_leaf(&self) -> bool {
        matches!(self.mode, FillMode::Whole(Nesting::Leaf))
    }
}

/// How a target's column takes its value.
pub(crate) enum FillMode {
    Whole(Nesting),
    /// As `Whole`, for a Nested column. An object here is left to the routes of its members.
    WholeNested(Nesting),
    /// One member of a Nested column, sent as an array of its own.
    NestedMember {
        index: usize,
        nesting: Nesting,
    },
    /// The value is an array, and this route finds one item of the column in each of its items.
    FromEveryItem(Box<Route>),
    /// A String that no view reads. Any value would do, so only its grammar is checked.
    Unread,
}

/// A type's arrays, maps and tuples, with the routes to the tuples' members. Its clones share them.
#[derive(Clone)]
pub(crate) enum Nesting {
    Leaf,
    Array(Arc<Nesting>),
    Map(Arc<MapNesting>),
    Tuple(Arc<TupleNesting>),
    Variant(Arc<[Nesting]>),
}

pub(crate) struct MapNesting {
    pub value: Nesting,
    /// A key with its value, for a map that is sent as a list of pairs.
    pub entry: Nesting,
    pub has_string_keys: bool,
}

pub(crate) struct TupleNesting {
    pub members: Vec<Nesting>,
    /// `None` if the members have no names. Its first keys are the members, in order.
    pub by_name: Option<Route>,
    /// How many of the first members an object must have.
    pub required_members: usize,
    /// Whether an object is refused if it has keys, and none is a member.
    pub is_strict: bool,
}

/// What a column's path must find at a place, to go on from there.
pub(crate) struct Expectation {
    pub column: usize,
    /// What a reject calls the column.
    pub name: String,
    pub allows_object: bool,
    pub allows_array: bool,
}

impl Expectation {
    pub(crate) fn allows(&self, kind: ValueKind) -> bool {
        match kind {
            ValueKind::Null => true,
            ValueKind::Object => self.allows_object,
            ValueKind::Array => self.allows_array,
            ValueKind::Text | ValueKind::OtherScalar => false,
        }
    }
}

/// When a column minds a value that its path cannot go into.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathCheck {
    Always,
    /// Not if another column stores that value, since nothing is then lost.
    UnlessValueIsStored,
}

impl Route {
    /// Adds a target at the end of these steps, which are keys and indexes.
    pub(super) fn add(&mut self, steps: &[Step], target: Target) {
        self.columns.push(target.column);
        if !target.is_fallback {
            self.primary_columns.push(target.column);
        }

        match steps.split_first() {
            Some((step, rest)) => {
                self.leads_into_strings |= !target.is_fallback;
                self.child_mut(step).add(rest, target);
            }
            None => self.targets.push(target),
        }
    }

    /// Has a column check what it meets along these steps. Call it once every primary target is added.
    pub(super) fn expect(&mut self, steps: &[Step], column: usize, name: &str, check: PathCheck) {
        let Some((step, rest)) = steps.split_first() else {
            return;
        };
        self.child_mut(step).expect(rest, column, name, check);
        if check == PathCheck::UnlessValueIsStored && !self.targets.is_empty() {
            return;
        }

        let expectation = self.expectation_mut(column, name);
        match step {
            Step::Key(_) => expectation.allows_object = true,
            _ => expectation.allows_array = true,
        }

        let expectations = &self.expectations;
        self.is_blocked_by_objects = expectations.iter().any(|known| !known.allows_object);
        self.is_blocked_by_arrays = expectations.iter().any(|known| !known.allows_array);
    }

    /// The fallback by which `seen_at` finds `seenAt` and `SeenAt`, unless another column has that key.
    pub(super) fn camel_case_step(&self, name: &str) -> Option<Step> {
        let words: Vec<&str> = name.split('_').collect();
        let is_snake_case = words.len() > 1 && !words.contains(&"");
        // Keys match in any case, so dropping the underscores is enough.
        let joined = words.concat();
        if is_snake_case && self.find(joined.as_bytes()) == KeyMatch::Unknown {
            Some(Step::Key(joined))
        } else {
            None
        }
    }

    fn expectation_mut(&mut self, column: usize, name: &str) -> &mut Expectation {
        let mut known = self.expectations.iter();
        if let Some(position) = known.position(|known| known.column == column) {
            return &mut self.expectations[position];
        }
        self.expectations.push_mut(Expectation {
            column,
            name: name.into(),
            allows_object: false,
            allows_array: false,
        })
    }

    /// The route one step below this one, which is added if it is new.
    fn child_mut(&mut self, step: &Step) -> &mut Route {
        match step {
            Step::Key(name) => self.key_mut(name),
            Step::Index(index) | Step::KeyOrIndex(index) => self.item_mut(*index),
            Step::EveryItem => self,
        }
    }

    fn item_mut(&mut self, index: usize) -> &mut Route {
        if let Some(position) = self.items.iter().position(|item| item.index == index) {
            return &mut self.items[position].route;
        }
        let item = self.items.push_mut(Item {
            index,
            route: Self::default(),
        });
        &mut item.route
    }

    fn key_mut(&mut self, name: &str) -> &mut Route {
        let index = self.key_index.insert(name);
        if index == self.keys.len() {
            self.keys.push(Key {
                name: name.into(),
                json_prefix: json_prefix(name),
                route: Self::default(),
            });
        }
        &mut self.keys[index].route
    }

    #[inline(always)]
    pub(crate) fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// The target here, if no other column wants this value or anything inside it.
    #[inline(always)]
    pub(crate) fn only_target(&self) -> Option<&Target> {
        if self.columns.len() == 1 {
            self.targets.first()
        } else {
            None
        }
    }

    #[inline(always)]
    pub(crate) fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Which of [`Route::keys`] a document's key is.
    #[inline]
    pub(crate) fn find(&self, key: &[u8]) -> KeyMatch {
        self.key_index.find(key)
    }

    /// The route below a key, in any letter case.
    pub(crate) fn below_key(&self, key: &str) -> Option<&Route> {
        let index = self.find(key.as_bytes()).in_any_case()?;
        Some(&self.keys[index].route)
    }

    /// The route below an array's item.
    #[inline]
    pub(crate) fn below_item(&self, index: usize) -> Option<&Route> {
        let item = self.items.iter().find(|item| item.index == index)?;
        Some(&item.route)
    }

    /// The column of each target at or below this place.
    pub(crate) fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Those of [`Route::columns`] that are not here only as a fallback.
    pub(crate) fn primary_columns(&self) -> &[usize] {
        &self.primary_columns
    }

    /// One for each column that minds if its path cannot go into the value here.
    pub(crate) fn expectations(&self) -> &[Expectation] {
        &self.expectations
    }

    /// The longest prefix of [`Route::keys`] in which each key is the primary place of just one column, and
    /// no two keys share a column. Their values need no check for a column that is filled already.
    #[inline(always)]
    pub(crate) fn usual_keys(&self) -> &[UsualKey] {
        self.usual_keys.get_or_init(|| self.find_usual_keys())
    }

    fn find_usual_keys(&self) -> Vec<UsualKey> {
        let mut usual_keys = Vec::new();
        let mut seen_columns = HashSet::new();
        for key in &self.keys {
            let Some(target) = key.route.only_target() else {
                break;
            };
            if target.is_fallback || !seen_columns.insert(target.column) {
                break;
            }
            usual_keys.push(UsualKey {
                name: key.name.clone(),
                json_prefix: key.json_prefix.clone(),
                column: target.column,
                is_leaf: target.is_leaf(),
            });
        }
        usual_keys
    }

    /// Whether columns want members of an object here, and none wants the object or minds that it is one.
    #[inline(always)]
    pub(crate) fn wants_only_members(&self) -> bool {
        self.targets.is_empty() && !self.keys.is_empty() && !self.is_blocked_by_objects
    }

    /// Whether a value of this kind may have a column's value inside it.
    #[inline(always)]
    pub(crate) fn leads_into(&self, kind: ValueKind) -> bool {
        match kind {
            ValueKind::Object => !self.keys.is_empty(),
            ValueKind::Array => !self.items.is_empty(),
            ValueKind::Text => self.leads_into_strings,
            ValueKind::Null | ValueKind::OtherScalar => false,
        }
    }

    /// Whether some column's path cannot go on into a value of this kind, and the column minds.
    #[inline]
    pub(crate) fn is_blocked_by(&self, kind: ValueKind) -> bool {
        match kind {
            ValueKind::Null => false,
            ValueKind::Object => self.is_blocked_by_objects,
            ValueKind::Array => self.is_blocked_by_arrays,
            ValueKind::Text | ValueKind::OtherScalar => !self.expectations.is_empty(),
        }
    }

    /// Whether a value of this kind matters to a column below this place.
    pub(crate) fn matters_below(&self, kind: ValueKind) -> bool {
        self.leads_into(kind) || self.is_blocked_by(kind)
    }
}

fn json_prefix(name: &str) -> Vec<u8> {
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    if name.bytes().any(needs_escape) {
        return Vec::new();
    }
    format!("\"{name}\":").into_bytes()
}
