//! Sentences in each occupant's language and units.

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::{Gateway, wait_for};
use crate::{hooked, report};

const GATEWAY: &str = "[gateway]\nid = 'north'\nstate_dir = 'state'\ntimezone = 'UTC'\n";

/// Ada's notifications when `eaves replay` gets these readings of one sensor, a minute apart.
fn replay(occupant: &str, profile: &str, readings: &[Value]) -> Vec<Value> {
    let gateway = Gateway::new(&format!(
        "{GATEWAY}[attribute.smoke]\ntype = 'boolean'\n[occupant.ada]\n{occupant}\n\
         [[profile]]\nid = 'check'\noccupant = 'ada'\n{profile}"
    ));
    let lines = readings.iter().enumerate().map(|(minute, reading)| {
        let mut line = reading.clone();
        (line["time"], line["sensor"]) =
            (json!(format!("2027-01-04T15:{minute:02}:00Z")), json!("a"));
        format!("{line}\n")
    });
    gateway.write("readings.jsonl", String::from_iter(lines));
    let output = gateway.output(&["replay", "readings.jsonl"]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn messages(occupant: &str, profile: &str, readings: &[Value]) -> Vec<Value> {
    replay(occupant, profile, readings).iter().map(|it| it["message"].clone()).collect()
}

#[test]
fn a_difference_from_the_setpoint_reads_as_it_was_written() {
    let readings = [json!({"temperature": 26, "setpoint": 21})];
    let said = messages("units = 'imperial'", "when = 'temperature - setpoint > 2'", &readings);
    assert!(said[0].as_str().unwrap().ends_with("temperature - setpoint = 9 °F."), "{said:?}");
}

#[test]
fn a_leak_reads_like_one_in_every_language() {
    let readings = [json!({"flood": true}), json!({"flood": false})];
    for (language, expected) in [
        ("en", ["Check: a reports a leak.", "Check (cleared): a is dry."]),
        ("Deutsch", ["Check: a meldet einen Wasseraustritt.", "Check (behoben): a ist trocken."]),
        (
            "fr_CA",
            ["Check\u{a0}: a signale une fuite d’eau.", "Check (terminé)\u{a0}: a est au sec."],
        ),
        (" ES", ["Check: a indica una fuga de agua.", "Check (resuelto): a está seco."]),
    ] {
        assert_eq!(
            messages(&format!("language = '{language}'"), "when = 'flood'", &readings),
            expected
        );
    }
    let declared =
        messages("", "when = 'smoke'", &[json!({"smoke": true}), json!({"smoke": false})]);
    assert_eq!(declared, ["Check: a reports smoke.", "Check (cleared): a reports no smoke."]);
}

#[test]
fn the_message_follows_the_occupants_units_and_the_values_do_not() {
    let reading = [json!({"temperature": 26.4, "setpoint": 21.4, "humidity": 48.5})];
    let told = replay(
        "language = 'de'\nunits = 'Imperial'",
        "when = 'temperature > 26 and humidity > 1'",
        &reading,
    );
    assert_eq!(told[0]["message"], "Check: a meldet Temperatur 79,5 °F und Luftfeuchte 48,5 %.");
    assert_eq!(told[0]["values"], json!({"temperature": 26.4, "humidity": 48.5}));

    let own = "when = 'temperature > 26'\n\
        message = '{temperature} °C, {temperature}°, {temperature} now, {temperature - setpoint} K over, at {time}'";
    assert_eq!(messages("", own, &reading), ["26.4 °C, 26.4°, 26.4 now, 5 K over, at 15:00"]);
    let american = messages("language = 'en-US'\nunits = 'imperial'", own, &reading);
    assert_eq!(american, ["79.5 °F, 79.5 °F, 79.5 °F now, 9 °F over, at 3:00 PM"]);
    let computed =
        messages("units = 'imperial'", "when = 'abs(temperature - setpoint) > 2'", &reading);
    assert!(computed[0].as_str().unwrap().ends_with(") = 9 °F."), "{computed:?}");
}

#[test]
fn a_summary_is_in_the_language_that_everyone_has_by_default() {
    let server = Server::start(|_, _| 200);
    let tables = format!(
        "[occupant.'*']\nlanguage = 'de'\n[webhook.ada]\nurl = '{}'\npreset = 'ntfy'\n",
        server.url("/hush")
    );
    let gateway = Gateway::start(&tables);
    let client = gateway.client(&[]);
    (0..20).for_each(|n| report(&client, &format!("desk-{n}"), 30));
    gateway.configure(&(tables + &crate::warm("ada")));
    let body = server.next().body;
    assert_eq!(body["title"], "north: 20 Meldungen, 20 offen");
    assert!(body["message"].as_str().unwrap().ends_with("30 °C.\n… und 8 weitere, davon 8 offen"));
}

#[test]
fn an_operators_file_adds_a_language_and_reloads() {
    let server = Server::start(|_, _| 200);
    let config =
        hooked("ada", &server.url("/"), "quiet = '0s'") + "[occupant.ada]\nlanguage = 'it'\n";
    let mut gateway = Gateway::new(&config);
    let check = |gateway: &Gateway| {
        let output = gateway.output(&["check"]);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(check(&gateway).contains("those with the language it get English"));
    gateway.configure(&format!("{config}{GATEWAY}translations = 'it.ftl'"));
    gateway.write("it.ftl", "fact-report = x\nstatement = { $place\n");
    let problems = check(&gateway);
    assert!(problems.contains("it.ftl:1:1") && problems.contains("`fact-reports`?"), "{problems}");
    assert!(problems.contains("error: it.ftl:"), "{problems}");

    let italian = "\u{feff}profile-warm = Caldo\r\nfact-reports = segnala { $reading }\r\n";
    gateway.write("it.ftl", italian);
    gateway.run();
    let client = gateway.client(&[]);
    report(&client, "a", 30);
    assert_eq!(server.next().body["message"], "Caldo: a segnala temperature 30 °C.");
    gateway.write("it.ftl", format!("{italian}attribute-temperature = temperatura\n"));
    let mut sensors = 0..;
    wait_for("the edit is in force", || {
        report(&client, &format!("s{}", sensors.next()?), 30);
        server.next().body["message"]
            .as_str()?
            .ends_with("segnala temperatura 30 °C.")
            .then_some(())
    });
}
