//! What travels, and what does not.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use eaves::event::{Attr, Attribute, Event, Kind, Milli, Schema, Value};
use eaves::federation::{LinkState, Strategy};
use eaves::time::Span;

use crate::network::{Network, Plan};
use crate::support::{STRATEGIES, grant, row, settings};

const WARM: &str = "gateway = 'g0'\nwhen = 'temperature > 26'";

fn every(scope: &str, when: &str) -> String {
    format!("gateway = 'g0'\nzone = '{scope}'\nwhen = '{when}'\nnotify = 'every'")
}

/// Records every frame from now on, and tells whether a word was in any.
fn eavesdrop(network: &mut Network) -> impl Fn(&str) -> bool + use<> {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let record = seen.clone();
    network.tamper = Some(Box::new(move |_, _, frame| {
        record.borrow_mut().extend_from_slice(frame);
        1
    }));
    move |word| seen.borrow().windows(word.len()).any(|window| window == word.as_bytes())
}

#[test]
fn only_readings_that_cross_a_bound_travel_and_only_toward_who_asked() {
    let mut network = row(3, Strategy::Profiles);
    network.put(1, "ada/warm", WARM);
    network.put(1, "bob/warm", WARM);
    assert_eq!((network.link(0, 1).conditions, network.link(2, 1).conditions), (1, 0));
    for degrees in [20.0, 21.0, 22.0, 27.0, 28.0, 29.0, 25.0, 24.0] {
        network.temperature(0, degrees);
    }
    assert_eq!(network.heard(), ["Raised 27", "Raised 27", "Cleared 25", "Cleared 25"]);
    assert_eq!((network.link(0, 1).sent.readings, network.link(1, 2).sent.readings), (3, 0));
}

#[test]
fn a_covered_condition_is_held_back_until_the_covering_one_goes() {
    let mut network = row(3, Strategy::Profiles);
    network.put(2, "ada/narrow", &every("a/1", "temperature > 25"));
    network.put(1, "bob/other", &every("a/1", "temperature > 24 and humidity > 60"));
    assert_eq!(network.link(0, 1).conditions, 2);
    network.put(2, "cy/wide", &every("a", "temperature > 20"));
    assert_eq!((network.link(0, 1).conditions, network.link(1, 2).conditions), (1, 1));
    network.remove(2, "cy/wide");
    assert_eq!(network.link(0, 1).conditions, 2);
    [20.0, 22.0, 26.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
    assert_eq!((network.heard(), network.link(0, 1).sent.readings), (vec!["Match 26".into()], 2));
}

#[test]
fn with_rendezvous_nodes_conditions_and_readings_go_as_far_as_the_owner() {
    let mut network = row(6, Strategy::Rendezvous);
    let conditions =
        |network: &Network| Vec::from_iter((0..5).map(|n| network.link(n, n + 1).conditions));
    network.temperature(0, 20.0);
    network.temperature(0, 21.0);
    let owner = (0..5).take_while(|n| network.link(*n, n + 1).sent.readings == 2).count();
    assert!((1..5).contains(&owner), "these names put the owner between the ends");
    let before = conditions(&network);
    network.put(5, "ada/warm", WARM);
    let added = conditions(&network).into_iter().zip(before).map(|(now, then)| now - then);
    assert!(added.eq((0..5).map(|link| usize::from(link >= owner))));
    network.temperature(0, 27.0);
    assert_eq!(network.heard(), ["Raised 27"]);
}

#[test]
fn nothing_of_an_occupant_or_of_an_unshared_sensor_leaves_its_gateway() {
    for strategy in STRATEGIES {
        let mut network = row(2, strategy);
        let overheard = eavesdrop(&mut network);
        network.put(1, "lovelace/draught", &format!("{WARM}\nmessage = 'Shut the window'"));
        network.read(0, "vault/safe", "temperature", 30.0);
        network.temperature(0, 27.0);
        network.read(0, "vault/desk", "temperature", 28.0);
        network.read(0, "vault/desk", "temperature", 20.0);
        assert_eq!(network.heard(), ["Raised 27", "Lapsed(Removed)"]);
        assert!(overheard("desk"));
        for secret in ["lovelace", "draught", "window", "vault", "safe"] {
            assert!(!overheard(secret), "{strategy}: {secret}");
        }
        assert_eq!(network.nodes[1].gateway.view().counts().sensors, 0);
    }
}

#[test]
fn what_is_no_longer_shared_is_taken_back_even_from_a_queue() {
    for strategy in STRATEGIES {
        let mut network = row(2, strategy);
        network.put(1, "ada/warm", WARM);
        network.temperature(0, 27.0);
        network.cut(0, 1, true);
        network.read(0, "a/2/lamp", "temperature", 30.0);
        network.act(0, |node, _| node.federation.set_share(grant("a/3"), &mut node.gateway));
        let overheard = eavesdrop(&mut network);
        network.heal(0, 1);
        assert_eq!(network.heard(), ["Raised 27", "Lapsed(Removed)"]);
        assert!(!overheard("lamp"));
    }
}

#[test]
fn a_new_profile_is_not_judged_by_a_value_that_only_was() {
    let mut network = row(2, Strategy::Profiles);
    network.put(1, "ada/warm", WARM);
    [26.5, 31.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
    network.put(1, "bob/mild", "gateway = 'g0'\nwhen = 'temperature < 28'");
    network.temperature(0, 35.0);
    network.put(1, "ada/warm", "gateway = 'g0'\nwhen = 'temperature > 33'");
    assert_eq!(network.heard(), ["Raised 26.5"]);
}

#[test]
fn a_profile_that_names_no_gateway_stays_local() {
    let mut network = row(2, Strategy::Events);
    network.put(1, "ada/warm", "when = 'temperature > 26'");
    network.temperature(0, 27.0);
    assert!(network.heard().is_empty());
    assert_eq!(network.nodes[1].gateway.view().counts().sensors, 0);
}

#[test]
fn declared_attributes_go_by_name_through_a_gateway_that_lacks_them() {
    let declared: [&[_]; 3] = [
        &[("pm25", "µg/m³"), ("noise", "dB")],
        &[],
        &[("voc", ""), ("noise", "phon"), ("pm25", "µg/m³")],
    ];
    for strategy in STRATEGIES {
        let mut network = Network::new(3, &[(0, 1), (1, 2)], |index| {
            let mut schema = Schema::default();
            for (name, unit) in declared[index] {
                schema.declare(Attribute::new(name, Kind::Number, unit)).unwrap();
            }
            Plan { schema: Arc::new(schema), ..Plan::new(settings(strategy, "a")) }
        });
        network.put(2, "ada/dust", "gateway = 'g0'\nwhen = 'pm25 > 50'");
        network.put(2, "ada/dusty", &every("a", "pm25 > 65"));
        network.put(2, "ada/other", "gateway = 'g0'\nwhen = 'voc > 1 or noise > 1'");
        network.read(0, "a/air", "noise", 80.0);
        [10.0, 60.0, 70.0, 40.0]
            .into_iter()
            .for_each(|value| network.read(0, "a/air", "pm25", value));
        assert_eq!(network.heard(), ["Raised 60", "Match 70", "Cleared 40"], "{strategy}");
    }
}

#[test]
fn rain_matches_once_for_the_event_that_brought_it() {
    let mut network = row(2, Strategy::Profiles);
    network.put(1, "ada/tip", &every("a", "rain > 0"));
    let mut tip = Event { zone: "a".parse().ok(), ..Event::new("gauge".parse().unwrap()) };
    tip.values.set(Attr::RAIN, Value::Number(Milli(200)));
    for _ in 0..2 {
        network.act(0, |node, now| node.gateway.apply(now, &tip));
    }
    network.settle();
    network.put(1, "bob/tip", &every("a", "rain > 0"));
    assert_eq!(network.heard(), ["Match 0.2", "Match 0.2"]);
}

#[test]
fn a_quiet_sensor_stays_alive_while_linked_and_goes_stale_ten_minutes_into_a_cut() {
    for announced in [true, false] {
        let plan =
            Plan { stale_after: Span::minutes(5), ..Plan::new(settings(Strategy::Auto, "a")) };
        let mut network = Network::new(3, &[(0, 1), (1, 2)], |_| plan.clone());
        network.put(2, "ada/warm", WARM);
        let live = |network: &mut Network, minutes| {
            for _ in 0..minutes {
                network.temperature(0, 27.0);
                network.wait(Span::minutes(1));
            }
            network.heard()
        };
        assert_eq!(live(&mut network, 60), ["Raised 27"]);
        assert_eq!(network.link(0, 1).sent.readings, 1);
        network.cut(0, 1, announced);
        assert!(live(&mut network, 9).is_empty());
        assert_eq!(live(&mut network, 2), ["Lapsed(Stale)"]);
        network.heal(0, 1);
        assert_eq!(live(&mut network, 20), ["Raised 27"]);
    }
}

#[test]
fn matches_wait_for_a_gateway_that_is_down_and_come_once() {
    for (strategy, down) in STRATEGIES.into_iter().flat_map(|s| [(s, 1), (s, 2)]) {
        let mut network = row(3, strategy);
        network.put(2, "ada/log", &every("a", "temperature > 20"));
        network.temperature(0, 21.0);
        network.stop(down, true);
        [22.0, 19.0, 23.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
        network.wait(Span::minutes(30));
        network.start(down);
        network.temperature(0, 24.0);
        assert_eq!(network.heard(), ["Match 21", "Match 22", "Match 23", "Match 24"], "{strategy}");
    }
}

#[test]
fn readings_taken_before_a_restarted_gateway_has_its_links_back_are_not_lost() {
    let mut network = row(2, Strategy::Profiles);
    network.put(1, "ada/log", &every("a", "temperature > 20"));
    network.stop(0, true);
    network.cut(0, 1, true);
    network.start(0);
    [21.0, 22.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
    network.heal(0, 1);
    assert_eq!(network.heard(), ["Match 21", "Match 22"]);
}

#[test]
fn matches_that_wait_for_a_link_outlast_their_gateway() {
    let mut network = row(2, Strategy::Profiles);
    network.put(1, "ada/log", &every("a", "temperature > 20"));
    network.temperature(0, 21.0);
    network.cut(0, 1, true);
    network.temperature(0, 22.0);
    network.stop(0, true);
    network.start(0);
    network.temperature(0, 23.0);
    network.heal(0, 1);
    assert_eq!(network.heard(), ["Match 21", "Match 22", "Match 23"]);
}

#[test]
fn a_silent_cut_is_noticed_as_soon_as_a_short_lived_sensor_would_be_stale() {
    let plan = Plan { stale_after: Span::seconds(5), ..Plan::new(settings(Strategy::Auto, "a")) };
    let mut network = Network::new(3, &[(0, 1), (1, 2)], |_| plan.clone());
    network.put(2, "ada/warm", WARM);
    network.temperature(0, 27.0);
    network.cut(1, 2, false);
    network.wait(Span::seconds(5));
    assert_ne!(network.link(2, 1).state, LinkState::Up);
    network.wait(Span::minutes(10));
    assert_eq!(network.heard(), ["Raised 27", "Lapsed(Stale)"]);
}

#[test]
fn what_was_raised_and_cleared_during_a_restart_is_told_though_it_needed_a_third_gateway() {
    let mut network = row(3, Strategy::Profiles);
    network.put(
        2,
        "ada/warm",
        &format!("{WARM}\nwhile = [{{ gateway = 'g1', when = 'co2 > 900' }}]"),
    );
    network.read(1, "a/air", "co2", 1000.0);
    network.temperature(0, 20.0);
    for _ in 0..2 {
        network.stop(2, true);
        [27.0, 21.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
        network.start(2);
        assert_eq!(network.heard(), ["Raised 27", "Cleared 21"]);
    }
}

#[test]
fn matches_wait_through_several_runs_of_their_gateway() {
    for strategy in STRATEGIES {
        let mut network = row(2, strategy);
        network.put(1, "ada/log", &every("a", "temperature > 20"));
        network.temperature(0, 21.0);
        network.stop(1, true);
        for degrees in [22.0, 23.0, 24.0] {
            network.stop(0, true);
            network.start(0);
            network.temperature(0, degrees);
        }
        network.start(1);
        assert_eq!(network.heard(), ["Match 21", "Match 22", "Match 23", "Match 24"], "{strategy}");
        for gateway in [0, 1] {
            network.stop(gateway, true);
            network.start(gateway);
            assert!(network.heard().is_empty());
        }
    }
}

#[test]
fn matches_that_wait_at_a_far_gateway_are_still_wanted_after_the_nearer_ones_restart() {
    for (strategy, restarted) in STRATEGIES.into_iter().flat_map(|s| [(s, &[2][..]), (s, &[1, 2])])
    {
        let mut network = row(3, strategy);
        network.put(2, "ada/log", &every("a", "temperature > 20"));
        network.temperature(0, 21.0);
        network.cut(0, 1, true);
        restarted.iter().for_each(|gateway| network.stop(*gateway, true));
        restarted.iter().for_each(|gateway| network.start(*gateway));
        network.temperature(0, 22.0);
        network.wait(Span::minutes(15));
        // The way home is slow, so nothing that it says now comes in time.
        network.cut(1, 2, false);
        network.heal(0, 1);
        network.settle();
        network.heal(1, 2);
        network.wait(Span::minutes(2));
        assert_eq!(network.heard(), ["Match 21", "Match 22"], "{strategy} {restarted:?}");
    }
}

#[test]
fn a_restarted_gateway_keeps_everything_for_a_neighbour_that_has_yet_to_say_what_it_wants() {
    for strategy in STRATEGIES {
        let mut network = row(3, strategy);
        network.put(2, "ada/log", &every("a", "temperature > 20"));
        network.cut(1, 2, true);
        [0, 1].into_iter().for_each(|gateway| network.stop(gateway, true));
        [0, 1].into_iter().for_each(|gateway| network.start(gateway));
        network.settle();
        [21.0, 19.0, 22.0].into_iter().for_each(|degrees| network.temperature(0, degrees));
        network.heal(1, 2);
        assert_eq!(network.heard(), ["Match 21", "Match 22"], "{strategy}");
        if strategy == Strategy::Profiles {
            let sent = network.link(0, 1).sent.readings;
            network.temperature(0, 18.0);
            assert_eq!(network.link(0, 1).sent.readings, sent, "it filters again");
        }
    }
}

#[test]
fn a_zone_with_a_star_is_watched_across_links_as_it_is_at_home() {
    for strategy in STRATEGIES {
        let mut network = row(3, strategy);
        network.read(0, "a/1/plant/boiler", "temperature", 27.0);
        network.read(0, "a/1/101/desk", "temperature", 28.0);
        network.put(2, "ada/warm", &format!("{WARM}\nzone = 'a/*/plant'"));
        assert_eq!(network.heard(), ["Raised 27"], "{strategy:?}");
        network.read(0, "a/1/101/desk", "temperature", 20.0);
        network.read(0, "a/1/101/desk", "temperature", 29.0);
        network.read(0, "a/2/plant/pump", "temperature", 30.0);
        assert_eq!(network.heard(), ["Raised 30"], "{strategy:?}");
        network.read(0, "a/3/plant/desk", "temperature", 29.0);
        assert_eq!(network.heard(), ["Raised 29"], "{strategy:?}");
        network.read(0, "a/1/hall/boiler", "temperature", 27.0);
        assert!(matches!(&network.heard()[..], [it] if it.starts_with("Lapsed(Removed)")));
        network.put(2, "bob/warm", &format!("{WARM}\nzone = '*/*/hall'"));
        assert_eq!(network.heard(), ["Raised 27"], "{strategy:?}");
    }
}
