//! Avro's binary encoding, straight into the builders. `crate::direct` says when that is done.

use weirhouse_types::{Builder, Value};

use super::read::{array, blocks, int, length, long};
use super::schema::{Logical, Node, RecordField, Schema};
use crate::direct::{
    ANY_KIND, Destination, FilledColumns, PlanningBudget, declined, end_tuple, members_route,
};
use crate::fill::fill_absent;
use crate::nested;
use crate::route::{Route, Shape};
use crate::source::{Kind, Outcome};
use crate::spec::MAX_DEPTH;
use crate::tape::Tape;

/// A step for each field of a record, in the writer's order.
pub(super) struct DirectPlan(Vec<Step>);

enum Step {
    Column(usize, Fill),
    /// A value that no column wants. It is read all the same, since a damaged message is a reject.
    Skip(Position),
    /// A record with columns among its fields, which may be null.
    Optional {
        null_branch: i64,
        steps: Vec<Step>,
    },
}

/// How one value goes into one builder.
struct Fill {
    /// Set if the value is a union of null and one other type.
    null_branch: Option<i64>,
    how: How,
}

enum How {
    Int,
    Long,
    Double,
    Text,
    /// Any other node that is one value.
    Single(usize),
    Array(Box<Fill>),
    /// An array, of each of whose items the steps take one value.
    Each(Vec<Step>),
    Tuple(Vec<Step>),
    /// What is rare or has many rules, such as a map or a wider union: this one value takes the plain way.
    Taped(Position, Shape),
}

/// A node, and how deep in the message it is.
#[derive(Clone, Copy)]
struct Position {
    node: usize,
    depth: usize,
}

impl Position {
    fn inner(self, node: usize) -> Option<Self> {
        let depth = self.depth + 1;
        (depth <= MAX_DEPTH).then_some(Self { node, depth })
    }
}

struct Planner<'a> {
    schema: &'a Schema,
    budget: PlanningBudget,
}

impl DirectPlan {
    /// `None` if the messages are not records, or need the plain way.
    pub fn new(schema: &Schema, route: &Route) -> Option<Self> {
        if !matches!(schema.nodes[schema.root], Node::Record { .. }) {
            return None;
        }
        let mut planner = Planner {
            schema,
            budget: PlanningBudget::new(),
        };
        let root = Position {
            node: schema.root,
            depth: 0,
        };
        planner.row(root, route).map(Self)
    }

    /// Takes one datum. `tape` is room for the values that take the plain way.
    #[inline]
    pub fn read<'a>(
        &self,
        schema: &'a Schema,
        bytes: &mut &'a [u8],
        tape: &mut Tape<'a>,
        builders: &mut [Builder],
    ) -> Outcome {
        Reader { schema, tape }.steps(&self.0, bytes, builders)
    }
}

impl Planner<'_> {
    /// For a union of null and one other type, the null's branch and the other. Anything else is given as it is.
    fn without_null(&self, position: Position) -> (Option<i64>, Position) {
        let nodes = &self.schema.nodes;
        if let Node::Union(branches) = &nodes[position.node]
            && branches.len() == 2
            && let Some(null) = branches
                .iter()
                .position(|branch| matches!(nodes[*branch], Node::Null))
            && !matches!(nodes[branches[1 - null]], Node::Union(_))
        {
            let node = branches[1 - null];
            return (Some(null as i64), Position { node, ..position });
        }
        (None, position)
    }

    fn kinds(&self, position: Position) -> &'static [Kind] {
        let (_, position) = self.without_null(position);
        match &self.schema.nodes[position.node] {
            Node::String(_) => &[Kind::Text],
            Node::Array(_) => &[Kind::Array],
            Node::Record { .. } | Node::Map(_) => &[Kind::Object],
            node if node.is_single_value() => &[Kind::OtherScalar],
            _ => ANY_KIND,
        }
    }

    /// The steps that fill one row, or one tuple, from the value at this position.
    fn row(&mut self, position: Position, route: &Route) -> Option<Vec<Step>> {
        let mut filled = FilledColumns::default();
        let mut steps = Vec::new();
        let destination = filled.destination(route, self.kinds(position))?;
        self.add_steps(position, destination, &mut filled, &mut steps)?;
        Some(steps)
    }

    fn add_steps(
        &mut self,
        position: Position,
        destination: Destination<'_>,
        filled: &mut FilledColumns,
        steps: &mut Vec<Step>,
    ) -> Option<()> {
        let (null_branch, inner) = self.without_null(position);
        match (destination, &self.schema.nodes[inner.node]) {
            (Destination::Nowhere, _) => steps.push(Step::Skip(position)),
            (Destination::Column(column, shape), _) => {
                steps.push(Step::Column(column, self.fill(position, shape)))
            }
            (Destination::Each(column, route), Node::Array(item)) => {
                let how = How::Each(self.row(inner.inner(*item)?, route)?);
                steps.push(Step::Column(column, Fill { null_branch, how }));
            }
            (Destination::Inside(route), Node::Record { fields, .. }) => {
                let of_fields = self.fields(inner, fields, route, filled)?;
                match null_branch {
                    Some(null_branch) => steps.push(Step::Optional {
                        null_branch,
                        steps: of_fields,
                    }),
                    None => steps.extend(of_fields),
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn fields(
        &mut self,
        record: Position,
        fields: &[RecordField],
        route: &Route,
        filled: &mut FilledColumns,
    ) -> Option<Vec<Step>> {
        self.budget.spend(fields.len())?;
        let mut steps = Vec::new();
        for field in fields {
            let position = record.inner(field.node)?;
            let destination = filled.destination_of(route, &field.name, self.kinds(position))?;
            self.add_steps(position, destination, filled, &mut steps)?;
        }
        Some(steps)
    }

    fn fill(&mut self, position: Position, shape: &Shape) -> Fill {
        let (null_branch, inner) = self.without_null(position);
        let how = self.how(inner, shape);
        Fill {
            null_branch,
            how: how.unwrap_or_else(|| How::Taped(inner, shape.clone())),
        }
    }

    fn how(&mut self, position: Position, shape: &Shape) -> Option<How> {
        Some(match (&self.schema.nodes[position.node], shape) {
            (Node::Int(Logical::None), _) => How::Int,
            (Node::Long(Logical::None), _) => How::Long,
            (Node::Double, _) => How::Double,
            (Node::String(_), _) => How::Text,
            (node, _) if node.is_single_value() => How::Single(position.node),
            (Node::Array(item), Shape::Array(of_item)) => {
                How::Array(self.fill(position.inner(*item)?, of_item).into())
            }
            (Node::Record { .. }, Shape::Tuple(tuple)) => {
                How::Tuple(self.row(position, members_route(tuple)?)?)
            }
            _ => return None,
        })
    }
}

/// Takes the branch of a union of two, and returns whether it is the null.
#[inline(always)]
fn is_null(bytes: &mut &[u8], null_branch: i64) -> Outcome<bool> {
    match long(bytes)? {
        branch @ (0 | 1) => Ok(branch == null_branch),
        _ => Err(declined()),
    }
}

/// Calls `item` for each item of an array. It declines one that takes no bytes, since only the tape limits those.
#[inline(always)]
fn items<'a>(bytes: &mut &'a [u8], mut item: impl FnMut(&mut &'a [u8]) -> Outcome) -> Outcome {
    blocks(bytes, |bytes| {
        let bytes_before = bytes.len();
        item(bytes)?;
        if bytes.len() == bytes_before {
            return Err(declined());
        }
        Ok(())
    })
}

struct Reader<'a, 'tape> {
    schema: &'a Schema,
    tape: &'tape mut Tape<'a>,
}

impl<'a> Reader<'a, '_> {
    fn steps(&mut self, steps: &[Step], bytes: &mut &'a [u8], builders: &mut [Builder]) -> Outcome {
        for step in steps {
            match step {
                Step::Column(column, fill) => self.fill(fill, bytes, &mut builders[*column])?,
                Step::Skip(position) => self.onto_tape(*position, bytes)?,
                Step::Optional { null_branch, steps } => {
                    if !is_null(bytes, *null_branch)? {
                        self.steps(steps, bytes, builders)?;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn fill(&mut self, fill: &Fill, bytes: &mut &'a [u8], builder: &mut Builder) -> Outcome {
        if let Some(null_branch) = fill.null_branch
            && is_null(bytes, null_branch)?
        {
            return builder.push(Value::Null);
        }
        match &fill.how {
            How::Int => builder.push(Value::Int(int(bytes)?)),
            How::Long => builder.push(Value::Int(long(bytes)?)),
            How::Double => builder.push(Value::Float64(f64::from_le_bytes(array(bytes)?))),
            How::Text => {
                let len = length(bytes)?;
                builder.push_text_at_start(len, bytes)?;
                *bytes = &bytes[len..];
                Ok(())
            }
            How::Single(node) => self.single(*node, bytes, builder),
            How::Array(item) => self.array(item, bytes, builder),
            How::Each(steps) => self.each(steps, bytes, builder),
            How::Tuple(steps) => {
                self.steps(steps, bytes, builder.children())?;
                end_tuple(builder)
            }
            How::Taped(position, shape) => {
                self.onto_tape(*position, bytes)?;
                nested::fill(self.tape, shape, builder)
            }
        }
    }

    #[inline(never)]
    fn single(&mut self, node: usize, bytes: &mut &'a [u8], builder: &mut Builder) -> Outcome {
        let value = self.schema.nodes[node].read_single_value(bytes)?;
        builder.push(value.ok_or_else(declined)?)
    }

    fn array(&mut self, item: &Fill, bytes: &mut &'a [u8], builder: &mut Builder) -> Outcome {
        items(bytes, |bytes| {
            builder.allow_item()?;
            self.fill(item, bytes, builder.child(0))
        })?;
        builder.end_row()
    }

    #[inline(never)]
    fn each(&mut self, steps: &[Step], bytes: &mut &'a [u8], builder: &mut Builder) -> Outcome {
        items(bytes, |bytes| {
            builder.allow_item()?;
            let row = builder.child(0).len();
            self.steps(steps, bytes, builder.children())?;
            fill_absent(builder.children(), row, |_| "")
        })?;
        builder.end_row()
    }

    #[inline(never)]
    fn onto_tape(&mut self, position: Position, bytes: &mut &'a [u8]) -> Outcome {
        self.tape.clear();
        self.schema
            .read(position.node, bytes, self.tape, position.depth)
    }
}
