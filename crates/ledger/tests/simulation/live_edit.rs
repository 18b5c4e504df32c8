//! An operator's command that edits a view beside running hosts. It takes one step at a time, and may be killed.

use weirhouse_ledger::{Cursors, EditKind, EditRequests};
use weirhouse_model::{Range, ViewName};

use crate::environment::Environment;
use crate::operator::{commit_changes, random_rewind};
use crate::table::Token;
use crate::violation::Violation;

enum Stage {
    Pausing,
    Replacing {
        requests: EditRequests,
        /// Those whose rows the operator deletes, once the view has gone back.
        rewound: Vec<Range>,
    },
    Resuming,
    Done,
}

pub(crate) struct LiveEdit {
    view: ViewName,
    stage: Stage,
}

impl LiveEdit {
    /// Pauses a view, rewinds, skips or forgets it, and resumes it.
    pub(crate) fn of_view(view: ViewName) -> Self {
        let stage = Stage::Pausing;
        Self { view, stage }
    }

    pub(crate) fn resuming(view: ViewName) -> Self {
        let stage = Stage::Resuming;
        Self { view, stage }
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    /// Its request stays where hosts find it. The operator always sees a rewind through, since its rows must go.
    pub(crate) fn may_be_killed(&self) -> bool {
        match &self.stage {
            Stage::Replacing { rewound, .. } => rewound.is_empty(),
            _ => true,
        }
    }

    /// Looks at the group, and does what that calls for. With no host, it makes the changes itself.
    pub(crate) fn step(
        &mut self,
        environment: &mut Environment,
        has_hosts: bool,
    ) -> Result<(), Violation> {
        let mut cursors = environment.kafka.cursors();
        let requests = match &self.stage {
            Stage::Pausing => cursors.requests_to(EditKind::Pause, &self.view),
            Stage::Replacing { requests, .. } => cursors.unanswered(requests),
            Stage::Resuming => cursors.requests_to(EditKind::Resume, &self.view),
            Stage::Done => return Ok(()),
        };

        if requests.is_empty() {
            environment.kafka.edit_requests.clear();
            self.stage = self.next_stage(environment, cursors);
        } else if has_hosts {
            environment.kafka.edit_requests.extend(requests);
        } else {
            cursors.carry_out(&requests);
            commit_changes(environment, &cursors)?;
        }
        Ok(())
    }

    fn next_stage(&self, environment: &mut Environment, cursors: Cursors) -> Stage {
        match &self.stage {
            Stage::Pausing => self.plan(environment, cursors),
            Stage::Replacing { requests, rewound } => {
                for range in rewound {
                    let metadata = &cursors.partitions()[&range.partition];
                    if requests[&range.partition].is_met_by(metadata) {
                        environment.note("live rewind", format_args!("{} {range}", self.view));
                        environment
                            .table(&self.view)
                            .delete_from(range.partition, range.start);
                    }
                }
                Stage::Resuming
            }
            Stage::Resuming | Stage::Done => Stage::Done,
        }
    }

    fn plan(&self, environment: &mut Environment, mut cursors: Cursors) -> Stage {
        environment.note("live pause", format_args!("{} {cursors:?}", self.view));
        let mut rewound = Vec::new();
        match environment.rng.u8(..4) {
            0 => rewound = random_rewind(environment, &mut cursors, &self.view),
            1 => self.forget(environment, &mut cursors),
            _ => self.skip(environment, &mut cursors),
        }
        let requests = cursors.replacements(&self.view);
        Stage::Replacing { requests, rewound }
    }

    /// The view begins again at the first offset wherever it is forgotten, which a host that has it declines.
    fn forget(&self, environment: &mut Environment, cursors: &mut Cursors) {
        let mut partitions = cursors.partitions().values();
        if !partitions.all(|metadata| metadata.cursors.len() > 1) {
            return;
        }
        environment.note("live forget", format_args!("{}", self.view));
        cursors.forget(&self.view);

        let logs = environment.kafka.logs.values();
        let rows: Vec<_> = logs.flat_map(|log| log.rows(0, log.end())).collect();
        environment.table(&self.view).allow_repeats(rows);
    }

    /// A skipped block's dead letters are replayed under its own tokens, so a late insert of it stores nothing more.
    fn skip(&self, environment: &mut Environment, cursors: &mut Cursors) {
        for block in cursors.skip_blocks(&self.view) {
            environment.note("live skip", format_args!("{} {block:?}", self.view));
            let rows = environment.kafka.surviving_rows(&block.manifest);
            let token = Token {
                block: block.manifest.id,
                generation: block.generations.of(0),
            };
            let table = environment.table(&self.view);
            table.set_aside(&rows);
            table.record_token_in_all_parts(token);
        }
    }
}
