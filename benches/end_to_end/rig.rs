//! A process under test between a source of readings and a subscriber.

use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::mpsc;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rumqttc::{Connect, Packet, Publish, QoS};
use serde_json::Value;

use crate::support::{Client, Gateway, Line, Mosquitto, cpu, encoded, wait_until};
use crate::workload::{self, PROBE, PROBE_ANSWER, PROBE_TOPIC};

/// Readings between two probes when saturating, and how many such chunks may be under way.
const CHUNK: usize = 2000;
const CHUNKS_AHEAD: usize = 4;
/// Rounds that are prepared, and then played forwards and backwards.
const TAPE_READINGS: usize = 400_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Mqtt(QoS),
    Serial,
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub floor: bool,
    /// Mosquitto's `max_inflight_messages`; with none, the embedded broker is used.
    pub in_flight: Option<u32>,
    pub input: Input,
    pub buildings: u32,
    /// See [`workload::readings`].
    pub slowness: usize,
}

pub struct Rig {
    pub subject: Gateway,
    pub mosquitto: Option<Mosquitto>,
    pub subscriber: Client,
    /// CPU time until it was ready.
    pub start: Duration,
    plan: Plan,
    source: Box<dyn Write + Send>,
    _line: Option<Line>,
    /// Each round's encoded readings.
    tape: Vec<Vec<Vec<u8>>>,
    played: usize,
    probes: usize,
    notifications: usize,
}

/// What some readings cost.
pub struct Run {
    pub readings: usize,
    pub notifications: usize,
    pub wall: Duration,
    pub cpu: Duration,
    pub broker_cpu: Duration,
    /// From each probe to its answer, in rising order.
    pub delays: Vec<Duration>,
}

impl Plan {
    pub const USUAL: Plan = Plan {
        floor: false,
        in_flight: Some(1000),
        input: Input::Mqtt(QoS::AtMostOnce),
        buildings: 1,
        slowness: workload::BUSY,
    };
}

impl Rig {
    /// Starts everything, and lets every sensor report once.
    pub fn new(plan: Plan) -> Rig {
        let mut rig = Rig::with_profiles(plan, &workload::profiles(plan.buildings));
        let sensors = plan.buildings as usize * 1000;
        let mut readings = workload::readings(plan.buildings, plan.slowness).enumerate();
        for _ in 0..TAPE_READINGS / sensors {
            let round = readings.by_ref().take(sensors);
            let round =
                round.map(|(n, (topic, payload))| rig.encode(&topic, &payload, n)).collect();
            rig.tape.push(round);
        }
        rig.saturate(2 * sensors);
        rig
    }

    pub fn with_profiles(plan: Plan, profiles: &str) -> Rig {
        let mosquitto = plan.in_flight.map(|count| {
            Mosquitto::start_with(&format!(
                "allow_anonymous true\nmax_queued_messages 0\nmax_inflight_messages {count}"
            ))
        });
        let mut config =
            "[gateway]\nid = 'north'\nstate_dir = 'state'\nprofiles = ['profiles.toml']\n"
                .to_owned();
        config.extend(mosquitto.as_ref().map(Mosquitto::mqtt_table));
        let serial = plan.input == Input::Serial;
        config.extend(serial.then_some("[[source]]\nserial = 'port'\nformat = 'json'\n"));
        let mut subject = Gateway::new(&config);
        subject.write("profiles.toml", profiles);
        let line = serial.then(|| Line::at(&subject.path("port")));
        let port = mosquitto.as_ref().map_or(subject.port, |mosquitto| mosquitto.port);
        let mut floor = Command::new(std::env::current_exe().unwrap());
        floor.args(["floor", &port.to_string()]);
        subject.run_with(if plan.floor { floor } else { subject.command(&["run"]) });
        let start = cpu(subject.pid());
        let source: Box<dyn Write + Send> = match &line {
            Some(line) => {
                subject.wait_for_log("reading port");
                Box::new(line.device.try_clone().unwrap())
            }
            None => Box::new(publisher(port)),
        };
        let subscriber = Client::connect(port, &["eaves/notify/#"]);
        let (tape, played, probes, notifications) = Default::default();
        Rig {
            subject,
            mosquitto,
            subscriber,
            start,
            plan,
            source,
            _line: line,
            tape,
            played,
            probes,
            notifications,
        }
    }

    /// Sends readings as fast as they are taken.
    pub fn saturate(&mut self, readings: usize) -> Run {
        self.play(readings / CHUNK, CHUNK, None)
    }

    /// Sends so many readings a second, one at a time, and a probe after each `chunk` of them.
    pub fn pace(&mut self, rate: usize, seconds: usize, chunk: usize) -> Run {
        self.play(seconds * rate / chunk, chunk, Some(Duration::from_secs(1) / rate as u32))
    }

    /// Keeps the notifications that have come so far out of the next run's count.
    pub fn forget_notifications(&mut self) {
        self.notifications += self.subscriber.drain().len();
    }

    fn status(&self) -> Value {
        serde_json::from_slice(&self.subject.output(&["status", "--json"]).stdout).unwrap()
    }

    pub fn report(&self) -> Value {
        self.status()["mqtt"].take()
    }

    /// Fails unless every reading was taken in and every notification came out.
    pub fn check_nothing_lost(&self) {
        wait_until("the outbox is empty", || self.report()["outbox"] == 0);
        let report = self.report();
        assert_eq!(report["dropped"], 0);
        // Occupants take turns in a backlog, so the last probe may have overtaken some of them.
        let mut received = self.notifications + self.probes;
        wait_until("all that was delivered has come", || {
            received += self.subscriber.drain().len();
            report["delivered"] == received
        });
        assert_eq!(self.status()["sources"][0]["received"], self.played + self.probes);
    }

    fn play(&mut self, chunks: usize, chunk: usize, interval: Option<Duration>) -> Run {
        let probe = self.encode(PROBE_TOPIC, PROBE, 60_000);
        let times = || {
            (
                cpu(self.subject.pid()),
                self.mosquitto.as_ref().map(|m| cpu(m.pid())).unwrap_or_default(),
            )
        };
        let (tape, sensors) = (&self.tape, self.tape[0].len());
        let mut readings = (self.played..).map(|n| {
            let round = n / sensors % (2 * tape.len());
            &tape[round.min(2 * tape.len() - 1 - round)][n % sensors][..]
        });
        let (sent, under_way) =
            mpsc::sync_channel(if interval.is_some() { chunks } else { CHUNKS_AHEAD });
        let (before, began, source) = (times(), Instant::now(), &mut self.source);
        let (mut delays, mut notifications) = (Vec::new(), 0);
        scope(|threads| {
            threads.spawn(|| {
                let mut due = began;
                for _ in 0..chunks {
                    let readings = readings.by_ref().take(chunk);
                    match interval {
                        None => source.write_all(&readings.collect::<Vec<_>>().concat()).unwrap(),
                        Some(interval) => readings.for_each(|reading| {
                            source.write_all(reading).unwrap();
                            due += interval;
                            sleep(due.saturating_duration_since(Instant::now()));
                        }),
                    }
                    sent.send(Instant::now()).unwrap();
                    source.write_all(&probe).unwrap();
                }
            });
            while delays.len() < chunks {
                match self.subscriber.next().topic == PROBE_ANSWER {
                    true => delays.push(under_way.recv().unwrap().elapsed()),
                    false => notifications += 1,
                }
            }
        });
        let (wall, after) = (began.elapsed(), times());
        delays.sort_unstable();
        self.played += chunks * chunk;
        self.probes += chunks;
        self.notifications += notifications;
        let (cpu, broker_cpu) = (after.0 - before.0, after.1 - before.1);
        Run { readings: chunks * chunk, notifications, wall, cpu, broker_cpu, delays }
    }

    fn encode(&self, topic: &str, payload: &str, number: usize) -> Vec<u8> {
        let Input::Mqtt(qos) = self.plan.input else { return format!("{payload}\n").into_bytes() };
        let pkid = if qos == QoS::AtMostOnce { 0 } else { (number % 65_535) as u16 + 1 };
        encoded(&Packet::Publish(Publish { pkid, ..Publish::new(topic, qos, payload) })).to_vec()
    }
}

/// A connection that takes packets as bytes, and whose answers are thrown away.
fn publisher(port: u16) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_nodelay(true).unwrap();
    let connect = Connect { keep_alive: 3600, ..Connect::new("sensors") };
    stream.write_all(&encoded(&Packet::Connect(connect))).unwrap();
    let mut answers = stream.try_clone().unwrap();
    std::thread::spawn(move || io::copy(&mut answers, &mut io::sink()));
    stream
}

impl Run {
    pub fn micros(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.readings as f64
    }

    pub fn broker_micros(&self) -> f64 {
        self.broker_cpu.as_secs_f64() * 1e6 / self.readings as f64
    }

    pub fn rate(&self) -> f64 {
        self.readings as f64 / self.wall.as_secs_f64()
    }
}
