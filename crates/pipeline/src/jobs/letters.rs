//! Sends dead letters through today's decoder and plugins, exactly once.
//!
//! The table itself keeps the job's progress. A *claim* marks some letters with a random id, as a manifest
//! does a block. Their rows are inserted under tokens of that id, and then the letters are settled. A
//! claim that is found at the start is finished first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use serde::{Deserialize, Serialize};
use weirhouse_decode::{Message, Messages};
use weirhouse_ledger::{BlockId, FailureKind, Generations, Manifest, Range, ViewName};
use weirhouse_sandbox::Patience;
use weirhouse_types::quote_text;

use super::Group;
use crate::batch::{MAX_MESSAGES, Work};
use crate::dead_letters::{DeadLetters, Letter, Sender, Stage, names};
use crate::memory::Account;
use crate::{Host, Problem, Program};

/// The most letters in one claim, and their bytes.
const CLAIM: (usize, u64) = (50_000, 32 << 20);

/// Kept as JSON in the letters' `replaying` column, so a new field needs a default.
#[derive(Serialize, Deserialize)]
struct Claim {
    id: String,
    /// Each view's fingerprint, and the generations of its tokens.
    views: BTreeMap<ViewName, (u64, Vec<u8>)>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Replayed {
    pub letters: u64,
    pub rows_stored: u64,
    pub still_failing: u64,
}

/// A message, with the rows of it that each view missed. `None` is all of them.
struct Missed {
    partition: i32,
    message: Messages,
    by: BTreeMap<ViewName, Option<BTreeSet<u32>>>,
    /// The `view` of its first letter.
    view: String,
}

/// A condition on the dead-letter table.
pub(super) fn within(ranges: &[Range]) -> String {
    let ranges: Vec<String> = ranges
        .iter()
        .map(
            |Range {
                 partition,
                 start,
                 end,
             }| format!("({partition}, {start}, {end})"),
        )
        .collect();
    let ranges = format!(
        "[{}]::Array(Tuple(UInt64, UInt64, UInt64))",
        ranges.join(", ")
    );
    format!("arrayExists(r -> partition = r.1 AND offset >= r.2 AND offset < r.3, {ranges})")
}

struct Job<'a> {
    host: &'a Arc<Host>,
    program: &'a Arc<Program>,
    table: Arc<DeadLetters>,
    topic: &'a str,
    /// Selects the topic's letters.
    own: String,
    done: &'a mut Replayed,
}

impl Host {
    /// Replays what these views missed. `progress` is called after each claim.
    pub fn replay_dead_letters(
        self: &Arc<Self>,
        program: &Arc<Program>,
        views: &[ViewName],
        mut progress: impl FnMut(&Replayed),
    ) -> Result<Replayed, Problem> {
        let mut done = Replayed::default();
        for topic in Group::read(self, &program.config)?.topics {
            let own = format!(
                "stream = {} AND topic = {}",
                quote_text(&program.config.name),
                quote_text(&topic.name)
            );
            let mut job = Job {
                host: self,
                program,
                table: self.dead_letters()?,
                topic: &topic.name,
                own,
                done: &mut done,
            };
            job.finish_old_claims()?;
            // A host may yet store the rows of a block that is still open.
            let open = topic.cursors.0.iter().flat_map(|(partition, metadata)| {
                views.iter().filter_map(|view| {
                    metadata
                        .cursors
                        .get(view)?
                        .open
                        .as_ref()?
                        .manifest
                        .range(*partition)
                })
            });
            let (open, wanted) = (within(&open.collect::<Vec<_>>()), names(views));
            let mut rest = format!(
                "{} AND replaying = '' AND stage != 'lost' AND hasAny(missed_by, {wanted}) AND NOT {open}",
                job.own
            );
            let all = rest.clone();
            while let Some((partition, offset)) = job.last_of_next_claim(&rest)? {
                let views = views.iter().filter_map(|name| {
                    Some((name.clone(), (program.view(name)?.fingerprint, Vec::new())))
                });
                let claim = Claim {
                    id: BlockId(crate::stream::random()).to_string(),
                    views: views.collect(),
                };
                let text = job.mark(
                    &format!("{rest} AND (partition, offset) <= ({partition}, {offset})"),
                    &claim,
                )?;
                job.finish(claim, &text)?;
                progress(job.done);
                rest = format!("{all} AND (partition, offset) > ({partition}, {offset})");
            }
        }
        Ok(done)
    }
}

impl Job<'_> {
    fn select<T: serde::de::DeserializeOwned>(
        &self,
        columns: &str,
        rest: &str,
    ) -> Result<Vec<T>, Problem> {
        let sql = format!(
            "SELECT {columns} FROM {} WHERE {rest}",
            self.table.target.binding.table
        );
        Ok(self.host.wait(self.host.server.query_slowly(&sql))?)
    }

    fn finish_old_claims(&mut self) -> Result<(), Problem> {
        let claims: Vec<(String,)> = self.select(
            "DISTINCT replaying",
            &format!("{} AND replaying != ''", self.own),
        )?;
        for (text,) in claims {
            // Mutations run in order, so after this one the claim is on all its letters or settled on all.
            self.table.sweep(self.host)?;
            let claim = serde_json::from_str(&text);
            self.finish(
                claim.map_err(|_| {
                    Problem::new(
                        &[],
                        "a newer Weirhouse left a replay unfinished; finish it with that",
                    )
                })?,
                &text,
            )?;
        }
        Ok(())
    }

    fn last_of_next_claim(&self, rest: &str) -> Result<Option<(u64, u64)>, Problem> {
        let first = format!("{rest} ORDER BY partition, offset LIMIT {}", CLAIM.0);
        let (sizes, mut bytes): (Vec<(u64, u64, u64)>, _) = (
            self.select("partition, offset, length(key) + length(value)", &first)?,
            0,
        );
        let fitting = sizes
            .iter()
            .take_while(|letter| (bytes < CLAIM.1, bytes += letter.2).0);
        Ok(fitting.last().map(|letter| (letter.0, letter.1)))
    }

    fn mark(&self, condition: &str, claim: &Claim) -> Result<String, Problem> {
        let text = serde_json::to_string(claim).map_err(|error| Problem::new(&[], error))?;
        self.table
            .mutate(
                self.host,
                &format!("UPDATE replaying = {} WHERE {condition}", quote_text(&text)),
            )
            .map(|()| text)
    }

    fn read(&mut self, claimed: &str) -> Result<Vec<Missed>, Problem> {
        type Bytes = (Option<i64>, String, String, bool, Vec<(String, String)>);
        type Stored = (i32, i64, i64, u32, u8, String, Vec<ViewName>, Bytes);
        let columns = "partition, offset, toUnixTimestamp64Milli(failed_at), row, stage IN ('decode', 'skip'), view, missed_by, \
            tuple(toUnixTimestamp64Milli(timestamp), base64Encode(key), base64Encode(value), tombstone, \
            arrayMap(h -> [base64Encode(h.1), base64Encode(h.2)], headers))";
        let letters: Vec<Stored> = self.select(
            columns,
            &format!("{claimed} ORDER BY partition, offset, failed_at, view, row"),
        )?;
        self.done.letters += letters.len() as u64;
        let decode = |text: &String| {
            base64::engine::general_purpose::STANDARD
                .decode(text)
                .unwrap_or_default()
        };
        let (mut missed, mut last) = (BTreeMap::<(i32, i64, Bytes), Missed>::new(), None);
        for (partition, offset, failed_at, row, whole, view, views, mut bytes) in letters {
            // Of a large message's letters, only the first carry its bytes.
            match &last {
                Some((place, first))
                    if *place == (partition, offset, failed_at) && bytes == Bytes::default() =>
                {
                    bytes.clone_from(first)
                }
                _ => last = Some(((partition, offset, failed_at), bytes.clone())),
            }
            // A topic that was made again has other messages at the same offsets.
            let entry = missed.entry((partition, offset, bytes)).or_insert_with_key(
                |(_, _, (timestamp, key, value, tombstone, headers))| {
                    let (mut message, key, value) =
                        (Messages::default(), decode(key), decode(value));
                    let (key, value) = (
                        (!key.is_empty()).then_some(&key[..]),
                        (!tombstone).then_some(&value[..]),
                    );
                    message.push(Message {
                        offset,
                        timestamp: *timestamp,
                        key,
                        value,
                    });
                    headers.iter().for_each(|(name, value)| {
                        message.push_header(&decode(name), &decode(value))
                    });
                    Missed {
                        partition,
                        message,
                        by: BTreeMap::new(),
                        view,
                    }
                },
            );
            for view in views {
                let rows = entry.by.entry(view).or_insert(Some(BTreeSet::new()));
                if whole == 1 {
                    *rows = None
                } else {
                    rows.iter_mut().for_each(|rows| _ = rows.insert(row))
                }
            }
        }
        Ok(missed.into_values().collect())
    }

    fn finish(&mut self, mut claim: Claim, text: &str) -> Result<(), Problem> {
        let claimed = format!("{} AND replaying = {}", self.own, quote_text(text));
        let (missed, id) = (
            self.read(&claimed)?,
            BlockId(u128::from_str_radix(&claim.id, 16).unwrap_or_default()),
        );
        // The messages that still do not decode, by their place, each with why and for which views.
        let mut undecoded = BTreeMap::<usize, (String, Vec<ViewName>)>::new();
        for (name, (fingerprint, generations)) in claim.views.clone() {
            let own: Vec<(usize, &Missed)> = missed
                .iter()
                .enumerate()
                .filter(|(_, each)| each.by.contains_key(&name))
                .collect();
            if own.is_empty() {
                continue;
            }
            let (program, view) =
                self.host
                    .version(self.program, &name, fingerprint, "a replay of dead letters")?;
            let (host, topic) = (self.host.clone(), self.topic.into());
            let (work, mut outputs) = (
                Arc::new(Work {
                    host,
                    program,
                    views: vec![view],
                    topic,
                    patience: Patience::Endless,
                }),
                Vec::new(),
            );
            for batch in own
                .chunk_by(|a, b| a.1.partition == b.1.partition)
                .flat_map(|same| same.chunks(MAX_MESSAGES))
            {
                let mut messages = Messages::default();
                batch
                    .iter()
                    .for_each(|(_, each)| messages.push_from(&each.message, 0));
                let rows: Vec<_> = batch
                    .iter()
                    .map(|(_, each)| each.by[&name].as_ref())
                    .collect();
                let (output, failures) =
                    work.run_rows(batch[0].1.partition, &messages, &rows, &Account::default())?;
                for failure in failures {
                    undecoded
                        .entry(batch[failure.message].0)
                        .or_insert((failure.reason, Vec::new()))
                        .1
                        .push(name.clone());
                }
                outputs.push(output);
            }
            let manifest = Arc::new(Manifest {
                id,
                sealed_at: 0,
                ranges: Vec::new(),
            });
            let (_, payload) = work
                .encode(&manifest, [name.clone()].into(), outputs)
                .remove(0);
            match self
                .host
                .wait(payload.send(self.host, &Generations(generations.clone())))
            {
                Ok(receipt) => {
                    self.done.rows_stored += receipt.counts.rows_out;
                    self.done.still_failing += receipt.counts.rows_rejected;
                }
                Err(error) => {
                    if let FailureKind::TokenSpent { insert } = error.failure.kind {
                        let mut next = Generations(generations);
                        next.raise(insert, next.of(insert).saturating_add(1));
                        claim.views.insert(name.clone(), (fingerprint, next.0));
                        self.mark(&claimed, &claim)?;
                    }
                    let reason = error.failure.reason;
                    return Err(Problem::new(
                        &[],
                        format!(
                            "view {name:?}: {reason}\n  Nothing is lost; run this again to go on"
                        ),
                    ));
                }
            }
        }
        let mut letters = BTreeMap::<(Vec<ViewName>, &str), Vec<Letter>>::new();
        for (at, (reason, views)) in undecoded {
            let Missed {
                partition,
                message,
                view,
                ..
            } = &missed[at];
            let view = if views.len() == 1 { view.as_str() } else { "" };
            letters
                .entry((views, view))
                .or_default()
                .extend(Letter::all(
                    message,
                    *partition,
                    [(0, 0, Stage::Decode, reason)],
                ));
            self.done.still_failing += 1;
        }
        for ((missed_by, view), letters) in &letters {
            let sender = Sender {
                stream: &self.program.config.name,
                topic: self.topic,
                view,
                missed_by,
            };
            self.table.store(
                self.host,
                letters,
                &sender,
                &format!("{id}:{view}:{}", missed_by.join(":")),
            )?;
        }
        self.table.settle(
            self.host,
            &claimed,
            &Vec::from_iter(claim.views.into_keys()),
        )
    }
}
