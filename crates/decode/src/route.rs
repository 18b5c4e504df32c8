//! Where in a document each column's value is, as one tree.

use foldhash::HashMap;
use weirhouse_types::{Field, Type};

use crate::path::Step;

/// A place in a document, and what is wanted at it and below it.
#[derive(Default)]
pub(crate) struct Route {
    pub targets: Vec<Target>,
    pub keys: Vec<Key>,
    pub items: Vec<(usize, Route)>,
    /// Every column that a target at or below this place fills.
    pub columns: Vec<usize>,
    exact: HashMap<Vec<u8>, usize>,
    folded: HashMap<Vec<u8>, usize>,
    /// Bit `n % 64` is set if an ASCII key has `n` bytes: most unwanted keys stop here.
    lengths: u64,
    has_unicode: bool,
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
}

pub(crate) enum How {
    Whole(Shape),
    /// A String that no view reads: any value would do, so only its grammar is checked.
    Unread,
    /// An array column, each item of which is found by a route into an item of this array.
    Each(Box<Route>),
    /// One member of a Nested column, sent as an array of its own.
    Member(usize, Shape),
}

/// A type's nesting, with the routes to its tuples' members made once.
pub(crate) enum Shape {
    Leaf,
    Array(Box<Shape>),
    Map(Box<Shape>),
    Tuple {
        by_position: Vec<Shape>,
        by_name: Option<Box<Route>>,
    },
}

impl Shape {
    pub fn of(ty: &Type) -> Self {
        match ty.bare() {
            Type::Array(item) => Self::Array(Box::new(Self::of(item))),
            Type::Map(entry) => Self::Map(Box::new(Self::of(entry.children()[1]))),
            Type::Tuple(members) => {
                let by_name = members
                    .iter()
                    .all(|member| !member.name.is_empty())
                    .then(|| {
                        let mut route = Box::<Route>::default();
                        for (column, Field { name, ty }) in members.iter().enumerate() {
                            let target = Target {
                                column,
                                name: name.clone(),
                                how: How::Whole(Self::of(ty)),
                            };
                            route.add(&[Step::Key(name.clone())], target);
                        }
                        route
                    });
                // A named tuple reuses its routes' shapes, or nested tuples would double at each level.
                let unnamed = members.iter().filter(|_| by_name.is_none());
                Self::Tuple {
                    by_position: unnamed.map(|member| Self::of(&member.ty)).collect(),
                    by_name,
                }
            }
            _ => Self::Leaf,
        }
    }
}

pub(crate) enum Match {
    Exact(usize),
    OtherCase(usize),
    None,
}

fn fold(key: &[u8]) -> Vec<u8> {
    std::str::from_utf8(key).map_or_else(|_| key.to_vec(), |key| key.to_lowercase().into_bytes())
}

impl Route {
    /// Leads `steps` to a column of type `ty`.
    pub fn add_column(
        &mut self,
        steps: &[Step],
        column: usize,
        field: &Field,
        read: bool,
    ) -> Result<(), String> {
        // A second bare number would double the routes again, so only the first two can be either.
        let either = steps
            .iter()
            .enumerate()
            .filter(|(_, step)| matches!(step, Step::KeyOrIndex(_)));
        if let Some((at, &Step::KeyOrIndex(index))) = either.clone().next() {
            let choices = [Step::Index(index), Step::Key(index.to_string())];
            return choices
                .into_iter()
                .take(if either.count() > 2 { 1 } else { 2 })
                .try_for_each(|step| {
                    self.add_column(
                        &[&steps[..at], &[step], &steps[at + 1..]].concat(),
                        column,
                        field,
                        read,
                    )
                });
        }
        let each = steps.iter().position(|step| *step == Step::Each);
        let how = match (each, field.ty.bare()) {
            (None, Type::String) if !read => How::Unread,
            (None, _) => How::Whole(Shape::of(&field.ty)),
            (Some(at), Type::Array(item)) => {
                let mut route = Box::<Route>::default();
                route.add_column(&steps[at + 1..], 0, &Field::new("", (**item).clone()), true)?;
                How::Each(route)
            }
            (Some(_), other) => {
                return Err(format!(
                    "a path with [*] gives an array, so declare it Array({other})"
                ));
            }
        };
        self.add(
            &steps[..each.unwrap_or(steps.len())],
            Target {
                column,
                name: field.name.clone(),
                how,
            },
        );
        Ok(())
    }

    pub fn add(&mut self, steps: &[Step], target: Target) {
        self.columns.push(target.column);
        match steps {
            [Step::Key(name), rest @ ..] => self.key(name).add(rest, target),
            [Step::Index(index), rest @ ..] => {
                let at = self
                    .items
                    .iter()
                    .position(|item| item.0 == *index)
                    .unwrap_or_else(|| {
                        self.items.push((*index, Self::default()));
                        self.items.len() - 1
                    });
                self.items[at].1.add(rest, target);
            }
            _ => self.targets.push(target),
        }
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
