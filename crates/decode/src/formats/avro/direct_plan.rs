//! Decides, once for a writer's schema, what becomes of each of its fields.
//!
//! [`crate::fill::direct`] says what a direct plan is for.

use super::logical::Logical;
use super::schema::{Node, NodeId, RecordField, Schema};
use crate::document::source::ValueKind;
use crate::fill::direct::{ANY_KIND, Claims, Destination, PlanningBudget, members_route};
use crate::plan::route::{Nesting, Route};
use crate::spec::MAX_DEPTH;

/// A step for each field of a record, in the writer's order.
pub(super) struct DirectPlan {
    steps: Vec<Step>,
}

pub(super) enum Step {
    Fill {
        column: usize,
        value: ValuePlan,
    },
    /// A value that no column wants. It is read all the same, since a damaged message is a reject.
    Skip(Place),
    /// A record that may be null, with columns among its fields.
    Optional {
        null_branch: i64,
        steps: Vec<Step>,
    },
}

/// How one value goes into one builder.
pub(super) struct ValuePlan {
    /// Set if the value is a union of null and one other type.
    pub null_branch: Option<i64>,
    pub method: Method,
}

/// How a value that is not null goes into its builder.
pub(super) enum Method {
    Int,
    Long,
    Double,
    Text,
    /// Any other node that is a single value.
    Single(NodeId),
    Array(Box<ValuePlan>),
    /// An array, from each of whose items the steps take one value.
    FromEveryItem(Vec<Step>),
    Tuple(Vec<Step>),
    /// What is rare or has many rules, such as a map or a wider union. This one value takes the plain way.
    ThroughTape(Place, Nesting),
}

/// A node, and how deep in the message it is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub node: NodeId,
    pub depth: usize,
}

impl Place {
    /// The place of a field or an item of this value. `None` if that is too deep.
    fn inside(self, node: NodeId) -> Option<Self> {
        if self.depth >= MAX_DEPTH {
            return None;
        }
        let depth = self.depth + 1;
        Some(Self { node, depth })
    }
}

impl DirectPlan {
    /// `None` if the messages are not records, or need the plain way.
    pub(super) fn new(schema: &Schema, route: &Route) -> Option<Self> {
        let node = schema.root();
        if !matches!(schema[node], Node::Record { .. }) {
            return None;
        }

        let mut planner = Planner {
            schema,
            budget: PlanningBudget::new(),
        };
        let steps = planner.plan_row(Place { node, depth: 0 }, route)?;
        Some(Self { steps })
    }

    #[inline]
    pub(super) fn steps(&self) -> &[Step] {
        &self.steps
    }
}

/// Its methods give `None` for what needs the plain way.
struct Planner<'a> {
    schema: &'a Schema,
    budget: PlanningBudget,
}

impl Planner<'_> {
    /// The steps that fill one row, or one tuple, from the value at this place.
    fn plan_row(&mut self, place: Place, route: &Route) -> Option<Vec<Step>> {
        let mut claims = Claims::default();
        let destination = claims.claim(route, self.kinds(place))?;
        self.plan_steps(place, destination, &mut claims)
    }

    /// The steps that take the value at this place to its destination.
    fn plan_steps(
        &mut self,
        place: Place,
        destination: Destination<'_>,
        claims: &mut Claims,
    ) -> Option<Vec<Step>> {
        let (null_branch, not_null) = self.split_off_null(place);
        let step = match (destination, &self.schema[not_null.node]) {
            (Destination::Nowhere, _) => Step::Skip(place),
            (Destination::Column { column, nesting }, _) => {
                let value = self.plan_value(place, nesting);
                Step::Fill { column, value }
            }
            (Destination::EveryItem { column, route }, Node::Array(item)) => {
                let steps = self.plan_row(not_null.inside(*item)?, route)?;
                let value = ValuePlan {
                    null_branch,
                    method: Method::FromEveryItem(steps),
                };
                Step::Fill { column, value }
            }
            (Destination::Inside(route), Node::Record { fields, .. }) => {
                let steps = self.plan_fields(not_null, fields, route, claims)?;
                match null_branch {
                    Some(null_branch) => Step::Optional { null_branch, steps },
                    // A record is only its fields, one after another.
                    None => return Some(steps),
                }
            }
            _ => return None,
        };
        Some(vec![step])
    }

    fn plan_fields(
        &mut self,
        record: Place,
        fields: &[RecordField],
        route: &Route,
        claims: &mut Claims,
    ) -> Option<Vec<Step>> {
        self.budget.spend(fields.len())?;
        let mut steps = Vec::new();
        for field in fields {
            let place = record.inside(field.node)?;
            let destination = claims.claim_field(route, &field.name, self.kinds(place))?;
            steps.extend(self.plan_steps(place, destination, claims)?);
        }
        Some(steps)
    }

    /// A value that a column takes whole always has a plan, since it can go through the tape alone.
    fn plan_value(&mut self, place: Place, nesting: &Nesting) -> ValuePlan {
        let (null_branch, not_null) = self.split_off_null(place);
        let method = self
            .plan_method(not_null, nesting)
            .unwrap_or_else(|| Method::ThroughTape(not_null, nesting.clone()));
        ValuePlan {
            null_branch,
            method,
        }
    }

    fn plan_method(&mut self, place: Place, nesting: &Nesting) -> Option<Method> {
        let method = match (&self.schema[place.node], nesting) {
            (Node::Int(Logical::None), _) => Method::Int,
            (Node::Long(Logical::None), _) => Method::Long,
            (Node::Double, _) => Method::Double,
            (Node::String(_), _) => Method::Text,
            (node, _) if node.is_single_value() => Method::Single(place.node),
            (Node::Array(item), Nesting::Array(item_nesting)) => {
                let item = self.plan_value(place.inside(*item)?, item_nesting);
                Method::Array(Box::new(item))
            }
            (Node::Record { .. }, Nesting::Tuple(tuple)) => {
                Method::Tuple(self.plan_row(place, members_route(tuple)?)?)
            }
            _ => return None,
        };
        Some(method)
    }

    /// For a union of null and one other type, the null's branch and the other type. Anything else
    /// is given back as it is.
    fn split_off_null(&self, place: Place) -> (Option<i64>, Place) {
        let Node::Union(branches) = &self.schema[place.node] else {
            return (None, place);
        };
        let is_null = |node: NodeId| matches!(self.schema[node], Node::Null);
        let (null_branch, node) = match branches[..] {
            [first, second] if is_null(first) => (0, second),
            [first, second] if is_null(second) => (1, first),
            _ => return (None, place),
        };
        if matches!(self.schema[node], Node::Union(_)) {
            return (None, place);
        }
        (Some(null_branch), Place { node, ..place })
    }

    /// What the value at this place can be, besides null.
    fn kinds(&self, place: Place) -> &'static [ValueKind] {
        let (_, not_null) = self.split_off_null(place);
        match &self.schema[not_null.node] {
            Node::String(_) => &[ValueKind::Text],
            Node::Array(_) => &[ValueKind::Array],
            Node::Record { .. } | Node::Map(_) => &[ValueKind::Object],
            node if node.is_single_value() => &[ValueKind::OtherScalar],
            _ => ANY_KIND,
        }
    }
}
