//! How links open, refuse, and stand up to what they are sent.

use eaves::federation::wire::VERSION;
use eaves::federation::{LinkId, LinkState, Strategy};
use eaves::time::Span;
use fastrand::Rng;

use crate::network::{Network, Plan};
use crate::support::{row, settings};

const LOG: &str = "gateway = '*'\nwhen = 'temperature > 20'\nnotify = 'every'";

fn links_up(network: &Network, links: &[(usize, usize)]) -> usize {
    links.iter().filter(|(a, b)| network.link(*a, *b).state == LinkState::Up).count()
}

#[test]
fn of_a_loop_one_link_is_refused_and_stands_by() {
    for size in 3..9 {
        let ring: Vec<_> = (0..size).map(|index| (index, (index + 1) % size)).collect();
        let mut network = Network::new(size, &ring, |_| Plan::new(settings(Strategy::Auto, "a")));
        network.put(1, "ada/log", LOG);
        network.wait(Span::minutes(2));
        assert_eq!(links_up(&network, &ring), size - 1);
        let &(a, b) = ring.iter().find(|link| links_up(&network, &[**link]) == 0).unwrap();
        for report in [network.link(a, b), network.link(b, a)] {
            assert_eq!(report.state, LinkState::Refused);
            assert!(report.problem.unwrap().contains("would close a loop"));
        }
        network.temperature(0, 21.0);
        network.cut(b, (b + 1) % size, true);
        network.wait(Span::minutes(1));
        network.temperature(0, 22.0);
        assert_eq!(network.heard(), ["Match 21", "Match 22"]);
    }
}

#[test]
fn auto_follows_a_fixed_strategy_and_differing_ones_are_named() {
    let start = |strategies: [Strategy; 3]| {
        Network::new(3, &[(0, 1), (1, 2)], |index| Plan::new(settings(strategies[index], "a")))
    };
    let agreed = start([Strategy::Rendezvous, Strategy::Auto, Strategy::Auto]).link(2, 1);
    assert_eq!((agreed.strategy, agreed.problem), (Strategy::Rendezvous, None));
    let differing = start([Strategy::Events, Strategy::Auto, Strategy::Profiles]).link(1, 2);
    assert_eq!(differing.state, LinkState::Up);
    assert!(differing.problem.unwrap().contains(r#"g0 to "events" and g2 to "profiles""#));
}

#[test]
fn another_version_of_the_format_is_refused_by_name() {
    let mut network = row(2, Strategy::Auto);
    network.tamper = Some(Box::new(|_, _, frame| {
        frame.iter_mut().take(1).for_each(|version| *version = VERSION + 1);
        1
    }));
    network.wait(Span::minutes(1));
    let problem = network.link(0, 1).problem.unwrap() + &network.link(1, 0).problem.unwrap();
    assert!(problem.contains("link format 2 and this gateway format 1"), "{problem}");
}

#[test]
fn damaged_frames_cause_no_panic_and_the_links_recover() {
    for seed in 0..30 {
        let (mut network, mut rng) = (row(3, Strategy::Profiles), Rng::with_seed(seed));
        network.tamper = Some(Box::new(move |_, _, frame| {
            if !frame.is_empty() && rng.u8(..8) == 0 {
                let (at, noise) = (rng.usize(..frame.len()), rng.u8(..));
                frame[at] = [noise, 0, 1, 0xff][rng.usize(..4)];
            }
            1
        }));
        for turn in 0..60 {
            let when = format!("temperature > {}", turn % 7);
            network.put(2, "ada/churn", &format!("gateway = '*'\nwhen = '{when}'\nfor = '5s'"));
            network.temperature(0, f64::from(turn % 9));
            network.wait(Span::seconds(7));
        }
        network.tamper = None;
        network.remove(2, "ada/churn");
        // A damaged serial number looks like a real one, and stands until its gateway's next run.
        network.stop(0, false);
        network.start(0);
        for link in [(0, 1), (1, 2)] {
            network.cut(link.0, link.1, true);
            network.heal(link.0, link.1);
        }
        network.put(2, "ada/warm", "gateway = 'g0'\nsensor = 'desk'\nwhen = 'temperature > 26'");
        network.wait(Span::minutes(1));
        network.heard();
        network.temperature(0, 27.0);
        assert_eq!(network.heard(), ["Raised 27"], "seed {seed}");
    }
}

#[test]
fn noise_on_a_link_leaves_local_work_alone() {
    let (mut network, mut rng) = (row(2, Strategy::Auto), Rng::with_seed(1));
    network.put(0, "ada/log", LOG);
    for _ in 0..2000 {
        let noise: Vec<_> =
            [VERSION].into_iter().chain((0..rng.usize(..40)).map(|_| rng.u8(..4))).collect();
        network
            .act(0, |node, now| node.federation.receive(now, LinkId(0), &noise, &mut node.gateway));
        network.wait(Span::seconds(1));
    }
    network.temperature(0, 21.0);
    assert_eq!(network.heard(), ["Match 21"]);
}

#[test]
fn a_long_cut_keeps_a_bounded_queue_and_ends_in_the_right_state() {
    let mut network = row(2, Strategy::Events);
    network.put(1, "ada/warm", "gateway = 'g0'\nwhen = 'temperature > 26'");
    network.temperature(0, 27.0);
    network.cut(0, 1, true);
    (0..20_000).for_each(|_| network.temperature(0, 20.0));
    let link = network.link(0, 1);
    assert!(link.waiting < 15_000 && link.dropped > 5000, "{link:?}");
    network.wait(Span::hours(2));
    assert_eq!((network.link(0, 1).waiting, network.link(0, 1).conditions), (0, 0));
    network.heal(0, 1);
    assert_eq!(network.heard(), ["Raised 27", "Cleared 20"]);
}

#[test]
fn dropped_reports_are_a_trouble_for_an_hour() {
    let mut network = row(2, Strategy::Events);
    network.cut(0, 1, true);
    network.temperature(0, 20.0);
    network.wait(Span::minutes(61));
    network.heal(0, 1);
    network.settle();
    assert!(network.link(0, 1).trouble().unwrap().contains("dropped in the last hour"));
    network.wait(Span::hours(1));
    assert_eq!(network.link(0, 1).trouble(), None);
}

#[test]
fn a_link_with_too_many_conditions_gets_every_event_instead() {
    let mut network = row(2, Strategy::Profiles);
    for part in 0..9 {
        let values: Vec<_> = (0..500).map(|index| 1000 + part * 500 + index).collect();
        network.put(
            1,
            &format!("ada/{part}"),
            &format!("gateway = 'g0'\nwhen = 'co2 in {values:?}'"),
        );
    }
    assert_eq!(network.link(0, 1).conditions, 1);
    [400.0, 5499.0].into_iter().for_each(|ppm| network.read(0, "a/air", "co2", ppm));
    assert_eq!(network.heard(), ["Raised 5499"]);
}

#[test]
fn gateways_that_meet_for_the_first_time_hear_no_history() {
    let mut network = row(2, Strategy::Auto);
    network.cut(0, 1, true);
    network.stop(0, true);
    network.start(0);
    [27.0, 20.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
    network.stop(1, true);
    network.wipe(1);
    network.start(1);
    network.put(1, "ada/log", LOG);
    network.heal(0, 1);
    network.settle();
    network.temperature(0, 21.0);
    assert_eq!(network.heard(), ["Match 21"]);
}
