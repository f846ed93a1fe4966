//! Every strategy, on random campuses, against one big gateway.

use std::collections::BTreeSet;

use eaves::federation::Strategy;
use eaves::gateway::Kind;
use eaves::time::Span;
use fastrand::Rng;

use crate::campus::{Campus, Features, Told};
use crate::support::STRATEGIES;

const ALL: Features =
    Features { churn: true, silence_and_faults: true, timing: true, until: true, computing: false };
/// A start gives silent sensors more time, which a gateway that never stopped does not.
const STEADY: Features = Features { silence_and_faults: false, ..ALL };

/// `SEEDS=1000` in the environment makes a longer search.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Two to six gateways, with each strategy in turn and then a mixture.
fn small_campus(seed: u64, features: Features) -> Campus {
    let strategy =
        |index| STRATEGIES[if seed % 5 < 4 { seed % 5 } else { seed + index as u64 } as usize % 4];
    Campus::new(seed, 2 + (seed / 5 % 5) as usize, features, strategy)
}

/// Compares what `aspect` keeps of the notifications, and tells which kinds there were.
fn assert_same(campus: &mut Campus, seed: u64, aspect: impl Fn(Told) -> Told) -> BTreeSet<Kind> {
    let [linked, big] = campus.told().map(|list| Vec::from_iter(list.into_iter().map(&aspect)));
    let agreed = linked.iter().zip(&big).take_while(|(a, b)| a == b).count();
    let rule = linked.get(agreed).min(big.get(agreed)).map(|told| campus.describe(&told.1));
    assert_eq!(linked.get(agreed), big.get(agreed), "seed {seed}, {rule:?}");
    big.iter().map(|told| told.3).collect()
}

fn restart_one(campus: &mut Campus, killed: bool) {
    let index = campus.rng.usize(..campus.network.nodes.len());
    campus.network.settle();
    campus.network.stop(index, killed);
    campus.network.start(index);
}

/// Cuts or heals a link.
fn toggle_link(campus: &mut Campus) {
    let (a, b) = campus.links[campus.rng.usize(..campus.links.len())];
    campus.network.heal(a, b);
    if campus.rng.bool() {
        campus.network.cut(a, b, campus.rng.bool());
    }
}

fn heal_all(campus: &mut Campus) {
    for index in 0..campus.network.nodes.len() {
        if !campus.network.nodes[index].is_running {
            campus.network.start(index);
        }
    }
    campus.links.clone().into_iter().for_each(|(a, b)| campus.network.heal(a, b));
    campus.network.tamper = None;
    // Past the grace that a start gives, and any `for`.
    campus.wait(12 * 60);
}

#[test]
fn linked_gateways_notify_exactly_as_one_big_gateway() {
    let mut kinds = BTreeSet::new();
    for seed in seeds(50) {
        let mut campus = small_campus(seed, ALL);
        (0..150).for_each(|_| campus.step());
        kinds.extend(assert_same(&mut campus, seed, |told| told));
    }
    assert_eq!(kinds.len(), 9, "every kind and reason is covered: {kinds:?}");
}

#[test]
fn conditions_that_compute_notify_exactly_as_on_one_big_gateway() {
    for seed in seeds(20) {
        let mut campus = small_campus(seed, Features { computing: true, ..ALL });
        (0..150).for_each(|_| campus.step());
        assert!(!assert_same(&mut campus, seed, |told| told).is_empty());
    }
}

#[test]
fn restarts_change_no_notification() {
    for seed in seeds(25) {
        let mut campus = small_campus(seed, STEADY);
        for _ in 0..15 {
            (0..8).for_each(|_| campus.step());
            restart_one(&mut campus, false);
        }
        assert!(!assert_same(&mut campus, seed, |told| told).is_empty());
    }
}

#[test]
fn kills_announce_nothing_twice_and_miss_no_ending() {
    for seed in seeds(25) {
        let mut campus = small_campus(seed, Features { churn: false, ..STEADY });
        for _ in 0..15 {
            (0..8).for_each(|_| campus.step());
            restart_one(&mut campus, true);
        }
        // A kill forgets how a value has moved between two bounds.
        let without_values = |told: Told| (told.0, told.1, told.2, told.3, String::new());
        assert!(!assert_same(&mut campus, seed, without_values).is_empty());
    }
}

#[test]
fn cuts_and_a_broker_that_drops_and_repeats_only_delay_notifications() {
    for seed in seeds(25) {
        let mut campus = small_campus(seed, Features { churn: false, timing: false, ..STEADY });
        let mut rng = Rng::with_seed(seed);
        campus.network.tamper =
            Some(Box::new(move |_, _, _| [0, 2].get(rng.usize(..40)).map_or(1, |n| *n)));
        for _ in 0..5 {
            (0..10).for_each(|_| campus.step());
            toggle_link(&mut campus);
        }
        heal_all(&mut campus);
        let without_time = |told: Told| (0, told.1, told.2, told.3, told.4);
        assert!(!assert_same(&mut campus, seed, without_time).is_empty());
    }
}

fn assert_converges(campus: &mut Campus, seed: u64, rounds: usize, outages: bool) -> usize {
    for _ in 0..rounds {
        (0..8).for_each(|_| campus.step());
        let index = campus.rng.usize(..campus.network.nodes.len());
        match campus.network.nodes[index].is_running {
            false => campus.network.start(index),
            true if outages && campus.rng.u8(..3) == 0 => campus.network.stop(index, false),
            true => toggle_link(campus),
        }
    }
    heal_all(campus);
    let [linked, big] = campus.raised();
    let differing = linked.symmetric_difference(&big).next();
    let rule = differing.map(|pair| (big.contains(pair), campus.describe(&pair.0)));
    assert_eq!(differing, None, "seed {seed}, {rule:?}");
    big.len()
}

#[test]
fn after_cuts_and_outages_the_state_is_that_of_one_big_gateway() {
    // What `until` holds up depends on steps that a long cut may lose.
    let raised = seeds(50).map(|seed| {
        let outages = seed % 2 == 0;
        let features = Features { until: false, ..if outages { STEADY } else { ALL } };
        assert_converges(&mut small_campus(seed, features), seed, 20, outages)
    });
    assert!(raised.sum::<usize>() > 50);
}

fn assert_two_hundred(strategy: Strategy) {
    let mut campus = Campus::new(7, 200, Features { until: false, ..STEADY }, |_| strategy);
    for _ in 0..3 {
        (0..150).for_each(|_| campus.step());
        restart_one(&mut campus, false);
    }
    assert!(assert_same(&mut campus, 7, |told| told).len() >= 4);
    assert!(assert_converges(&mut campus, 7, 6, true) > 20);
}

#[test]
#[ignore = "is slow without optimization"]
fn two_hundred_gateways_forwarding_events_act_as_one() {
    assert_two_hundred(Strategy::Events);
}

#[test]
#[ignore = "is slow without optimization"]
fn two_hundred_gateways_forwarding_profiles_act_as_one() {
    assert_two_hundred(Strategy::Profiles);
}

#[test]
#[ignore = "is slow without optimization"]
fn two_hundred_gateways_with_rendezvous_nodes_act_as_one() {
    assert_two_hundred(Strategy::Rendezvous);
}

#[test]
#[ignore = "is slow without optimization"]
fn two_hundred_gateways_choosing_for_themselves_act_as_one() {
    assert_two_hundred(Strategy::Auto);
}

#[test]
fn auto_changes_both_ways_without_a_lost_or_doubled_notification() {
    for seed in seeds(3) {
        let mut campus = Campus::new(seed, 4, STEADY, |_| Strategy::Auto);
        let flooding = |campus: &Campus| {
            let nodes = campus.network.nodes.iter();
            let links = nodes.flat_map(|node| node.federation.report(campus.network.now));
            links.filter(|link| link.strategy == Strategy::Events).count()
        };
        let play = |campus: &mut Campus, minutes: i64, changes: usize| {
            let end = campus.network.now.tick + Span::minutes(minutes);
            while campus.network.now.tick < end {
                campus.wait(9);
                for turn in 0..changes + 4 {
                    if turn < changes {
                        campus.put(turn % 18)
                    } else {
                        campus.read(turn % 4, 0)
                    }
                    campus.network.settle();
                }
            }
        };
        play(&mut campus, 6, 20);
        assert!(flooding(&campus) >= 4, "seed {seed}: busy profiles favour events");
        (2..18).for_each(|rule| campus.withdraw(rule));
        play(&mut campus, 30, 0);
        assert!(flooding(&campus) < 4, "seed {seed}: few profiles favour profiles");
        assert!(!assert_same(&mut campus, seed, |told| told).is_empty());
    }
}
