//! Decides, once for a message type, what becomes of each of its fields.
//!
//! [`crate::fill::direct`] says what a direct plan is for.

use prost_reflect::Kind as Scalar;

use super::schema::{Cardinality, FieldType, Message, MessageField, MessageId, Schema};
use super::wire::{Tag, WireType};
use crate::document::source::ValueKind;
use crate::fill::direct::{ANY_KIND, Claims, Destination, PlanningBudget, members_route};
use crate::plan::route::{Nesting, Route};
use crate::spec::MAX_DEPTH;

/// What becomes of each field of one message type, at one place in the schema.
pub(super) struct DirectPlan {
    message: MessageId,
    depth: usize,
    fields: Vec<FieldPlan>,
    fields_to_end: Vec<usize>,
    /// By a tag's first byte.
    quick_fields: Vec<QuickField>,
}

impl DirectPlan {
    /// `fields` has a plan for each of the message's fields, in order.
    fn new(schema: &Schema, message: MessageId, depth: usize, fields: Vec<FieldPlan>) -> Self {
        Self {
            message,
            depth,
            fields_to_end: fields_to_end(&schema[message], &fields),
            quick_fields: quick_fields(&schema[message], &fields),
            fields,
        }
    }

    #[inline(always)]
    pub(super) fn message(&self) -> MessageId {
        self.message
    }

    /// The depth of the message's fields.
    #[inline(always)]
    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    pub(super) fn field(&self, index: usize) -> &FieldPlan {
        &self.fields[index]
    }

    /// The fields whose columns may need something at the message's end. A wide message has few.
    #[inline(always)]
    pub(super) fn fields_to_end(&self) -> &[usize] {
        &self.fields_to_end
    }

    /// The shortcut for the field whose tag starts with this byte.
    #[inline(always)]
    pub(super) fn quick_field(&self, first_byte: u8) -> &QuickField {
        let quick_field = self.quick_fields.get(usize::from(first_byte));
        quick_field.unwrap_or(&QuickField::None)
    }
}

pub(super) struct FieldPlan {
    pub step: Step,
    /// The wire type of one value.
    pub wire_type: WireType,
    /// A bit that no two values in one message may share, or zero. The members of a oneof share one,
    /// since a later one would replace an earlier. A message with columns inside has its own, since
    /// two pieces of it would be merged.
    pub exclusive_bit: u64,
}

pub(super) enum Step {
    /// A value that no column wants, and that has nothing inside to be damaged.
    Skip,
    /// A scalar, into a column.
    Scalar { column: usize },
    /// A repeated scalar, into an array column.
    Scalars { column: usize },
    /// A message, into a tuple.
    Tuple { column: usize, plan: DirectPlan },
    /// A repeated message, into an array of tuples.
    Tuples { column: usize, plan: DirectPlan },
    /// A repeated message, from each of which the plan takes one value into an array column.
    FromEveryItem { column: usize, plan: DirectPlan },
    /// A message with columns among its fields.
    Inside(DirectPlan),
    /// What is rare or has many rules, such as a map or a Timestamp. This one field takes the plain way.
    ThroughTape { column: usize, nesting: Nesting },
    /// A value that no column wants. It is read in the plain way, since a damaged message is a reject.
    Check,
}

/// The commonest fields have a tag of one byte, which then says all that is needed: their type, and
/// their column.
#[derive(Clone, Copy)]
pub(super) enum QuickField {
    None,
    Text { column: usize },
    TextItem { column: usize },
    Int32 { column: usize },
    Int64 { column: usize },
    UInt { column: usize },
    Double { column: usize },
}

fn fields_to_end(message: &Message, plans: &[FieldPlan]) -> Vec<usize> {
    let needs_end = |index: &usize| match plans[*index].step {
        Step::Skip | Step::Check | Step::Tuple { .. } | Step::Inside(_) => false,
        Step::Scalar { .. } => message.fields()[*index].has_value_when_unset(),
        Step::Scalars { .. }
        | Step::Tuples { .. }
        | Step::FromEveryItem { .. }
        | Step::ThroughTape { .. } => true,
    };
    (0..plans.len()).filter(needs_end).collect()
}

fn quick_fields(message: &Message, plans: &[FieldPlan]) -> Vec<QuickField> {
    let mut by_tag = Vec::new();
    for (field, plan) in message.fields().iter().zip(plans) {
        let tag = Tag {
            number: field.number,
            wire_type: plan.wire_type,
        };
        if let FieldType::Scalar(scalar) = &field.ty
            && let Some(byte) = tag.as_single_byte()
            && plan.exclusive_bit == 0
        {
            let index = usize::from(byte);
            if by_tag.len() <= index {
                by_tag.resize(index + 1, QuickField::None);
            }
            by_tag[index] = quick_field(&plan.step, scalar);
        }
    }
    by_tag
}

fn quick_field(step: &Step, scalar: &Scalar) -> QuickField {
    match (step, scalar) {
        (&Step::Scalar { column }, Scalar::String) => QuickField::Text { column },
        (&Step::Scalars { column }, Scalar::String) => QuickField::TextItem { column },
        (&Step::Scalar { column }, Scalar::Int32) => QuickField::Int32 { column },
        (&Step::Scalar { column }, Scalar::Int64) => QuickField::Int64 { column },
        (&Step::Scalar { column }, Scalar::Uint32 | Scalar::Uint64) => QuickField::UInt { column },
        (&Step::Scalar { column }, Scalar::Double) => QuickField::Double { column },
        _ => QuickField::None,
    }
}

/// Makes the plans of one schema, which share a budget. Its methods give `None` for what needs the
/// plain way.
pub(super) struct Planner<'a> {
    schema: &'a Schema,
    budget: PlanningBudget,
}

impl<'a> Planner<'a> {
    pub(super) fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            budget: PlanningBudget::new(),
        }
    }

    /// The plan for a whole payload of this type.
    pub(super) fn plan(&mut self, message: MessageId, route: &Route) -> Option<DirectPlan> {
        self.plan_row(message, 0, route)
    }

    /// The plan that fills one row, or one tuple, from a message that is inside `depth` others.
    fn plan_row(&mut self, message: MessageId, depth: usize, route: &Route) -> Option<DirectPlan> {
        let mut claims = Claims::default();
        match claims.claim(route, &[ValueKind::Object])? {
            Destination::Inside(route) => self.plan_message(message, depth, route, &mut claims),
            _ => None,
        }
    }

    fn plan_message(
        &mut self,
        id: MessageId,
        depth: usize,
        route: &Route,
        claims: &mut Claims,
    ) -> Option<DirectPlan> {
        let message = &self.schema[id];
        let oneofs = message.oneofs();
        self.budget.spend(message.fields().len() + oneofs.len())?;
        let wants_oneof_name = oneofs
            .iter()
            .any(|oneof| route.below_key(&oneof.name).is_some());
        if message.well_known().is_some() || depth >= MAX_DEPTH || wants_oneof_name {
            return None;
        }

        // The oneofs have the first of the exclusive bits.
        let mut bits_used = oneofs.len();
        let mut fields = Vec::new();
        for field in message.fields() {
            let destination = claims.claim_field(route, &field.name, self.kinds(field))?;
            let step = self.plan_step(field, depth + 1, destination, claims)?;

            let mut bit = oneofs
                .iter()
                .position(|oneof| field.oneof == Some(oneof.id));
            if bit.is_none() && matches!(step, Step::Inside(_)) {
                bit = Some(bits_used);
                bits_used += 1;
            }
            if bits_used > u64::BITS as usize {
                return None;
            }
            fields.push(FieldPlan {
                step,
                wire_type: field.ty.wire_type(),
                exclusive_bit: bit.map_or(0, |bit| 1 << bit),
            });
        }
        Some(DirectPlan::new(self.schema, id, depth + 1, fields))
    }

    fn plan_step(
        &mut self,
        field: &MessageField,
        depth: usize,
        destination: Destination<'_>,
        claims: &mut Claims,
    ) -> Option<Step> {
        let step = match (destination, field.cardinality, &field.ty) {
            (Destination::Nowhere, Cardinality::Repeated, _)
            | (Destination::Nowhere, _, FieldType::Message(_)) => Step::Check,
            (Destination::Nowhere, ..) => Step::Skip,
            (Destination::Column { column, nesting }, ..) => {
                let step = self.plan_column(field, depth, column, nesting);
                step.unwrap_or_else(|| Step::ThroughTape {
                    column,
                    nesting: nesting.clone(),
                })
            }
            (
                Destination::EveryItem { column, route },
                Cardinality::Repeated,
                FieldType::Message(item),
            ) => {
                let plan = self.plan_row(*item, depth, route)?;
                Step::FromEveryItem { column, plan }
            }
            (Destination::Inside(route), Cardinality::Optional, FieldType::Message(inner)) => {
                Step::Inside(self.plan_message(*inner, depth, route, claims)?)
            }
            _ => return None,
        };
        Some(step)
    }

    /// For a field that a column takes whole.
    fn plan_column(
        &mut self,
        field: &MessageField,
        depth: usize,
        column: usize,
        nesting: &Nesting,
    ) -> Option<Step> {
        let step = match (field.cardinality, &field.ty, nesting) {
            (Cardinality::Optional, FieldType::Message(inner), _) => {
                let plan = self.plan_tuple(*inner, depth, nesting)?;
                Step::Tuple { column, plan }
            }
            (Cardinality::Repeated, FieldType::Message(inner), Nesting::Array(item)) => {
                let plan = self.plan_tuple(*inner, depth, item)?;
                Step::Tuples { column, plan }
            }
            (_, FieldType::Message(_), _) => return None,
            (Cardinality::Repeated, _, Nesting::Array(_)) => Step::Scalars { column },
            (Cardinality::Implicit | Cardinality::Optional, ..) => Step::Scalar { column },
            _ => return None,
        };
        Some(step)
    }

    fn plan_tuple(
        &mut self,
        message: MessageId,
        depth: usize,
        nesting: &Nesting,
    ) -> Option<DirectPlan> {
        let Nesting::Tuple(tuple) = nesting else {
            return None;
        };
        self.plan_row(message, depth, members_route(tuple)?)
    }

    /// What a field's value can be, besides null.
    fn kinds(&self, field: &MessageField) -> &'static [ValueKind] {
        match (field.cardinality, &field.ty) {
            (Cardinality::Repeated, _) => &[ValueKind::Array],
            (Cardinality::Map, _) => &[ValueKind::Object],
            (_, FieldType::Message(inner)) => match self.schema[*inner].well_known() {
                Some(_) => ANY_KIND,
                None => &[ValueKind::Object],
            },
            (_, FieldType::Scalar(Scalar::String)) => &[ValueKind::Text],
            _ => &[ValueKind::OtherScalar],
        }
    }
}
