//! A running gateway of some size, and how something is timed against it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use eaves::io::mqtt::PublishMode;

use crate::common::waiting::longest_wait;
use crate::support::{Gateway, cpu, wait_until};
use crate::workload;

const CONFIG: &str = "[gateway]\nid = 'north'\nstate_dir = 'state'\nprofiles = ['profiles.toml']\n\
    [occupant.ada]\nzones = '*'\n\
    [[profile]]\nid = 'room'\noccupant = 'ada'\nzone = 'b0/f0/r0'\nwhen = 'temperature > 26'\n\
    [[profile]]\nid = 'all'\noccupant = 'ada'\nwhen = 'temperature > 26'\n";

pub struct Site {
    pub gateway: Gateway,
    pub sensors: usize,
    pub rows: Vec<(&'static str, Cost)>,
}

pub struct Cost {
    pub wall: Duration,
    /// The gateway's.
    pub cpu: Duration,
    /// The longest that the gateway's loop kept a trivial question waiting meanwhile.
    pub held: Option<Duration>,
}

impl Site {
    /// With ten profiles for each sensor, and every sensor heard once.
    pub fn new(sensors: usize) -> Site {
        let buildings = sensors.div_ceil(1000) as u32;
        let profiles = workload::profiles(buildings);
        let end = profiles.match_indices("[[profile]]").nth(10 * sensors).unwrap().0;
        let mut gateway = Gateway::new(CONFIG);
        gateway.write("profiles.toml", &profiles[..end]);
        gateway.run();
        let client = gateway.client(&[]);
        for (n, (topic, payload)) in workload::readings(buildings, 1).take(sensors).enumerate() {
            match n % 500 == 0 || n + 1 == sensors {
                true => client.publish(&topic, payload),
                false => client.send(&topic, payload, PublishMode::AtMostOnce),
            }
        }
        let site = Site { gateway, sensors, rows: Vec::new() };
        assert!(site.run(&["status"]).contains(&format!(" {sensors} online")));
        site.settle();
        site
    }

    /// Starts the gateway anew, with these tables added to its configuration.
    pub fn restart_with(&mut self, tables: &str) {
        self.gateway.stop();
        self.gateway.configure(&format!("{CONFIG}{tables}"));
        self.gateway.run();
    }

    /// The same by a reload, and waits until all is quiet.
    pub fn reload_with(&self, tables: &str) {
        let reloads = || self.gateway.log().matches("reloaded;").count();
        let before = reloads();
        self.gateway.configure(&format!("{CONFIG}{tables}"));
        wait_until("the gateway has reloaded", || reloads() > before);
        self.settle();
    }

    /// Runs a command that must succeed, and gives its output.
    pub fn run(&self, arguments: &[&str]) -> String {
        self.gateway.printed(arguments)
    }

    /// Waits for a second, and so a round of chores, in which the gateway has had nothing to do.
    pub fn settle(&self) {
        wait_until("the gateway is idle", || {
            self.once(|| sleep(Duration::from_secs(1))).cpu < Duration::from_millis(15)
        });
    }

    pub fn once(&self, work: impl FnOnce()) -> Cost {
        let (before, began) = (cpu(self.gateway.pid()), Instant::now());
        work();
        let wall = began.elapsed();
        Cost { wall, cpu: cpu(self.gateway.pid()).saturating_sub(before), held: None }
    }

    /// Adds a row: the medians of so many runs, and one more for how long the loop is held. Each
    /// run is handed its number.
    pub fn time(&mut self, name: &'static str, runs: usize, mut work: impl FnMut(&Site, usize)) {
        let costs: Vec<_> = (0..runs).map(|run| self.once(|| work(self, run))).collect();
        let median = |part: fn(&Cost) -> Duration| {
            let mut times: Vec<_> = costs.iter().map(part).collect();
            *times.select_nth_unstable(runs / 2).1
        };
        let held = Some(longest_wait(&self.gateway.path("state"), || work(self, runs)));
        let cost = Cost { wall: median(|cost| cost.wall), cpu: median(|cost| cost.cpu), held };
        self.add(name, cost);
    }

    pub fn add(&mut self, name: &'static str, cost: Cost) {
        eprintln!("{} sensors, {name}: {cost}", self.sensors);
        self.rows.push((name, cost));
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = |time: Duration| {
            let milliseconds = time.as_secs_f64() * 1e3;
            format!("{milliseconds:.*}", usize::from(milliseconds < 10.0))
        };
        let held = self.held.map_or("-".to_owned(), shown);
        write!(f, "{} / {} / {held}", shown(self.wall), shown(self.cpu))
    }
}
