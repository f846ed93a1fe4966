//! Does a notification between two crossings show the sensor's present values, though the link does
//! not carry its readings?

use eaves::event::{Attr, Event, Value};
use eaves::federation::Strategy;
use eaves::time::Span;

use crate::network::Network;
use crate::support::{STRATEGIES, row};

const WARM: &str = "gateway = 'g0'\nsensor = 'desk'\nwhen = 'temperature > 26'\n";
const WHILE_RAINING: &str = "while = [{ sensor = 'gauge', when = 'rain_rate > 1' }]";

/// The last of three gateways watches a desk at the first, which has warmed from 27 to 29 degrees.
fn warming(strategy: Strategy, keys: &str) -> Network {
    let mut network = row(3, strategy);
    network.put(2, "ada/warm", &format!("{WARM}{keys}"));
    for degrees in [27.0, 28.0, 29.0] {
        network.temperature(0, degrees);
        network.wait(Span::seconds(1));
    }
    network.heard();
    network
}

/// Opens the `while`, and leaves the request for a snapshot on its way.
fn begin_to_rain(network: &mut Network) {
    network.act(2, |node, now| {
        let mut event = Event::new("gauge".parse().unwrap());
        event.values.set(Attr::RAIN_RATE, Value::Number(eaves::event::Milli(5000)));
        node.gateway.apply(now, &event);
    });
    assert!(network.notifications.is_empty());
}

#[test]
fn timers_and_gates_show_present_values_and_only_crossings_travel_meanwhile() {
    let escalating = "escalate = [{ after = '1m', to = ['bo'] }]";
    for (keys, told) in [
        ("for = '1m'", "Raised 29"),
        ("repeat = '1m'", "Reminder 29"),
        ("during = '00:01-00:02'", "Raised 29"),
        (escalating, "Escalated 29"),
        (WHILE_RAINING, "Raised 29"),
    ] {
        for strategy in STRATEGIES {
            let mut network = warming(strategy, keys);
            if strategy == Strategy::Profiles {
                assert_eq!(network.link(2, 1).received.readings, 1, "{keys}");
            }
            network.read(2, "a/gauge", "rain_rate", 5.0);
            network.wait(Span::minutes(1));
            assert_eq!(network.heard(), [told], "{strategy}: {keys}");
        }
    }
}

#[test]
fn a_crossing_that_overtakes_the_snapshot_is_told_second() {
    let mut network = warming(Strategy::Profiles, WHILE_RAINING);
    begin_to_rain(&mut network);
    network.temperature(0, 20.0);
    assert_eq!(network.heard(), ["Raised 27", "Cleared 20"]);
}

#[test]
fn without_an_answer_it_goes_out_within_two_seconds_with_the_last_values() {
    for is_announced in [true, false] {
        let mut network = warming(Strategy::Profiles, WHILE_RAINING);
        begin_to_rain(&mut network);
        network.cut(0, 1, is_announced);
        network.wait(Span::seconds(if is_announced { 0 } else { 2 }));
        assert_eq!(network.heard(), ["Raised 27"]);
        network.heal(0, 1);
        network.wait(Span::minutes(1));
        assert_eq!(network.heard(), [""; 0]);
    }
}

#[test]
fn a_kill_while_it_waits_neither_loses_nor_repeats_it() {
    let keys = format!("message = 'Now {{temperature}}'\n{WHILE_RAINING}");
    let mut network = warming(Strategy::Profiles, &keys);
    begin_to_rain(&mut network);
    let mut told = Vec::new();
    for _ in 0..2 {
        network.stop(2, true);
        network.start(2);
        network.wait(Span::minutes(1));
        told.append(&mut network.notifications);
    }
    let [(_, made)] = &told[..] else { panic!("{told:?}") };
    let mut json = Vec::new();
    made.write_json(network.nodes[2].gateway.settings(), &eaves::locale::ENGLISH, &mut json);
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert!(json["message"].as_str().unwrap().starts_with("Now 27"), "{json}");
    assert_eq!(made.time.as_second(), 3);
    assert_eq!(
        made.alert,
        network.nodes[2].gateway.view().raised(network.now).next().unwrap().alert
    );
}

#[test]
fn what_waits_for_a_name_s_last_holder_does_not_reach_the_next() {
    let mut network = warming(Strategy::Profiles, WHILE_RAINING);
    begin_to_rain(&mut network);
    network.act(2, |node, now| {
        node.gateway.edit_profiles(now, &["ada/warm".parse().unwrap()], []);
        node.gateway.forget_occupant(now, "ada");
    });
    network.wait(Span::minutes(1));
    assert_eq!(network.heard(), [""; 0]);
}
