//! Each scheme of the comparison does what it is known for.

use fastrand::Rng;

use crate::campus::{Campus, RAIN, RARE, Scheme, Sensor, TEMPERATURE, Wish};
use crate::directory::{Central, Chord, Directory, Kelips, Listed, position};
use crate::flooding::{DirectedFlooding, Flooding, LocalIndices};
use crate::guided::{Counts, Filters, Guided};
use crate::product::Product;
use crate::trial::{Quest, ask, move_sensors, restart_gateways};

fn campus(size: usize) -> Campus {
    Campus::new(size, &mut Rng::with_seed(0))
}

/// Gateways in a row, of which the last has a rain gauge and the rest nothing.
fn row(size: usize) -> Campus {
    let beside = |at: usize| (0..size).filter(|other| other.abs_diff(at) == 1).collect();
    let mut sensors = vec![Vec::new(); size];
    sensors[size - 1].push(Sensor::new(size - 1, "gauge", "roof", &[RAIN]));
    let links = (1..size).map(|at| (at - 1, at)).collect();
    Campus { links, neighbours: (0..size).map(beside).collect(), sensors }
}

/// How many gauges the first gateway finds, and for how many messages.
fn gauges(scheme: &mut dyn Scheme, campus: &Campus) -> (usize, u64) {
    let before = scheme.sent().frames;
    (scheme.find(campus, 0, &Wish::anywhere(RAIN)).found.len(), scheme.sent().frames - before)
}

#[test]
fn at_a_hundred_gateways_a_rare_sensor_takes_a_tenth_of_a_flood_that_all_answer() {
    let campus = campus(100);
    let mut product = Product::new(&campus);
    let ours = ask(&mut product, &campus, Quest::Rare, 100);
    let flood = ask(&mut Flooding::new(true), &campus, Quest::Rare, 100);
    assert_eq!((ours.recall, flood.recall), (1.0, 1.0));
    assert!(ours.cost.messages * 10.0 <= flood.cost.messages, "{ours:?} {flood:?}");
    // Exact counts walk to the sensor and back, and nowhere else.
    let floor = ask(&mut Guided::<Counts>::new(&campus), &campus, Quest::Rare, 100);
    assert!(ours.cost.messages <= 1.05 * floor.cost.messages, "{ours:?} {floor:?}");
    assert_eq!(ours.hops, floor.hops);
    assert!(ours.cost.bytes * 10.0 <= flood.cost.bytes, "{ours:?} {flood:?}");
    product.first = true;
    assert_eq!(ask(&mut product, &campus, Quest::Rare, 100).recall, 1.0);
}

#[test]
fn all_but_directed_flooding_find_everything_after_churn() {
    let start = campus(40);
    let schemes: [Box<dyn Scheme>; 7] = [
        Box::new(Flooding::new(false)),
        Box::new(LocalIndices::new(&start)),
        Box::new(Guided::<Counts>::new(&start)),
        Box::new(Guided::<Filters>::new(&start)),
        Box::new(Listed::<Central>::new(&start)),
        Box::new(Listed::<Chord>::new(&start)),
        Box::new(Listed::<Kelips>::new(&start)),
    ];
    for (index, mut scheme) in schemes.into_iter().enumerate() {
        let mut campus = start.clone();
        move_sensors(&mut *scheme, &mut campus, 21);
        restart_gateways(&mut *scheme, &campus, 5);
        for quest in Quest::ALL {
            assert_eq!(ask(&mut *scheme, &campus, quest, 40).recall, 1.0, "scheme {index}");
        }
    }
}

#[test]
fn flooding_keeps_to_its_hop_limit_and_drops_a_query_seen_before() {
    let (mut campus, mut flooding) = (row(6), Flooding::new(false));
    assert_eq!(gauges(&mut flooding, &campus), (1, 5 + 5));
    flooding.hops = 4;
    assert_eq!(gauges(&mut flooding, &campus), (0, 4));
    campus.neighbours[0].push(5);
    campus.neighbours[5].push(0);
    flooding.hops = 64;
    assert_eq!(gauges(&mut flooding, &campus), (1, 7 + 1));
}

#[test]
fn directed_flooding_saves_messages_and_pays_in_recall() {
    let campus = campus(60);
    let mut directed = DirectedFlooding::new(&campus, &Wish::anywhere(TEMPERATURE));
    let directed = ask(&mut directed, &campus, Quest::Rain, 100);
    let flood = ask(&mut Flooding::new(false), &campus, Quest::Rain, 100);
    assert!(directed.cost.messages < flood.cost.messages);
    assert!((0.5..1.0).contains(&directed.recall), "{directed:?}");
}

#[test]
fn local_indices_see_their_radius_past_the_last_gateway_asked() {
    for (size, found) in [(4 + LocalIndices::RADIUS, 1), (5 + LocalIndices::RADIUS, 0)] {
        let mut indices = LocalIndices::new(&row(size));
        indices.hops = 3;
        assert_eq!(gauges(&mut indices, &row(size)).0, found);
    }
}

#[test]
fn routing_indices_rank_links_by_the_sensors_behind_them() {
    let mut campus = row(5);
    let mut indices = Guided::<Counts>::new(&campus);
    assert_eq!(indices.leads(2, &Wish::anywhere(RAIN)), [3]);
    for name in ["a", "b"] {
        campus.sensors[0].push(Sensor::new(0, name, "roof", &[RAIN]));
        indices.change(&campus, 0, campus.sensors[0].last().unwrap());
    }
    assert_eq!(indices.leads(2, &Wish::anywhere(RAIN)), [1, 3]);
}

#[test]
fn attenuated_filters_miss_nothing_up_to_their_horizon_and_see_nothing_past_it() {
    let (within, past) = (row(Filters::HORIZON + 1), row(Filters::HORIZON + 2));
    assert_eq!(gauges(&mut Guided::<Filters>::new(&within), &within), (1, 32));
    assert_eq!(gauges(&mut Guided::<Filters>::new(&past), &past), (0, 0));
}

#[test]
fn the_central_index_and_kelips_take_three_hops_at_any_size() {
    for size in [16, 400] {
        let campus = campus(size);
        let (mut central, mut kelips) =
            (Listed::<Central>::new(&campus), Listed::<Kelips>::new(&campus));
        for (asker, wish) in (0..16).zip(RARE.cycle().map(Wish::anywhere)) {
            assert!(central.find(&campus, asker, &wish).hops.unwrap() <= 3);
            assert!(kelips.find(&campus, asker, &wish).hops.unwrap() <= 3);
        }
        assert_eq!(central.state(&campus)[..size], vec![0; size]);
    }
    let state = |size| Kelips::new(size).state()[0];
    assert_eq!(state(1600), 10 * state(16), "it grows with the square root");
}

#[test]
fn chord_reaches_a_keys_successor_in_about_half_of_log_n_hops() {
    for size in [16_usize, 128, 1024] {
        let (chord, mut rng, log) = (Chord::new(size), Rng::with_seed(0), size.ilog2() as f64);
        let hops = (0..300).map(|_| {
            let key = rng.u64(..);
            let (owner, hops) = chord.route(rng.usize(..size), key);
            assert_eq!(Some(owner), (0..size).min_by_key(|at| position(*at).wrapping_sub(key)));
            assert!(hops as f64 <= 2.0 * log);
            hops as f64
        });
        // The last hop, from the key's predecessor, comes on top.
        let mean = hops.sum::<f64>() / 300.0 - 1.0;
        assert!((mean - log / 2.0).abs() < 0.6, "{mean} at {size}");
    }
}
