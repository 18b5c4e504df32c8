//! Takes over partitions: reads their metadata, judges open manifests, and gives new views cursors.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::blocks::{Block, Duty, Rows, Step};
use crate::ledger::{KAFKA_RETRY, Origin, Owned};
use crate::{
    Action, BlockId, Cursor, Cursors, Generations, Ledger, Manifest, Metadata, MetadataError,
    Partition, Start, Stored, Time, View, ViewName,
};

/// How often to look again while something depends on other hosts' metadata.
pub(crate) const SURVEY_INTERVAL: Duration = Duration::from_secs(3);

/// Every partition's metadata, as Kafka has it.
pub(crate) struct Survey(BTreeMap<Partition, Result<Option<Metadata>, MetadataError>>);

/// What the siblings say of one view's part in a block.
pub(crate) struct Verdict {
    /// A sibling never got the manifest, so nobody has inserted it and nobody will.
    pub void: bool,
    unreadable: bool,
    /// The highest that any sibling has.
    pub generations: Generations,
    pub done: Vec<Generations>,
}

impl Survey {
    fn ours(&self) -> impl Iterator<Item = &Metadata> {
        self.0.values().flatten().flatten()
    }

    pub fn of(cursors: &Cursors) -> Self {
        let partitions = cursors
            .0
            .values()
            .flat_map(|own| own.cursors.values())
            .flat_map(|cursor| &cursor.open);
        let partitions = partitions
            .flat_map(|open| &open.manifest.ranges)
            .map(|range| range.partition);
        Self(
            partitions
                .map(|partition| (partition, Ok(cursors.0.get(&partition).cloned())))
                .collect(),
        )
    }

    pub fn judge(&self, manifest: &Manifest, view: &str) -> Verdict {
        let mut verdict = Verdict {
            void: false,
            unreadable: false,
            generations: Generations::default(),
            done: Vec::new(),
        };
        for range in &manifest.ranges {
            match self.0.get(&range.partition) {
                Some(Ok(Some(sibling))) => match (
                    sibling.open(manifest.id, view),
                    sibling.finished(manifest.id, view),
                ) {
                    (Some(open), _) => verdict.generations.merge(&open.generations),
                    (_, Some(done)) => {
                        verdict.generations.merge(&done.generations);
                        verdict.done.push(done.generations.clone());
                    }
                    _ => verdict.void = true,
                },
                Some(Ok(None)) => verdict.void = true,
                _ => verdict.unreadable = true,
            }
        }
        verdict.void &= verdict.done.is_empty();
        verdict
    }
}

impl<B> Ledger<B> {
    /// `stored` has every partition of the topic, or is `None` if Kafka did not answer.
    pub fn handle_survey(&mut self, now: Time, stored: Option<&BTreeMap<Partition, Stored>>) {
        self.touch();
        let Some(stored) = stored else {
            self.kafka_retry_at = now + KAFKA_RETRY;
            return;
        };
        self.survey_at = None;
        let mut survey = Survey(
            stored
                .iter()
                .map(|(partition, stored)| (*partition, stored.ours()))
                .collect(),
        );
        let mut of_old_topic = BTreeSet::new();
        for (partition, metadata) in &mut survey.0 {
            if matches!(metadata, Ok(Some(old)) if !old.is_of_topic(self.topic_id)) {
                of_old_topic.insert(*partition);
                *metadata = Ok(None);
            }
        }
        self.load(&survey, stored, &of_old_topic);
        let all_judged = self.adopt_open_blocks(now, &survey);
        self.check_duties(now, &survey);
        let readable = survey.0.values().all(Result::is_ok);
        let open = survey.ours().flat_map(|metadata| &metadata.cursors);
        let open: BTreeSet<_> = open
            .filter_map(|(view, cursor)| Some((cursor.open.as_ref()?.manifest.id, view)))
            .collect();
        for owned in self.owned.values_mut().filter(|_| readable) {
            owned
                .metadata
                .done
                .retain(|done| open.contains(&(done.block, &done.view)));
        }
        if !all_judged
            || !self.unread.is_empty()
            || self
                .owned
                .values()
                .any(|owned| !owned.metadata.done.is_empty())
        {
            self.survey_by(now + SURVEY_INTERVAL);
        }
    }

    fn load(
        &mut self,
        survey: &Survey,
        stored: &BTreeMap<Partition, Stored>,
        of_old_topic: &BTreeSet<Partition>,
    ) {
        let first_partitions = survey
            .ours()
            .map(|metadata| metadata.first_partitions)
            .min()
            .unwrap_or(stored.len() as u32);
        for partition in std::mem::take(&mut self.unread).into_keys() {
            let (metadata, origin) = match survey.0.get(&partition) {
                Some(Ok(Some(metadata))) => (metadata.clone(), None),
                Some(Ok(_)) => {
                    let origin = match stored[&partition].offset {
                        _ if of_old_topic.contains(&partition) => Origin::NewPartition,
                        Some(offset) => Origin::Offset(offset),
                        None if partition as u32 >= first_partitions => Origin::NewPartition,
                        None => Origin::StreamStart,
                    };
                    (
                        Metadata {
                            topic_id: self.topic_id,
                            first_partitions,
                            ..Metadata::default()
                        },
                        Some(origin),
                    )
                }
                unusable => {
                    self.unread.insert(
                        partition,
                        unusable.and_then(|error| Some(error.as_ref().err()?.to_string())),
                    );
                    continue;
                }
            };
            let (located, lanes, retries) = Default::default();
            // The committed offset follows this host's views, which may not be those of the last owner.
            let commit_by = origin.is_none().then_some(Time::ZERO);
            self.owned.insert(
                partition,
                Owned {
                    metadata,
                    commit_by,
                    origin,
                    located,
                    lanes,
                    retries,
                    leaving: false,
                },
            );
        }
    }

    /// Makes a duty of each open manifest that has none. Returns whether all could be judged.
    fn adopt_open_blocks(&mut self, now: Time, survey: &Survey) -> bool {
        let mut all_judged = true;
        for owned in self.owned.values_mut() {
            for View { name, .. } in self.settings.views.iter().filter(|view| !view.paused) {
                let Some(cursor) = owned.metadata.cursors.get_mut(name) else {
                    continue;
                };
                let Some(open) = &cursor.open else { continue };
                let id = open.manifest.id;
                if let Some(duty) = self
                    .blocks
                    .get_mut(&id)
                    .and_then(|block| block.duties.get_mut(name))
                {
                    duty.generations.merge(&open.generations);
                    continue;
                }
                let verdict = survey.judge(&open.manifest, name);
                if verdict.void {
                    cursor.open = None;
                    owned.commit_before(now);
                } else if verdict.unreadable {
                    all_judged = false;
                } else {
                    let new = || Block {
                        manifest: open.manifest.clone(),
                        confirmed: true,
                        shared: true,
                        duties: BTreeMap::new(),
                    };
                    let block = self.blocks.entry(id).or_insert_with(new);
                    block.shared = true;
                    let duty = Duty::new(open.fingerprint, Step::Survey, Rows::None);
                    block.duties.insert(
                        name.clone(),
                        Duty {
                            generations: open.generations.clone(),
                            ..duty
                        },
                    );
                }
            }
        }
        all_judged
    }

    /// Closes the duties that a sibling has finished, and lets the others go on.
    fn check_duties(&mut self, now: Time, survey: &Survey) {
        let mut checked: Vec<(BlockId, ViewName, bool)> = Vec::new();
        for (id, block) in &mut self.blocks {
            for (view, duty) in block
                .duties
                .iter_mut()
                .filter(|(_, duty)| duty.step == Step::Survey)
            {
                let verdict = survey.judge(&block.manifest, view);
                duty.generations.merge(&verdict.generations);
                duty.step = Step::Commit;
                checked.push((
                    *id,
                    view.clone(),
                    verdict
                        .done
                        .iter()
                        .any(|done| done.covers(&duty.generations)),
                ));
            }
        }
        for (block, view, done) in checked {
            if done {
                self.close(now, block, &view)
            } else {
                self.record(block, &view, now)
            }
        }
    }

    /// Gives a cursor to each view without one, or returns the question that must be answered first.
    pub(crate) fn place_views(&mut self, now: Time) -> Option<Action<B>> {
        let mut unknown = BTreeMap::<Start, Vec<Partition>>::new();
        let views = &self.settings.views;
        for (partition, owned) in &mut self.owned {
            let cursors = &owned.metadata.cursors;
            let new = views
                .iter()
                .filter(|view| !cursors.contains_key(&view.name));
            let offsets = new.map(|view| {
                let start = match (owned.origin, view.start) {
                    (Some(Origin::NewPartition), _) => Start::Earliest,
                    (_, Some(start)) => start,
                    (Some(Origin::StreamStart), _) => self.settings.start,
                    (Some(Origin::Offset(offset)), _) => return Ok((view, offset)),
                    (None, _) => {
                        let lead = views
                            .iter()
                            .filter_map(|view| cursors.get(&view.name))
                            .map(|cursor| cursor.offset)
                            .max();
                        return Ok((
                            view,
                            lead.or(cursors.values().map(|cursor| cursor.offset).max())
                                .unwrap_or(0),
                        ));
                    }
                };
                owned
                    .located
                    .get(&start)
                    .map(|offset| (view, *offset))
                    .ok_or(start)
            });
            // All at once, so that a crash cannot leave a view to start at another's offset.
            match offsets.collect::<Result<Vec<_>, Start>>() {
                Err(start) => unknown.entry(start).or_default().push(*partition),
                Ok(offsets) if offsets.is_empty() => {}
                Ok(offsets) => {
                    let cursors = offsets
                        .into_iter()
                        .map(|(view, offset)| (view.name.clone(), Cursor::at(offset)));
                    owned.metadata.cursors.extend(cursors);
                    owned.origin = None;
                    owned.located.clear();
                    owned.commit_before(now);
                }
            }
        }
        unknown
            .pop_first()
            .map(|(start, partitions)| Action::Locate { start, partitions })
    }

    /// `offsets` is `None` if Kafka did not answer.
    pub fn handle_located(
        &mut self,
        now: Time,
        start: Start,
        offsets: Option<&BTreeMap<Partition, i64>>,
    ) {
        self.touch();
        if offsets.is_none() {
            self.kafka_retry_at = now + KAFKA_RETRY;
        }
        for (partition, offset) in offsets.into_iter().flatten() {
            if let Some(owned) = self.owned.get_mut(partition) {
                owned.located.insert(start, *offset);
            }
        }
    }
}
