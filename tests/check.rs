//! `eaves check` on good, bad and oddly saved files.
#![allow(clippy::unwrap_used)]

mod support;

use support::{Gateway, eaves};

/// The exit status, and all that was printed.
fn check(config: impl AsRef<[u8]>) -> (i32, String) {
    let gateway = Gateway::new("");
    gateway.write("eaves.toml", config);
    let output = gateway.output(&["check"]);
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

const WARM: &str =
    "[[profile]]\nid = 'warm'\noccupant = 'ada'\nzone = 'a/1'\nwhen = 'temperature > 78.8 °F'\n";

#[test]
fn the_example_building_is_valid_without_a_warning() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/config/eaves.toml");
    let output = eaves().args(["check", "-c", example]).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && said.contains("6 profiles") && !said.contains("warning:"),
        "{said}"
    );
}

#[test]
fn every_error_is_reported_with_its_line_column_and_fix() {
    let (status, said) = check(
        "[gateway]\nstale_afer = '1h'\ntimezone = 'Mars/Olympus'\n\n\
         [[profile]]\nid = 'a'\noccupant = 'ada'\nwhen = 'open and temprature > 26'\nfor = '10'\n\n\
         [[profile]]\nid = 'b/c'\noccupant = 'ada'\nwhen = 'rain > 1'\nzone = []\nmessage = 'It is {temp}'\n",
    );
    assert_eq!(status, 2);
    for (place, fix) in [
        ("eaves.toml:2:1", "did you mean `stale_after`?"),
        ("eaves.toml:3:12", "\"Europe/Berlin\""),
        ("eaves.toml:8:18", "did you mean `temperature`?"),
        ("eaves.toml:9:7", "\"10m\""),
        ("eaves.toml:12:6", "cannot contain '/'"),
        ("eaves.toml:14:8", "notify = \"every\""),
        ("eaves.toml:15:8", "empty list"),
        ("eaves.toml:16:18", "did you mean `{temperature}`?"),
    ] {
        let error = said.split("error: ").find(|error| error.contains(place));
        assert!(error.is_some_and(|error| error.contains(fix)), "{place} {fix} in\n{said}");
    }
}

#[test]
fn a_syntax_error_and_a_second_profile_of_one_name_are_located() {
    let (status, said) = check(format!("{WARM}\n[[profile]]\nid = warm\n{WARM}"));
    assert_eq!(status, 2);
    assert!(
        said.contains("eaves.toml:8:6") && said.contains("also defined at eaves.toml:1"),
        "{said}"
    );
}

#[test]
fn profiles_that_can_never_hold_or_add_nothing_are_pointed_out() {
    let hot = WARM.replace("warm", "hot").replace("78.8", "90").replace("a/1", "a/1/101");
    let never = WARM.replace("warm", "never").replace("°F", "°F and temperature < 0");
    let others =
        hot.replace("ada", "ben") + &hot.replace("hot", "elsewhere").replace("a/1/101", "a/10");
    let alarm = hot.replace("hot", "alarm") + "priority = 'urgent'\n";
    let (status, said) = check([WARM, &hot, &never, &others, &alarm].concat());
    assert_eq!((status, said.matches("warning:").count()), (0, 2), "{said}");
    assert!(said.contains("ada/hot may be redundant: whenever it holds, so does `warm`"), "{said}");
    assert!(said.contains("can never be true"), "{said}");
}

#[test]
fn files_from_windows_editors_read_like_any_other() {
    let text = format!("\u{feff}{WARM}[gateway]\nid = 'n'\n").replace('\n', "\r\n");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        assert_eq!(check(bytes), check(WARM));
    }
    let (status, said) = check(b"[[profile]]\nwhen = 'temperature > 70 \xb0F'\n");
    assert!(status == 2 && said.contains("line 2 is not UTF-8"), "{said}");
}

#[test]
fn a_misspelt_directory_of_profiles_is_pointed_out() {
    let gateway = Gateway::new("[gateway]\nprofiles = ['profles/*.toml', 'later/*.toml']");
    gateway.write("profiles/warm.toml", WARM);
    let said = String::from_utf8(gateway.output(&["check"]).stdout).unwrap();
    assert!(said.contains("did you mean `profiles`?") && said.contains("1 warning"), "{said}");
}

#[test]
fn a_missing_file_is_a_usage_error() {
    let output = eaves().args(["check", "-c", "nowhere.toml"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("nowhere.toml: cannot read it"));
}

#[test]
fn a_newcomers_slips_are_answered_with_what_to_write() {
    let watch = "[[profile]]\nid = 'a'\noccupant = 'ada'\nwhen = 'open'\n";
    let roof = format!("[sensor.roof-gauge]\nzone = 'outdoor/roof'\n{watch}");
    let meter = "[[source]]\nserial = '/dev/ttyUSB0'\npreset = 'xy-md02'\n";
    for (status, config, fix) in [
        (2, "[mqtt]\nhost = 'localhost'".to_owned(), "did you mean `url`?"),
        (2, format!("{meter}sensor = 'a'\nslave = 2"), "did you mean `address`?"),
        (2, meter.replace("preset", "format"), "write `preset = \"xy-md02\"`"),
        (2, "[[sensor]]\nname = 'a'".to_owned(), "[sensor.NAME]"),
        (2, format!("{watch}for = 120"), "\"90s\""),
        (2, format!("{watch}while = 'raining'"), "[{ zone = "),
        (2, format!("{watch}zone = 'north/2/+'"), "write \"north/2\""),
        (0, format!("{meter}sensor = 'a'\n{meter}sensor = 'b'"), "its own `address`"),
        (0, format!("{roof}zone = 'outdoors'"), "did you mean `outdoor`?"),
        (0, format!("{roof}while = {{ sensor = 'roof-guage', when = 'raining' }}"), "`roof-gauge`"),
        (0, format!("{watch}gateway = 'south'"), "no [[link]]"),
        (0, format!("{watch}for = '1h'\nduring = '08:00-09:00'"), "lasts 1h at a time"),
        (0, format!("{watch}for = '2 days'\nduring = 'sat-mon'"), "0 warnings"),
        (0, watch.replace("'open'", "'faulty'\nnotify = 'every'"), "never sends a match"),
        (2, "[attribute.retained]\ntype = 'boolean'".to_owned(), "eaves.toml:1"),
        (0, format!("[sensor.a]\nzone = 'north/214'\n{watch}zone = 'north/215'"), "0 warnings"),
    ] {
        let said = check(&config);
        assert!(said.0 == status && said.1.contains(fix), "{config}\n{said:?}");
    }
}

#[test]
fn a_resident_who_would_be_told_of_anothers_home_is_pointed_out() {
    let bo = "[occupant.bo]\nhome = 'a/1'\n";
    for (ada, is_warned) in [
        ("home = 'a/2'", true),
        ("home = 'a/1'", false),
        ("home = 'a/2'\nzones = ['a']", false),
        ("", false),
    ] {
        let (status, said) = check(format!("{bo}[occupant.ada]\n{ada}\n{WARM}"));
        assert_eq!(status, 0);
        assert_eq!(
            said.contains("ada/warm watches a/1, which is the home of bo"),
            is_warned,
            "{said}"
        );
    }
}

#[test]
fn what_copying_puts_into_a_line_is_named() {
    for (config, cause) in [
        ("[gateway]\nid =\u{a0}'north'", "no-break space (U+00A0)"),
        ("[gateway]\n\u{a0} id = 'north'", "no-break space (U+00A0)"),
        ("[gateway]\nid\u{200b} = 'north'", "invisible character (U+200B)"),
        ("[gateway]\nid = “north”", "typographic quote"),
        ("[attribute.a]\nmin = −5", "typographic dash"),
        ("[gateway]\rid = 'north'\r", "carriage return"),
        ("```toml\n[gateway]\n```", "Markdown"),
        ("[gateway]\nid = 'a\u{a0}b' 'c'", "unexpected"),
    ] {
        let (status, said) = check(config);
        assert!(status == 2 && said.contains(cause), "{config}\n{said}");
    }
}

#[test]
fn a_message_that_would_tell_nothing_is_an_error() {
    for (message, status, fix) in [
        ("", 2, "is empty"),
        ("It is {temperature:F}", 2, "write `{temperature}`"),
        ("{{ temperature | round(1) }}", 2, "write `{temperature}`"),
        ("{\"temperature\": {temperature}} {a: b}", 0, "0 warnings"),
    ] {
        let said = check(format!("{WARM}message = '{message}'"));
        assert!(said.0 == status && said.1.contains(fix), "{message}\n{said:?}");
    }
}

#[test]
fn two_encodings_of_a_name_are_one_name() {
    let (composed, decomposed) = ("zo\u{eb}", "zoe\u{308}");
    let home = format!("[occupant.'{composed}']\nhome = 'a/1'\n");
    let profile = WARM.replace("ada", decomposed).replace("a/1", "{home}");
    assert_eq!(check(format!("{home}{profile}")).0, 0);
    let (status, said) = check(format!("{home}[occupant.'{decomposed}']\nhome = 'a/2'"));
    assert!(status == 2 && said.contains("only in how"), "{said}");
}
