//! Holds the engine to the plain scan, under random inserts, removals and moves.

#![allow(clippy::unwrap_used)]

use eaves::engine::{
    Attr, Changes, Condition, Cursor, Engine, Expr, Id, Intervals, Key, Point, Scan, Scope,
};
use fastrand::Rng;

/// The kind of conditions and points that a run draws.
#[derive(Clone, Copy, Debug)]
struct Shape {
    attrs: u8,
    /// How many distinct keys there are. Few make equal conditions and exact rows; many make coarse edges.
    keys: Key,
    /// The key in the middle of those.
    center: Key,
    tests: u32,
    set_size: u32,
    /// The percentage of conditions with an `or`.
    either: u32,
    scopes: u32,
    /// Whether tests accept most keys, so that long terms match too.
    generous: bool,
}

const SMALL: Shape = Shape {
    attrs: 4,
    keys: 12,
    center: 0,
    tests: 3,
    set_size: 3,
    either: 20,
    scopes: 1,
    generous: false,
};

struct Run {
    rng: Rng,
    shape: Shape,
    engine: Engine,
    scan: Scan,
    profiles: Vec<(Scope, Id, Condition)>,
    point: Point,
    cursor: Cursor,
    scopes: Vec<Scope>,
    /// How many moves crossed nothing, crossed a bound in vain, and changed a match.
    outcomes: [usize; 3],
}

impl Run {
    fn new(seed: u64, shape: Shape) -> Self {
        let (engine, scan, profiles, point, cursor, outcomes) = Default::default();
        Self {
            rng: Rng::with_seed(seed),
            shape,
            engine,
            scan,
            profiles,
            point,
            cursor,
            scopes: vec![Scope(0)],
            outcomes,
        }
    }

    /// Spread over the whole mask, its last bit included.
    fn attr(&mut self) -> Attr {
        Attr(63 - self.rng.u8(0..self.shape.attrs) * (64 / self.shape.attrs))
    }

    fn key(&mut self) -> Key {
        match self.rng.u32(0..60) {
            0 => Key::MIN + self.rng.i64(0..2),
            1 => Key::MAX - self.rng.i64(0..2),
            _ => self.shape.center + self.rng.i64(0..self.shape.keys) - self.shape.keys / 2,
        }
    }

    fn test(&mut self) -> Expr {
        let (a, b) = (self.key(), self.key());
        let set = Intervals::one_of((0..self.rng.u32(1..=self.shape.set_size)).map(|_| self.key()));
        let eighth = self.shape.keys / 8;
        let keys = match self.rng.u32(0..6) {
            1.. if self.shape.generous && self.rng.u32(0..8) > 0 => {
                let near = |key: Key| key / 4 + self.shape.center / 4 * 3;
                Intervals::between(near(a) - 3 * eighth, near(b) + 3 * eighth)
            }
            0 => Intervals::at_least(a),
            1 => Intervals::at_most(a),
            2 => set.complement(),
            3 => set,
            _ => Intervals::between(a.min(b), a.max(b)),
        };
        Expr::Test(self.attr(), keys)
    }

    fn condition(&mut self) -> Condition {
        let terms = if self.rng.u32(0..100) < self.shape.either { self.rng.u32(0..4) } else { 1 };
        let mut term = || {
            let tests =
                if self.rng.u32(0..200) == 0 { 0 } else { self.rng.u32(1..=self.shape.tests) };
            Expr::All((0..tests).map(|_| self.test()).collect())
        };
        Condition::new(&Expr::Any((0..terms).map(|_| term()).collect())).unwrap()
    }

    fn add(&mut self, scope: Scope, id: Id, condition: Condition) {
        self.engine.insert(scope, id, &condition);
        self.scan.insert(scope, id, &condition);
        self.profiles.push((scope, id, condition));
    }

    fn insert(&mut self) {
        let scope = Scope(self.rng.u32(0..self.shape.scopes));
        let (id, condition) = match self.rng.choice(&self.profiles).cloned() {
            Some((_, id, condition)) if self.rng.u32(0..30) == 0 => (id, condition),
            _ => (Id(self.rng.u32(..)), self.condition()),
        };
        self.add(scope, id, condition);
    }

    /// Removes `count` profiles at random.
    fn remove(&mut self, count: usize) {
        for _ in 0..count.min(self.profiles.len()) {
            let (scope, id, condition) =
                self.profiles.swap_remove(self.rng.usize(..self.profiles.len()));
            assert!(self.engine.remove(scope, id, &condition));
        }
        self.scan = Scan::default();
        self.profiles
            .iter()
            .for_each(|(scope, id, condition)| self.scan.insert(*scope, *id, condition));
    }

    /// Moves the point by a little or a lot, often onto a bound or just below one.
    fn next_point(&mut self) -> Point {
        let mut point = self.point.clone();
        for _ in 0..if self.rng.u32(0..4) == 0 { self.shape.attrs * 3 } else { 1 } {
            let attr = self.attr();
            let bounds: Vec<_> = self
                .rng
                .choice(&self.profiles)
                .iter()
                .flat_map(|profile| profile.2.bounds())
                .collect();
            match (self.rng.u32(0..12), self.rng.choice(bounds)) {
                (0, _) => point.unset(attr),
                (1..4, Some((attr, bound))) => point.set(attr, bound - self.rng.i64(0..2)),
                (4..9, _) => point
                    .set(attr, point.get(attr).unwrap_or(0).saturating_add(self.rng.i64(-1..=1))),
                _ => point.set(attr, self.key()),
            }
        }
        point
    }

    fn check_move(&mut self) {
        if self.rng.u32(0..8) == 0 {
            self.scopes =
                (0..self.shape.scopes + 2).filter(|_| self.rng.u32(0..5) > 0).map(Scope).collect();
        }
        let point = self.next_point();
        let [mut found, mut expected] = [Changes::default(), Changes::default()];
        self.engine.changes_with(&mut self.cursor, &self.scopes, &self.point, &point, &mut found);
        self.scan.changes(&self.scopes, &self.point, &point, &mut expected);
        let mut plain = Changes::default();
        self.engine.changes(&self.scopes, &self.point, &point, &mut plain);
        let case = format!("{:?}, from {:?} to {point:?}", self.shape, self.point);
        assert_eq!([found.crossed, plain.crossed], [expected.crossed; 2], "{case}");
        assert_same(plain.entered, expected.entered.clone(), &case);
        assert_same(plain.left, expected.left.clone(), &case);
        self.outcomes[usize::from(found.crossed)
            + usize::from(found.entered.len() + found.left.len() > 0)] += 1;
        assert_same(found.entered, expected.entered, &case);
        assert_same(found.left, expected.left, &case);

        let [mut found, mut expected] = [vec![Id(7)], vec![Id(7)]];
        self.engine.matches(&self.scopes, &point, &mut found);
        self.scan.matches(&self.scopes, &point, &mut expected);
        assert_same(found, expected, &case);
        self.point = point;
    }

    fn check_covering(&mut self) {
        let fresh = self.condition();
        let known = self.rng.choice(&self.profiles).map(|profile| profile.2.clone());
        for condition in known.into_iter().chain([fresh]) {
            let [mut a, mut b, mut c, mut d] = Default::default();
            self.engine.covering(&self.scopes, &condition, &mut a);
            self.scan.covering(&self.scopes, &condition, &mut b);
            assert_same(a, b, &format!("covering {condition:?}"));
            self.engine.covered_by(&self.scopes, &condition, &mut c);
            self.scan.covered_by(&self.scopes, &condition, &mut d);
            assert_same(c, d, &format!("covered by {condition:?}"));
        }
    }

    fn check(&mut self, moves: usize) {
        (0..moves).for_each(|_| self.check_move());
        self.check_covering();
        assert_eq!(self.engine.len(), self.profiles.len());
        // A known id with another condition is, as a rule, not there.
        let other = self.condition();
        if let Some((scope, id, _)) = self.rng.choice(&self.profiles).cloned()
            && !self.profiles.contains(&(scope, id, other.clone()))
        {
            assert!(!self.engine.remove(scope, id, &other));
            assert!(!self.scan.remove(scope, id, &other));
        }
    }

    /// Grows to about `size` profiles and shrinks to none, in `steps` steps each, with `moves` moves after each step.
    fn rise_and_fall(&mut self, size: usize, steps: usize, moves: usize) {
        let step = size.div_ceil(steps);
        for (inserts, removals) in [
            (step + step.div_ceil(8), step.div_ceil(8)),
            (step.div_ceil(8), step + step.div_ceil(8)),
        ] {
            for _ in 0..steps {
                (0..inserts).for_each(|_| self.insert());
                if self.rng.bool() {
                    self.engine.settle();
                }
                self.engine.set_adaptive(self.rng.u32(0..4) > 0);
                self.remove(removals);
                self.check(moves);
            }
        }
        self.remove(usize::MAX);
        assert!(self.engine.is_empty());
        self.check(2);
    }
}

#[track_caller]
fn assert_same(mut found: Vec<Id>, mut expected: Vec<Id>, case: &str) {
    found.sort_unstable();
    expected.sort_unstable();
    assert!(found == expected, "{} ids where the scan has {}: {case}", found.len(), expected.len());
}

/// `EAVES_SEEDS=100` makes a longer search of it.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("EAVES_SEEDS").map_or(1, |times| times.parse().unwrap())
}

#[test]
fn of_four_profiles_only_the_last_matches() {
    let [s, t, r] = [Attr(0), Attr(1), Attr(2)];
    let profiles: [&[(Attr, Key)]; 4] = [
        &[(s, 1), (t, 20), (r, 2)],
        &[(s, 2), (t, 10), (r, 4)],
        &[(s, 2), (t, 20), (r, 8)],
        &[(s, 2), (r, 8)],
    ];
    let mut engine = Engine::default();
    for (tests, id) in profiles.iter().zip(1..) {
        let tests = tests.iter().map(|&(attr, key)| Expr::Test(attr, Intervals::one_of([key])));
        engine.insert(Scope(0), Id(id), &Condition::new(&Expr::All(tests.collect())).unwrap());
    }
    let mut ids = Vec::new();
    engine.matches(&[Scope(0)], &Point::from_iter([(s, 2), (t, 6), (r, 8)]), &mut ids);
    assert_eq!(ids, [Id(4)]);
}

#[test]
fn small_scopes_agree_with_the_scan() {
    let mut outcomes = [0; 3];
    for seed in seeds(24) {
        let shape = Shape {
            scopes: 1 + seed as u32 % 3,
            keys: [6, 40, 2000][seed as usize / 3 % 3],
            ..SMALL
        };
        let mut run = Run::new(seed, shape);
        run.rise_and_fall(60, 20, 12);
        outcomes.iter_mut().zip(run.outcomes).for_each(|(sum, count)| *sum += count);
    }
    assert!(
        outcomes.iter().all(|&count| count > 300),
        "some outcome is hardly tried: {outcomes:?}"
    );
}

#[test]
fn coarse_edges_agree_with_the_scan() {
    for seed in seeds(2) {
        Run::new(seed, Shape { attrs: 2, keys: 20_000, either: 0, ..SMALL })
            .rise_and_fall(2500, 3, 30);
    }
}

#[test]
fn many_attributes_agree_with_the_scan() {
    for seed in seeds(1) {
        Run::new(seed, Shape { attrs: 16, keys: 20_000, tests: 5, either: 5, ..SMALL })
            .rise_and_fall(2000, 2, 40);

        Run::new(seed, Shape { attrs: 64, keys: 10, ..SMALL }).rise_and_fall(300, 3, 60);
    }
}

#[test]
fn long_terms_agree_with_the_scan() {
    for seed in seeds(2) {
        // The sketches are exact for few keys and rounded for many.
        let (keys, attrs, tests) = [(3000, 12, 16), (1 << 40, 8, 40)][seed as usize % 2];
        let shape = Shape { attrs, keys, tests, either: 2, generous: true, ..SMALL };
        let mut run = Run::new(seed, shape);
        run.rise_and_fall(2400, 2, 40);
        assert!(run.outcomes[2] > 30, "too few moves change a match: {:?}", run.outcomes);
    }
}

#[test]
fn long_terms_in_several_trees_agree_with_the_scan() {
    for seed in seeds(1) {
        let shape =
            Shape { attrs: 16, keys: 1 << 20, tests: 40, either: 0, generous: true, ..SMALL };
        let mut run = Run::new(seed, shape);
        (0..30_000).for_each(|_| run.insert());
        run.engine.settle();
        run.check(12);
        run.remove(200);
        run.check(12);
        assert!(run.outcomes[2] > 8, "too few moves change a match: {:?}", run.outcomes);
    }
}

#[test]
fn terms_longer_than_their_sketch_agree_with_the_scan() {
    // A sketch has one line in the first case, and two in the second.
    for most_tests in [20, 32] {
        let mut run = Run::new(1, Shape { attrs: 32, keys: 100_000, ..SMALL });
        for id in 0..1500 {
            let count = run.rng.usize(2..=most_tests);
            let attrs = run.rng.choose_multiple(0..32, count);
            let mut test = |at: u8| {
                let [low, high] = [(); 2].map(|()| run.rng.i64(45_000..50_000));
                Expr::Test(Attr(63 - 2 * at), Intervals::between(-low, high))
            };
            let term = Expr::All(attrs.into_iter().map(&mut test).collect());
            run.add(Scope(0), Id(id), Condition::new(&term).unwrap());
        }
        run.engine.settle();
        run.check(60);
        assert!(run.outcomes[2] > 20, "too few moves change a match: {:?}", run.outcomes);
    }
}

#[test]
fn more_bounds_than_a_tree_has_rows_agree_with_the_scan() {
    let mut run = Run::new(1, Shape { attrs: 1, keys: 1 << 30, ..SMALL });
    for id in 0..40 {
        let words = Expr::Test(Attr(63), Intervals::one_of((0..1000).map(|_| run.key())));
        run.add(Scope(0), Id(id), Condition::new(&words).unwrap());
    }
    run.engine.settle();
    run.check(40);
    assert!(run.outcomes[2] > 5, "too few moves change a match: {:?}", run.outcomes);
}

#[test]
fn moves_between_extreme_keys_agree_with_the_scan() {
    let keys =
        [Key::MIN, Key::MIN + 1, Key::MIN / 2, -1, 0, 1, Key::MAX / 2, Key::MAX - 1, Key::MAX];
    let pairs = || keys.into_iter().flat_map(|a| keys.map(|b| (a, b)));
    for (low, high) in pairs().filter(|(low, high)| low <= high) {
        let mut run = Run::new(1, SMALL);
        let range = Expr::Test(Attr(0), Intervals::between(low, high));
        run.add(Scope(0), Id(0), Condition::new(&range).unwrap());
        for (from, to) in pairs() {
            let [old, new] = [from, to].map(|key| Point::from_iter([(Attr(0), key)]));
            let [mut found, mut expected] = [Changes::default(), Changes::default()];
            run.engine.changes(&run.scopes, &old, &new, &mut found);
            run.scan.changes(&run.scopes, &old, &new, &mut expected);
            assert_eq!(found, expected, "{low}..={high}, from {from} to {to}");
        }
    }
}

#[test]
fn close_keys_far_from_zero_agree_with_the_scan() {
    // A search first rounds keys, and these all round to one or two values.
    for (center, tests) in [(1 << 40, 2), (-(1 << 33), 20), (Key::MAX / 2, 3)] {
        let shape = Shape { attrs: 8, center, keys: 3000, tests, generous: true, ..SMALL };
        Run::new(1, shape).rise_and_fall(600, 2, 20);
    }
}

#[test]
fn large_sets_agree_with_the_scan() {
    for seed in seeds(1) {
        Run::new(seed, Shape { keys: 100_000, set_size: 1200, tests: 2, ..SMALL })
            .rise_and_fall(500, 2, 10);
    }
}

#[test]
fn scopes_that_fork_and_join_agree_with_the_scan() {
    for seed in seeds(1) {
        let keys = [3000, 30, 1_000_000][seed as usize % 3];
        Run::new(seed, Shape { attrs: 2, keys, tests: 2, either: 4, ..SMALL })
            .rise_and_fall(20_000, 3, 8);
    }
}

#[test]
fn a_crowd_with_one_condition_agrees_with_the_scan() {
    let mut run = Run::new(1, SMALL);
    let condition = Condition::new(&Expr::Test(Attr(63), Intervals::at_least(0))).unwrap();
    // Half of them share an id as well, which leaves nothing to divide them by.
    (0..10_000).for_each(|id| run.add(Scope(0), Id(id), condition.clone()));
    (0..10_000).for_each(|_| run.add(Scope(0), Id(5), condition.clone()));
    for _ in 0..2 {
        run.check(6);
        run.remove(10_000);
    }
    assert!(run.engine.is_empty());
}

#[test]
fn thresholds_that_arrive_in_order_agree_with_the_scan() {
    let mut run = Run::new(1, Shape { attrs: 1, keys: 80_000, ..SMALL });
    for (id, low) in (0..).zip(-40_000..40_000) {
        let band = Expr::Test(Attr(63), Intervals::between(low, low + 5));
        run.add(Scope(0), Id(id), Condition::new(&band).unwrap());
    }
    run.engine.settle();
    run.check(4);
}

#[test]
fn a_bound_of_a_removed_profile_is_no_longer_crossed() {
    let above = |key| Condition::new(&Expr::Test(Attr(0), Intervals::at_least(key))).unwrap();
    let mut engine = Engine::default();
    (0..100).for_each(|id| engine.insert(Scope(0), Id(id), &above(Key::from(id) * 10)));
    engine.settle();
    let [old, new] = [495, 505].map(|key| Point::from_iter([(Attr(0), key)]));
    let mut changes = Changes::default();
    engine.changes(&[Scope(0)], &old, &new, &mut changes);
    assert_eq!(changes, Changes { entered: vec![Id(50)], left: vec![], crossed: true });
    engine.remove(Scope(0), Id(50), &above(500));
    engine.changes(&[Scope(0)], &old, &new, &mut changes);
    assert_eq!(changes, Changes::default());
}
