//! The rules that come with the gateway, each on the recordings in tests/cases/rules.

use std::collections::BTreeSet;
use std::path::Path;

use eaves::config::{Config, RULE_FILES};
use eaves::time::Span;
use serde_json::Value;

use crate::rig::Rig;
use crate::support::{Gateway, eaves};
use crate::{problems, told};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/rules");
const SITE: &str = include_str!("../cases/rules/site.toml");

fn including(rule: &str) -> String {
    format!("{SITE}[[profile]]\nrule = '{rule}'\noccupant = 'caretaker'\nzone = 'a'\n")
}

fn ids(config: &str) -> Vec<String> {
    let loaded = Config::parse(Path::new("eaves.toml"), config).unwrap();
    loaded.files.profiles.iter().map(|profile| profile.key.id().to_owned()).collect()
}

#[test]
fn each_rule_is_raised_by_its_fault_and_not_by_a_near_miss() {
    let ids = Vec::from_iter(RULE_FILES.iter().flat_map(|file| ids(&including(file.name))));
    assert_eq!(ids.len(), 25);
    for id in ids {
        assert_eq!(problems(&including(&id)), "");
        let site = Gateway::new(&including(&id));
        for (scenario, raisings) in [("raises", 1), ("quiet", 0)] {
            let output = site.output(&["replay", &format!("{CASES}/{id}.{scenario}.csv")]);
            let [told, warned] =
                [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
            assert!(output.status.success() && warned.is_empty(), "{id}: {warned}");
            assert_eq!(told.matches("\"raised\"").count(), raisings, "{id} {scenario}: {told}");
            assert!(!told.contains("unknown"), "{told}");
        }
    }
}

#[test]
fn each_rules_message_is_translated_unless_the_operator_has_written_their_own() {
    let messages = |id: &str, keys: &str| {
        let languages = ["en", "de", "fr", "es"];
        let people = languages.map(|it| format!("[occupant.{it}]\nlanguage = '{it}'\n")).concat();
        let profile = including(id).replace("'caretaker'", &format!("{languages:?}"));
        let site = Gateway::new(&format!("{profile}{keys}\n{people}"));
        let told = site.output(&["replay", &format!("{CASES}/{id}.raises.csv")]).stdout;
        let told = serde_json::Deserializer::from_slice(&told).into_iter::<Value>().flatten();
        let raised = told.filter(|it| it["kind"] == "raised");
        BTreeSet::from_iter(raised.map(|it| it["message"].as_str().unwrap().to_owned()))
    };
    for id in RULE_FILES.iter().flat_map(|file| ids(&including(file.name))) {
        let messages = messages(&id, "");
        assert!(messages.len() == 4 && messages.iter().all(|it| !it.contains('{')), "{messages:?}");
    }
    assert!(messages("leak", "").iter().any(|it| it.ends_with(" ist nass.")));
    assert_eq!(messages("leak", "message = 'Mop'"), ["Mop".to_owned()].into());
}

#[test]
fn a_printed_rule_is_a_plain_profile_file_but_for_its_occupant() {
    let listed = String::from_utf8(eaves().arg("rules").output().unwrap().stdout).unwrap();
    for file in RULE_FILES {
        assert!(listed.contains(file.name) && listed.contains(file.summary()), "{listed}");
        let printed = eaves().args(["rules", file.name]).output().unwrap().stdout;
        let printed = String::from_utf8(printed).unwrap();
        let own = printed.replace("[[profile]]", "[[profile]]\noccupant = 'caretaker'\nzone = 'a'");
        let own = if own.contains("[let]") { own.replace("[let]", "") } else { own };
        let profiles =
            |text: &str| Config::parse(Path::new("eaves.toml"), text).unwrap().files.profiles;
        let (copied, included) =
            (profiles(&format!("{SITE}{own}")), profiles(&including(file.name)));
        assert_eq!(copied, included, "{}", file.name);
    }
}

#[test]
fn a_site_tunes_a_rule_by_its_names_and_its_keys() {
    let mut rig = Rig::start(
        "[[profile]]; rule = 'frost'; occupant = 'ada'; let.limit = '50 °F'; for = '1m'; repeat = '9h'",
    );
    rig.read("pipe", r#"{"temperature":9.9}"#).until("00:05");
    rig.read("pipe", r#"{"temperature":12}"#).until("00:06");
    rig.read("pipe", r#"{"temperature":12.1}"#);
    assert_eq!(told(&mut rig), ["04 00:01 Raised pipe", "04 00:06 Cleared pipe"]);

    let two = "[[profile]]\nrule = ['leak', 'ahu-fc1']\nid = 'east'\noccupant = 'ada'\n";
    assert_eq!(ids(&format!("{SITE}{two}")), ["east-leak", "east-ahu-fc1"]);
    assert_eq!(ids("[[profile]]\nrule = 'leak'\nid = 'wet'\noccupant = 'ada'"), ["wet"]);
}

#[test]
fn a_rule_can_take_a_value_from_another_sensor() {
    let mut rig = Rig::start(
        r#"[gateway]; stale_after = '9d'; [[profile]]; rule = 'mould'; occupant = 'ada'; sensor = 'room'
        let.dampness = 'surface_humidity(temperature, humidity, temperature of "wall")'"#,
    );
    rig.read("room", r#"{"temperature":20,"humidity":50}"#).read("wall", r#"{"temperature":13}"#);
    assert_eq!(told(rig.wait(Span::hours(30))), [""; 0]);
    rig.read("wall", r#"{"temperature":12.5}"#).wait(Span::hours(7));
    let [raised] = &told(&mut rig)[..] else { panic!() };
    assert!(raised.starts_with("05 12:") && raised.ends_with("Raised room"), "{raised}");
}

#[test]
fn a_slip_in_including_a_rule_is_one_error_with_its_line_and_fix() {
    for (keys, said) in [
        ("rule = 'mold'; zone = 'a'", "3:8: there is no rule \"mold\"; did you mean `mould`?"),
        (
            "rule = 'frost'; let = { limt = 3 }",
            "4:7: the rule has no `limt` to tune; did you mean `limit`?",
        ),
        ("rule = 'frost'; per = 'a/*'", "3:8: with `per` there is no one sensor"),
        ("rule = 'frost'; let = { limit = '3 mm' }", "4:7: in frost: `mm` is not a unit"),
        ("rule = 'leak'; let = { wet = [1] }", "write its value in quotes"),
        ("rule = 'legionella'; let = { limit = '3 mm' }", "4:7: in legionella: `mm` is not a unit"),
        ("rule = 'guideline-36'", "3:8: ahu-fc1 needs `fan_speed`; declare [attribute.fan_speed]"),
        ("id = 'a'; when = 'open'; let = { limit = 3 }", "no condition uses `limit`"),
    ] {
        let found = problems(&format!("[[profile]]; occupant = 'ada'; {keys}"));
        assert!(found.contains(said) && found.lines().count() == 1, "{found}");
    }
}

#[test]
fn a_message_shows_expressions_and_names_and_refuses_broken_ones() {
    let profile = |message: &str| {
        format!(
            "[[profile]]; id = 'cold'; occupant = 'ada'; let = {{ gap = 'setpoint - temperature', most = '3 K' }}
            when = 'gap > most'; message = '{message}'"
        )
    };
    let site = Gateway::new(
        &profile("{gap} > {most}, {{ temperature - setpoint }} {x y} {1}").replace("; ", "\n"),
    );
    site.write("rows.csv", "time,sensor,temperature,setpoint\n2027-01-04 09:00,desk,16.5,21\n");
    let told: serde_json::Value =
        serde_json::from_slice(&site.output(&["replay", "rows.csv"]).stdout).unwrap();
    assert_eq!(told["message"], "4.5 > 3 K, -4.5 {x y} {1}");
    for (message, said) in [
        ("{mean(co2)}", "`mean` takes 2 values"),
        ("{temperature - co2}", "do not fit"),
        ("{temperature:.1f}", "takes no format"),
        ("{zone_mean(co2)}", "is about a zone"),
    ] {
        let found = problems(&profile(message));
        assert!(found.contains(said), "{message}: {found}");
    }
}

#[test]
fn the_examples_in_the_manual_are_valid_without_a_warning() {
    for page in [include_str!("../../docs/conditions.md"), include_str!("../../docs/rules.md")] {
        for example in page.split("```toml\n").skip(1) {
            assert_eq!(problems(example.split("```").next().unwrap()), "");
        }
    }
}
