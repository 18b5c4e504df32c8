//! The order in which a block's rows are written.

use std::ops::Range;

use weirhouse_types::Cells;

/// Consecutive rows of one of a column's pieces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Run {
    piece: u32,
    start: u32,
    end: u32,
}

impl Run {
    #[inline]
    pub fn piece(self) -> usize {
        self.piece as usize
    }

    #[inline]
    pub fn rows(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub(crate) struct Runs {
    runs: Vec<Run>,
    rows: usize,
}

impl Runs {
    /// All rows of pieces of these lengths, as they came.
    pub fn whole(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut runs = Self::default();
        for (piece, len) in lengths.into_iter().enumerate() {
            runs.push(piece, 0..len);
        }
        runs
    }

    /// `order` counts the rows through all pieces, which have these lengths.
    pub fn of_order(order: &[u32], lengths: &[usize]) -> Self {
        let mut piece_of_row = Vec::with_capacity(order.len());
        let mut piece_starts = Vec::new();
        for (len, piece) in lengths.iter().zip(0u32..) {
            piece_starts.push(piece_of_row.len());
            piece_of_row.resize(piece_of_row.len() + len, piece);
        }
        let mut runs = Self::default();
        for &row in order {
            let piece = piece_of_row[row as usize] as usize;
            let in_piece = row as usize - piece_starts[piece];
            runs.push(piece, in_piece..in_piece + 1);
        }
        runs
    }

    #[inline]
    pub fn push(&mut self, piece: usize, rows: Range<usize>) {
        self.rows += rows.len();
        match self.runs.last_mut() {
            _ if rows.is_empty() => {}
            Some(last) if last.piece() == piece && last.rows().end == rows.start => {
                last.end = rows.end as u32
            }
            _ => self.runs.push(Run {
                piece: piece as u32,
                start: rows.start as u32,
                end: rows.end as u32,
            }),
        }
    }

    /// The items of these rows of an array or a map.
    pub fn of_items(&self, pieces: &[Cells<'_>]) -> Self {
        let offsets = Vec::from_iter(pieces.iter().map(|cells| cells.offsets()));
        let mut items = Self::default();
        for run in &self.runs {
            let offsets = offsets[run.piece()];
            items.push(
                run.piece(),
                offsets[run.rows().start] as usize..offsets[run.rows().end] as usize,
            );
        }
        items
    }

    pub fn row_count(&self) -> usize {
        self.rows
    }

    pub fn as_slice(&self) -> &[Run] {
        &self.runs
    }

    /// Each row, as its piece and its index there.
    pub fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
        self.runs
            .iter()
            .flat_map(|run| run.rows().map(|row| (run.piece(), row)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_in_one_piece_make_one_run() {
        let runs = Runs::of_order(&[3, 4, 0, 1, 2], &[2, 0, 3]);
        let found = Vec::from_iter(runs.as_slice().iter().map(|run| (run.piece(), run.rows())));
        assert_eq!(found, [(2, 1..3), (0, 0..2), (2, 0..1)]);
        assert_eq!(runs.row_count(), 5);
    }
}
