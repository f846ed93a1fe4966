//! What the store asks of a disk: the time of one commit, and the bytes of one day. Also the
//! memory of a month, on the same simulated clock.

use std::time::{Duration, Instant};

use eaves::archive::Archivist;
use eaves::config::Config;
use eaves::daemon::delivery::{Delivery, Setup};
use eaves::gateway::ChangeStream;
use eaves::io::store::{Batch, Operation, Store};
use eaves::saved::Depth;
use eaves::sensors::Feed;
use eaves::site::{Request, Site};
use eaves::time::{Now, Span, Tick};

use crate::support::{Gateway, Mosquitto, memory, statistic};
use crate::workload::{self, CALM};

/// The times of small commits, 10 ms apart, in rising order.
pub fn commit_times() -> Vec<Duration> {
    let directory = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(directory.path()).unwrap();
    let batch: Batch =
        [Operation::Set { shelf: "s", key: "k", value: Some(&[b'1'; 700]) }].into_iter().collect();
    let time = |_| {
        std::thread::sleep(Duration::from_millis(10));
        let began = Instant::now();
        store.commit(&batch);
        began.elapsed()
    };
    let mut times: Vec<_> = (0..500).map(time).collect();
    times.sort_unstable();
    times
}

/// A gateway whose logic is handed the time, which the binary cannot be. Delivery and the store are
/// the daemon's, and each commit is waited for, so that none is shared that would not be in a real
/// day.
struct Simulation {
    site: Site,
    delivery: Delivery,
    archivist: Option<Archivist>,
    began: Now,
    next_exact_save: Tick,
    changes: ChangeStream,
    files: Gateway,
    _mosquitto: Mosquitto,
}

impl Simulation {
    async fn start(toml: &str) -> Simulation {
        let mosquitto = Mosquitto::start();
        let files = Gateway::new(&format!("{toml}\n{}", mosquitto.mqtt_table()));
        let loaded = Config::load(&files.path("eaves.toml")).unwrap();
        let Config { mqtt, broker, state_dir, .. } = loaded.config.clone();
        let setup =
            Setup { mqtt, broker, state_dir, subscriptions: vec![], status_topic: "status".into() };
        let (mut delivery, saved, clock) = Delivery::open(setup).await.unwrap();
        delivery.next().await;
        let began = clock.now();
        let mut site = Site::restore(loaded.config, loaded.files.profiles, 1, began, &saved);
        site.backlog_taken(began, &Feed::OwnBroker);
        let (next_exact_save, changes) = (began.tick, ChangeStream::default());
        Simulation {
            site,
            delivery,
            archivist: None,
            began,
            next_exact_save,
            changes,
            files,
            _mosquitto: mosquitto,
        }
    }

    fn after(&self, span: Span) -> Now {
        self.began.at(self.began.tick + span)
    }

    /// A request as it comes over MQTT, with its reply.
    fn request(&mut self, now: Now, request: &Request, bytes: usize) {
        if self.site.admit_request(now, "ada", Some(request), bytes) {
            self.site.request_of(now, "ada", request).unwrap();
            self.delivery.send("ada", "eaves/replies/ada", br#"{"ok":true}"#);
        }
    }

    async fn end_batch(&mut self, now: Now) {
        let Simulation { site, delivery, archivist, changes, .. } = self;
        site.advance(now);
        site.take_changes(changes);
        while !changes.is_empty() {
            for notification in changes.notifications() {
                let topic = format!("eaves/notify/{}", notification.profile.as_str());
                delivery.notify(
                    notification,
                    site,
                    &topic,
                    &notification.json(site.gateway().settings()),
                );
            }
            if let Some(archivist) = archivist {
                archivist.follow(changes, &site.gateway().settings().schema);
            }
            site.take_changes(changes);
        }
        let is_exact = now.tick >= self.next_exact_save;
        if is_exact {
            self.next_exact_save = now.tick + Span::minutes(5);
        }
        site.save(if is_exact { Depth::Exact } else { Depth::Essential }, delivery.changes());
        delivery.commit();
        while !delivery.is_stored(delivery.latest_commit()) || !delivery.is_caught_up() {
            tokio::time::timeout(Duration::from_millis(1), delivery.next()).await.ok();
        }
    }

    /// Bytes written, commits, and messages delivered so far.
    fn counts(&self) -> [u64; 3] {
        let status = self.delivery.status();
        [
            statistic(std::process::id(), "io", "write_bytes:"),
            status.store.commits,
            status.delivered,
        ]
    }

    fn print_since(&self, before: [u64; 3], what: &str) {
        let [bytes, commits, messages] = std::array::from_fn(|at| self.counts()[at] - before[at]);
        assert!(bytes > 0, "the kernel counts no writes to {}", self.files.directory().display());
        let megabytes = bytes as f64 / 1e6;
        println!("{what}: {messages} messages, {commits} commits, {megabytes:.0} MB written");
    }
}

/// A day of 1,000 sensors that report each minute.
#[tokio::main(flavor = "current_thread")]
pub async fn day() {
    let (mut it, mut before) = (Simulation::start(&workload::profiles(1)).await, [0; 3]);
    for (n, (topic, payload)) in workload::readings(1, CALM).take(1_441_000).enumerate() {
        // The first minute raises all that holds in a new building, and is no part of a usual day.
        if n == 1000 {
            before = it.counts();
        }
        let now = it.after(Span(60 * n as i64));
        it.site.message(now, &topic, payload.as_bytes(), false);
        it.end_batch(now).await;
    }
    it.print_since(before, "a day");
}

/// A month of 1,000 sensors that report every five minutes, with the archive, timers and windows.
#[tokio::main(flavor = "current_thread")]
pub async fn month() {
    const ROUNDS_A_DAY: usize = 24 * 12;
    let mut profiles = workload::profiles(1);
    for (id, keys) in [
        "when = 'co2 > 900'\nfor = '30m'\nrepeat = '6h'",
        "when = 'highest(temperature, 7d) > 26'",
        "when = 'humidity > 60'\nduring = 'mon-fri 08:00-18:00'",
    ]
    .iter()
    .enumerate()
    {
        profiles += &format!("[[profile]]\nid = 'p{id}'\noccupant = 'ada'\n{keys}\n");
    }
    eaves::io::memory::keep_no_large_blocks();
    let mut it = Simulation::start(&profiles).await;
    let Config { state_dir, archive, .. } = it.site.config();
    it.archivist = Some(Archivist::start(state_dir, archive));
    let (mut readings, before) = (workload::readings(1, CALM / 5), it.counts());
    for round in 1..=30 * ROUNDS_A_DAY {
        let now = it.after(Span::minutes(5 * round as i64));
        for (topic, payload) in readings.by_ref().take(1000) {
            it.site.message(now, &topic, payload.as_bytes(), false);
        }
        it.end_batch(now).await;
        if round % (3 * ROUNDS_A_DAY) == 0 {
            it.archivist.iter().for_each(|archivist| archivist.archive().flush());
            eaves::io::memory::trim();
            let resident = crate::megabytes(memory(std::process::id()).now);
            println!("day {:>2}: {resident} resident", round / ROUNDS_A_DAY);
        }
    }
    it.print_since(before, "a month");
}

/// A day in which each of `sensors` flaps around 26 °C once a second. `each_second` adds to that.
async fn flap(
    what: &str,
    toml: &str,
    sensors: usize,
    each_second: impl Fn(&mut Simulation, Now, i64),
) {
    let mut it = Simulation::start(&format!("{toml}\n[occupant.ada]\nhome = 'a'")).await;
    let before = it.counts();
    for second in 0..24 * 3600 {
        let now = it.after(Span::seconds(second));
        let reading = format!(r#"{{"zone":"a","temperature":{}}}"#, 27 - second % 2 * 2);
        for sensor in 0..sensors {
            it.site.message(now, &format!("eaves/in/{sensor}"), reading.as_bytes(), false);
        }
        each_second(&mut it, now, second);
        it.end_batch(now).await;
    }
    it.print_since(before, what);
}

/// The worst days of one sensor, and of one occupant.
#[tokio::main(flavor = "current_thread")]
pub async fn wear() {
    for key in ["for = '10m'", "until = 'temperature < 20'"] {
        let toml =
            format!("[[profile]]\nid = 'p'\noccupant = 'ada'\nwhen = 'temperature > 26'\n{key}");
        flap(&format!("one sensor flapping under {key}"), &toml, 1, |_, _, _| ()).await;
    }
    let put = |it: &mut Simulation, now, id: i64, keys: &str| {
        let (profile, text) = (format!("ada/{id}").parse().unwrap(), format!("zone = 'a'\n{keys}"));
        it.request(now, &Request::Put { profile, text }, keys.len());
    };
    for (profiles, sensors) in [(1, 1), (100, 10)] {
        for keys in [
            "when = 'temperature > 26'",
            "when = 'temperature > 26'\nfor = '10m'",
            "when = 'temperature > 0'\nnotify = 'every'",
            "when = 'temperature > 0'\nrepeat = '1s'",
        ] {
            let what =
                format!("{profiles} own on {sensors} flapping, {}", keys.replace('\n', ", "));
            let add = |it: &mut Simulation, now, second| {
                (0..profiles).filter(|_| second == 0).for_each(|id| put(it, now, id, keys))
            };
            flap(&what, "", sensors, add).await;
        }
    }
    for bytes in [0, 16_000] {
        let padding =
            || String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes));
        let edit = |it: &mut Simulation, now, second| {
            put(it, now, second % 100, &format!("when = 'co2 > {second}'\n# {}", padding()))
        };
        flap(&format!("a request each second, padded by {bytes} bytes"), "", 0, edit).await;
    }
}
