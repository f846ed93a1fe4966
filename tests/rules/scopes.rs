//! `*` in zones, `per` and `{zone}`: whom they take in, their slips, and occupants' limits.

use eaves::saved::Depth;

use crate::rig::Rig;
use crate::{problems, told};

fn wet(rig: &mut Rig, sensor: &str, zone: &str) {
    rig.read(sensor, &format!(r#"{{"zone":"{zone}","flood":true}}"#));
}

fn raised(rig: &mut Rig) -> Vec<String> {
    let mut told = Vec::from_iter(told(rig).iter().map(|it| it[9..].to_owned()));
    told.sort();
    told
}

#[test]
fn a_star_stands_for_one_level_whether_the_sensor_or_the_profile_comes_first() {
    const PLANT: &str =
        "[[profile]]; id = 'wet'; occupant = 'ada'; zone = 'res/*/plant'; when = 'flood'";
    for is_first in [true, false] {
        let mut rig = Rig::start(if is_first { PLANT } else { "" });
        for (sensor, zone) in [
            ("a", "res/1/plant"),
            ("b", "res/2/plant/boiler"),
            ("c", "res/plant"),
            ("d", "res/1/2/plant"),
            ("e", "res/1/plants"),
            ("f", "annex/1/plant"),
        ] {
            wet(&mut rig, sensor, zone);
        }
        assert_eq!(raised(rig.reload(PLANT)), ["Raised a", "Raised b"]);
        wet(&mut rig, "a", "res/1/101");
        wet(&mut rig, "b", "res/3/plant");
        wet(&mut rig, "c", "res/4/plant");
        assert_eq!(raised(&mut rig), ["Lapsed(Removed) a", "Raised c"]);
        assert_eq!(raised(rig.reload("")), ["Lapsed(Removed) b", "Lapsed(Removed) c"]);
        wet(&mut rig, "b", "res/3/301");
        assert_eq!(raised(rig.reload(PLANT)), ["Raised c"]);
    }
}

#[test]
fn slips_in_scopes_are_told_with_their_line_and_fix() {
    const ROOMS: &str =
        "[sensor.valve-1]; zone = 'res/1/101'; [sensor.valve-2]; zone = 'res/1/102'";
    let check =
        |keys| problems(&format!("[[profile]]; id = 'a'; occupant = 'ada'; {keys}; {ROOMS}"));
    for (keys, said) in [
        ("when = 'open'; while = [{ when = 'setpoint > 18' }]", "1:1: ada/a holds for each room"),
        (
            "zone = 'res/1'; when = 'open'; while = [{ zone = 'res', when = 'setpoint > 18' }]",
            "`zone = \"{zone}\"`",
        ),
        ("zone = '{zone}'; when = 'open'", "4:8: {zone} stands alone in `while`"),
        ("zone = 'res/+/plant'; when = 'open'", "write `*`"),
        ("zone = 'res/10*'; when = 'open'", "only for a whole level"),
        ("when = 'zone_mean(co2) > 900'", "4:8: `zone_mean(co2)` is about a zone"),
        ("per = 'res/*'; when = 'co2 > 900'", "5:8: with `per` there is no one sensor"),
        ("per = 'res/*'; zone = 'res'; when = 'zone_max(co2) > 900'", "5:8: `per` takes the place"),
        ("per = 'res/*'; gateway = '*'; when = 'zone_max(co2) > 900'", "does not reach over links"),
        ("gateway = 'far'; when = 'co2 > co2 of \"roof\"'", "names a sensor of this gateway"),
        ("when = 'co2 of \"roof\" > 900'", "write `sensor = \"roof\"`"),
        ("when = 'co2 > co2 of \"vlave-1\"'", "did you mean `valve-1`?"),
    ] {
        let found = check(keys);
        assert!(found.contains(said) && found.lines().count() == 1, "{keys}: {found}");
    }
    for keys in [
        "zone = 'res'; when = 'open'; while = [{ zone = '{zone}', when = 'setpoint > 18' }]",
        "zone = 'res/1/101'; when = 'open'; while = [{ zone = 'res/1/101', when = 'setpoint > 18' }]",
        "zone = 'res'; when = 'open'; while = [{ zone = 'outdoor', when = 'temperature < 5' }]",
        "when = 'open'; while = [{ when = 'raining' }]",
        "per = 'res/*'; when = 'zone_mean(temperature) > temperature of \"roof\"'",
    ] {
        assert_eq!(check(keys), "");
    }
}

const HOMES: &str = "[occupant.ada]; home = 'res/1/101'; zones = ['outdoor']
    [sensor.own]; zone = 'res/1/101'; [sensor.roof]; zone = 'outdoor'; [sensor.bobs]; zone = 'res/1/102'";

#[test]
fn an_occupant_needs_a_grant_for_every_sensor_that_a_profile_reads() {
    let mut rig = Rig::start(HOMES);
    for keys in [
        "zone = '{home}'; when = 'co2 > co2 of \"bobs\"'",
        "zone = '{home}'; when = 'open'; until = 'mean(co2 of \"bobs\", 1h) > 1'",
        "zone = '{home}'; when = 'open'; while = [{ zone = '{zone}', when = 'open of \"bobs\"' }]",
        "zone = '{home}'; when = 'open'; message = '{co2 of \"bobs\"}'",
        "zone = '{home}'; rule = 'stuck-sensor'; let.value = 'co2 of \"bobs\"'",
        "zone = 'res/*/101'; when = 'open'",
        "per = 'res/1'; when = 'zone_count(open) > 0'",
        "per = '*'; when = 'zone_count(open) > 0'",
    ] {
        let refusal = rig.put("ada/nosy", keys).unwrap_err();
        assert!(refusal.contains("ada is granted"), "{keys}: {refusal}");
    }
    for keys in [
        "per = '{home}'; when = 'zone_count(open) > 0'",
        "sensor = 'own'; rule = 'heating-with-window-open'",
        "zone = '{home}/*'; when = 'open'",
        "zone = '{home}'; when = 'co2 > co2 of \"roof\"'",
    ] {
        rig.put("ada/fine", keys).unwrap();
    }
    rig.reload(&HOMES.replace("zone = 'outdoor'", "zone = 'res/1/102'"));
    assert_eq!(rig.ended_profiles(), 1);
}

#[test]
fn an_occupant_may_compute_much_but_not_without_end() {
    let mut rig = Rig::start(HOMES);
    let windows = |first: usize| {
        let means = (first..first + 20).map(|minutes| format!("mean(co2, {minutes}m) > 900"));
        format!("zone = '{{home}}'; when = '{}'", Vec::from_iter(means).join(" or "))
    };
    for index in 0..5 {
        rig.put(&format!("ada/p{index}"), &windows(1 + 20 * index)).unwrap();
    }
    assert!(rig.put("ada/more", &windows(200)).unwrap_err().contains("compute too much"));
    rig.put("ada/more", &windows(1).replace("900", "1000")).unwrap();
    rig.put("ada/p4", &windows(200)).unwrap();
    let brief = rig.put("ada/p0", "zone = '{home}'; when = 'mean(co2, 5s) > 1'");
    assert!(brief.unwrap_err().contains("at least 1m"));
}

#[test]
fn a_newcomers_window_tells_nothing_of_the_time_before_they_came() {
    const NOSY: &str = "zone = '{home}'; when = 'duration(occupied, 2h) > 10m'";
    let site = |ada: &str| {
        format!(
            "[gateway]; stale_after = '9d'; [sensor.bed]; zone = 'res/1'; [occupant.ada]; home = '{ada}'
            [[profile]]; id = 'use'; occupant = 'office'; when = 'duration(occupied, 2h) > 9h / 5'"
        )
    };
    for is_made_before in [true, false] {
        let mut rig = Rig::start(&site("res/2"));
        rig.read("bed", r#"{"occupied":false}"#).until("03:00").read("bed", r#"{"occupied":true}"#);
        if is_made_before {
            rig.put("ada/nosy", NOSY).unwrap();
        }
        rig.until("04:00").read("bed", r#"{"occupied":false}"#).reload(&site("res/1"));
        if !is_made_before {
            rig.put("ada/nosy", NOSY).unwrap();
        }
        rig.until("05:00").restart(Depth::Essential).until("05:30");
        assert_eq!(told(rig.read("bed", r#"{"occupied":true}"#).until("05:59")), [""; 0]);
        assert_eq!(told(rig.until("06:10")), ["04 06:00 Raised bed"]);
    }
}

#[test]
fn the_operators_window_on_a_home_tells_a_newcomer_nothing_of_the_last_tenant() {
    let site = |tenant: &str| {
        format!(
            "[gateway]; stale_after = '9d'; [sensor.bed]; zone = 'res/1'
            [occupant.room]; home = 'res/1'; {tenant}
            [[profile]]; id = 'use'; occupant = '*'; zone = '{{home}}'
            when = 'duration(occupied, 2h) > 10m'
            [[profile]]; id = 'keeps-the-window'; occupant = 'office'
            when = 'flood and duration(occupied, 2h) > 10m'"
        )
    };
    for is_by_command in [true, false] {
        let mut rig = Rig::start(&site("name = 'Ada'"));
        rig.read("bed", r#"{"occupied":true}"#).until("23:00").read("bed", r#"{"occupied":false}"#);
        assert_eq!(told(rig.until("23:30")), ["04 02:00 Raised bed"]);
        match is_by_command {
            true => rig.site.forget_occupant(rig.now, &"room".parse().unwrap()),
            false => _ = rig.reload(&site("name = 'Bo'; moves_in = 2027-01-05")),
        }
        let hour = eaves::time::Span::hours(1);
        rig.wait(hour).wait(hour).read("bed", r#"{"occupied":true}"#).wait(hour);
        let raised = Vec::from_iter(told(&mut rig).into_iter().filter(|it| it.contains("Raised")));
        let first = if is_by_command { "05 01:4" } else { "05 02:00" };
        assert!(matches!(&raised[..], [only] if only.starts_with(first)), "{raised:?}");
    }
}
