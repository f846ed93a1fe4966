//! Who is told of an alert that nobody takes, and what do they all learn afterwards?

use eaves::config::{Config, Problems};
use eaves::profile::Priority;
use eaves::saved::Depth;
use eaves::sensors::Feed;
use eaves::site::Request;
use eaves::time::Span;
use eaves::topics::Topic;

use crate::rig::{Rig, at};
use crate::{COLD, NOTHING, WARM};

const STEPS: &str =
    "escalate = [{ after = '15m', to = 'on-call' }, { after = '1h', to = ['boss', 'porter'] }]";

fn frost(occupant: &str, keys: &str) -> String {
    format!(
        "[gateway]; stale_after = '9d'; [occupant.ada]; zones = ['*']; \
         [[profile]]; id = 'frost'; occupant = {occupant}; when = 'temperature < 5'; {keys}"
    )
}

/// Raised for Ada at midnight.
fn raised(keys: &str) -> Rig {
    let mut rig = Rig::start(&frost("'ada'", keys));
    rig.site.backlog_taken(rig.now, &Feed::OwnBroker);
    assert_eq!(rig.read("pipe", COLD).published(), ["00:00 ada raised"]);
    rig
}

#[test]
fn each_step_comes_at_its_time_and_all_who_were_told_hear_of_the_ending() {
    let mut rig = raised(STEPS);
    let alert = rig.view().raised(rig.now).next().unwrap().alert;
    let all = rig.until("02:00").read("pipe", WARM).notifications();
    let expected = [
        "00:15 on-call escalated",
        "01:00 boss escalated",
        "01:00 porter escalated",
        "02:00 ada cleared",
        "02:00 boss cleared",
        "02:00 on-call cleared",
        "02:00 porter cleared",
    ];
    assert_eq!(Vec::from_iter(all.iter().map(crate::brief)), expected);
    for it in all {
        let owner = (it.profile.occupant() != "ada").then(|| "ada/frost".parse().unwrap());
        assert_eq!((it.alert, it.profile.id(), it.owner), (alert, "frost", owner));
    }
    assert_eq!(rig.records(), 0);
}

#[test]
fn an_alert_that_ends_or_is_taken_in_time_wakes_nobody_else() {
    let mut rig = raised(STEPS);
    rig.until("00:14").read("pipe", WARM);
    assert_eq!(rig.until("03:00").published(), ["00:14 ada cleared"]);

    let mut rig = raised(STEPS);
    rig.until("00:14").acknowledge("ada/frost", None, "").unwrap();
    assert_eq!(rig.until("03:00").read("pipe", WARM).told(), ["03:00 ada cleared"]);
}

#[test]
fn anyone_who_was_told_can_take_it_and_the_others_learn_who_did() {
    let mut rig = raised(&format!("{STEPS}; repeat = '25m'"));
    assert!(rig.acknowledge("on-call/frost", None, "").is_err());
    rig.until("00:20").notifications();
    assert_eq!(rig.view().escalated_to(rig.now, "on-call").len(), 1);
    assert!(rig.acknowledge("boss/frost", None, "").is_err());
    rig.acknowledge("on-call/frost", None, " On my\nway ").unwrap();
    let all = rig.notifications();
    let briefs = Vec::from_iter(all.iter().map(|it| (crate::brief(it), it.is_for_people())));
    let expected = [("00:20 ada acknowledged", true), ("00:20 on-call acknowledged", false)];
    assert_eq!(briefs, expected.map(|(text, is_sent)| (text.to_owned(), is_sent)));

    rig.restart(Depth::Essential).acknowledge("ada/frost", None, "Me too").unwrap();
    assert_eq!(rig.until("03:00").published(), NOTHING);
    let taken = rig.view().raised(rig.now).next().unwrap().acknowledgement.unwrap();
    assert_eq!(all[0].acknowledgement.as_ref(), Some(&taken));
    assert_eq!((&*taken.by, taken.note.as_deref()), ("on-call", Some("On my way")));
    assert_eq!(taken.time, at("00:20").wall);
    assert_eq!(rig.read("pipe", WARM).published(), ["03:00 ada cleared", "03:00 on-call cleared"]);
    assert_eq!(rig.records(), 0);
}

#[test]
fn an_id_takes_one_raising_and_no_later_one() {
    let mut rig = Rig::start(&frost("'ada'", STEPS));
    let first = rig.read("pipe", COLD).read("tank", COLD).notifications()[0].alert;
    rig.acknowledge("ada/frost", first, "").unwrap();
    let escalated = rig.until("00:16").notifications().pop().unwrap();
    assert_eq!((escalated.kind.name(), &*escalated.sensor.name), ("escalated", "tank"));

    rig.read("tank", WARM).read("pipe", WARM).until("00:17").read("pipe", COLD).notifications();
    assert_eq!(rig.acknowledge("ada/frost", first, ""), Err("this alert has ended".into()));
    assert_eq!(rig.until("00:40").published(), ["00:32 on-call escalated"]);
}

#[test]
fn someone_who_has_moved_out_is_not_told_the_ending() {
    let mut rig =
        raised(&format!("{STEPS}; [occupant.boss]; home = 'a/1'; moves_out = 2027-01-04"));
    assert!(rig.until("02:00").published().contains(&"01:00 boss escalated".to_owned()));
    assert_eq!(
        rig.wait(Span::hours(24)).read("pipe", WARM).published(),
        ["02:00 ada cleared", "02:00 on-call cleared", "02:00 porter cleared"]
    );
}

#[test]
fn the_occupants_of_one_table_share_one_escalation() {
    let mut rig = Rig::start(&frost("['ada', 'bo']", STEPS));
    rig.read("pipe", COLD).notifications();
    assert_eq!(rig.until("00:20").published(), ["00:15 on-call escalated"]);
    rig.acknowledge("bo/frost", None, "").unwrap();
    assert_eq!(rig.until("02:00").told(), ["00:20 ada acknowledged", "00:20 on-call acknowledged"]);

    rig.request(Request::Pause { subject: "ada".into(), end: "1d".into() }).unwrap();
    assert_eq!(rig.restart(Depth::Essential).published(), NOTHING);
    assert_eq!(rig.read("pipe", WARM).published(), ["02:00 bo cleared", "02:00 on-call cleared"]);
}

#[test]
fn a_kill_at_any_minute_changes_nothing() {
    let run = |kill_at: Option<i64>| {
        let (mut rig, mut all) = (raised(STEPS), Vec::new());
        for minute in 1..=70 {
            rig.wait(Span::minutes(1));
            match minute {
                62 => rig.acknowledge("boss/frost", None, "").unwrap(),
                66 => _ = rig.read("pipe", WARM),
                _ => (),
            }
            all.extend(rig.notifications().iter().map(|it| (crate::brief(it), it.alert)));
            if kill_at == Some(minute) {
                rig.restart(Depth::Essential);
            }
        }
        all
    };
    let undisturbed = run(None);
    assert_eq!(undisturbed.len(), 3 + 4 + 4);
    (1..70).for_each(|minute| assert_eq!(run(Some(minute)), undisturbed, "{minute}"));
}

#[test]
fn steps_missed_while_down_are_taken_unless_an_acknowledgement_was_waiting() {
    let after_a_break =
        || raised(STEPS).restarted(Depth::Essential, at("00:30"), &frost("'ada'", STEPS));
    assert_eq!(after_a_break().until("00:59").published(), ["00:30 on-call escalated"]);

    let mut rig = after_a_break();
    rig.wait(Span::seconds(1)).acknowledge("ada/frost", None, "").unwrap();
    assert_eq!(rig.until("03:00").published(), ["00:30 ada acknowledged"]);
}

#[test]
fn edits_keep_what_was_done_and_an_ending_always_follows() {
    let mut rig = raised("");
    assert_eq!(
        rig.until("00:20").reload(&frost("'ada'", STEPS)).published(),
        ["00:20 on-call escalated"]
    );
    rig.reload(&frost("'ada'", &STEPS.replace("1h", "30m").replace(", 'porter'", "")));
    assert_eq!(rig.until("02:00").published(), ["00:30 boss escalated"]);

    let endings = ["02:00 ada removed", "02:00 boss removed", "02:00 on-call removed"];
    let mut without = rig.restarted(Depth::Essential, rig.now, "");
    assert_eq!((without.published(), without.records()), (endings.map(String::from).to_vec(), 0));
    assert_eq!(rig.reload(&frost("'ada'", "")).read("pipe", WARM).published().len(), 3);
}

#[test]
fn someone_who_has_moved_out_is_left_out() {
    let mut rig = raised(&format!("{STEPS}; [occupant.boss]; moves_out = '2026-12-31'"));
    assert_eq!(
        rig.until("02:00").published(),
        ["00:15 on-call escalated", "01:00 porter escalated"]
    );
}

#[test]
fn a_profile_that_does_not_escalate_is_taken_without_a_message() {
    let mut rig = raised("repeat = '1m'");
    let request = Request::from_message(Topic::Ack, "ada/frost", b"PRESS").unwrap();
    rig.request(request).unwrap();
    assert_eq!(rig.until("01:00").published(), NOTHING);
    let taken = rig.view().raised(rig.now).next().unwrap().acknowledgement.unwrap();
    assert_eq!((&*taken.by, &taken.note), ("operator", &None));
    assert!(Request::from_message(Topic::Ack, "ada/frost", br#"{"alert":"x"}"#).is_err());
    assert!(rig.acknowledge("ada/frost", None, &"x".repeat(501)).is_err());
}

#[test]
fn the_priority_follows_pausable_unless_it_is_set_and_outlasts_its_profile() {
    for (keys, priority) in [
        ("", Priority::Normal),
        ("pausable = false", Priority::Urgent),
        ("pausable = false; priority = 'low'", Priority::Low),
    ] {
        let mut rig = Rig::start(&frost("'ada'", keys));
        assert_eq!(rig.read("pipe", COLD).notifications()[0].priority, priority);
        let ending = rig.restarted(Depth::Essential, rig.now, "").notifications();
        assert_eq!(ending[0].priority, priority);
    }
}

#[test]
fn only_the_operator_escalates_and_slips_are_named() {
    let refusal = raised("").put("ada/mine", &format!("when = 'open'; {STEPS}")).unwrap_err();
    assert!(refusal.contains("only the operator's files"), "{refusal}");
    for (keys, problem) in [
        ("escalate = [{ after = '5m' }]", "`to` is missing"),
        ("escalate = [{ to = 'bo' }]", "`after` is missing"),
        ("escalate = [{ after = '0s', to = 'bo' }]", "at least a second"),
        ("escalate = [{ after = '5m', to = 'bo' }]; notify = 'every'", "takes no `escalate`"),
        ("escalate = [{ after = '5m', to = 'oncall' }]; [occupant.on-call]", "mean `on-call`"),
        ("priority = 'high'", "urgent"),
    ] {
        let text = frost("'ada'", keys).replace("; ", "\n");
        let problems = Config::parse("eaves.toml".as_ref(), &text)
            .map_or_else(|it| it, |it| Problems(it.files.recipient_warnings(&it.config)));
        assert!(problems.to_string().contains(problem), "{keys}: {problems}");
    }
}

#[test]
fn a_step_has_the_priority_and_the_owner_of_its_own_table() {
    let keys = format!(
        "priority = 'low'; escalate = [{{ after = '5h', to = 'boss' }}]; [[profile]]; \
         id = 'frost'; occupant = 'bo'; when = 'temperature < 5'; priority = 'urgent'; {STEPS}"
    );
    let mut rig = Rig::start(&frost("'ada'", &keys));
    rig.read("pipe", COLD).notifications();
    let escalated = rig.until("00:20").notifications().pop().unwrap();
    assert_eq!(escalated.priority, Priority::Urgent);
    assert_eq!(escalated.owner.unwrap().occupant(), "bo");
}
