//! Rewind, skip and forget: a change to one view's cursors, planned and then applied to a group with no member.

use std::sync::Arc;

use serde::Serialize;
use weirhouse_kafka::Position;
use weirhouse_ledger::{Cursors, Manifest, Range, Start, ViewName};
use weirhouse_types::quote_text;

use super::{Group, GroupTopic, position};
use crate::dead_letters::{Letter, Sender, Stage};
use crate::ranges::read_ranges;
use crate::{Host, Problem, StreamConfig};

/// One line of a plan.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: i64,
    pub to: Option<i64>,
    /// What becomes of the messages in between.
    pub effect: &'static str,
}

pub struct Rewind {
    pub to: Result<Start, i64>,
    /// The default is all.
    pub topic: Option<String>,
    pub partitions: Vec<i32>,
}

/// The plan for one topic.
struct Change {
    after: Cursors,
    skipped: Vec<Arc<Manifest>>,
    lost: Vec<Range>,
    rewound: Vec<Range>,
}

pub struct CursorEdit<'a> {
    host: &'a Host,
    stream: &'a StreamConfig,
    view: ViewName,
    group: Group,
    changes: Vec<Change>,
    pub moves: Vec<Move>,
}

fn refusal(cause: String) -> Problem {
    Problem::new(&[], cause)
}

/// Only a member can commit to a live group, and its hosts would overwrite the change.
fn ensure_idle(group: &Group, name: &str) -> Result<(), Problem> {
    let hosts: Vec<String> = group
        .cluster
        .members(name)?
        .into_iter()
        .map(|member| member.host)
        .collect();
    if hosts.is_empty() {
        return Ok(());
    }
    Err(refusal(format!(
        "the group {name:?} has running hosts, at {}, and Kafka lets only them move its cursors. Stop them, run this again, \
         and start them; one that was killed counts until its session times out",
        hosts.join(", ")
    )))
}

impl<'a> CursorEdit<'a> {
    fn plan(
        host: &'a Host,
        stream: &'a StreamConfig,
        view: &str,
        change: impl Fn(&Group, &GroupTopic, &mut Change) -> Result<(), Problem>,
    ) -> Result<Self, Problem> {
        let group = Group::read(host, stream)?;
        if !group
            .topics
            .iter()
            .flat_map(|topic| topic.cursors.0.values())
            .any(|own| own.cursors.contains_key(view))
        {
            return Err(refusal(format!(
                "the group {:?} has no cursor for a view {view:?}",
                stream.group
            )));
        }
        ensure_idle(&group, &stream.group)?;
        let (mut changes, mut moves) = (Vec::new(), Vec::new());
        for topic in &group.topics {
            let mut own = Change {
                after: topic.cursors.clone(),
                skipped: Vec::new(),
                lost: Vec::new(),
                rewound: Vec::new(),
            };
            change(&group, topic, &mut own)?;
            for (&partition, before) in &topic.cursors.0 {
                let (before, after) = (
                    before.cursors.get(view),
                    own.after.0[&partition].cursors.get(view),
                );
                let Some(before) = before.filter(|_| before != after) else {
                    continue;
                };
                let is_here =
                    |ranges: &[Range]| ranges.iter().any(|range| range.partition == partition);
                let effect = match own.skipped.iter().any(|block| is_here(&block.ranges)) {
                    _ if after.is_none() => "the cursor is dropped",
                    _ if is_here(&own.rewound) => "read and stored again",
                    true if is_here(&own.lost) => {
                        "dead letters, but for what retention removed, which is lost"
                    }
                    true => "dead letters",
                    false if is_here(&own.lost) => "lost: retention removed them",
                    false => "an open block that needs no insert is closed",
                };
                let (from, to) = (before.offset, after.map(|cursor| cursor.offset));
                moves.push(Move {
                    topic: topic.name.clone(),
                    partition,
                    from,
                    to,
                    effect,
                });
            }
            changes.push(own);
        }
        Ok(Self {
            host,
            stream,
            view: view.into(),
            group,
            changes,
            moves,
        })
    }

    pub fn rewind(
        host: &'a Host,
        stream: &'a StreamConfig,
        view: &str,
        rewind: &Rewind,
    ) -> Result<Self, Problem> {
        Self::plan(host, stream, view, |group, topic, change| {
            if rewind
                .topic
                .as_ref()
                .is_some_and(|name| *name != topic.name)
            {
                return Ok(());
            }
            let earliest = topic.offsets(&group.cluster, Position::Earliest)?;
            let mut to = match rewind.to {
                Ok(start) => topic.offsets(&group.cluster, position(start))?,
                Err(offset) => earliest
                    .iter()
                    .map(|(partition, first)| (*partition, offset.max(*first)))
                    .collect(),
            };
            if let Some(absent) = rewind
                .partitions
                .iter()
                .find(|partition| !to.contains_key(partition))
            {
                return Err(refusal(format!("{} has no partition {absent}", topic.name)));
            }
            to.retain(|partition, _| {
                rewind.partitions.is_empty() || rewind.partitions.contains(partition)
            });
            change.rewound = change.after.rewind(view, &to).map_err(|open| {
                refusal(format!(
                    "the view has block {} open; run a host until it is stored, or use `view skip`",
                    open.id
                ))
            })?;
            Ok(())
        })
    }

    pub fn skip(host: &'a Host, stream: &'a StreamConfig, view: &str) -> Result<Self, Problem> {
        Self::plan(host, stream, view, |group, topic, change| {
            let earliest = topic.offsets(&group.cluster, Position::Earliest)?;
            change.skipped = change.after.skip_blocks(&view.into());
            let ranges = change.skipped.iter().flat_map(|block| &block.ranges);
            let gone = ranges.map(|range| Range {
                end: range.end.min(earliest[&range.partition]),
                ..*range
            });
            change.lost = gone.filter(|range| range.start < range.end).collect();
            change
                .lost
                .extend(change.after.skip_removed(view, &earliest));
            Ok(())
        })
    }

    pub fn forget(host: &'a Host, stream: &'a StreamConfig, view: &str) -> Result<Self, Problem> {
        if stream.views.iter().any(|own| own.name == view) {
            return Err(refusal(format!(
                "the view {view:?} is still in the config; remove it there first"
            )));
        }
        Self::plan(host, stream, view, |_, _, change| {
            change.after.forget(view);
            Ok(())
        })
    }

    /// Dead letters come before the commit, so it can be stopped and run again.
    pub fn apply(self) -> Result<(), Problem> {
        let began = crate::status::now();
        for (topic, change) in self.group.topics.iter().zip(&self.changes) {
            self.record(&topic.name, change)?;
        }
        let group = Group::read(self.host, self.stream)?;
        ensure_idle(&group, &self.stream.group)?;
        if !group.topics.iter().map(|topic| &topic.stored).eq(self
            .group
            .topics
            .iter()
            .map(|topic| &topic.stored))
        {
            return Err(refusal(
                "a host has moved the cursors since the plan was made; run this again".into(),
            ));
        }
        for (topic, Change { after, rewound, .. }) in group.topics.iter().zip(&self.changes) {
            let changed = after
                .0
                .iter()
                .filter(|(partition, metadata)| topic.cursors.0[partition] != **metadata);
            let commits = changed.filter_map(|(partition, metadata)| {
                let offset =
                    metadata.offset(|name| self.stream.views.iter().any(|view| view.name == name));
                Some((
                    *partition,
                    offset.or(topic.stored[partition].offset)?,
                    metadata.encode(),
                ))
            });
            group
                .cluster
                .commit(&topic.name, &Vec::from_iter(commits))?;
            if !rewound.is_empty() {
                // The view now reads these again, so replaying their letters too would repeat rows.
                let (stream, topic) = (quote_text(&self.stream.name), quote_text(&topic.name));
                let ranges = super::letters::within(rewound);
                let old = format!(
                    "stream = {stream} AND topic = {topic} AND {ranges} AND toFloat64(failed_at) <= {began}"
                );
                self.host.dead_letters()?.settle(
                    self.host,
                    &old,
                    std::slice::from_ref(&self.view),
                )?;
            }
        }
        Ok(())
    }

    fn record(&self, topic: &str, change: &Change) -> Result<(), Problem> {
        let sender = Sender {
            stream: &self.stream.name,
            topic,
            view: &self.view,
            missed_by: std::slice::from_ref(&self.view),
        };
        let store = |letters: &[Letter], token: String| {
            self.host
                .dead_letters()?
                .store(self.host, letters, &sender, &token)
        };
        for block in &change.skipped {
            let kept = block.ranges.iter().map(|range| {
                let gone = change
                    .lost
                    .iter()
                    .find(|lost| (lost.partition, lost.start) == (range.partition, range.start));
                Range {
                    start: gone.map_or(range.start, |gone| gone.end),
                    ..*range
                }
            });
            let (kept, mut letters): (Vec<_>, _) = (
                kept.filter(|range| range.start < range.end).collect(),
                Vec::new(),
            );
            read_ranges(self.host, topic, &kept, |partition, messages| {
                let reason = format!("an operator skipped block {}", block.id);
                letters.extend(Letter::all(
                    messages,
                    partition,
                    (0..messages.len()).map(|at| (at, 0, Stage::Skip, reason.clone())),
                ));
            })?;
            letters.sort_by_key(|letter| (letter.partition, letter.offset));
            store(&letters, format!("{}:{}:skip", block.id, self.view))?;
        }
        let lost: Vec<Letter> = change.lost.iter().map(Letter::lost).collect();
        if lost.is_empty() {
            Ok(())
        } else {
            store(
                &lost,
                format!("{}:{topic}:{}:lost", self.stream.group, self.view),
            )
        }
    }
}
