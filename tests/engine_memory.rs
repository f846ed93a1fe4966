//! What the engine asks of the allocator.

#![allow(clippy::unwrap_used)]

#[path = "../benches/common/mod.rs"]
mod common;

use common::{building, heap};
use eaves::engine::{Attr, Changes, Condition, Cursor, Engine, Expr, Id, Intervals, Scope};

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

fn building_profiles(seed: u64, count: usize) -> Vec<(Scope, Id, Condition)> {
    let profiles = building::profiles(seed).take(count).zip(0..);
    profiles.map(|(profile, id)| (profile.place.scope(), Id(id), profile.condition())).collect()
}

fn load(profiles: &[(Scope, Id, Condition)]) -> Engine {
    let mut engine = Engine::default();
    profiles.iter().for_each(|(scope, id, condition)| engine.insert(*scope, *id, condition));
    engine.settle();
    engine
}

#[test]
fn the_building_takes_under_100_bytes_a_profile_and_says_so() {
    // A profile takes the most where rooms have just enough for a tree.
    for count in [10_000, 45_000] {
        let profiles = building_profiles(1, count);
        let before = heap::bytes();
        let engine = load(&profiles);
        assert_eq!(engine.memory_usage(), (heap::bytes() - before) as usize);
        assert!(engine.memory_usage() < 100 * count, "{} for {count}", engine.memory_usage());
    }
}

#[test]
fn large_scopes_report_their_memory_exactly() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (count, tests) in [(6000, 1), (2000, 8)] {
        let mut profile = |id| {
            let test =
                |attr| Expr::Test(Attr(attr), Intervals::between(rng.i64(..0), rng.i64(0..)));
            (Scope(0), Id(id), Condition::new(&Expr::All((0..tests).map(test).collect())).unwrap())
        };
        let profiles: Vec<_> = (0..count).map(&mut profile).collect();
        let before = heap::bytes();
        let engine = load(&profiles);
        assert_eq!(engine.memory_usage(), (heap::bytes() - before) as usize);
    }
}

#[test]
fn equal_conditions_are_stored_once() {
    let tests = (0..10).map(|attr| Expr::Test(Attr(attr), Intervals::between(0, 9)));
    let condition = Condition::new(&Expr::All(tests.collect())).unwrap();
    let crowd = |count| {
        load(&(0..count).map(|id| (Scope(0), Id(id), condition.clone())).collect::<Vec<_>>())
    };
    assert_eq!(crowd(8000).memory_usage() - crowd(1000).memory_usage(), 7000 * size_of::<Id>());
}

#[test]
fn churn_leaves_nothing_behind() {
    let mut profiles = building_profiles(1, 3000);
    profiles.iter_mut().for_each(|profile| profile.0 = Scope(profile.0.0 % 4));
    let mut engine = load(&profiles);
    let (fresh, empty) = (engine.memory_usage(), Engine::default().memory_usage());
    for seed in 2..8 {
        for ((scope, id, condition), (.., next)) in
            profiles.iter_mut().zip(building_profiles(seed, 3000))
        {
            assert!(engine.remove(*scope, *id, condition));
            *condition = next;
            engine.insert(*scope, *id, condition);
        }
        assert!(engine.memory_usage() < fresh * 3 / 2, "{} after {fresh}", engine.memory_usage());
    }
    assert!(profiles.iter().all(|(scope, id, condition)| engine.remove(*scope, *id, condition)));
    assert!(engine.memory_usage() < empty + 1000, "{} after {empty}", engine.memory_usage());
}

#[test]
fn matching_does_not_allocate() {
    let mut profiles = building_profiles(1, 10_000);
    let either =
        |pair: &[(Scope, Id, Condition)]| Expr::Any(vec![pair[0].2.to_expr(), pair[1].2.to_expr()]);
    let pairs = building_profiles(2, 2000);
    profiles.extend(
        pairs.chunks(2).map(|pair| (pair[0].0, pair[0].1, Condition::new(&either(pair)).unwrap())),
    );
    let mut engine = load(&profiles);
    let readings: Vec<_> = building::readings(3)
        .take(3000)
        .map(|reading| (reading.scopes(), reading.point()))
        .collect();
    let (mut ids, mut changes, mut cursor) = (Vec::new(), Changes::default(), Cursor::default());
    let mut run = || {
        for ((scopes, old), (_, new)) in readings.iter().zip(&readings[building::ROOMS as usize..])
        {
            ids.clear();
            engine.matches(scopes, new, &mut ids);
            engine.changes_with(&mut cursor, scopes, old, new, &mut changes);
        }
    };
    run();
    let before = heap::allocations();
    run();
    assert_eq!(heap::allocations(), before);
}
