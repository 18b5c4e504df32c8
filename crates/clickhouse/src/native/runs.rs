//! The order in which a block's rows are written.

use std::ops::Range;

use weirhouse_types::Cells;

/// Consecutive rows of one of a column's pieces. It is small, as a sorted block has one per row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    piece: u32,
    start: u32,
    end: u32,
}

impl Run {
    #[inline]
    pub(super) fn piece(self) -> usize {
        self.piece as usize
    }

    #[inline]
    pub(super) fn rows(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A sequence of rows. No run is empty, and none goes on where the one before it ends.
#[derive(Clone, Default)]
pub(super) struct Runs {
    runs: Vec<Run>,
    row_count: usize,
}

impl Runs {
    /// All rows of pieces of these lengths, as they came.
    pub(super) fn whole(piece_lengths: &[usize]) -> Self {
        let mut runs = Self::default();
        for (piece, &length) in piece_lengths.iter().enumerate() {
            runs.push(piece, 0..length);
        }
        runs
    }

    /// The rows that `order` lists, which it counts through all the pieces.
    pub(super) fn in_order(order: &[u32], piece_lengths: &[usize]) -> Self {
        let mut piece_of_row: Vec<u32> = Vec::with_capacity(order.len());
        let mut piece_starts = Vec::new();
        for (piece, length) in piece_lengths.iter().enumerate() {
            let start = piece_of_row.len();
            piece_starts.push(start);
            piece_of_row.resize(start + length, piece as u32);
        }

        let mut runs = Self::default();
        for &row in order {
            let piece = piece_of_row[row as usize] as usize;
            let row_in_piece = row as usize - piece_starts[piece];
            runs.push(piece, row_in_piece..row_in_piece + 1);
        }
        runs
    }

    #[inline]
    pub(super) fn push(&mut self, piece: usize, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        self.row_count += rows.len();

        if let Some(last) = self.runs.last_mut()
            && last.piece() == piece
            && last.rows().end == rows.start
        {
            last.end = rows.end as u32;
        } else {
            self.runs.push(Run {
                piece: piece as u32,
                start: rows.start as u32,
                end: rows.end as u32,
            });
        }
    }

    /// The items of these rows of an array or a map.
    pub(super) fn of_items(&self, pieces: &[Cells<'_>]) -> Self {
        let offsets_of_pieces: Vec<&[i32]> = pieces.iter().map(|cells| cells.offsets()).collect();
        let mut items = Self::default();
        for run in &self.runs {
            let offsets = offsets_of_pieces[run.piece()];
            let start = offsets[run.rows().start] as usize;
            let end = offsets[run.rows().end] as usize;
            items.push(run.piece(), start..end);
        }
        items
    }

    pub(super) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(super) fn as_slice(&self) -> &[Run] {
        &self.runs
    }

    /// Each row, as its piece and its index there.
    pub(super) fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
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
        let piece_lengths = [2, 0, 3];

        let runs = Runs::in_order(&[3, 4, 0, 1, 2], &piece_lengths);

        let found: Vec<_> = runs
            .as_slice()
            .iter()
            .map(|run| (run.piece(), run.rows()))
            .collect();
        assert_eq!(found, [(2, 1..3), (0, 0..2), (2, 0..1)]);
        assert_eq!(runs.row_count(), 5);
    }
}
