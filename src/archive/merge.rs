//! The rows of many pieces as one stream, with only those pieces in memory that it has reached.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::sync::Arc;

use super::error::Result;
use super::form::{Arrival, Place};
use super::rows::{Packed, Row, Unpacker};
use super::survey::{Source, Survey};

/// What rows are selected and ordered by.
#[derive(Clone, Copy)]
enum Order {
    Time,
    Arrival,
}

impl Order {
    #[inline]
    fn key(self, row: Row) -> i64 {
        match self {
            Order::Time => row.time,
            Order::Arrival => row.arrival().map_or(i64::MIN, |arrival| arrival.0),
        }
    }
}

/// Rows with equal keys come in order of sensor, and for one sensor as they were written.
pub(super) struct Merge {
    survey: Survey,
    order: Order,
    keys: Range<i64>,
    /// Each with the index of its place.
    sources: Vec<(usize, Source)>,
    /// The least key of each source that is not yet open, and its index. The next is the last.
    waiting: Vec<(i64, usize)>,
    open: slab::Slab<Unpacker>,
    /// For each open source: the key of its row, its index, and its slot in `open`.
    queue: BinaryHeap<Reverse<(i64, usize, usize)>>,
    /// Whether the row at the head of the queue has been handed out.
    is_head_taken: bool,
}

impl Merge {
    pub fn by_time(survey: Survey, span: Range<i64>) -> Result<Merge> {
        let sources = survey.places.iter().map(|place| survey.sources_within(place, &span));
        let sources = sources.collect::<Result<_>>()?;
        Ok(Merge::new(survey, Order::Time, span, sources))
    }

    pub fn by_arrival(survey: Survey, after: Arrival) -> Result<Merge> {
        let sources = survey.places.iter().map(|place| survey.sources_after(place, after));
        let sources = sources.collect::<Result<_>>()?;
        Ok(Merge::new(survey, Order::Arrival, after.0.saturating_add(1)..i64::MAX, sources))
    }

    fn new(survey: Survey, order: Order, keys: Range<i64>, by_place: Vec<Vec<Source>>) -> Merge {
        let placed =
            |(place, sources): (usize, Vec<_>)| sources.into_iter().map(move |it| (place, it));
        let sources: Vec<_> = by_place.into_iter().enumerate().flat_map(placed).collect();
        let least_key = |(_, source): &(usize, Source)| match (source, order) {
            (Source::Piece(piece), Order::Time) => piece.first,
            (Source::Piece(piece), Order::Arrival) => {
                piece.first_arrival.map_or(i64::MIN, |it| it.0)
            }
            (Source::Track(_), _) => i64::MIN,
        };
        let mut waiting: Vec<_> = sources.iter().map(least_key).zip(0..).collect();
        waiting.sort_unstable_by_key(|it| Reverse(*it));
        let (open, queue) = Default::default();
        Merge { survey, order, keys, sources, waiting, open, queue, is_head_taken: false }
    }

    /// How many of its sources have been read to their end, and how many it has.
    pub fn progress(&self) -> (usize, usize) {
        (self.sources.len() - self.waiting.len() - self.open.len(), self.sources.len())
    }

    #[inline]
    pub fn advance(&mut self) -> Result<Option<(&Arc<Place>, Row<'_>)>> {
        if std::mem::replace(&mut self.is_head_taken, true)
            && let Some(mut head) = self.queue.peek_mut()
        {
            let Reverse((key, _, slot)) = &mut *head;
            match self.open[*slot].advance() {
                Some(row) => *key = self.order.key(row),
                None => drop(self.open.remove(PeekMut::pop(head).0.2)),
            }
        }
        let is_reached = |least, queue: &BinaryHeap<_>| match queue.peek() {
            Some(Reverse((key, _, _))) => least <= *key,
            None => true,
        };
        while let Some((_, index)) = self.waiting.pop_if(|it| is_reached(it.0, &self.queue)) {
            self.open_source(index)?;
        }
        Ok(self.current())
    }

    /// The row to which it last moved.
    #[inline]
    pub fn current(&self) -> Option<(&Arc<Place>, Row<'_>)> {
        let Reverse((_, index, slot)) = self.queue.peek()?;
        Some((&self.survey.places[self.sources[*index].0].place, self.open[*slot].row()?))
    }

    fn open_source(&mut self, index: usize) -> Result<()> {
        let ((place, source), order) = (&self.sources[index], self.order);
        let rows = self.survey.load(&self.survey.places[*place].place, source)?;
        let (rows, mut packed) = (rows.sorted_by(|row| order.key(row)), Packed::default());
        rows.iter()
            .filter(|row| self.keys.contains(&order.key(*row)))
            .for_each(|it| packed.push(it));
        let mut unpacker = Unpacker::new(Arc::new(packed));
        if let Some(key) = unpacker.advance().map(|row| order.key(row)) {
            self.queue.push(Reverse((key, index, self.open.insert(unpacker))));
        }
        Ok(())
    }
}
