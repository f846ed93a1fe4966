//! Checking, previewing and saving profiles.

use serde_json::{Value, json};

use crate::support::Gateway;
use crate::{HOUSE, WEB, each, page_in, report, start};

fn draft(id: &str, text: &str) -> Value {
    json!({"occupant": "ada", "id": id, "text": text})
}

#[test]
fn the_preview_says_what_the_occupant_was_sent() {
    let (gateway, page) = start(HOUSE);
    let ada = gateway.client(&["eaves/notify/#"]);
    let reading = |degrees| ("desk".into(), json!({"zone": "north/214", "temperature": degrees}));
    report(&gateway, page, [20, 27, 28, 21, 30].map(reading));
    let sent: Value =
        (0..3).map(|_| ada.next_json()).collect::<Vec<_>>().into_iter().rev().collect();

    let text = page.get("/api/profile?key=ada/too-warm").json()["text"].clone();
    let preview = page.post("/api/preview", &draft("too-warm", text.as_str().unwrap())).json();
    assert_eq!(preview["counts"], json!({"raised": 2, "cleared": 1}));
    assert_eq!(each(&preview["latest"], "message"), each(&sent, "message"));
    assert_eq!(preview["lanes"][0]["charts"][0]["thresholds"], json!([["when", 26]]));
    assert_eq!(preview["explanation"]["sensors"][0]["standing"], "raised");
    assert_eq!(preview["caveats"], json!([]));
    assert_eq!(page.get("/api/overview").json()["recent"], sent);

    let calling = "when = 'temperature > 29'\nescalate = [{ after = '1s', to = 'bo' }]";
    crate::support::wait_until("it would have escalated", || {
        let preview = page.post("/api/preview", &draft("hot", calling)).json();
        preview["counts"]["escalated"] == 1 && preview["messages"] == json!({"ada": 1, "bo": 1})
    });
    let stricter = page.post("/api/preview", &draft("hot", "when = 'temperature > 29'")).json();
    assert_eq!(stricter["counts"], json!({"raised": 1}));
    let counts = page.get("/api/overview").json()["counts"].clone();
    assert_eq!((&counts["profiles"], &counts["notifications"]), (&json!(1), &json!(3)));
}

#[test]
fn errors_come_with_their_place_and_a_fix() {
    let (_gateway, page) = start(HOUSE);
    let typo = draft("x", "zone = 'north/214'\nwhen = 'temprature > 26'");
    let error = page.post("/api/check", &typo).json()["errors"][0].clone();
    assert_eq!((&error["line"], &error["column"]), (&json!(2), &json!(9)));
    assert!(error["message"].as_str().unwrap().contains("did you mean `temperature`"));
    assert_eq!(page.post("/api/preview", &typo).status, 422);
    assert!(page.post("/api/check", &draft("a/b", "")).body.contains("the name: "));
}

#[test]
fn only_what_the_occupant_could_save_is_saved_and_it_outlives_a_kill() {
    let (mut gateway, page) = start(HOUSE);
    let put = |key, text| json!({"put": {"profile": key, "text": text}});
    let (home, elsewhere) = ("zone = 'north/214'\nwhen = 'open'", "zone = 'south'\nwhen = 'open'");
    for (id, key, text, why) in
        [("too-warm", "ada/too-warm", home, "operator's"), ("x", "ada/x", elsewhere, "not granted")]
    {
        let verdict = page.post("/api/check", &draft(id, text)).json();
        assert!(verdict["refusal"]["message"].as_str().unwrap().contains(why));
        assert!(verdict["toml"].as_str().unwrap().starts_with("[[profile]]"));
        assert_eq!(page.post("/api/preview", &draft(id, text)).status, 200);
        assert_eq!(
            page.post("/api/request", &put(key, text)).json()["error"],
            verdict["refusal"]["message"]
        );
    }
    assert_eq!(page.post("/api/request", &put("ada/window", home)).json()["ok"], true);
    gateway.kill();
    gateway.run();
    let page = page_in(|| gateway.log());
    assert_eq!(page.get("/api/profile?key=ada/window").json()["text"], home);
    page.post("/api/request", &json!({"remove": {"profile": "ada/window"}})).json();
    assert_eq!(page.get("/api/profile?key=ada/window").status, 404);
}

#[test]
fn the_toml_to_copy_reads_back_as_the_same_profile() {
    let (gateway, page) = start(HOUSE);
    let load = |profile: &str| {
        let text =
            format!("[gateway]\nid = 'north'\n[occupant.ada]\nhome = 'north/214'\n{profile}");
        eaves::config::Config::parse(&gateway.path("other.toml"), &text).unwrap().files.profiles
    };
    let texts = [
        "when = 'open'",
        "zone = ['*', '{home}']\nsensor = 'a\"b'\nwhen = 'rain > 0'\nnotify = 'every'",
        r#"zone = "{home}"
gateway = ["north", "south"]
when = """temperature > 78.8 °F
  and not open"""
until = "temperature < 25"
while = [{ sensor = ["a", "b"], when = "raining" }, { gateway = "*", when = "open" }]
during = ["mon, wed 08:00-18:00", "sat 10:00-12:00"]
for = "90s"
repeat = "2 days"
message = "\"It's\" \\ {temperature}\n[[profile]]"
pausable = false"#,
    ];
    for text in texts {
        let verdict = page.post("/api/check", &draft("x", text)).json();
        let typed = load(&format!("[[profile]]\nid = 'x'\noccupant = 'ada'\n{text}"));
        assert_eq!(load(verdict["toml"].as_str().unwrap()), typed, "{verdict}");
    }
}

#[test]
fn the_preview_draws_what_a_condition_computes() {
    let hour = jiff::SignedDuration::from_hours(1);
    let start = jiff::Timestamp::now().round(jiff::Unit::Hour).unwrap() - hour * 12;
    let rows = [(20, 10), (26, 12), (26, 14), (21, 14), (21, 14)].into_iter().zip(0..);
    let rows = rows.map(|((flow, back), hours)| {
        let time = start + hour * hours;
        format!("{time},flow,plant/1,{flow}\n{time},back,plant/1,{back}\n")
    });
    let mut gateway = Gateway::new(&format!("{WEB}[gateway]\nstale_after = '24h'"));
    gateway.write("past.csv", format!("time,sensor,zone,temperature\n{}", String::from_iter(rows)));
    assert!(gateway.output(&["import", "past.csv"]).status.success());
    gateway.run();
    let page = page_in(|| gateway.log());
    let lane = |text| page.post("/api/preview", &draft("x", text)).json()["lanes"][0].clone();
    let values = |chart: &Value| {
        Vec::from_iter(chart["points"].as_array().unwrap().iter().filter_map(|it| it[1].as_f64()))
    };

    let spread = lane("sensor = 'flow'\nwhen = 'temperature - temperature of \"back\" > 11'");
    let chart = &spread["charts"][0];
    assert_eq!((&chart["unit"], &chart["thresholds"]), (&json!("K"), &json!([["when", 11]])));
    assert_eq!(values(chart).last(), Some(&7.0));
    assert!([10.0, 14.0, 12.0].iter().all(|it| values(chart).contains(it)), "{chart}");
    assert_eq!(spread["charts"][1]["attribute"], "temperature");

    // It goes on falling between readings, as the warm hours leave the window.
    let warm = lane("sensor = 'flow'\nwhen = 'duration(temperature > 25, 3h) > 90m'");
    let (chart, hours) = (&warm["charts"][0], values(&warm["charts"][0]));
    assert_eq!((&chart["unit"], &chart["thresholds"]), (&json!("h"), &json!([["when", 1.5]])));
    assert!((hours[0] - 2.0).abs() < 0.06 && hours.len() > 20, "{chart}");
    assert_eq!((hours.last(), &warm["times"]), (Some(&0.0), &json!(1)));

    let zone = lane("per = 'plant/*'\nwhen = 'zone_mean(temperature) > 19.5'");
    assert_eq!(zone["subject"], "plant/1");
    assert_eq!(each(&zone["charts"], "attribute"), json!(["zone_mean(temperature)"]));
    assert_eq!(values(&zone["charts"][0]).last(), Some(&17.5));
}
