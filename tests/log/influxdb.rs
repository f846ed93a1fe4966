//! `[influxdb]`, against the real InfluxDB and VictoriaMetrics.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use eaves::config::Config;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{Reply, Server};
use crate::support::{Gateway, Process, Signal, free_port, wait_until};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    InfluxDb,
    VictoriaMetrics,
}

/// A private server, with all its ports on loopback.
struct Database {
    kind: Kind,
    process: Option<Process>,
    directory: TempDir,
    port: u16,
}

impl Database {
    fn start(kind: Kind) -> Database {
        let directory = tempfile::tempdir().unwrap();
        let mut database = Database { kind, process: None, directory, port: free_port() };
        database.run();
        database
    }

    fn run(&mut self) {
        let (data, address) = (self.directory.path().display(), format!("127.0.0.1:{}", self.port));
        let mut command;
        if self.kind == Kind::InfluxDb {
            // Its limit is below the size of a request in a catch-up.
            // Debian's build and upstream's name the switch for usage reports differently.
            let config = format!(
                "reporting-enabled = false\nreporting-disabled = true\nbind-address = '127.0.0.1:{}'\n\
                 [meta]\ndir = '{data}/meta'\n[data]\ndir = '{data}/data'\nwal-dir = '{data}/wal'\n\
                 [monitor]\nstore-enabled = false\n[http]\nbind-address = '{address}'\n\
                 max-body-size = 100000\n",
                free_port()
            );
            std::fs::write(format!("{data}/config"), config).unwrap();
            command = Command::new("influxd");
            command.args(["run", "-config", &format!("{data}/config")]);
        } else {
            command = Command::new("victoria-metrics");
            command.args([
                "-httpListenAddr",
                &address,
                "-storageDataPath",
                &format!("{data}/data"),
            ]);
        }
        let log = || File::options().create(true).append(true).open(format!("{data}/log")).unwrap();
        self.process = Some(Process(command.stdout(log()).stderr(log()).spawn().unwrap()));
        wait_until("it answers", || self.ask("GET /ping", "").is_some());
    }

    fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        process.wait();
    }

    /// The body of the answer.
    fn ask(&self, line: &str, body: &str) -> Option<String> {
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.port)).ok()?, String::new());
        write!(stream, "{line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()?;
        stream.read_to_string(&mut answer).ok()?;
        Some(answer.split_once("\r\n\r\n")?.1.to_owned())
    }

    /// The rows that a query of InfluxQL gives.
    fn query(&self, query: &str) -> Value {
        let query = String::from_iter(url::form_urlencoded::byte_serialize(query.as_bytes()));
        let answer = self.ask(&format!("POST /query?db=eaves&q={query}"), "").unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["results"][0]["series"][0]["values"].clone()
    }

    /// All values of `co2`, from the lowest.
    fn co2(&self) -> Vec<u64> {
        let values = if self.kind == Kind::InfluxDb {
            let rows = self.query("SELECT co2 FROM eaves");
            Vec::from_iter(rows.as_array().into_iter().flatten().map(|row| row[1].clone()))
        } else {
            self.ask("GET /internal/force_flush", "");
            let series = self.ask("GET /api/v1/export?match[]=eaves_co2", "").unwrap();
            let series = series.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            series.flat_map(|it| it["values"].as_array().unwrap().clone()).collect()
        };
        let mut values = Vec::from_iter(values.iter().map(|value| value.as_u64().unwrap()));
        values.sort_unstable();
        values
    }

    fn table(&self) -> String {
        format!("[influxdb]\nurl = 'http://127.0.0.1:{}'\nevery = '1s'\n", self.port)
    }
}

fn wait_for_trouble(gateway: &Gateway, words: &str) {
    wait_until(words, || gateway.status()["troubles"].to_string().contains(words));
}

fn catches_up_with_nothing_lost_or_doubled(mut database: Database) {
    let mut gateway = Gateway::start(&database.table());
    let send = |gateway: &Gateway, values: std::ops::Range<u64>| {
        let device = gateway.client(&[]);
        // Many of them reach the gateway in the same millisecond.
        let reading =
            |n| json!({ "co2": n, "zone": "a long name/for a zone/to fill several requests" });
        values.for_each(|n| {
            device.send(
                &format!("eaves/in/s{}", n % 3),
                reading(n).to_string(),
                eaves::io::mqtt::PublishMode::AtMostOnce,
            )
        });
        device.publish("eaves/in/last", r#"{"open":true}"#);
    };
    let wait_for_all = |database: &Database, end: u64| {
        wait_until("all have arrived", || database.co2().last() == Some(&(end - 1)));
        wait_until("none is missing", || database.co2().len() as u64 >= end - 400);
        assert_eq!(database.co2(), Vec::from_iter(400..end));
    };
    send(&gateway, 400..500);
    wait_for_all(&database, 500);

    database.stop();
    send(&gateway, 500..3000);
    wait_for_trouble(&gateway, "readings wait for InfluxDB");
    assert!(gateway.stop().success());
    gateway.run();
    send(&gateway, 3000..6000);
    // An export has the gateway put its readings on disk.
    gateway.printed(&["export", "--sensor", "last"]);
    gateway.kill();
    gateway.run();
    database.run();
    wait_for_all(&database, 6000);

    assert!(gateway.stop().success());
    gateway.run();
    send(&gateway, 6000..6010);
    wait_for_all(&database, 6010);
    assert_eq!(gateway.status()["troubles"], json!([]));
}

#[test]
#[ignore = "needs influxdb"]
fn influxdb_catches_up_after_an_outage_with_nothing_lost_or_doubled() {
    let database = Database::start(Kind::InfluxDb);
    database.query("CREATE DATABASE eaves");
    catches_up_with_nothing_lost_or_doubled(database);
}

#[test]
#[ignore = "needs victoria-metrics"]
fn victoria_metrics_catches_up_after_an_outage_with_nothing_lost_or_doubled() {
    catches_up_with_nothing_lost_or_doubled(Database::start(Kind::VictoriaMetrics));
}

#[test]
#[ignore = "needs influxdb"]
fn names_stay_text_a_missing_database_is_waited_for_and_a_misfit_blocks_nothing() {
    let database = Database::start(Kind::InfluxDb);
    let attribute = "[attribute.mode]\ntype = 'text'\n";
    let gateway = Gateway::start(attribute);
    let device = gateway.client(&[]);
    let (sensor, zone, mode) = ("Küche, \"a=b\" 1", "x y/z,w=1", "say \"a\\\", b=2");
    let reading = json!({ "zone": zone, "temperature": -0.125, "open": true, "mode": mode });
    device.publish(&format!("eaves/in/{sensor}"), reading.to_string());
    gateway.configure(&(database.table() + attribute));
    wait_for_trouble(&gateway, "database not found");
    database.query("CREATE DATABASE eaves");
    let row = || {
        database.query("SELECT gateway, sensor, zone, temperature, open, mode FROM eaves")[0]
            .clone()
    };
    wait_until("it has arrived", || row().is_array());
    assert_eq!(
        json!(row().as_array().unwrap()[1..]),
        json!(["north", sensor, zone, -0.125, 1, mode])
    );

    database.ask("POST /write?db=eaves", "eaves humidity=\"damp\"");
    device.publish("eaves/in/desk", r#"{"humidity":50}"#);
    wait_for_trouble(&gateway, "has left readings out");
    device.publish("eaves/in/desk", r#"{"co2":500}"#);
    wait_until("the next has arrived", || database.co2() == [500]);
}

/// A gateway with readings of these sensors to send, and a server that gives these answers in turn.
fn sending(sensors: &[&str], answers: Vec<Reply>) -> (Gateway, Server) {
    let answers = Mutex::new(answers.into_iter());
    let server = Server::replying(move |_, _| {
        answers.lock().unwrap().next().unwrap_or_else(|| Reply::new(204, ""))
    });
    let gateway = Gateway::start("");
    let device = gateway.client(&[]);
    sensors.iter().for_each(|it| device.publish(&format!("eaves/in/{it}"), r#"{"co2":500}"#));
    gateway.write("token", "hush\n");
    let keys = "bucket = 'b'\norg = 'o'\ntoken_file = 'token'\nevery = '1s'";
    gateway.configure(&format!("[influxdb]\nurl = '{}'\n{keys}", server.url("")));
    (gateway, server)
}

/// The status of the next request, and how many lines it had, given that all are of one length.
fn next_request(server: &Server) -> (u16, usize) {
    let post = server.next();
    assert!(post.head.contains("authorization: token hush"), "{}", post.head);
    let bytes = post.head.lines().find_map(|it| it.strip_prefix("content-length: ")).unwrap();
    let line = "eaves,gateway=north,sensor=a co2=500 1799055000000000000\n";
    (post.status, bytes.parse::<usize>().unwrap() / line.len())
}

#[test]
fn a_request_that_is_rejected_whole_for_one_line_loses_only_that_line() {
    let bad = || Reply::new(400, r#"{"message":"no data written, invalid column type"}"#);
    let good = || Reply::new(204, "");
    let (gateway, server) = sending(&["a", "b", "c", "d"], vec![bad(), good(), bad(), bad()]);
    let requests = [(); 5].map(|()| next_request(&server));
    assert_eq!(requests, [(400, 4), (204, 2), (400, 2), (400, 1), (204, 1)]);
    wait_for_trouble(&gateway, "has left readings out");
}

#[test]
fn a_line_that_influxdb_3_cannot_take_holds_up_no_other() {
    let bad = || Reply::new(400, r#"{"message":"failed to parse line protocol: error writing"}"#);
    let (_gateway, server) = sending(&["a", "b"], vec![bad(), bad()]);
    assert_eq!([(); 3].map(|()| next_request(&server)), [(400, 2), (400, 1), (204, 1)]);
}

#[test]
fn a_web_page_is_no_receipt_a_busy_server_is_left_alone_and_422_is_final() {
    let busy = Reply { status: 429, headers: "retry-after: 2\r\n".into(), body: String::new() };
    let answers = vec![Reply::new(200, "<!doctype html>"), busy, Reply::new(422, "{}")];
    let (gateway, server) = sending(&["a", "b"], answers);
    assert_eq!(next_request(&server), (200, 2));
    gateway.wait_for_log("check `url`");
    let (busy, next) = (server.next(), server.next());
    assert!(next.received - busy.received >= Duration::from_secs(2));
    gateway.client(&[]).publish("eaves/in/c", r#"{"co2":500}"#);
    assert_eq!(next_request(&server), (204, 1));
}

#[test]
fn readings_wait_for_a_server_that_has_no_room_for_their_database() {
    let full = r#"{"error":"Adding a new database would exceed limit of 5 databases"}"#;
    let (_gateway, server) = sending(&["a", "b"], vec![Reply::new(422, full)]);
    assert_eq!([(); 2].map(|()| next_request(&server)), [(422, 2), (204, 2)]);
}

#[test]
fn the_table_gives_the_address_for_either_api_or_names_its_mistake() {
    let read = |keys: &str| Config::parse("eaves.toml".as_ref(), &format!("[influxdb]\n{keys}"));
    for (keys, address) in [
        ("url = 'http://db.example:8086'", "http://db.example:8086/write?db=eaves"),
        ("url = ' HTTP://db.example/in/ '\ndatabase = 'a b'", "http://db.example/in/write?db=a+b"),
        (
            "url = 'https://db.example'\nbucket = 'b'\norg = 'o'",
            "https://db.example/api/v2/write?bucket=b&org=o",
        ),
        ("url = 'http://db.example/write?db=x&precision=s'", "http://db.example/write?db=x"),
    ] {
        assert_eq!(read(keys).unwrap().config.influxdb.unwrap().write_url.0.as_str(), address);
    }
    for (keys, cause) in [
        ("url = 'db.example:8086'", "the whole `url`"),
        ("url = 'http://db.example'\ntoken = 'hush'", "`token_file`"),
        ("url = 'http://db.example'\nusername = 'a'", "go together"),
        ("url = 'http://db.example'\norg = 'o'", "`bucket`"),
        ("url = 'http://db.example'\nmeasurement = 'a b'", "`measurement`"),
        ("url = 'http://db.example'\n[archive]\nkeep = '0s'", "from the archive"),
    ] {
        let problems = read(keys).unwrap_err().to_string();
        assert!(problems.contains(cause) && !problems.contains("hush"), "{keys}: {problems}");
    }
}
