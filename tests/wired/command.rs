//! `eaves decode`, and `eaves replay` with the options for other shapes.

use std::io::Write;
use std::process::Output;

use crate::support::{Gateway, Line, eaves};
use crate::{record, values};

fn run(arguments: &str, input: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("file"), input).unwrap();
    let mut command = eaves();
    command.args(arguments.split(' ')).arg("file").current_dir(&directory).env("TZ", "UTC");
    command.output().unwrap()
}

/// What is printed after each event's time.
fn events(arguments: &str, input: &str) -> Vec<String> {
    let output = run(arguments, input);
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(|line| line.split_once(',').unwrap().1.replace(['"', '}'], "")).collect()
}

#[test]
fn raw_output_needs_only_its_format() {
    for (format, input, expected) in [
        ("text", "\u{feff}T=19.6;H=47\r\n", "sensor:text,temperature:19.6,humidity:47"),
        ("csv", "temperature;humidity\n19,6;47", "sensor:csv,temperature:19.6,humidity:47"),
        ("json", "sensors/desk {\"co2\": 640}", "sensor:desk,co2:640"),
        ("json", "a/b {\"sensor\":\"desk\",\"co2\": 640}", "sensor:b,co2:640"),
        ("json", "{\n  \"sensor\": \"desk\",\n  \"co2\": 640\n}\n", "sensor:desk,co2:640"),
        ("value", "hall/temperature 68 F\nhall/open ON", "sensor:hall,temperature:20,open:true"),
        (
            "zigbee2mqtt",
            "zigbee2mqtt/Living room {\"contact\":false}",
            "sensor:Living room,open:true",
        ),
        ("nmea", "$IIMTW,9.6,C*2C", "sensor:nmea,water_temperature:9.6"),
        ("ds18b20", "ad ff : crc=90 YES\nad ff t=-5187\n", "sensor:ds18b20,temperature:-5.187"),
        (
            "esphome --field temperature=air:F",
            "loft/sensor/air/state 68",
            "sensor:loft,temperature:20",
        ),
    ] {
        assert_eq!(events(&format!("decode --format {format}"), input), [expected]);
    }
}

#[test]
fn decode_says_what_it_does_not_read_and_reads_it_once_the_configuration_does() {
    let input = r#"zigbee2mqtt/hall {"battery":90,"smoke":true}"#;
    let stderr = String::from_utf8(run("decode --format zigbee2mqtt", input).stderr).unwrap();
    assert!(
        stderr.starts_with("file: `smoke` (true) from hall is not read; add `smoke = "),
        "{stderr}"
    );

    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "attribute.smoke.type = 'boolean'").unwrap();
    let arguments = format!("decode --format zigbee2mqtt -c {}", config.path().display());
    assert_eq!(events(&arguments, input), ["sensor:hall,battery:90,smoke:true"]);
}

#[test]
fn decode_says_when_a_gateway_would_not_hear_the_topic() {
    let output = run("decode --format tasmota", r#"loft/SENSOR {"AM2301":{"Temperature":9}}"#);
    assert!(String::from_utf8(output.stderr).unwrap().contains("set `topic`"));
}

#[test]
fn sensor_list_and_explain_show_the_keys_that_are_not_read() {
    let mut gateway = Gateway::new(
        "[[source]]\nserial = 'port'\n[[profile]]\nid = 'wet'\noccupant = 'ada'\nwhen = 'flood'",
    );
    let line = Line::at(&gateway.path("port"));
    record(&mut gateway);
    gateway.wait_for_log("reading ");
    writeln!(&line.device, r#"{{"sensor":"sink","battery":90,"leak":true}}"#).unwrap();
    values(&gateway, "sink", "battery", 1);
    for command in [&["sensor", "list"], &["explain", "ada/wet"]] {
        let shown = String::from_utf8(gateway.command(command).output().unwrap().stdout).unwrap();
        assert!(shown.contains("from sink is not read; add `fields.flood = \"leak\"`"), "{shown}");
    }
}

#[test]
fn decode_says_so_when_there_is_nothing_to_print() {
    let output = run("decode --format csv", "temperature,humidity\n");
    assert!(String::from_utf8(output.stderr).unwrap().contains("no readings"));
}

#[test]
fn a_capture_of_a_radio_is_read_on_its_own_clock() {
    let line =
        |time| format!(r#"{{"time":"2027-01-04 09:{time}","model":"M","id":1,"humidity":50}}"#);
    let output = run(
        "decode --format rtl_433",
        &[line("30:00"), "{".into(), line("30:01"), line("31:00")].join("\n"),
    );
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(
        stdout
            .lines()
            .map(|line| &line[9..29])
            .eq(["2027-01-04T09:30:00Z", "2027-01-04T09:31:00Z"])
    );
    assert!(stderr.starts_with("file:2: malformed"), "{stderr}");
}

#[test]
fn a_foreign_sheet_replays_with_options() {
    let options = "--time-column at --sensor-column origin --field temperature=temp:F --unit mph";
    let sheet = "origin,temp,wind_speed,at\nEWR,68,100,2013-01-01T06:00:00Z";
    assert_eq!(
        events(&format!("replay --events {options}"), sheet),
        ["sensor:EWR,temperature:20,wind_speed:44.704"]
    );
    assert_eq!(run("replay --events --field rain=precip:F", sheet).status.code(), Some(2));
}
