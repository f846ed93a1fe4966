//! Do tenancies begin and end by themselves, and does the next person inherit nothing?

use eaves::profile::Standing;
use eaves::saved::Depth;
use eaves::time::Span;

use crate::rig::{Rig, at};

const WARM: &str = r#"{"temperature":30}"#;
const OWN: &str = "zone = '{home}'; when = 'temperature > 28'";
const DAY: Span = Span::hours(24);

/// A room with a thermometer, and a tenant with these keys. The tests begin on 4 January.
fn room(keys: &str) -> String {
    format!(
        "[sensor.desk]; zone = 'a/1'; stale_after = '100d'; [sensor.roof]; zone = 'outdoor'; \
         [[profile]]; id = 'warm'; occupant = '*'; zone = '{{home}}'; when = 'temperature > 25'; \
         [occupant.'*']; zones = 'outdoor'; [occupant.room]; home = 'a/1'; {keys}"
    )
}

fn told(rig: &mut Rig) -> Vec<String> {
    let mut told = Vec::from_iter(rig.notifications().iter().map(|it| it.profile.to_string()));
    told.sort();
    told
}

fn tenant(keys: &str) -> Rig {
    let mut rig = Rig::start(&room(keys));
    rig.put("room/own", OWN).unwrap();
    rig
}

#[test]
fn a_tenancy_lasts_from_its_first_day_to_the_end_of_its_last() {
    let mut rig = Rig::start(&room("moves_in = 2027-01-05; moves_out = 2027-01-06"));
    assert!(
        rig.put("room/own", "zone = 'outdoor'; when = 'raining'")
            .unwrap_err()
            .contains("not moved in")
    );
    assert!(told(rig.read("desk", WARM).until("23:59:59")).is_empty());
    assert_eq!(rig.site.tenancy("room").standing, Standing::Coming);

    assert_eq!(told(rig.wait(Span::seconds(1))), ["room/warm"]);
    assert_eq!(rig.site.tenancy("room").since, Some(rig.now.wall));
    rig.put("room/own", OWN).unwrap();
    assert_eq!(told(rig.wait(Span::hours(47)).wait(Span::minutes(59))), ["room/own"]);
    assert_eq!(rig.view().counts().profiles, 2);

    // A leaver is not even told that their alerts have lapsed.
    assert!(told(rig.wait(Span::minutes(1))).is_empty());
    assert_eq!(
        (rig.site.tenancy("room").standing, rig.view().counts().profiles),
        (Standing::Left, 0)
    );
    assert!(!rig.site.config().occupants.grant("room").covers(Some(&"outdoor".parse().unwrap())));
}

#[test]
fn a_tenancy_ends_while_the_gateway_is_stopped() {
    let toml = room("moves_out = 2027-01-04");
    let mut rig = tenant("moves_out = 2027-01-04");
    rig.read("desk", WARM);
    let mut rig = rig.restarted(Depth::Essential, rig.now.at(rig.now.tick + DAY), &toml);
    assert!(told(&mut rig).is_empty());
    assert_eq!(rig.view().counts().profiles, 0);
}

#[test]
fn a_stay_that_is_extended_late_loses_nothing_for_thirty_days() {
    for (days, profiles) in [(30, 2), (32, 1)] {
        let mut rig = tenant("name = 'Ada'; moves_out = 2027-01-04");
        for _ in 0..days {
            rig.wait(DAY).restart(Depth::Essential);
        }
        rig.reload(&room("name = 'Ada'; moves_out = 2027-12-31"));
        assert_eq!(rig.view().counts().profiles, profiles, "after {days} days");
    }
}

#[test]
fn only_a_new_name_with_a_new_first_day_is_another_person() {
    let ada = "name = 'Ada Muller'; moves_in = 2026-09-01";
    let cases: [(&[&str], bool); 9] = [
        (&["name = 'Bo Lind'; moves_in = 2027-01-01"], true),
        (
            &["name = 'Bo Lind'; moves_in = 2026-09-01", "name = 'Bo Lind'; moves_in = 2027-01-01"],
            true,
        ),
        (
            &[
                "name = 'Ada Muller'; moves_in = 2027-01-01",
                "name = 'Bo Lind'; moves_in = 2027-01-01",
            ],
            true,
        ),
        (&["", "name = 'Bo Lind'; moves_in = 2027-01-01"], true),
        (&["name = 'Ada Müller'; moves_in = 2026-09-01"], false),
        (&["name = 'Ada Lovelace-King'; moves_in = 2026-09-01"], false),
        (&["name = 'MULLER, Ada'; moves_in = 2026-09-02"], false),
        (
            &[
                "name = 'Ada Müller'; moves_in = 2026-09-01",
                "name = 'Ada Müller'; moves_in = 2026-09-02",
            ],
            false,
        ),
        (&["name = 'Ada Muller'; moves_in = 2026-09-01; moves_out = 2028-01-01"], false),
    ];
    for (edits, is_another) in cases {
        let mut rig = tenant(ada);
        let before = rig.site.tenancy("room").id;
        for edit in edits {
            rig.wait(Span::minutes(1)).reload(&room(edit)).restart(Depth::Essential);
        }
        assert_eq!(rig.site.own_text("room/own").is_none(), is_another, "{edits:?}");
        assert_eq!(rig.site.tenancy("room").id != before, is_another, "{edits:?}");
    }
}

#[test]
fn a_new_home_shows_nothing_from_before_the_move() {
    let toml = room("moves_in = 2026-09-01");
    let mut rig = Rig::start(&toml);
    assert_eq!(rig.site.tenancy("room").since, "2026-09-01T00:00Z".parse().ok());
    rig.until("09:00")
        .reload(&toml.replace("home = 'a/1'", "home = 'a/2'"))
        .restart(Depth::Essential);
    assert_eq!(rig.site.tenancy("room").since, Some(at("09:00").wall));
    rig.until("10:00").site.forget_occupant(at("10:00"), &"room".parse().unwrap());
    assert_eq!(rig.site.tenancy("room").since, Some(at("10:00").wall));
}

#[test]
fn a_new_person_gets_no_mail_at_the_last_ones_address() {
    let person = |name: &str, first: &str, email: &str| {
        room(&format!("name = '{name}'; moves_in = {first}; email = '{email}@example.org'"))
    };
    let email = |rig: &Rig| rig.site.config().occupants.preferences("room").email;
    let mut rig = Rig::start(&person("Ada", "2026-09-01", "ada"));
    rig.reload(&person("Bo", "2027-01-01", "ada")).restart(Depth::Essential).wait(DAY);
    assert_eq!(email(&rig), None);
    assert!(rig.site.suspended()[0].to_string().starts_with("no mail goes to room"));
    rig.reload(&person("Bo", "2027-01-01", "bo"));
    assert_eq!(email(&rig).unwrap().as_str(), "bo@example.org");
    // The address that Bo has only just been given is not the next person's either.
    rig.reload(&person("Cy", "2027-01-02", "bo"));
    assert_eq!(email(&rig), None);
    rig.reload(&person("Di", "2027-01-03", "di"));
    assert_eq!(email(&rig).unwrap().as_str(), "di@example.org");
}

#[test]
fn a_new_person_gets_mail_though_the_last_one_had_no_address() {
    let mut rig = Rig::start(&room("name = 'Ada'; moves_in = 2026-09-01"));
    rig.reload(&room("name = 'Bo'; moves_in = 2027-01-01; email = 'bo@example.org'"));
    assert!(rig.site.suspended().is_empty());
    assert!(rig.site.config().occupants.preferences("room").email.is_some());
}

#[test]
fn only_the_first_list_has_lived_there_all_along() {
    let mut rig = Rig::start("");
    rig.reload(&room("")).wait(DAY).restart(Depth::Essential);
    rig.reload(&room("[occupant.late]; home = 'a/2'"));
    let since = ["room", "late"].map(|name| rig.site.tenancy(name).since);
    assert_eq!(since, [None, Some(rig.now.wall)]);
}

#[test]
fn someone_who_returns_after_they_were_forgotten_has_no_past() {
    let mut rig = tenant("moves_in = 2026-01-01; moves_out = 2027-01-04");
    rig.wait(DAY).wait(Span::hours(31 * 24)).reload(&room("moves_in = 2026-01-01"));
    assert_eq!(rig.site.tenancy("room").since, Some(rig.now.wall));
}
