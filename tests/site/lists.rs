//! Do lists of occupants and sensors give the same people, however an office has saved them?

use std::path::Path;

use eaves::config::{Config, Loaded};

const CLEAN: &str = "occupant,name,home,moves_in,moves_out,language\n\
    ada,Ada Müller,res/2/214,2027-02-01,2027-07-31,de\n\
    215,Bo Lind,res/2/214,2027-02-15,,\n";

/// Loads a configuration whose `key` names a file with these contents.
fn load(key: &str, file: &str, contents: impl AsRef<[u8]>) -> Result<Loaded, String> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(file), contents).unwrap();
    let toml = format!("[gateway]\n{key} = [{file:?}]\n[occupant.caretaker]\nzones = '*'\n");
    Config::parse(&directory.path().join("eaves.toml"), &toml).map_err(|it| it.to_string())
}

fn residents(contents: impl AsRef<[u8]>) -> Result<Loaded, String> {
    load("occupants", "residents.csv", contents)
}

fn workbook(name: &str) -> Vec<u8> {
    std::fs::read(Path::new("tests/site/lists").join(name)).unwrap()
}

#[test]
fn a_row_is_an_occupant() {
    let occupants = residents(CLEAN).unwrap().config.occupants;
    assert_eq!(
        Vec::from_iter(occupants.named.keys().map(|it| it.as_str())),
        ["215", "ada", "caretaker"]
    );
    let ada = &occupants.named["ada"];
    assert_eq!(ada.name.as_deref(), Some("Ada Müller"));
    assert_eq!(ada.home.as_deref(), Some("res/2/214"));
    assert_eq!(ada.stay.to_string(), "from 2027-02-01 to 2027-07-31");
    assert_eq!(occupants.named["215"].stay.to_string(), "from 2027-02-15");
}

#[test]
fn a_time_of_day_may_be_written_as_a_spreadsheet_shows_it() {
    for time in ["18:30", "18:30:00", "6:30 PM", "6:30:00 pm"] {
        let loaded = residents(format!("occupant,digest_at\nada,{time}\n")).unwrap();
        let digest_at = loaded.config.occupants.named["ada"].preferences.digest_at;
        assert_eq!(digest_at, Some(jiff::civil::time(18, 30, 0, 0)), "{time}");
    }
}

#[test]
fn the_way_of_saving_changes_nothing() {
    let dated = |first: &str, last: &str, second: &str| {
        CLEAN.replace("2027-02-01", first).replace("2027-07-31", last).replace("2027-02-15", second)
    };
    let (header, body) = CLEAN.split_once('\n').unwrap();
    let spellings = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        format!("\u{feff}sep=;\r\n{}", CLEAN.replace(',', ";").replace('\n', "\r\n")),
        format!("Residents, summer term\n\n,,,,,\n{}", CLEAN.replace('\n', "\n\n,,,,,\n")),
        format!("PK hall\n{CLEAN}"),
        format!("OCCUPANT,Name,Home,Moves In,Moves-out (last day),Language\n{body}"),
        format!("{CLEAN}{header}\n,,res/2/216,,,\n"),
        CLEAN.replace(",de", ",DE").replace(",,\n", ",-,n/a").replace('ü', "u\u{308}"),
        dated("01.02.2027", "31.07.2027", "15.2.27"),
        dated("01/02/2027", "31/07/2027", "15/02/2027"),
        dated("2/1/2027", "7/31/2027", "2/15/2027"),
        dated("1 Feb 2027", "\"July 31, 2027\"", "2027/02/15 00:00:00"),
        dated("46419", "46599", "20270215"),
    ];
    let expected = residents(CLEAN).unwrap().config.occupants;
    for text in spellings {
        assert_eq!(residents(&text).unwrap().config.occupants, expected, "{text}");
    }
    let utf_16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(residents(utf_16).unwrap().config.occupants, expected);
    let toml = "[occupant.ada]\nname = 'Ada Müller'\nhome = 'res/2/214'\nlanguage = 'de'\n\
        moves_in = 2027-02-01\nmoves_out = '2027-07-31'\n\
        [occupant.215]\nname = 'Bo Lind'\nhome = 'res/2/214'\nmoves_in = '2027-02-15'\n";
    assert_eq!(load("occupants", "residents.toml", toml).unwrap().config.occupants, expected);

    // It has a worksheet of notes, a hidden one, a title, a merged room and real dates.
    let loaded = load("occupants", "residents.xlsx", workbook("residents.xlsx")).unwrap();
    assert_eq!(loaded.config.occupants, expected);
    assert!(
        loaded.warnings.to_string().contains("row 3, column H: these columns are ignored: `Rent`")
    );
}

#[test]
fn an_error_names_its_row_and_column() {
    let header = "Residents\r\n\r\noccupant,home,moves_in,moves_out,email\r\nada,a/1,,,\r\n\r\n";
    for (row, expected) in [
        ("bo,a/2,,soon,\n", "row 6, column D: `soon` is not a date"),
        ("bo,a/2,01/02/2027,,\n", "row 6, column C: 01/02/2027 may be 2027-02-01 or 2027-01-02"),
        ("bo,a/2,2027-03-01,2027-02-01,\n", "row 6, column D: `moves_out` (2027-02-01) is before"),
        ("bo,a/2,,#N/A,\n", "row 6, column D: the cell's formula has failed"),
        ("bo,a/2,,,bo(at)example.org\n", "row 6, column E: `email`"),
        ("bo,a/+,,,\n", "row 6, column B: `home`"),
        (",a/2,,,bo@example.org\n", "row 6, column A: this row has no `occupant`"),
        ("ada,a/2,,,\n", "row 6, column A: ada is also at"),
        ("caretaker,a/2,,,\n", "eaves.toml:3; keep one"),
        ("Lind, Bo,a/2,,,bo@example.org\n", "row 6, column F: the row has more cells"),
        ("bo,a/2", "row 6, column C: the file ends in the middle of this row"),
        ("\"bo,a/2,,,\ncy,a/3,,,\n", "row 6: a quote is opened and never closed"),
    ] {
        let error = residents(format!("{header}{row}")).unwrap_err();
        assert!(error.contains(expected), "{row}: {error}");
    }
}

#[test]
fn a_file_that_cannot_be_a_list_is_refused_by_its_cause() {
    let whole = workbook("residents.xlsx");
    for (contents, expected) in [
        (&b""[..], "no row has the heading `occupant`"),
        (b"occupant,home,Home\n", "row 1, column C: column B is `home` too"),
        (b"occupant,name\nada,M\xfcller\n", "line 2 is not UTF-8"),
        (&whole[..whole.len() / 2], "not a whole xlsx workbook"),
        (&workbook("two-years.xlsx"), "\"Residents\" and \"Last year\" both have such a list"),
    ] {
        let error = residents(contents).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_misspelt_column_is_pointed_out() {
    let warnings = residents("occupant,Move out,Phone\nada,2027-07-31,1\n").unwrap().warnings;
    let expected = "ignored: `Move out` (did you mean `moves_out`?), `Phone`";
    assert!(warnings.to_string().contains(expected), "{warnings}");
}

#[test]
fn a_row_is_a_sensor() {
    let sheet =
        "Sensor;Device;Zone;Stale after;Rain wrap\nroof;0042;outdoor;2H;655,35\n;;res/2;;\n";
    let sensors = load("sensors", "sensors.csv", sheet).unwrap().config.sensors;
    let [roof] = &sensors[..] else { panic!("{sensors:?}") };
    assert_eq!((roof.name.as_str(), roof.device.as_deref()), ("roof", Some("0042")));
    assert_eq!(roof.zone.as_deref(), Some("outdoor"));
    assert_eq!(roof.stale_after, Some(eaves::time::Span::hours(2)));
    assert_eq!(roof.counter.wrap.unwrap().0, 655_350);
}
