//! The editor's judgement beside that of `eaves check`, and what guards a change.

use serde_json::{Value, json};

use crate::support::{Gateway, wait_until};
use crate::{WEB, each, page_in, report, start};

pub const SHARED: &str = r#"
[occupant.ada]
home = "north/214"
zones = ["outdoor"]
[occupant.bo]
home = "north/215"
[sensor.gauge]
zone = "outdoor/roof"
[sensor.desk]
zone = "north/214"

[[profile]]
id = "frost"
occupant = "*"
zone = "{home}"
when = "temperature < 5"

# This comment is not part of the table above.
"#;

fn draft(text: &str) -> Value {
    json!({"occupant": "ada", "id": "x", "text": text})
}

#[test]
fn every_warning_of_check_is_the_editors_too_at_its_line() {
    let (gateway, page) = start(SHARED);
    let drafts = [
        ("when = 'raining'\nzone = 'outdoor/rof'", 2),
        ("zone = 'outdoor'\nwhen = 'open'\nduring = '08:00-09:00'\nfor = '2h'", 4),
        ("when = 'open'\nzone = 'north/215'", 2),
        ("when = 'open'\ngateway = 'south'", 2),
        ("zone = 'north/214'\nwhen = 'temperature < 3'", 1),
    ];
    for (text, line) in drafts {
        gateway
            .write("with.toml", format!("{SHARED}[[profile]]\nid = 'x'\noccupant = 'ada'\n{text}"));
        let loaded = eaves::config::Config::load(&gateway.path("with.toml")).unwrap();
        let of_check = [loaded.warnings.0, loaded.files.warnings(&loaded.config)].concat();
        assert_eq!(of_check.len(), 1, "{text}");
        let first = page.post("/api/check", &draft(text)).json()["warnings"][0].clone();
        // A redundancy ends with where the other profile is.
        let wanted = of_check[0].message.split(" (").next().unwrap();
        assert!(first["message"].as_str().unwrap().starts_with(wanted), "{first} for {wanted}");
        assert_eq!(first["line"], line, "{first}");
    }
    report(&gateway, page, [("desk".into(), json!({"temperature": 20}))]);
    let sound = page.post("/api/check", &draft("zone = '{home}'\nwhen = 'temperature > 26'"));
    assert_eq!(sound.json()["warnings"], json!([]));
    let never = draft("zone = '{home}'\nwhen = 'temperature > 1 and temperature < 0'");
    assert_eq!(each(&page.post("/api/check", &never).json()["warnings"], "line"), json!([2]));
}

#[test]
fn a_scope_that_only_the_running_gateway_finds_empty_is_blamed_at_its_line() {
    let (gateway, page) = start("[occupant.ada]\nzones = ['outdoor']\n");
    report(&gateway, page, [("gauge".into(), json!({"zone": "outdoor/roof", "raining": true}))]);
    let verdict = page.post("/api/check", &draft("when = 'raining'\nzone = 'outdoor/rof'")).json();
    assert_eq!(each(&verdict["warnings"], "line"), json!([2]));
}

#[test]
fn errors_in_json_have_their_line() {
    let (_gateway, page) = start(SHARED);
    let lines = |text| each(&page.post("/api/check", &draft(text)).json()["errors"], "line");
    let nested =
        "{\n\"while\": [{\"zone\": \"outdoor\", \"when\": \"raining\"}],\n\"when\": \"opne\"\n}";
    assert_eq!(lines(nested), json!([3]));
    assert_eq!(lines("{\"when\": \"open\",\n\"while\": [{\"when\": \"rainign\"}]}"), json!([2]));
    assert_eq!(lines("{\n\"when\": \"open\"\n\"zone\": \"a\"}"), json!([3]));
}

#[test]
fn the_toml_of_a_shared_table_keeps_everyone_or_is_withheld() {
    let (gateway, page) = start(SHARED);
    let opened = || page.get("/api/profile?key=bo/frost").json();
    let table = &SHARED[SHARED.find("[[profile]]").unwrap()..SHARED.find("\n# This").unwrap()];
    assert_eq!((&opened()["text"], &opened()["origin"]["profiles"]), (&json!(table), &json!(2)));
    let toml = |text: &str| {
        let draft = json!({"occupant": "bo", "id": "frost", "text": text});
        page.post("/api/check", &draft).json()["toml"].clone()
    };
    assert_eq!(toml(table), table);
    assert_eq!(toml("zone = 'north/215'\nwhen = 'temperature < 5'"), Value::Null);
    let line = opened()["origin"]["line"].as_u64().unwrap();
    gateway.configure(&format!("{}\n\n{SHARED}", WEB));
    wait_until("the table has moved", || opened()["origin"]["line"] == line + 2);
}

#[test]
fn a_change_is_refused_after_anothers_and_is_logged_as_the_pages() {
    let (gateway, page) = start(SHARED);
    let save = |seen: Option<&str>, text: &str| {
        let requests = json!([{"put": {"profile": "ada/x", "text": text}}]);
        page.post("/api/edit", &json!({"seen": {"ada/x": seen}, "requests": requests}))
    };
    let (first, second) = ("zone = '{home}'\nwhen = 'open'", "zone = '{home}'\nwhen = 'occupied'");
    assert_eq!(save(None, first).status, 200);
    assert_eq!(save(None, second).body, "ada/x has been changed meanwhile");
    assert_eq!(page.get("/api/profile?key=ada/x").json()["text"], first);
    assert_eq!(save(Some(first), second).status, 200);
    let log = String::from_utf8(gateway.output(&["log", "--json"]).stdout).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let of_page = entries.filter(|entry| entry["via"] == "page" && entry["profile"] == "x");
    assert_eq!(of_page.count(), 2, "{log}");
}

#[test]
fn a_profile_with_a_calendar_opens_as_it_is_written_and_no_other_file_is_read() {
    let table = "[[profile]]\nid = 'x'\noccupant = 'ada'\nwhen = 'open'\nexcept = ['days.ics']\n";
    let mut gateway = Gateway::new(&format!("{WEB}{table}"));
    let calendar =
        "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART;VALUE=DATE:20271224\nEND:VEVENT\nEND:VCALENDAR\n";
    ["days.ics", "other.ics"].iter().for_each(|file| gateway.write(file, calendar));
    gateway.run();
    let page = page_in(|| gateway.log());
    assert_eq!(page.get("/api/profile?key=ada/x").json()["text"], table);
    assert_eq!(page.post("/api/check", &draft(table)).json()["errors"], json!([]));
    assert_eq!(page.post("/api/preview", &draft(table)).status, 200);
    let other = page.post("/api/check", &draft(&table.replace("days", "other")));
    assert!(other.body.contains("only the operator's files may name a calendar"));
}
