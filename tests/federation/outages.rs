//! While a link is away, timers and silence wait for its backlog, and a report counts from its own
//! time.

use eaves::federation::Strategy;
use eaves::time::Span;

use crate::network::{Network, Plan};
use crate::support::{STRATEGIES, row, settings};

const HELD: &str = "gateway = 'g0'\nwhen = 'temperature > 26'\nfor = '3s'";

/// The ways in which the last of three gateways in a row loses touch with the first.
#[derive(Clone, Copy, Debug)]
enum Outage {
    NearLink,
    FarLink,
    Unannounced,
    MiddleGateway,
    OwnGateway,
}

impl Outage {
    const ALL: [Outage; 5] = [
        Outage::NearLink,
        Outage::FarLink,
        Outage::Unannounced,
        Outage::MiddleGateway,
        Outage::OwnGateway,
    ];

    fn during(self, network: &mut Network, meanwhile: impl FnOnce(&mut Network)) {
        match self {
            Outage::NearLink => network.cut(1, 2, true),
            Outage::FarLink => network.cut(0, 1, true),
            Outage::Unannounced => network.cut(0, 1, false),
            Outage::MiddleGateway => network.stop(1, true),
            Outage::OwnGateway => network.stop(2, true),
        }
        network.settle();
        meanwhile(network);
        match self {
            Outage::NearLink => network.heal(1, 2),
            Outage::FarLink | Outage::Unannounced => network.heal(0, 1),
            Outage::MiddleGateway => network.start(1),
            Outage::OwnGateway => network.start(2),
        }
        network.wait(Span::minutes(1));
    }
}

fn each_case() -> impl Iterator<Item = (Strategy, Outage)> {
    STRATEGIES.into_iter().flat_map(|strategy| Outage::ALL.map(|outage| (strategy, outage)))
}

/// The temperature is `degrees` for so many seconds.
fn stay(network: &mut Network, degrees: f64, seconds: i64) {
    network.temperature(0, degrees);
    network.wait(Span::seconds(seconds));
}

#[test]
fn a_condition_that_ended_during_an_outage_raises_nothing() {
    for (strategy, outage) in each_case() {
        let mut network = row(3, strategy);
        network.put(2, "ada/warm", &HELD.replace("3s", "50s"));
        stay(&mut network, 27.0, 1);
        outage.during(&mut network, |network| stay(network, 20.0, 120));
        assert_eq!(network.heard(), [""; 0], "{strategy} {outage:?}");
    }
}

#[test]
fn a_window_waits_for_the_readings_of_an_outage() {
    for (strategy, outage) in each_case() {
        let mut network = row(3, strategy);
        network.put(2, "ada/warm", "gateway = 'g0'\nwhen = 'mean(temperature, 4m) > 26'");
        stay(&mut network, 20.0, 300);
        // Held through the outage, this would raise the mean above 26.
        stay(&mut network, 30.0, 10);
        outage.during(&mut network, |network| stay(network, 20.0, 300));
        assert_eq!(network.heard(), [""; 0], "{strategy} {outage:?}");
        outage.during(&mut network, |network| {
            stay(network, 30.0, 200);
            stay(network, 20.0, 200);
        });
        assert_eq!(network.heard(), ["Raised 30", "Cleared 20"], "{strategy} {outage:?}");
    }
}

#[test]
fn what_held_long_enough_within_an_outage_is_told_and_what_did_not_is_not() {
    for ((strategy, outage), pause) in each_case().flat_map(|case| [(case, 20), (case, 1200)]) {
        let mut network = row(3, strategy);
        network.put(2, "ada/warm", HELD);
        stay(&mut network, 20.0, 1);
        outage.during(&mut network, |network| {
            for (degrees, seconds) in [(27.0, 2), (21.0, 2), (28.0, 7), (22.0, pause)] {
                stay(network, degrees, seconds);
            }
        });
        assert_eq!(network.heard(), ["Raised 28", "Cleared 22"], "{strategy} {outage:?} {pause}");
    }
}

#[test]
fn a_sensor_that_kept_reporting_does_not_fall_silent() {
    for (strategy, outage) in each_case() {
        let plan = Plan {
            durable: true,
            stale_after: Span::seconds(30),
            ..Plan::new(settings(strategy, "a"))
        };
        let mut network = Network::new(3, &[(0, 1), (1, 2)], |_| plan.clone());
        network.put(2, "ada/warm", "gateway = 'g0'\nwhen = 'temperature > 26'");
        stay(&mut network, 27.0, 1);
        outage.during(&mut network, |network| (0..30).for_each(|_| stay(network, 27.0, 10)));
        let times = Vec::from_iter(network.notifications.iter().map(|(_, it)| it.time.as_second()));
        // The readings end with the outage, after 291 seconds.
        assert_eq!(network.heard(), ["Raised 27", "Lapsed(Stale)"], "{strategy} {outage:?}");
        assert_eq!(times, [0, 321], "{strategy} {outage:?}");
    }
}

#[test]
fn a_long_outage_is_the_cause_of_its_sensors_silence_and_one_line_for_people() {
    for outage in [Outage::NearLink, Outage::FarLink, Outage::Unannounced, Outage::MiddleGateway] {
        let plan =
            Plan { stale_after: Span::minutes(5), ..Plan::new(settings(Strategy::Auto, "a")) };
        let mut network = Network::new(3, &[(0, 1), (1, 2)], |_| plan.clone());
        network.put(2, "ada/silent", "gateway = 'g0'\nwhen = 'not online'");
        let report = |network: &mut Network| {
            ["a/1/desk", "a/2/hall"].iter().for_each(|it| network.read(0, it, "co2", 500.0));
            network.wait(Span::minutes(1));
        };
        report(&mut network);
        outage.during(&mut network, |network| (0..15).for_each(|_| report(network)));
        let causes =
            network.notifications.iter().map(|(_, it)| it.cause.as_ref().unwrap().to_string());
        assert_eq!(Vec::from_iter(causes), ["link g0"; 4], "{outage:?}");
        let lines = network.for_people.iter().map(|it| (it.kind.name(), it.sensors_behind));
        assert_eq!(
            Vec::from_iter(lines),
            [("raised", Some(2)), ("cleared", Some(2))],
            "{outage:?}"
        );
    }
}

#[test]
fn a_hold_waits_for_a_remote_while_and_a_local_one_goes_on() {
    let mut network = row(2, Strategy::Auto);
    let local = "when = 'co2 > 900'\nfor = '3s'";
    network.put(1, "ada/stuffy", local);
    network.put(
        1,
        "ada/both",
        &format!("{local}\nwhile = [{{ gateway = 'g0', when = 'temperature > 26' }}]"),
    );
    network.temperature(0, 27.0);
    network.read(1, "a/air", "co2", 1000.0);
    network.cut(0, 1, true);
    stay(&mut network, 20.0, 10);
    assert_eq!(network.heard(), ["Raised 1000"]);
    network.heal(0, 1);
    network.wait(Span::minutes(1));
    assert_eq!(network.heard(), [""; 0]);
}

#[test]
fn a_profile_that_is_new_in_a_cut_hears_nothing_from_before_and_a_reworded_one_hears_all() {
    let warm = "gateway = 'g0'\nwhen = 'temperature > 26'";
    let every = format!("{warm}\nnotify = 'every'");
    for strategy in STRATEGIES {
        let mut network = row(2, strategy);
        stay(&mut network, 20.0, 1);
        network.put(1, "ada/log", &every);
        network.put(1, "ada/warm", warm);
        network.cut(0, 1, true);
        [27.0, 21.0, 28.0].into_iter().for_each(|degrees| stay(&mut network, degrees, 5));
        network.put(1, "ada/log", &format!("{every}\nmessage = 'Warm'"));
        network.put(1, "bo/log", &every);
        network.put(1, "bo/warm", warm);
        network.wait(Span::seconds(5));
        network.temperature(0, 29.0);
        network.heal(0, 1);
        network.settle();
        let told = |key: &str| {
            let made = network.notifications.iter().filter(|(_, it)| it.profile.as_str() == key);
            Vec::from_iter(made.map(|(_, it)| it.values[0].1.to_string())).join(" ")
        };
        let told = ["ada/log", "ada/warm", "bo/log", "bo/warm"].map(told);
        assert_eq!(told, ["27 28 29", "27 21 28", "29", "29"], "{strategy}");
    }
}
