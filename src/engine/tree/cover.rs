//! Covering, read off a tree's rows. They strike out most slots, and the caller decides the rest.

use super::{Lane, Tree, words};
use crate::engine::{Id, Term};

impl Tree {
    /// Visits at least the terms that cover `inner`: those that accept the ends of all its intervals.
    pub fn covering(&self, inner: Term<'_>, visit: &mut dyn FnMut(Term<'_>, &[Id])) {
        let mut alive = vec![!Lane::default(); self.lanes as usize];
        let mut buffer = alive.clone();
        let mut keep =
            |row: &[Lane]| alive.iter_mut().zip(row).for_each(|(alive, row)| *alive &= *row);
        for node in &self.nodes {
            match inner.tests().find(|test| test.attr == node.attr) {
                Some(test) => test
                    .spans
                    .as_flattened()
                    .iter()
                    .for_each(|&end| keep(self.accepting(node, end).slots(&mut buffer))),
                None => keep(self.row(node.first_row as usize)),
            }
        }
        self.visit(&alive, visit);
    }

    /// Visits at least the terms that `outer` covers: those that test all it tests, and accept no edge outside.
    pub fn covered_by(&self, outer: Term<'_>, visit: &mut dyn FnMut(Term<'_>, &[Id])) {
        let mut alive = vec![!Lane::default(); self.lanes as usize];
        let mut strike =
            |row: &[Lane]| alive.iter_mut().zip(row).for_each(|(alive, row)| *alive &= !*row);
        for test in outer.tests() {
            let Some(node) = self.nodes.iter().find(|node| node.attr == test.attr) else { return };
            let mut next = node.first_row as usize;
            for &[low, high] in test.spans {
                (next..self.locator.row_of(node, low)).for_each(|row| strike(self.row(row)));
                next = self.locator.row_of(node, high) + 1;
            }
            (next..node.first_row as usize + node.row_count())
                .for_each(|row| strike(self.row(row)));
        }
        self.visit(&alive, visit);
    }

    /// Visits every term.
    pub fn each(&self, visit: &mut dyn FnMut(Term<'_>, &[Id])) {
        self.visit(&vec![!Lane::default(); self.lanes as usize], visit);
    }

    fn visit(&self, slots: &[Lane], visit: &mut dyn FnMut(Term<'_>, &[Id])) {
        let mut buffer = Vec::new();
        for (first, mut bits) in slots.iter().enumerate().flat_map(|(at, lane)| words(at, *lane)) {
            while bits != 0 {
                let slot = first + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                if slot < self.slots() && !self.ids_of(slot).is_empty() {
                    visit(Term::assemble(self.intervals(slot), &mut buffer), self.ids_of(slot));
                }
            }
        }
    }
}
