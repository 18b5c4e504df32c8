//! Finds the messages whose rows differ between the two sides.

use super::CompareError;
use super::values::Literal;

/// Each message that differs costs some queries, so the search stops at so many in one view.
const MAX_DIFFERING_MESSAGES: usize = 100;

/// A value for each column. One that is left out of the comparison is `None`.
pub(super) type Row = Vec<Option<Literal>>;

/// What a view makes of some messages.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Output {
    Rows(Vec<Row>),
    /// Some message cannot be parsed, or the view fails on it.
    Refused(String),
}

/// One way to turn messages into a view's rows. A message goes by its index in the sample.
pub(super) trait Side {
    /// Whether it is known, without a query, that the message is refused.
    fn refuses(&self, message: usize) -> bool;

    /// Runs the view over the messages, as one block.
    fn run(&self, messages: &[usize]) -> Result<Output, CompareError>;
}

/// A row or a refusal of one side, and what the other has in its place. Neither has more than one row.
#[derive(Debug, PartialEq)]
pub(super) struct Mismatch {
    pub first_message: usize,
    pub messages: usize,
    pub engine: Output,
    pub stream: Output,
}

pub(super) struct Search<'a> {
    engine: &'a dyn Side,
    stream: &'a dyn Side,
    unstable_columns: Vec<usize>,
    mismatches: Vec<Mismatch>,
    differing_messages: usize,
    has_stopped_early: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(engine: &'a dyn Side, stream: &'a dyn Side) -> Self {
        Self {
            engine,
            stream,
            unstable_columns: Vec::new(),
            mismatches: Vec::new(),
            differing_messages: 0,
            has_stopped_early: false,
        }
    }

    /// Runs the engine's side twice, and gives the indexes of the columns in which it differs from itself.
    pub(super) fn leave_out_unstable_columns(
        &mut self,
        messages: &[usize],
    ) -> Result<Vec<usize>, CompareError> {
        let mut parsed = messages.to_vec();
        parsed.retain(|&message| !self.engine.refuses(message));
        let first_run = self.engine.run(&parsed)?;
        let second_run = self.engine.run(&parsed)?;
        let (Output::Rows(first), Output::Rows(second)) = (first_run, second_run) else {
            return Ok(Vec::new());
        };
        if first.len() != second.len() {
            return Err(CompareError::UnstableRows);
        }

        for column in 0..first.first().map_or(0, Vec::len) {
            if sorted_values(&first, column) != sorted_values(&second, column) {
                self.unstable_columns.push(column);
            }
        }
        Ok(self.unstable_columns.clone())
    }

    /// A message that one side is known to refuse goes alone, since any set with it would differ.
    pub(super) fn compare(&mut self, messages: &[usize]) -> Result<(), CompareError> {
        let mut taken_by_both = Vec::new();
        for &message in messages {
            match (self.engine.refuses(message), self.stream.refuses(message)) {
                (false, false) => taken_by_both.push(message),
                (true, true) => {}
                _ => self.bisect(&[message])?,
            }
        }
        self.bisect(&taken_by_both)
    }

    /// Records what differs in these messages.
    ///
    /// A set whose rows differ gives at least one mismatch: if neither half has any, the difference is the set's own.
    fn bisect(&mut self, messages: &[usize]) -> Result<(), CompareError> {
        if messages.is_empty() || self.has_stopped_early {
            return Ok(());
        }
        let engine = self.stable_part(self.engine.run(messages)?);
        let stream = self.stable_part(self.stream.run(messages)?);
        // The two may refuse different messages, and a refusal hides the others' rows.
        let is_refused = [&engine, &stream]
            .iter()
            .any(|output| matches!(output, Output::Refused(_)));
        let pairs = unequal_pairs(engine, stream);
        if pairs.is_empty() && !is_refused {
            return Ok(());
        }

        let known_mismatches = self.mismatches.len();
        if messages.len() > 1 {
            let (first_half, second_half) = messages.split_at(messages.len() / 2);
            self.bisect(first_half)?;
            self.bisect(second_half)?;
            if is_refused || self.mismatches.len() > known_mismatches {
                return Ok(());
            }
        }
        self.record(messages, pairs);
        Ok(())
    }

    fn record(&mut self, messages: &[usize], pairs: Vec<(Output, Output)>) {
        if pairs.is_empty() {
            return;
        }
        if self.differing_messages == MAX_DIFFERING_MESSAGES {
            self.has_stopped_early = true;
            return;
        }
        self.differing_messages += 1;
        for (engine, stream) in pairs {
            self.mismatches.push(Mismatch {
                first_message: messages[0],
                messages: messages.len(),
                engine,
                stream,
            });
        }
    }

    fn stable_part(&self, mut output: Output) -> Output {
        if let Output::Rows(rows) = &mut output {
            for row in rows {
                for &column in &self.unstable_columns {
                    if let Some(value) = row.get_mut(column) {
                        *value = None;
                    }
                }
            }
        }
        output
    }

    pub(super) fn has_stopped_early(&self) -> bool {
        self.has_stopped_early
    }

    pub(super) fn into_mismatches(mut self) -> Vec<Mismatch> {
        self.mismatches
            .sort_by_key(|mismatch| mismatch.first_message);
        self.mismatches
    }
}

fn sorted_values(rows: &[Row], column: usize) -> Vec<Option<&Option<Literal>>> {
    let mut values: Vec<_> = rows.iter().map(|row| row.get(column)).collect();
    values.sort();
    values
}

/// Each row that only one side has, beside what the other has in its place. A refusal stores no row.
fn unequal_pairs(engine: Output, stream: Output) -> Vec<(Output, Output)> {
    let only = |row: Option<Row>| Output::Rows(Vec::from_iter(row));
    match (engine, stream) {
        (Output::Refused(_), Output::Refused(_)) => Vec::new(),
        (Output::Rows(rows), refused @ Output::Refused(_)) => rows
            .into_iter()
            .map(|row| (only(Some(row)), refused.clone()))
            .collect(),
        (refused @ Output::Refused(_), Output::Rows(rows)) => rows
            .into_iter()
            .map(|row| (refused.clone(), only(Some(row))))
            .collect(),
        (Output::Rows(engine_rows), Output::Rows(stream_rows)) => {
            let mut only_engine = without(&engine_rows, &stream_rows).into_iter();
            let mut only_stream = without(&stream_rows, &engine_rows).into_iter();
            let count = only_engine.len().max(only_stream.len());
            (0..count)
                .map(|_| (only(only_engine.next()), only(only_stream.next())))
                .collect()
        }
    }
}

/// Those of `rows` that are left, in order, after each of `others` has cancelled an equal one.
fn without(rows: &[Row], others: &[Row]) -> Vec<Row> {
    let mut counts = std::collections::BTreeMap::<&Row, usize>::new();
    for other in others {
        *counts.entry(other).or_default() += 1;
    }

    let mut left = Vec::new();
    for row in rows {
        match counts.get_mut(row) {
            Some(count) if *count > 0 => *count -= 1,
            _ => left.push(row.clone()),
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A side that is a function of the messages' indexes.
    struct Fake<View>(View);

    impl<View: Fn(&[usize]) -> Output> Side for Fake<View> {
        fn refuses(&self, _message: usize) -> bool {
            false
        }

        fn run(&self, messages: &[usize]) -> Result<Output, CompareError> {
            Ok(self.0(messages))
        }
    }

    fn rows(numbers: impl IntoIterator<Item = usize>) -> Output {
        let row = |number: usize| vec![Some(Literal::of_text(&number.to_string()))];
        Output::Rows(numbers.into_iter().map(row).collect())
    }

    fn mismatches(
        count: usize,
        engine: impl Fn(&[usize]) -> Output,
        stream: impl Fn(&[usize]) -> Output,
    ) -> Vec<Mismatch> {
        let engine = Fake(engine);
        let stream = Fake(stream);
        let messages = Vec::from_iter(0..count);
        let mut search = Search::new(&engine, &stream);
        search.leave_out_unstable_columns(&messages).unwrap();
        search.compare(&messages).unwrap();
        search.into_mismatches()
    }

    fn copy(messages: &[usize]) -> Output {
        rows(messages.iter().copied())
    }

    #[test]
    fn a_sum_that_differs_is_traced_to_its_message() {
        let sum = |messages: &[usize]| rows([messages.iter().sum()]);
        let without_37 =
            |messages: &[usize]| rows([messages.iter().filter(|&&message| message != 37).sum()]);

        let expected = Mismatch {
            first_message: 37,
            messages: 1,
            engine: rows([37]),
            stream: rows([0]),
        };
        assert_eq!(mismatches(100, sum, without_37), [expected]);
        assert_eq!(mismatches(100, sum, sum), []);
    }

    #[test]
    fn a_message_that_both_refuse_hides_no_other() {
        let refusing = |refused: &'static [usize]| {
            move |messages: &[usize]| {
                if messages.iter().any(|message| refused.contains(message)) {
                    return Output::Refused("no".into());
                }
                copy(messages)
            }
        };

        let found = mismatches(10, refusing(&[3]), refusing(&[3, 4]));

        assert_eq!(
            Vec::from_iter(found.iter().map(|mismatch| mismatch.first_message)),
            [4]
        );
    }

    #[test]
    fn a_difference_that_no_single_message_has_is_given_to_its_block() {
        let first_three = |messages: &[usize]| copy(&messages[..messages.len().min(3)]);

        let found = mismatches(4, copy, first_three);

        let expected = Mismatch {
            first_message: 0,
            messages: 4,
            engine: rows([3]),
            stream: rows([]),
        };
        assert_eq!(found, [expected]);
    }

    #[test]
    fn a_column_that_differs_from_run_to_run_is_no_difference() {
        let runs = Cell::new(0);
        let counting = |messages: &[usize]| {
            runs.set(runs.get() + 1);
            rows(messages.iter().map(|_| runs.get()))
        };

        assert_eq!(mismatches(10, counting, counting), []);
    }

    #[test]
    fn the_search_stops_at_its_limit() {
        let found = mismatches(1000, copy, |_| rows([]));

        assert_eq!(found.len(), MAX_DIFFERING_MESSAGES);
    }
}
