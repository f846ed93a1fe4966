//! Lookups at their limits, and on links that garble them.

use eaves::federation::find::{
    ADVERTISEMENT_BYTES, GapCause, MAX_HITS, MAX_OPEN, MAX_PLACES, MAX_QUERY_RATE, Request,
};
use eaves::profile::Part;
use eaves::time::Span;
use fastrand::Rng;

use crate::campus::RAIN;
use crate::lookups::{brief, rain, row, sensor};

#[test]
fn an_answer_that_is_too_long_is_cut_and_says_so_while_ones_own_are_all_listed() {
    let (mut network, many) = (row(2, &[]), MAX_HITS as usize + 1);
    let sensors = (0..many).map(|n| sensor(&format!("s{n}"), &format!("outdoor/{n}"), RAIN));
    network.nodes[1].plan.durable = false;
    network.install(1, &sensors.collect::<Vec<_>>());
    network.calm();
    let (abroad, at_home) = (network.find(0, rain()), network.find(1, rain()));
    assert_eq!((abroad.hits.len(), abroad.gaps[0].cause), (many - 1, GapCause::TooMany));
    assert_eq!((at_home.hits.len(), at_home.gaps.len()), (many, 0));
    assert_eq!(network.advertisement_bytes(0), 2 * ADVERTISEMENT_BYTES);
    assert!(network.advertisement_bytes(0) <= 16 << 10);
    assert!(network.lookups.unwrap().advertisements.bytes <= 16 << 10);
}

#[test]
fn too_many_lookups_at_once_are_refused_at_once() {
    let mut network = row(2, &[1]);
    network.cut(0, 1, false);
    for _ in 0..MAX_OPEN {
        network.act(0, |node, now| node.federation.find(now, rain(), &node.gateway));
    }
    assert_eq!(brief(network.find(0, rain())), "g0 Busy");
    network.wait(Request::TIMEOUT);
    assert_eq!(network.nodes[0].federation.take_findings().len(), MAX_OPEN);
}

#[test]
fn a_link_that_asks_too_fast_is_told_so_and_served_again_a_second_later() {
    let mut network = row(2, &[1]);
    for _ in 0..MAX_QUERY_RATE {
        assert_eq!(brief(network.find(0, rain())), "g1/gauge");
    }
    assert_eq!(brief(network.find(0, rain())), "g1 Busy");
    network.wait(Span::seconds(1));
    assert_eq!(brief(network.find(0, rain())), "g1/gauge");
}

#[test]
fn a_request_past_the_limits_names_them() {
    let mut wide = rain();
    wide.question.parts = vec![Part::Everywhere; MAX_PLACES + 1];
    assert!(wide.check().unwrap_err().contains("at most 64 zones"));
    assert!(Request { timeout: 60_001, ..rain() }.check().unwrap_err().contains("at most 1m"));
}

#[test]
fn garbled_summaries_queries_and_answers_cause_no_panic_and_every_lookup_ends() {
    for seed in 0..20 {
        let (mut network, mut rng) = (row(4, &[2, 3]), Rng::with_seed(seed));
        network.tamper = Some(Box::new(move |_, _, frame| {
            // Past its head, so that the damage reaches the messages.
            if frame.len() > 12 && rng.u8(..4) == 0 {
                let (at, noise) = (rng.usize(7..frame.len()), rng.u8(..));
                frame[at] = [noise, 0, 1, 0xff][rng.usize(..4)];
            }
            1
        }));
        for turn in 0..40 {
            network.install(3, &[sensor("rover", &format!("outdoor/{turn}"), 0)]);
            let start = network.now.tick;
            network.find(0, Request { first: turn % 2 == 0, ..rain() });
            assert!(network.now.tick - start <= Request::TIMEOUT);
            network.wait(Span::seconds(7));
        }
        network.tamper = None;
        for at in 1..4 {
            network.cut(at - 1, at, true);
            network.heal(at - 1, at);
        }
        network.wait(Span::minutes(1));
        assert_eq!(brief(network.find(0, rain())), "g2/gauge, g3/gauge", "seed {seed}");
    }
}
