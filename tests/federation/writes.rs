//! What links write to the disk, and what outlasts a crash all the same.

use eaves::federation::Strategy;
use eaves::time::Span;

use crate::network::Network;
use crate::support::{STRATEGIES, row};

const WARM: &str = "gateway = 'g0'\nwhen = 'temperature > 26'";
/// In ten minutes. At 9 KB a commit, that is under 50 MB a day.
const MAX_COMMITS: usize = 38;

/// Plays ten minutes of a reading a second, and returns each gateway's commits.
fn commits_of(network: &mut Network, mut read: impl FnMut(&mut Network, u32)) -> Vec<usize> {
    network.nodes.iter_mut().for_each(|node| node.commits = 0);
    for second in 0..600 {
        read(network, second);
        network.wait(Span::seconds(1));
    }
    network.nodes.iter().map(|node| node.commits).collect()
}

fn flap(network: &mut Network, second: u32) {
    network.temperature(0, f64::from(25 + second % 2 * 2));
}

fn kill_and_start(network: &mut Network, gateway: usize) {
    network.stop(gateway, true);
    network.start(gateway);
    network.settle();
}

#[test]
fn a_flapping_sensor_costs_its_gateway_few_writes() {
    for (strategy, is_cut) in STRATEGIES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut network = row(2, strategy);
        network.put(1, "ada/warm", &format!("{WARM}\nfor = '10m'"));
        network.put(1, "ada/damp", "gateway = 'g0'\nwhen = 'humidity > 90'\nnotify = 'every'");
        if is_cut {
            network.cut(0, 1, true);
        }
        // The first crossings are all stored, as a sensor is not yet known to flap.
        commits_of(&mut network, flap);
        let commits = commits_of(&mut network, flap);
        assert!(commits.iter().all(|commits| *commits <= MAX_COMMITS), "{strategy}: {commits:?}");
        assert!(network.heard().is_empty());
    }
}

#[test]
fn readings_that_raise_nothing_cost_few_writes_with_any_strategy() {
    for strategy in STRATEGIES {
        let mut network = row(2, strategy);
        let rain = "while = [{ gateway = 'g0', when = 'rain_rate > 1' }]";
        network.put(1, "ada/warm", &format!("{WARM}\n{rain}"));
        let read = |network: &mut Network, second: u32| {
            let degrees = 27.0 + f64::from(second) / 100.0;
            network.read(0, &format!("a/1/s{}", second % 50), "temperature", degrees);
        };
        (0..50).for_each(|sensor| read(&mut network, sensor));
        let commits = commits_of(&mut network, read);
        assert!(commits.iter().all(|commits| *commits <= MAX_COMMITS), "{strategy}: {commits:?}");
    }
}

#[test]
fn a_crash_takes_back_nothing_that_a_flapping_sensor_has_notified() {
    for (strategy, flaps) in STRATEGIES.into_iter().flat_map(|it| (4..26).map(move |n| (it, n))) {
        let mut network = row(3, strategy);
        network.put(2, "ada/warm", WARM);
        (0..=flaps).for_each(|second| flap(&mut network, second));
        assert_eq!(network.heard().len(), flaps as usize);
        kill_and_start(&mut network, 0);
        assert_eq!(network.heard(), [""; 0], "{strategy} after {flaps}");
    }
}

#[test]
fn where_a_flapping_sensor_came_to_rest_is_soon_stored() {
    let mut network = row(2, Strategy::Profiles);
    network.put(1, "ada/warm", &format!("{WARM}\nfor = '10m'"));
    (0..21).for_each(|second| flap(&mut network, second));
    network.wait(Span::seconds(3));
    kill_and_start(&mut network, 0);
    network.wait(Span::hours(1));
    assert!(network.heard().is_empty());
}

#[test]
fn each_of_many_matches_outlasts_a_crash_during_a_cut() {
    for strategy in STRATEGIES {
        let mut network = row(3, strategy);
        network.put(2, "ada/log", &format!("{WARM}\nnotify = 'every'"));
        network.wait(Span::minutes(2));
        network.cut(0, 1, true);
        (0..100).for_each(|_| network.temperature(0, 27.0));
        kill_and_start(&mut network, 0);
        network.heal(0, 1);
        assert_eq!(network.heard().len(), 100, "{strategy}");
    }
}
