//! Multiplying an expression out into terms, within limits.

use smallvec::SmallVec;

use super::intervals::includes;
use super::{Attr, Intervals};

/// The most terms that a condition, or any part of it, may have when multiplied out.
pub const MAX_TERMS: usize = 256;
/// The most intervals that those terms may have in all.
pub const MAX_INTERVALS: usize = 16_384;
/// The deepest that an expression may nest.
pub const MAX_DEPTH: usize = 256;
/// Intervals copied or compared before giving up: many parts, each within the limits, must not add up to a stall.
pub(super) const MAX_WORK: usize = 1_000_000;
/// Enough to normalize any normal form again, so that a condition that one gateway accepted is
/// never refused by another that receives it.
pub(super) const MAX_REWORK: usize = 2 * MAX_TERMS * MAX_INTERVALS;

/// A condition as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    /// The attribute has one of these values. False of a point that lacks the attribute.
    Test(Attr, Intervals),
    /// All of these hold. True if there are none.
    All(Vec<Expr>),
    /// At least one of these holds. False if there are none.
    Any(Vec<Expr>),
}

/// The limit that an expression is past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooComplex {
    /// See [`MAX_TERMS`].
    #[error(
        "the condition has more than {MAX_TERMS} alternatives when its `or`s are multiplied out"
    )]
    Terms,
    /// See [`MAX_INTERVALS`].
    #[error(
        "the condition has more than {MAX_INTERVALS} values and ranges when its `or`s are multiplied out"
    )]
    Intervals,
    /// See [`MAX_DEPTH`].
    #[error("the condition nests more than {MAX_DEPTH} levels deep")]
    Depth,
    /// Its parts are within the limits, but there are too many large ones.
    #[error("the condition takes more than {MAX_WORK} steps to multiply out")]
    Work,
}

/// A term in the making: sorted by attribute, with no attribute twice and no empty set.
pub(super) type DraftTerm = SmallVec<[(Attr, Intervals); 3]>;

/// The terms of `expr`, sorted, none covering another.
pub(super) fn normalize(expr: &Expr, work: usize) -> Result<Vec<DraftTerm>, TooComplex> {
    Normalizer { work_left: work }.terms(expr, 0)
}

struct Normalizer {
    work_left: usize,
}

impl Normalizer {
    fn terms(&mut self, expr: &Expr, depth: usize) -> Result<Vec<DraftTerm>, TooComplex> {
        if depth > MAX_DEPTH {
            return Err(TooComplex::Depth);
        }
        match expr {
            Expr::Test(attr, keys) if keys.is_empty() || attr.bit() == 0 => Ok(Vec::new()),
            Expr::Test(attr, keys) => {
                self.simplify(vec![DraftTerm::from_iter([(*attr, keys.clone())])])
            }
            Expr::Any(parts) => {
                let mut terms = Vec::new();
                for part in parts {
                    terms.append(&mut self.terms(part, depth + 1)?);
                }
                self.simplify(terms)
            }
            Expr::All(parts) => {
                let mut factors = parts
                    .iter()
                    .map(|part| self.terms(part, depth + 1))
                    .collect::<Result<Vec<_>, _>>()?;
                // Plain tests go first, since they can only strike terms out.
                factors.sort_by_key(Vec::len);
                let mut factors = factors.into_iter();
                let first = factors.next().unwrap_or_else(|| vec![DraftTerm::new()]);
                factors.try_fold(first, |terms, factor| self.multiply(&terms, &factor))
            }
        }
    }

    fn multiply(
        &mut self,
        left: &[DraftTerm],
        right: &[DraftTerm],
    ) -> Result<Vec<DraftTerm>, TooComplex> {
        let mut product = Vec::new();
        for a in left {
            for b in right {
                self.spend(size(a) + size(b) + 1)?;
                product.extend(conjunction(a, b));
                if product.len() > 4 * MAX_TERMS {
                    return Err(TooComplex::Terms);
                }
            }
        }
        self.simplify(product)
    }

    fn simplify(&mut self, mut terms: Vec<DraftTerm>) -> Result<Vec<DraftTerm>, TooComplex> {
        self.spend(terms.iter().map(size).sum())?;
        if terms.len() > 1 {
            terms = self.drop_covered(join_single_tests(terms))?;
        }
        if terms.len() > MAX_TERMS {
            return Err(TooComplex::Terms);
        }
        if terms.iter().map(size).sum::<usize>() > MAX_INTERVALS {
            return Err(TooComplex::Intervals);
        }
        Ok(terms)
    }

    fn drop_covered(&mut self, mut terms: Vec<DraftTerm>) -> Result<Vec<DraftTerm>, TooComplex> {
        terms.sort_unstable();
        terms.dedup();
        if terms.len() > 4 * MAX_TERMS {
            return Err(TooComplex::Terms);
        }
        let masks: Vec<u64> = terms
            .iter()
            .map(|term| term.iter().fold(0, |mask, test| mask | test.0.bit()))
            .collect();
        let mut kept = Vec::new();
        'terms: for (i, inner) in terms.iter().enumerate() {
            self.spend(terms.len() / 4)?;
            for (j, outer) in terms.iter().enumerate() {
                if i != j && masks[j] & !masks[i] == 0 {
                    self.spend(size(inner))?;
                    if covers(outer, inner) {
                        continue 'terms;
                    }
                }
            }
            if kept.len() == MAX_TERMS {
                return Err(TooComplex::Terms);
            }
            kept.push(inner.clone());
        }
        Ok(kept)
    }

    fn spend(&mut self, work: usize) -> Result<(), TooComplex> {
        self.work_left = self.work_left.checked_sub(work).ok_or(TooComplex::Work)?;
        Ok(())
    }
}

fn size(term: &DraftTerm) -> usize {
    term.iter().map(|(_, keys)| keys.spans().len()).sum()
}

/// The term that holds when both `a` and `b` do, unless they contradict each other.
fn conjunction(a: &DraftTerm, b: &DraftTerm) -> Option<DraftTerm> {
    let mut term = a.clone();
    for (attr, keys) in b {
        match term.binary_search_by_key(attr, |test| test.0) {
            Ok(at) => {
                term[at].1 = Some(term[at].1.intersection(keys)).filter(|keys| !keys.is_empty())?
            }
            Err(at) => term.insert(at, (*attr, keys.clone())),
        }
    }
    Some(term)
}

fn covers(outer: &DraftTerm, inner: &DraftTerm) -> bool {
    let mut theirs = inner.iter();
    outer.iter().all(|(attr, keys)| {
        theirs
            .find(|test| test.0 == *attr)
            .is_some_and(|test| includes(keys.spans(), test.1.spans()))
    })
}

/// Makes one test of alternatives on a single attribute, such as `t < 18 or t > 22`.
fn join_single_tests(terms: Vec<DraftTerm>) -> Vec<DraftTerm> {
    let (mut single, mut joined): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|term| term.len() == 1);
    single.sort_by_key(|term| term[0].0);
    joined.extend(single.chunk_by(|a, b| a[0].0 == b[0].0).map(|run| {
        DraftTerm::from_iter([(
            run[0][0].0,
            run.iter().flat_map(|term| term[0].1.iter()).collect(),
        )])
    }));
    joined
}
