//! What a lookup finds, and what it says of the rest.

use eaves::event::Name;
use eaves::federation::find::{Findings, Question, Request};
use eaves::federation::{LinkState, Settings};
use eaves::profile::{Grant, Part, Reach};
use eaves::time::Span;
use fastrand::Rng;

use crate::campus::{Campus, RAIN, RARE, Scheme, Sensor, TEMPERATURE, Wish};
use crate::network::{LookupTally, Network, Plan, name};
use crate::product::Product;
use crate::trial::{Quest, ask, move_sensors, restart_gateways};

pub fn sensor(name: &str, zone: &str, kind: usize) -> Sensor {
    Sensor { name: name.into(), zone: zone.into(), kinds: vec![kind] }
}

fn sharing(zone: &str) -> Grant {
    Grant { everywhere: false, zones: vec![zone.parse().unwrap()] }
}

/// Each gateway shares `outdoor`, and those of `rainy` have a gauge there.
pub fn linked(links: &[(usize, usize)], rainy: &[usize]) -> Network {
    let size = links.iter().map(|link| link.0.max(link.1) + 1).max().unwrap();
    let settings = Settings { share: sharing("outdoor"), ..Settings::default() };
    let mut network =
        Network::new(size, links, |_| Plan { durable: true, ..Plan::new(settings.clone()) });
    network.lookups = Some(LookupTally::default());
    rainy.iter().for_each(|at| network.install(*at, &[sensor("gauge", "outdoor/roof", RAIN)]));
    network.calm();
    network
}

pub fn row(size: usize, rainy: &[usize]) -> Network {
    linked(&Vec::from_iter((1..size).map(|at| (at - 1, at))), rainy)
}

pub fn rain() -> Request {
    Wish::anywhere(RAIN).request()
}

/// Like `g2/gauge, g3 LinkDown`.
pub fn brief(Findings { hits, gaps }: Findings) -> String {
    let hits = hits.iter().map(|hit| format!("{}/{}", hit.gateway, hit.sensor));
    let gaps = gaps.iter().map(|gap| format!("{} {:?}", gap.gateway, gap.cause));
    hits.chain(gaps).collect::<Vec<_>>().join(", ")
}

/// The messages of queries, and those of summaries.
pub fn sent(network: &Network) -> (u64, u64) {
    let LookupTally { queries, advertisements } = network.lookups.unwrap();
    (queries.frames, advertisements.frames)
}

fn with_cost(network: &mut Network, asker: usize, request: Request) -> (String, u64) {
    let before = sent(network).0;
    (brief(network.find(asker, request)), sent(network).0 - before)
}

#[test]
fn a_query_goes_only_toward_what_it_seeks() {
    let mut network = linked(&[(0, 1), (1, 2), (1, 3), (0, 4), (4, 5)], &[2]);
    network.install(5, &[sensor("probe", "outdoor/yard/north/1", TEMPERATURE)]);
    network.calm();
    assert_eq!(with_cost(&mut network, 0, rain()), ("g2/gauge".into(), 4));
    let mut find = |attribute: &str, part| {
        with_cost(&mut network, 0, Request::new(Question::anywhere(attribute.parse().ok(), part)))
    };
    let zone = |zone: &str| Part::Zone(Box::new(zone.parse().unwrap()));
    assert_eq!(find("co2", Part::Everywhere), ("".into(), 0));
    assert_eq!(find("rain_rate", zone("outdoor/yard")), ("".into(), 0));
    assert_eq!(find("Temperature", zone("outdoor/yard/north/1")), ("g5/probe".into(), 4));
    assert_eq!(find("", zone("outdoor/yard/north/10")), ("".into(), 0));
    assert_eq!(find("", Part::Sensor(Box::new(Name::lossy("probe")))), ("g5/probe".into(), 4));
    assert_eq!(find("online", zone("outdoor")), ("g2/gauge, g5/probe".into(), 8));
}

#[test]
fn nothing_is_missed_after_sensors_move_and_gateways_restart() {
    for seed in 0..4 {
        let mut campus = Campus::new(25, &mut Rng::with_seed(seed));
        let mut product = Product::new(&campus);
        move_sensors(&mut product, &mut campus, 12);
        restart_gateways(&mut product, &campus, 3);
        for quest in Quest::ALL {
            assert_eq!(ask(&mut product, &campus, quest, 20).recall, 1.0, "seed {seed}");
        }
        let all = Wish::anywhere(TEMPERATURE);
        assert_eq!(product.find(&campus, 24, &all).found, campus.truth(&all));
    }
}

#[test]
fn first_finds_a_nearest_sensor_for_fewer_messages() {
    let campus = Campus::new(60, &mut Rng::with_seed(1));
    let mut network = Product::new(&campus).network;
    let mut costs = [0, 0];
    for (asker, kind) in (0..60).flat_map(|asker| [(asker, RAIN), (asker, RARE.start)]) {
        network.wait(Span(50));
        let [all, first] = [false, true].map(|first| {
            let before = sent(&network).0;
            let found = network.find(asker, Request { first, ..Wish::anywhere(kind).request() });
            costs[usize::from(first)] += (sent(&network).0 - before) * u64::from(kind == RAIN);
            found
        });
        assert_eq!((first.hits.len(), first.gaps.len()), (1, 0));
        assert_eq!(first.hits[0].hops, all.hits[0].hops);
    }
    assert!(costs[1] * 2 < costs[0], "{costs:?}");
}

#[test]
fn of_equally_near_links_the_one_with_more_sensors_is_tried_first() {
    for richer in [1, 2] {
        let mut network = linked(&[(0, 1), (0, 2)], &[1, 2]);
        network.install(richer, &[sensor("spare", "outdoor", RAIN)]);
        network.calm();
        let found = with_cost(&mut network, 0, Request { first: true, ..rain() });
        assert_eq!(found, (format!("g{richer}/gauge"), 2));
    }
}

#[test]
fn what_is_not_shared_is_found_at_home_only_and_leaves_no_trace_on_a_link() {
    let frames_and_answers = |has_secret: bool| {
        let (mut network, (frames, heard)) = (row(2, &[1]), std::sync::mpsc::channel());
        network.tamper =
            Some(Box::new(move |_, _, frame| frames.send(frame.clone()).map_or(0, |()| 1)));
        if has_secret {
            network.install(1, &[sensor("safe", "vault", RAIN), sensor("desk", "outdoors", 0)]);
        }
        network.calm();
        // A link that opens afresh is told the whole summary.
        network.cut(0, 1, true);
        network.heal(0, 1);
        network.calm();
        let seen = [brief(network.find(0, rain())), brief(network.find(1, rain()))];
        (Vec::from_iter(heard.try_iter()), seen)
    };
    let ((plain, _), (secretive, seen)) = (frames_and_answers(false), frames_and_answers(true));
    assert_eq!(seen, ["g1/gauge", "g1/gauge, g1/safe"]);
    assert!(!plain.is_empty() && plain == secretive);
}

#[test]
fn summaries_follow_sensors_and_the_share() {
    let mut network = row(7, &[6]);
    let mut after = |change: &dyn Fn(&mut Network)| {
        change(&mut network);
        network.calm();
        with_cost(&mut network, 0, rain())
    };
    let share = |network: &mut Network, zone| {
        network.act(6, |node, _| node.federation.set_share(sharing(zone), &mut node.gateway));
    };
    let (found, gone) = (("g6/gauge".to_owned(), 12), (String::new(), 0));
    assert_eq!(after(&|network| share(network, "attic")), gone);
    assert_eq!(after(&|network| network.install(6, &[sensor("gauge", "attic", RAIN)])), found);
    assert_eq!(after(&|network| _ = network.act(6, |n, now| n.gateway.forget(now, "gauge"))), gone);
    assert_eq!(after(&|network| network.install(6, &[sensor("gauge", "attic", 0)])), gone);
    assert_eq!(after(&|network| network.install(6, &[sensor("gauge", "attic", RAIN)])), found);

    network.install(6, &[sensor("gauge", "attic/east", RAIN)]);
    network.calm();
    let moved = Wish { kind: RAIN, zone: Some("attic/east".into()) };
    assert_eq!(brief(network.find(0, moved.request())), "g6/gauge");
}

#[test]
fn readings_and_silence_cost_no_summary_and_a_silent_sensor_is_found_after_a_restart() {
    let mut network = row(3, &[2]);
    let before = sent(&network);
    for _ in 0..20 {
        network.install(2, &[sensor("gauge", "outdoor/roof", RAIN)]);
        network.wait(Span::minutes(1));
    }
    network.wait(Span::hours(26));
    assert_eq!(sent(&network), before);
    network.stop(2, false);
    network.start(2);
    network.calm();
    assert_eq!(network.find(0, rain()).hits[0].health.name(), "silent");
}

#[test]
fn a_link_that_has_no_summary_yet_is_followed() {
    let mut network = row(3, &[2]);
    network.cut(0, 1, true);
    network.settle();
    // Both have just told their other links, so their first summaries wait a moment.
    network.heal(0, 1);
    network.settle();
    let federation = &network.nodes[0].federation;
    assert_eq!(federation.report(network.now)[0].state, LinkState::Up);
    assert_eq!(network.advertisement_bytes(0), 0);
    assert_eq!(brief(network.find(0, rain())), "g2/gauge");
}

#[test]
fn a_gateway_that_is_down_is_named_however_far_off() {
    let mut network = row(8, &[7]);
    network.stop(7, false);
    network.calm();
    assert_eq!(brief(network.find(0, rain())), "g7 LinkDown");
    let at = |gateway| {
        let reach = vec![Reach::Gateway(Box::new(name(gateway)))];
        Request::new(Question { reach, ..rain().question })
    };
    assert_eq!(brief(network.find(0, at(7))), "g7 Unreached");
    assert_eq!(brief(network.find(0, at(6))), "");
    network.start(7);
    network.calm();
    assert_eq!(brief(network.find(0, at(7))), "g7/gauge");
}

#[test]
fn a_silent_gateway_is_named_by_the_deadline_and_hides_no_other() {
    let mut network = linked(&[(0, 1), (1, 2), (1, 3), (3, 4)], &[2, 4]);
    network.cut(1, 2, false);
    for first in [false, true] {
        let start = network.now.tick;
        assert_eq!(brief(network.find(0, Request { first, ..rain() })), "g4/gauge, g2 Deadline");
        assert!(network.now.tick - start <= Request::TIMEOUT);
    }
}

#[test]
fn a_link_that_breaks_under_a_query_ends_it_at_once() {
    let mut network = row(3, &[2]);
    network.cut(1, 2, false);
    network.act(0, |node, now| node.federation.find(now, rain(), &node.gateway));
    network.settle();
    network.cut(1, 2, true);
    network.settle();
    assert_eq!(brief(network.nodes[0].federation.take_findings().remove(0).1), "g2 LinkDown");
}

#[test]
fn it_says_where_it_ran_out_of_hops() {
    let mut network = row(8, &[1, 7]);
    let mut within = |hops| brief(network.find(0, Request { hops, ..rain() }));
    assert_eq!(within(0), "g1 OutOfHops");
    assert_eq!(within(2), "g1/gauge, g2 OutOfHops");
    assert_eq!(within(6), "g1/gauge, g4 OutOfHops");
    assert_eq!(within(7), "g1/gauge, g7/gauge");
}

#[test]
fn a_link_that_stands_by_in_a_loop_is_no_gap() {
    let mut network = linked(&[(0, 1), (1, 2), (2, 3), (3, 0)], &[2]);
    network.wait(Span::minutes(2));
    for asker in 0..4 {
        assert_eq!(brief(network.find(asker, rain())), "g2/gauge");
    }
}
