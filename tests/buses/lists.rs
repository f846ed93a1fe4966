//! Lists of points: sheets, other tools' exports, and the manual's examples. Nothing here connects.

use std::path::Path;

use eaves::config::Config;

const EDE: &str = include_str!("samples/lists/ede.csv");
const VOLTTRON: &str = include_str!("samples/lists/volttron.csv");
const ETS_XML: &str = include_str!("samples/lists/ets.xml");
const KNX: &str = "knx = '127.0.0.1'";

/// Each point as `SOURCE: SENSOR ATTRIBUTE`, and the warnings. Or else the errors.
fn read(keys: &str, list: &[u8]) -> Result<(Vec<String>, String), String> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("list"), list).unwrap();
    let text =
        format!("[attribute.supply_temperature]\nunit = '°C'\n[[source]]\n{keys}\npoints = 'list'");
    let loaded =
        Config::parse(&directory.path().join("eaves.toml"), &text).map_err(|it| it.to_string())?;
    let schema = &loaded.config.gateway.schema;
    let points = loaded.config.sources.iter().flat_map(|source| {
        let (label, points) = (source.label(), &source.points);
        points.list.iter().map(move |it| {
            format!("{label}: {} {}", points.sensors[it.sensor].name, schema.name(it.field.attr))
        })
    });
    Ok((points.collect(), loaded.warnings.to_string()))
}

fn latin(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

#[test]
fn an_ede_file_gives_each_device_its_points_and_says_what_was_proposed() {
    for file in [EDE.as_bytes().to_vec(), latin(EDE)] {
        let (points, warnings) = read("bacnet = 'all'", &file).unwrap();
        let expected = [
            "BACnet 12: Raum 1 temperature",
            "BACnet 12: Raum 1 setpoint",
            "BACnet 13: device-13 Büro temperature",
            "BACnet 13: device-13 Flur temperature",
        ];
        assert_eq!(points, expected);
        assert!(
            warnings.contains("proposed from units and names (1 setpoint, 3 temperature)"),
            "{warnings}"
        );
    }
    assert_eq!(
        read("bacnet = 12\nsensor = 'a'", EDE.as_bytes()).unwrap().0,
        ["BACnet 12: a temperature", "BACnet 12: a setpoint"]
    );
}

#[test]
fn columns_added_to_an_export_take_the_place_of_proposals() {
    let edited =
        EDE.replace("unit-code", "unit-code;sensor;attribute").replace(";98", ";98;valve;battery");
    assert_eq!(
        read("bacnet = 12", edited.as_bytes()).unwrap(),
        (vec!["BACnet 12: valve battery".to_owned()], String::new())
    );
}

#[test]
fn a_whole_number_may_be_saved_with_decimals_unless_it_could_be_a_thousand() {
    let read_device = |cell: &str| {
        let list = format!("bacnet;object;sensor;attribute\n{cell};ai1;a;co2\n");
        read("bacnet = 'all'", list.as_bytes()).map(|(points, _)| points)
    };
    for cell in ["12", "12.0", "12,00"] {
        assert_eq!(read_device(cell).unwrap(), ["BACnet 12: a co2"]);
    }
    for cell in ["12.000", "12,000", "12.5"] {
        assert!(read_device(cell).unwrap_err().contains("expected a whole number"));
    }
}

#[test]
fn a_volttron_registry_matches_declared_attributes_by_name() {
    let (points, _) = read("bacnet = 5\nsensor = 'ahu'", VOLTTRON.as_bytes()).unwrap();
    assert_eq!(points, ["BACnet 5: ahu supply_temperature", "BACnet 5: ahu humidity"]);
}

#[test]
fn every_layout_of_an_ets_export_gives_the_same_points() {
    for file in [
        "\"Group name\";\"Address\";\"Central\";\"DatapointType\"\n\"Climate\";\"1/-/-\";\"\";\"\"\n\"Küche\";\"1/2/3\";\"\";\"DPST-9-1\"\n\"Fenster\";\"1/2/4\";\"\";\"DPST-1-19\"\n\"Licht\";\"1/2/5\";\"\";\"\"\n",
        include_str!("samples/lists/ets.csv"),
        "Main\tMiddle\tSub\tAddress\n\t\tKüche\t1/2/3\t\t\t\tDPST-9-1\n\t\tFenster\t1/2/4\t\t\t\tDPST-1-19\n",
        "Küche,1,2,3,,,,DPST-9-1,Auto\nFenster,1,2,4,,,,DPST-1-19,Auto\n",
        ETS_XML,
    ] {
        let encodings = [Some(file.as_bytes().to_vec()), (file != ETS_XML).then(|| latin(file))];
        for bytes in encodings.into_iter().flatten() {
            let expected =
                ["KNX 127.0.0.1:3671: Küche temperature", "KNX 127.0.0.1:3671: Fenster open"];
            assert_eq!(read(KNX, &bytes).unwrap().0, expected, "{file}");
        }
    }
}

#[test]
fn the_dashes_and_quotes_of_windows_give_the_same_names_as_in_utf_8() {
    let points = |name: &[u8]| read(KNX, &[name, b";1/2/3;;;;DPST-9-1;Auto\n"].concat()).unwrap().0;
    assert_eq!(points(b"K\xfcche \x96 \x84Bad\x93"), points("Küche – „Bad“".as_bytes()));
}

#[test]
fn a_mistake_in_a_list_is_an_error_that_names_it() {
    let (objects, groups) = ("object,sensor,attribute,zone,unit\n", "group,dpt,sensor,attribute\n");
    for (keys, list, message) in [
        (
            "bacnet = 1",
            format!("{objects}anlog-input:1,a,temperature,,\n"),
            "row 2, column A: `object`: expected a type and a number; did you mean \"analog-input:1\"",
        ),
        ("bacnet = 1", format!("{objects}ai1,a,temprature,,\n"), "did you mean `temperature`"),
        ("bacnet = 1", format!("{objects}ai1,a,temperature,,Pa\n"), "not measured in Pa"),
        ("bacnet = 1", format!("{objects}ai1,,temperature,,\n"), "analog-input:1 has no `sensor`"),
        (
            "bacnet = 1",
            format!("{objects}ai1,a,co2,,\nai2,a,co2,,\n"),
            "analog-input:2 is a second `co2` of a",
        ),
        (
            "bacnet = 1",
            format!("{objects}ai1,a,co2,x,\nai2,a,humidity,y,\n"),
            "puts a in y, and another point in x",
        ),
        ("bacnet = 'all'", VOLTTRON.to_owned(), "do not say which device"),
        ("bacnet = 99", EDE.to_owned(), "no point with an attribute for this source"),
        (
            "bacnet = 12",
            EDE.replace(";2;1;", ";2;x;"),
            "row 7, column E: `x` is no instance number",
        ),
        (KNX, format!("{groups}2003-01-02,9.001,a,temperature\n"), "format the column as text"),
        (KNX, format!("{groups}1/2/3,5.1,a,humidity\n"), "at least three digits"),
        (
            KNX,
            "A;0/0/1;;DPST-9-1\nB;01.02.2003;;DPST-9-1\n".into(),
            "row 2, column A: this row has a type and no",
        ),
        (
            "bacnet = 'all'",
            "bacnet,object,sensor,attribute\n1,ai1,a,co2\n,ai2,b,co2\n".into(),
            "list:3:1: this row does not say which device",
        ),
        (
            "bacnet = 'all'",
            "bacnet,object,sensor,attribute\nx,ai1,a,co2\n".into(),
            "`bacnet`: expected a whole number",
        ),
        (KNX, format!("{groups}1/2/3,,a,temperature\n"), "`dpt` is missing"),
        (KNX, format!("{groups}1/2/3,5,a,humidity\n"), "type 5 needs its subtype"),
        (KNX, ETS_XML.replace("</GroupAddress-Export>", ""), "as if it were cut off"),
    ] {
        let errors = read(keys, list.as_bytes()).unwrap_err();
        assert!(errors.contains(message), "{errors}");
    }
}

#[test]
fn the_examples_of_the_manual_are_valid() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/buses.md"))
        .unwrap();
    let blocks = |language| {
        Vec::from_iter(page.split(language).skip(1).map(|it| it.split("```").next().unwrap()))
    };
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("points.csv"), blocks("```csv\n")[1]).unwrap();
    let toml = blocks("```toml\n");
    // The first three are the steps of one example.
    for text in [toml[..3].concat()].into_iter().chain(toml[3..].iter().map(|it| it.to_string())) {
        if let Err(problems) = Config::parse(&directory.path().join("eaves.toml"), &text) {
            panic!("{problems}");
        }
    }
}
