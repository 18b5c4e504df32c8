//! Where in a document each column's value is, as one tree.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use weirhouse_types::Type;

use crate::path::Step;
use crate::source::Kind;

/// A place in a document, and what is wanted at it and below it.
#[derive(Default)]
pub(crate) struct Route {
    pub targets: Vec<Target>,
    pub keys: Vec<Key>,
    pub items: Vec<(usize, Route)>,
    /// The column of each target at or below this place.
    pub columns: Vec<usize>,
    /// Those of `columns` that are not here only as a fallback.
    pub own_columns: Vec<usize>,
    /// The columns that mind if the value here is not one that their path can go into.
    pub expectations: Vec<Expectation>,
    /// Whether a string here is read as JSON, to find a column in it.
    pub leads_into_strings: bool,
    exact: HashMap<Vec<u8>, usize>,
    folded: HashMap<Vec<u8>, usize>,
    /// Bit `n % 64` is set if an ASCII key has `n` bytes: most unwanted keys stop here.
    lengths: u64,
    has_unicode: bool,
    /// Whether some expectation takes no object, and whether some takes no array.
    objects_block: bool,
    arrays_block: bool,
    /// Made when the first document is read, after the last target has been added.
    usual_keys: OnceLock<Vec<UsualKey>>,
}

/// What is needed of one of a route's first keys, side by side, since it is read for every value.
pub(crate) struct UsualKey {
    pub name: String,
    pub quoted: Vec<u8>,
    pub column: usize,
    /// Whether the value goes into its builder as it is.
    pub is_leaf: bool,
}

pub(crate) struct Key {
    pub name: String,
    /// `"name":`, or nothing if JSON would escape the name.
    pub quoted: Vec<u8>,
    pub route: Route,
}

pub(crate) struct Target {
    pub column: usize,
    pub name: String,
    pub how: How,
    /// It is another spelling of the column's place, and counts only if the column's own place is not there.
    pub is_fallback: bool,
}

pub(crate) struct Expectation {
    pub column: usize,
    pub name: String,
    pub takes_object: bool,
    pub takes_array: bool,
}

impl Expectation {
    pub fn takes(&self, kind: Kind) -> bool {
        match kind {
            Kind::Null => true,
            Kind::Object => self.takes_object,
            Kind::Array => self.takes_array,
            Kind::Text | Kind::OtherScalar => false,
        }
    }
}

pub(crate) enum How {
    Whole(Shape),
    /// As `Whole`, for a Nested column. An object here is left to the routes of its members.
    Nested(Shape),
    /// A String that no view reads: any value would do, so only its grammar is checked.
    Unread,
    /// An array column, each item of which is found by a route into an item of this array.
    Each(Box<Route>),
    /// One member of a Nested column, sent as an array of its own.
    Member(usize, Shape),
}

/// A type's nesting, with the routes to its tuples' members made once. Its clones share them.
#[derive(Clone)]
pub(crate) enum Shape {
    Leaf,
    Array(Arc<Shape>),
    Map(Arc<MapShape>),
    Tuple(Arc<TupleShape>),
    Variant(Arc<[Shape]>),
}

pub(crate) struct MapShape {
    pub value: Shape,
    /// For a map that is sent as a list of pairs.
    pub entry: Shape,
    pub has_string_keys: bool,
}

pub(crate) struct TupleShape {
    pub members: Vec<Shape>,
    /// Its keys are in the order of the members.
    pub by_name: Option<Route>,
    /// How many of the first members an object must have.
    pub needed_members: usize,
    /// Whether an object is refused if it has keys, and none is a member.
    pub is_strict: bool,
}

impl TupleShape {
    fn new(members: Vec<Shape>, names: &[&str]) -> Self {
        let mut by_name = None;
        if names.iter().all(|name| !name.is_empty()) {
            let route = by_name.insert(Route::default());
            for (column, (name, shape)) in names.iter().zip(&members).enumerate() {
                let target = Target {
                    column,
                    name: name.to_string(),
                    how: How::Whole(shape.clone()),
                    is_fallback: false,
                };
                route.add(&[Step::Key(name.to_string())], target);
            }
            for (column, (name, shape)) in names.iter().zip(&members).enumerate() {
                if let Some(step) = route.camel_case_step(name) {
                    let target = Target {
                        column,
                        name: name.to_string(),
                        how: How::Whole(shape.clone()),
                        is_fallback: true,
                    };
                    route.add(&[step], target);
                }
            }
        }
        Self {
            members,
            by_name,
            needed_members: 0,
            is_strict: false,
        }
    }
}

impl Shape {
    pub fn of(ty: &Type, is_lenient: bool) -> Self {
        let children = || {
            Vec::from_iter(
                ty.children()
                    .into_iter()
                    .map(|child| Self::of(child, is_lenient)),
            )
        };
        match ty.bare() {
            Type::Array(item) => Self::Array(Self::of(item, is_lenient).into()),
            Type::Map(entry) => {
                let value = Self::of(entry.children()[1], is_lenient);
                let pair = TupleShape {
                    needed_members: 2,
                    ..TupleShape::new(vec![Self::Leaf, value.clone()], &["key", "value"])
                };
                Self::Map(Arc::new(MapShape {
                    value,
                    entry: Self::Tuple(pair.into()),
                    has_string_keys: *entry.children()[0].bare() == Type::String,
                }))
            }
            // Debezium sends a point as an object.
            _ if ty.is_point() => Self::Tuple(Arc::new(TupleShape {
                needed_members: 2,
                ..TupleShape::new(children(), &["x", "y"])
            })),
            Type::Tuple(members) => {
                let names = Vec::from_iter(members.iter().map(|member| member.name.as_str()));
                // NULLs say truly that nothing was found.
                let makes_up_values = members.iter().any(|member| !member.ty.is_nullable());
                Self::Tuple(Arc::new(TupleShape {
                    is_strict: makes_up_values && !is_lenient,
                    ..TupleShape::new(children(), &names)
                }))
            }
            Type::Variant(_) => Self::Variant(children().into()),
            _ => Self::Leaf,
        }
    }
}

pub(crate) enum Match {
    Exact(usize),
    OtherCase(usize),
    None,
}

impl Match {
    pub fn exact(&self) -> Option<usize> {
        match self {
            Self::Exact(key) => Some(*key),
            _ => None,
        }
    }
}

fn fold(key: &[u8]) -> Vec<u8> {
    std::str::from_utf8(key).map_or_else(|_| key.to_vec(), |key| key.to_lowercase().into_bytes())
}

impl Route {
    /// `steps` are keys and indexes.
    pub fn add(&mut self, steps: &[Step], target: Target) {
        self.columns.push(target.column);
        if !target.is_fallback {
            self.own_columns.push(target.column);
        }
        let Some((step, rest)) = steps.split_first() else {
            return self.targets.push(target);
        };
        self.leads_into_strings |= !target.is_fallback;
        self.next(step).add(rest, target);
    }

    /// The fallback by which `seen_at` finds `seenAt` and `SeenAt`, unless another column has that key.
    pub fn camel_case_step(&self, name: &str) -> Option<Step> {
        let words = Vec::from_iter(name.split('_'));
        let joined = words.concat();
        let is_snake_case = words.len() > 1 && !words.contains(&"");
        let is_free = matches!(self.find(joined.as_bytes()), Match::None);
        (is_snake_case && is_free).then_some(Step::Key(joined))
    }

    /// Has a column mind what it meets on the way along these steps, which it has been added by.
    ///
    /// With `spares_taken_values`, it does not mind a value that another column takes whole.
    pub fn expect(&mut self, steps: &[Step], column: usize, name: &str, spares_taken_values: bool) {
        let Some((step, rest)) = steps.split_first() else {
            return;
        };
        self.next(step)
            .expect(rest, column, name, spares_taken_values);
        if spares_taken_values && !self.targets.is_empty() {
            return;
        }
        let known = self
            .expectations
            .iter()
            .position(|known| known.column == column);
        let index = known.unwrap_or(self.expectations.len());
        if known.is_none() {
            self.expectations.push(Expectation {
                column,
                name: name.into(),
                takes_object: false,
                takes_array: false,
            });
        }
        match step {
            Step::Key(_) => self.expectations[index].takes_object = true,
            _ => self.expectations[index].takes_array = true,
        }
        self.objects_block = self
            .expectations
            .iter()
            .any(|expectation| !expectation.takes_object);
        self.arrays_block = self
            .expectations
            .iter()
            .any(|expectation| !expectation.takes_array);
    }

    /// The target here, if no other column wants this value or anything inside it.
    #[inline(always)]
    pub fn only_target(&self) -> Option<&Target> {
        self.targets.first().filter(|_| self.columns.len() == 1)
    }

    /// The first keys, as far as each leads to just one column, and to another than the keys before it.
    #[inline(always)]
    pub fn usual_keys(&self) -> &[UsualKey] {
        self.usual_keys.get_or_init(|| {
            let mut columns = HashSet::new();
            let usual = self.keys.iter().map_while(|key| {
                let target = key.route.only_target()?;
                let is_usual = !target.is_fallback && columns.insert(target.column);
                is_usual.then(|| UsualKey {
                    name: key.name.clone(),
                    quoted: key.quoted.clone(),
                    column: target.column,
                    is_leaf: matches!(target.how, How::Whole(Shape::Leaf)),
                })
            });
            usual.collect()
        })
    }

    /// Whether the columns want members of an object here, and none wants the object itself or minds that it is one.
    #[inline(always)]
    pub fn wants_only_members(&self) -> bool {
        self.targets.is_empty() && !self.keys.is_empty() && !self.objects_block
    }

    /// Whether some column's path cannot go on into a value of this kind, and the column minds.
    #[inline]
    pub fn is_blocked_by(&self, kind: Kind) -> bool {
        match kind {
            Kind::Null => false,
            Kind::Object => self.objects_block,
            Kind::Array => self.arrays_block,
            Kind::Text | Kind::OtherScalar => !self.expectations.is_empty(),
        }
    }

    /// Whether a value of this kind matters to a column below this place.
    pub fn goes_on_in(&self, kind: Kind) -> bool {
        let may_hold_column = match kind {
            Kind::Object => !self.keys.is_empty(),
            Kind::Array => !self.items.is_empty(),
            Kind::Text => self.leads_into_strings,
            Kind::Null | Kind::OtherScalar => false,
        };
        may_hold_column || self.is_blocked_by(kind)
    }

    fn next(&mut self, step: &Step) -> &mut Route {
        match step {
            Step::Key(name) => self.key(name),
            Step::Index(index) | Step::KeyOrIndex(index) => self.item(*index),
            Step::Each => self,
        }
    }

    fn item(&mut self, index: usize) -> &mut Route {
        let known = self.items.iter().position(|item| item.0 == index);
        let place = known.unwrap_or(self.items.len());
        if known.is_none() {
            self.items.push((index, Self::default()));
        }
        &mut self.items[place].1
    }

    fn key(&mut self, name: &str) -> &mut Route {
        let at = *self.exact.entry(name.into()).or_insert(self.keys.len());
        if at == self.keys.len() {
            let plain = name
                .bytes()
                .all(|byte| byte >= 0x20 && byte != b'"' && byte != b'\\');
            let quoted = if plain {
                format!("\"{name}\":").into_bytes()
            } else {
                Vec::new()
            };
            self.keys.push(Key {
                name: name.into(),
                quoted,
                route: Self::default(),
            });
            self.folded.entry(fold(name.as_bytes())).or_insert(at);
            self.lengths |= 1 << (name.len() % 64);
            self.has_unicode |= !name.is_ascii();
        }
        &mut self.keys[at].route
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Match {
        if self.lengths >> (key.len() % 64) & 1 == 0 && !self.has_unicode {
            return Match::None;
        }
        if let Some(at) = self.exact.get(key) {
            return Match::Exact(*at);
        }
        let mut buffer = [0; 64];
        let found = match buffer.get_mut(..key.len()) {
            Some(lower) if !self.has_unicode => {
                lower
                    .iter_mut()
                    .zip(key)
                    .for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
                self.folded.get(&*lower)
            }
            _ => self.folded.get(&fold(key)),
        };
        found.map_or(Match::None, |at| Match::OtherCase(*at))
    }
}
