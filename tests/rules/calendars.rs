//! `except`, with dates and with calendar files.

use eaves::config::Config;
use eaves::saved::Depth;
use eaves::time::Span;
use jiff::ToSpan;
use jiff::civil::date;

use crate::rig::Rig;
use crate::support::{Gateway, wait_until};
use crate::{problems, told};

const OPEN: &str =
    "[gateway]; stale_after = '90d'; [[profile]]; id = 'a'; occupant = 'ada'; when = 'open'";

fn calendar(events: &[&str]) -> String {
    let event =
        |lines: &&str| format!("BEGIN:VEVENT\n{}\nEND:VEVENT\n", lines.replace(" | ", "\n"));
    let events = String::from_iter(events.iter().map(event));
    format!("BEGIN:VCALENDAR\nVERSION:2.0\n{events}END:VCALENDAR\n").replace('\n', "\r\n")
}

/// The days of 2027 and 2028 that a calendar takes out in Berlin, and its warnings; or its errors.
fn days_in(text: &str) -> Result<(String, String), String> {
    let site = Gateway::new(
        "[gateway]\ntimezone = 'Europe/Berlin'\n\
         [[profile]]\nid = 'a'\noccupant = 'ada'\nwhen = 'open'\nexcept = 'off.ics'\n",
    );
    site.write("off.ics", text);
    let loaded = Config::load(&site.path("eaves.toml")).map_err(|it| it.to_string())?;
    let (schedule, timezone) =
        (loaded.files.profiles[0].during.clone().unwrap(), loaded.config.gateway.timezone);
    let is_off = |day: &jiff::civil::Date| {
        let at = |hour, minute| timezone.to_timestamp(day.at(hour, minute, 0, 0)).unwrap();
        let [first, last] = [at(0, 0), at(23, 59)].map(|it| schedule.contains(it, &timezone));
        assert_eq!(first, last);
        !first
    };
    let days = date(2027, 1, 1).series(1.day()).take(731).filter(is_off);
    let days = Vec::from_iter(days.map(|day| day.strftime("%y-%m-%d").to_string()));
    Ok((days.join(" "), loaded.warnings.to_string()))
}

#[test]
fn excepted_days_end_an_alert_as_the_end_of_during_does() {
    let mut rig = Rig::start(&format!("{OPEN}; except = [2027-01-05, '2027-01-07 .. 2027-01-20']"));
    rig.read("door", r#"{"open":true}"#).wait(Span::hours(24 * 30));
    let [raised, lapsed] = ["00:00 Raised door", "00:00 Lapsed(Schedule) door"];
    let expected = [("04", raised), ("05", lapsed), ("06", raised), ("07", lapsed), ("21", raised)];
    assert_eq!(told(&mut rig), expected.map(|(day, what)| format!("{day} {what}")));

    let mut rig = Rig::start(&format!("{OPEN}; during = '22:00-06:00'; except = '2027-01-05'"));
    rig.until("12:00").read("door", r#"{"open":true}"#).wait(Span::hours(48));
    let times = Vec::from_iter(told(&mut rig).iter().map(|it| it[..10].to_owned()));
    assert_eq!(times, ["04 22:00 R", "05 00:00 L", "06 00:00 R", "06 06:00 L"]);
}

#[test]
fn a_day_off_that_passes_while_the_gateway_is_down_is_a_break() {
    let toml = format!("{OPEN}; except = '2027-01-05'");
    let mut rig = Rig::start(&toml);
    rig.read("door", r#"{"open":true}"#);
    let later = rig.now.at(rig.now.tick + Span::hours(24 * 20));
    let told = told(&mut rig.restarted(Depth::Essential, later, &toml));
    assert_eq!(told, ["24 00:00 Lapsed(Schedule) door", "24 00:00 Raised door"]);
}

#[test]
fn events_give_their_whole_days_as_calendar_programs_write_them() {
    for (event, days) in [
        ("DTSTART;VALUE=DATE:20271224 | DTEND;VALUE=DATE:20271227", "27-12-24 27-12-25 27-12-26"),
        ("DTSTART;VALUE=DATE:20270501", "27-05-01"),
        ("DTSTART:20270501 | DTEND:20270501", "27-05-01"),
        ("DTSTART;VALUE=DATE:20270501 | DURATION:P2D", "27-05-01 27-05-02"),
        ("DTSTART:20270430T220000Z | DTEND:20270501T220000Z", "27-05-01"),
        (
            "DTSTART;TZID=\"W. Europe: Berlin\":20270501T000000 | DTEND;TZID=W:20270501T235900",
            "27-05-01",
        ),
        ("DTSTART:20270501T120000 | DTEND:20270503T080000", "27-05-02"),
        ("DTSTART;VALUE=DATE:20270501 | STATUS:CANCELLED", ""),
        (
            "DTSTART;VALUE=DATE:2027\n 0501 | SUMMARY: | BEGIN:VALARM | DURATION:P3D | END:VALARM",
            "27-05-01",
        ),
        ("DTSTART;VALUE=DATE:19001225 | RRULE:FREQ=YEARLY", "27-12-25 28-12-25"),
        ("DTSTART;VALUE=DATE:20200229 | RRULE:FREQ=YEARLY", "28-02-29"),
        (
            "DTSTART;VALUE=DATE:20201126 | RRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH",
            "27-11-25 28-11-23",
        ),
        (
            "DTSTART:20200525 | RRULE:FREQ=YEARLY;BYDAY=MO;BYMONTH=5;BYSETPOS=-1",
            "27-05-31 28-05-29",
        ),
        ("DTSTART:20200525 | RRULE:FREQ=MONTHLY;INTERVAL=12;BYDAY=-1MO", "27-05-31 28-05-29"),
        ("DTSTART:20251003 | RRULE:FREQ=YEARLY;COUNT=3", "27-10-03"),
        ("DTSTART:20251003 | RRULE:FREQ=YEARLY;UNTIL=20271002T220000Z", "27-10-03"),
        ("DTSTART:20251003 | RRULE:FREQ=YEARLY | EXDATE;VALUE=DATE:20261003,20271003", "28-10-03"),
        (
            "DTSTART:20270104 | RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,FR;COUNT=3",
            "27-01-04 27-01-08 27-01-18",
        ),
        ("DTSTART:20270326 | RDATE;VALUE=DATE:20280414", "27-03-26 28-04-14"),
    ] {
        assert_eq!(days_in(&calendar(&[event])), Ok((days.into(), "".into())), "{event}");
    }
    let moved = calendar(&[
        "UID:1 | DTSTART:20260704 | RRULE:FREQ=YEARLY",
        "UID:1 | RECURRENCE-ID;VALUE=DATE:20270704 | DTSTART:20270705",
    ]);
    for text in [
        moved.clone(),
        moved.replace("\r\n", "\n\n"),
        moved.replace("\r\n", " \r"),
        format!("\u{feff}{}", moved.to_lowercase().trim()),
    ] {
        assert_eq!(days_in(&text).unwrap().0, "27-07-05 28-07-04", "{text:?}");
    }
}

#[test]
fn a_calendar_that_cannot_be_followed_says_why() {
    let sound = calendar(&["DTSTART:20270501"]);
    for (text, said) in [
        ("<html></html>".to_owned(), "not an iCalendar file"),
        (String::new(), "not an iCalendar file"),
        (sound[..sound.len() - 20].to_owned(), "ends before"),
        ("BEGIN:X\n".repeat(100_000), "levels deep"),
        (
            calendar(&["SUMMARY:May Day | DTSTART:20271301"]),
            "\"May Day\": \"20271301\" is not a date",
        ),
        (calendar(&["DTSTART:20270501 | RRULE:FREQ=YEARLY;BYWEEKNO=2"]), "BYWEEKNO=2"),
        (calendar(&["DTSTART:00010101 | RRULE:FREQ=YEARLY;BYDAY=1MO"; 5]), "too many repeats"),
    ] {
        let error = days_in(&text).unwrap_err();
        assert!(error.contains("off.ics") && error.contains(said), "{error}");
    }
    let meeting = calendar(&["SUMMARY:Meeting | DTSTART:20270501T090000 | DTEND:20270501T100000"]);
    let (days, warning) = days_in(&meeting).unwrap();
    assert!(days.is_empty() && warning.contains("\"Meeting\" is left out"), "{warning}");
    for (entry, said) in [
        ("24.12.2027", "is not a date"),
        ("27-12-24", "is not a date"),
        ("2027-02-30", "is not a date"),
        ("2027-08-14..2027-08-01", "ends before it begins"),
        ("none.ics", "none.ics: cannot read it"),
    ] {
        let found = problems(&format!("{OPEN}; except = '{entry}'"));
        assert!(found.contains(said), "{found}");
    }
}

#[test]
fn an_occupant_may_list_dates_and_cannot_name_a_file() {
    let mut rig = Rig::start("[occupant.ada]; home = 'a/1'");
    let keys = |entry| format!("zone = '{{home}}'; when = 'open'; except = ['{entry}']");
    rig.put("ada/a", &keys("2027-12-24")).unwrap();
    assert!(rig.put("ada/a", &keys("holidays.ics")).unwrap_err().contains("only the operator"));
}

#[test]
fn an_edit_of_the_calendar_takes_effect_in_the_running_gateway() {
    let mut gateway = Gateway::new("[gateway]\nstate_dir = 'state'\nprofiles = ['rules/*.toml']\n");
    gateway.write(
        "rules/a.toml",
        "[[profile]]\nid = 'a'\noccupant = 'ada'\nwhen = 'open'\nexcept = 'off.ics'",
    );
    gateway.write("rules/off.ics", calendar(&["DTSTART:19990101 | DTEND:19990102"]));
    gateway.run();
    let client = gateway.client(&["eaves/notify/#"]);
    client.publish("eaves/in/door", r#"{"open":true}"#);
    assert_eq!(client.next_json()["kind"], "raised");
    gateway.write("rules/off.ics", calendar(&["DTSTART:19990101 | DTEND:29990102"]));
    assert_eq!(client.next_json()["kind"], "lapsed");
    wait_until("it is explained", || {
        let explained = gateway.output(&["explain", "ada/a"]).stdout;
        String::from_utf8_lossy(&explained).contains("all days except off.ics: false")
    });
}
