//! A sealed block's inserts: encoded once, and sent until they are acknowledged.

use std::sync::Arc;

use tokio::sync::{Mutex, SetOnce};
use weirhouse_clickhouse::{Body, Error, ErrorKind};
use weirhouse_ledger::{BlockId, Failure, FailureKind, Generations, Manifest, ViewName};

use crate::batch::{Output, ViewOutput, Work};
use crate::dead_letters::{DeadLetters, Letter, Sender, identity};
use crate::memory::Charge;
use crate::pool::guarded;
use crate::status::{Counts, Notice, now};
use crate::{Host, Problem, View};

/// One INSERT.
pub(crate) struct Insert {
    body: Body,
    /// Without the generation. Open blocks depend on its form, which therefore never changes.
    token: String,
    spends_tokens: bool,
    /// The first of its dead letters.
    letter: Option<Notice>,
    /// The generation under which the server took it. Locked while it is being sent.
    acknowledged: Mutex<Option<u8>>,
}

/// A view's inserts for one block. [`Generations`] counts them by place: the messages that did not
/// decode, the view's own dead letters, and then its tables.
pub(crate) struct Inserts {
    inserts: Vec<Option<Arc<Insert>>>,
    receipt: Receipt,
    _charge: Option<Charge>,
}

/// What a view's stored block held.
#[derive(Clone, Default)]
pub(crate) struct Receipt {
    pub counts: Counts,
    pub oldest_at: Option<f64>,
    pub letters: Vec<Notice>,
}

const FIRST_TABLE: usize = 2;

/// A view's part of a block, once a worker has encoded it.
pub(crate) struct Payload {
    pub manifest: Arc<Manifest>,
    inserts: SetOnce<Result<Inserts, Problem>>,
}

pub(crate) struct InsertError {
    pub failure: Failure,
    pub out_of_memory: bool,
    /// The connection broke under an insert whose table may then have spent its token.
    pub cut_short: bool,
}

fn insert(
    body: Option<Body>,
    token: String,
    spends_tokens: bool,
    letter: Option<Notice>,
) -> Option<Arc<Insert>> {
    body.map(|body| {
        Arc::new(Insert {
            body,
            token,
            spends_tokens,
            letter,
            acknowledged: Mutex::default(),
        })
    })
}

impl Work {
    /// Gives a payload for each view at once, and has the pool encode them. `missed_by` are the block's views.
    pub fn encode(
        self: &Arc<Self>,
        manifest: &Arc<Manifest>,
        missed_by: Arc<[ViewName]>,
        batches: Vec<Output>,
    ) -> Vec<(ViewName, Arc<Payload>)> {
        let (mut letters, mut by_view) = (
            Vec::new(),
            self.views.iter().map(|_| Vec::new()).collect::<Vec<_>>(),
        );
        for batch in batches {
            letters.extend(batch.letters);
            by_view
                .iter_mut()
                .zip(batch.views)
                .for_each(|(outputs, output)| outputs.push(output));
        }
        let (letters, shared) = (Arc::new(letters), Arc::new(std::sync::OnceLock::new()));
        let payloads = self.views.iter().zip(by_view).map(|(view, outputs)| {
            let payload = Arc::new(Payload {
                manifest: manifest.clone(),
                inserts: SetOnce::new(),
            });
            let job = (
                self.clone(),
                view.clone(),
                payload.clone(),
                letters.clone(),
                shared.clone(),
                missed_by.clone(),
            );
            self.host.pool.spawn(move || {
                let (work, view, payload, letters, shared, missed_by) = job;
                let inserts = guarded(|| {
                    // A view that reads on its own records even a message that does not decode under its name.
                    let active = work
                        .program
                        .views
                        .iter()
                        .filter(|view| !view.config.paused)
                        .count();
                    let alone = missed_by.len() == 1 && active > 1;
                    let shared = shared.get_or_init(|| {
                        work.letters(
                            payload.manifest.id,
                            "",
                            if alone { &view.name } else { "" },
                            &missed_by,
                            &letters,
                        )
                    });
                    work.inserts(payload.manifest.id, &view, outputs, shared.clone()?)
                });
                let _ = payload.inserts.set(inserts.flatten());
            });
            (view.name.clone(), payload)
        });
        payloads.collect()
    }

    fn letters(
        &self,
        block: BlockId,
        owner: &str,
        view: &str,
        missed_by: &[ViewName],
        letters: &[Letter],
    ) -> Result<Option<Arc<Insert>>, Problem> {
        let Some(first) = letters.first() else {
            return Ok(None);
        };
        let sender = Sender {
            stream: &self.program.config.name,
            topic: &self.topic,
            view,
            missed_by,
        };
        let Letter {
            partition,
            offset,
            reason,
            ..
        } = first;
        let (stream, topic, count) = (sender.stream, sender.topic, letters.len());
        tracing::warn!(
            stream,
            view,
            topic,
            count,
            partition,
            offset,
            reason,
            "dead letters; this is the first"
        );
        let table = self.host.dead_letters()?;
        let body = table
            .encode(letters, &sender, self.host.server.compresses())
            .map_err(|cause| Problem::new(&[], cause))?;
        let (view, topic) = ((!view.is_empty()).then(|| view.into()), Some(topic.into()));
        let letter = Notice {
            at: now(),
            view,
            topic,
            partition: Some(*partition),
            offset: Some(*offset),
            reason: reason.clone(),
        };
        Ok(insert(
            body,
            format!("{block}:{owner}:dead-letters:{}", identity(letters)),
            table.target.spends_tokens,
            Some(letter),
        ))
    }

    fn inserts(
        &self,
        block: BlockId,
        view: &View,
        outputs: Vec<ViewOutput>,
        shared: Option<Arc<Insert>>,
    ) -> Result<Inserts, Problem> {
        let (began, mut receipt) = (weirhouse_sandbox::cpu_time(), Receipt::default());
        let Some(first) = outputs.first() else {
            return Ok(Inserts {
                inserts: vec![shared],
                receipt,
                _charge: None,
            });
        };
        let (targets, account) = (first.targets.clone(), first.charge.account.clone());
        if outputs
            .iter()
            .any(|output| !Arc::ptr_eq(&output.targets, &targets))
        {
            return Err(Problem::new(
                &[],
                "its table changed while the block was filling, so the block is read again",
            ));
        }
        let (mut letters, mut tables, mut charges) =
            (Vec::new(), vec![Vec::new(); targets.len()], Vec::new());
        for output in outputs {
            receipt.counts = receipt.counts + output.counts;
            receipt.oldest_at = receipt
                .oldest_at
                .into_iter()
                .chain(output.oldest_at)
                .reduce(f64::min);
            letters.extend(output.letters);
            output.pieces.into_iter().for_each(|piece| {
                tables
                    .iter_mut()
                    .zip(piece)
                    .for_each(|(table, columns)| table.push(columns))
            });
            charges.push(output.charge);
        }
        let mut inserts = vec![
            shared,
            self.letters(
                block,
                &view.name,
                &view.name,
                std::slice::from_ref(&view.name),
                &letters,
            )?,
        ];
        for (at, (target, pieces)) in targets.iter().zip(tables).enumerate() {
            // By the output's place, and not the table's name, since two outputs may share a table.
            let body = target.binding.encode(pieces, self.host.server.compresses());
            inserts.push(insert(
                body,
                format!("{block}:{}:{at}", view.name),
                target.spends_tokens,
                None,
            ));
        }
        let bytes = inserts
            .iter()
            .flatten()
            .map(|insert| insert.body.bytes())
            .sum();
        receipt.letters = inserts
            .iter()
            .flatten()
            .filter_map(|insert| insert.letter.clone())
            .collect();
        let rows = inserts[FIRST_TABLE..]
            .iter()
            .flatten()
            .map(|insert| insert.body.rows as u64);
        let encode_seconds = (weirhouse_sandbox::cpu_time() - began).as_secs_f64();
        receipt.counts = Counts {
            blocks: 1,
            inserts: rows.clone().count() as u64,
            rows_out: rows.sum(),
            encode_seconds,
            ..receipt.counts
        };
        Ok(Inserts {
            inserts,
            receipt,
            _charge: Some(account.charge(bytes)),
        })
    }
}

impl Payload {
    /// Sends the dead letters and then the rows, skipping what an earlier attempt stored.
    pub async fn send(
        &self,
        host: &Host,
        generations: &Generations,
    ) -> Result<Receipt, InsertError> {
        let inserts = self.inserts.wait().await.as_ref().map_err(|problem| {
            // Only a hold makes the ledger read the block again.
            let failure = Failure {
                kind: FailureKind::NeedsPerson,
                reason: problem.cause.clone(),
            };
            InsertError {
                failure,
                out_of_memory: false,
                cut_short: false,
            }
        })?;
        for (at, insert) in inserts
            .inserts
            .iter()
            .enumerate()
            .filter_map(|(at, insert)| Some((at, insert.as_ref()?)))
        {
            let (generation, mut acknowledged) =
                (generations.of(at), insert.acknowledged.lock().await);
            if *acknowledged < Some(generation) {
                let token = format!("{}:{generation}", insert.token);
                let mut sent = host.server.insert(&insert.body, &token).await;
                if at < FIRST_TABLE && sent.as_ref().is_err_and(Error::is_missing_table) {
                    sent = async {
                        host.server.execute(&DeadLetters::statement(host)).await?;
                        host.server.insert(&insert.body, &token).await
                    }
                    .await;
                }
                sent.map_err(|error| classify(&error, at, insert.spends_tokens))?;
                *acknowledged = Some(generation);
            }
        }
        Ok(inserts.receipt.clone())
    }
}

fn classify(error: &Error, insert: usize, spends_tokens: bool) -> InsertError {
    let kind = match error.kind {
        ErrorKind::Storage if spends_tokens => FailureKind::TokenSpent { insert },
        ErrorKind::NeedsPerson => FailureKind::NeedsPerson,
        _ => FailureKind::TryAgain,
    };
    let reason = error.to_string();
    let cut_short = spends_tokens && error.kind == ErrorKind::Unreachable && !error.unsent;
    InsertError {
        failure: Failure { kind, reason },
        out_of_memory: error.kind == ErrorKind::OutOfMemory,
        cut_short,
    }
}
