//! The plain scan: the readable definition of what the engine computes.

use super::{Changes, Condition, Id, Point, Scope};

/// Answers what [`Engine`](super::Engine) answers, by trying every condition. Tests hold the engine to it.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    profiles: Vec<(Scope, Id, Condition)>,
}

impl Scan {
    /// See [`Engine::insert`](super::Engine::insert).
    pub fn insert(&mut self, scope: Scope, id: Id, condition: &Condition) {
        self.profiles.push((scope, id, condition.clone()));
    }

    /// See [`Engine::remove`](super::Engine::remove).
    pub fn remove(&mut self, scope: Scope, id: Id, condition: &Condition) -> bool {
        let found =
            self.profiles.iter().position(|(s, i, c)| (*s, *i, c) == (scope, id, condition));
        found.map(|at| self.profiles.swap_remove(at)).is_some()
    }

    /// See [`Engine::matches`](super::Engine::matches).
    pub fn matches(&self, scopes: &[Scope], point: &Point, out: &mut Vec<Id>) {
        out.extend(
            self.within(scopes).filter(|(_, condition)| condition.matches(point)).map(|(id, _)| id),
        );
    }

    /// See [`Engine::changes`](super::Engine::changes).
    pub fn changes(&self, scopes: &[Scope], old: &Point, new: &Point, out: &mut Changes) {
        out.clear();
        for (id, condition) in self.within(scopes) {
            match (condition.matches(old), condition.matches(new)) {
                (false, true) => out.entered.push(id),
                (true, false) => out.left.push(id),
                _ => {}
            }
            out.crossed |= condition.attrs() & (old.attrs() ^ new.attrs()) != 0;
            out.crossed |= condition.bounds().any(|(attr, bound)| {
                old.get(attr)
                    .zip(new.get(attr))
                    .is_some_and(|(from, to)| (from < bound) != (to < bound))
            });
        }
    }

    /// See [`Engine::covering`](super::Engine::covering).
    pub fn covering(&self, scopes: &[Scope], inner: &Condition, out: &mut Vec<Id>) {
        out.extend(
            self.within(scopes).filter(|(_, condition)| condition.covers(inner)).map(|(id, _)| id),
        );
    }

    /// See [`Engine::covered_by`](super::Engine::covered_by).
    pub fn covered_by(&self, scopes: &[Scope], outer: &Condition, out: &mut Vec<Id>) {
        out.extend(
            self.within(scopes).filter(|(_, condition)| outer.covers(condition)).map(|(id, _)| id),
        );
    }

    fn within<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = (Id, &'a Condition)> {
        let of_scope = |scope| self.profiles.iter().filter(move |profile| profile.0 == scope);
        scopes.iter().copied().flat_map(of_scope).map(|(_, id, condition)| (*id, condition))
    }
}
