//! `eaves init`

use std::fmt::Write as _;
use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{ConfigFile, Usage};
use crate::board::{Board, Machine, ONE_WIRE_DEVICES, SERVICE_USER, Survey, User};
use crate::config::{Config, Problem, WebSettings};
use crate::decode::{Format, Payload};
use crate::event::{Name, printable};
use crate::sources::modbus::preset_name;

#[derive(clap::Args)]
pub struct Args {
    /// The board [default: the one this runs on]
    #[arg(long, value_parser = board_parser())]
    board: Option<&'static Board>,
    /// The gateway's name [default: the host name]
    #[arg(long)]
    id: Option<Name>,
    /// Who is told of silent, faulty and low-battery sensors, and of the gateway's own troubles
    #[arg(long, value_name = "NAME", default_value = "operator")]
    operator: Name,
    /// What is on a serial port, as in /dev/ttyUSB0=rg15 or =xy-md02; may be repeated
    #[arg(long, value_name = "PORT=FORMAT", value_parser = device)]
    serial: Vec<(PathBuf, Device)>,
    /// Read the devices that announce themselves for Home Assistant
    #[arg(long)]
    discovery: bool,
    /// A broker to use [default: Mosquitto if it is installed, or else the embedded one]
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
    /// Print the configuration instead of writing it
    #[arg(long)]
    print: bool,
}

/// The device on a port, as a key and value of its `[[source]]`, such as `format = "rg15"`.
#[derive(Clone)]
struct Device {
    key: &'static str,
    name: String,
}

impl From<Format> for Device {
    fn from(format: Format) -> Device {
        Device { key: "format", name: format.name.to_owned() }
    }
}

fn board_parser() -> impl TypedValueParser<Value = &'static Board> {
    let names = Board::all().iter().map(|it| PossibleValue::new(it.name).help(it.title.as_str()));
    PossibleValuesParser::new(names).try_map(|name| Board::named(&name).ok_or("unknown board"))
}

fn device(text: &str) -> Result<(PathBuf, Device), String> {
    let (port, name) = text.rsplit_once('=').ok_or("write it like /dev/ttyUSB0=rg15")?;
    let device = match preset_name(name) {
        Some(name) => Device { key: "preset", name },
        None if name.parse::<Format>().is_ok_and(|it| it.payload == Payload::Points) => {
            let other = "the registers of any other go into the file afterwards";
            return Err(format!("name the Modbus device, as in {port}=xy-md02; {other}"));
        }
        None => name.parse::<Format>()?.into(),
    };
    Ok((std::path::absolute(port).map_err(|error| error.to_string())?, device))
}

pub fn run(file: &ConfigFile, mut args: Args) -> anyhow::Result<()> {
    let machine = Machine::this();
    let survey = machine.survey(args.board.unwrap_or_else(|| machine.board()));
    let probes = machine.probes(Path::new(ONE_WIRE_DEVICES));
    for (path, _) in &mut args.serial {
        let device = machine.device(path).filter(|_| path.parent() == Some(Path::new("/dev")));
        let found = survey.ports.iter().find(|port| Some(&port.device) == device.as_ref());
        found.inspect(|port| path.clone_from(&port.path));
    }
    if survey.has_mosquitto || !cfg!(feature = "broker") {
        args.mqtt.get_or_insert("mqtt://127.0.0.1:1883".to_owned());
    }
    let [here, system] = ConfigFile::DEFAULTS.map(Path::new);
    let is_installed = system.parent().is_some_and(|directory| machine.has(directory));
    let path = file.named.as_deref().unwrap_or(if is_installed { system } else { here });

    let text = configuration(&args, &survey, probes.as_deref().unwrap_or_default())?;
    let parsed = Config::parse(path, &text);
    if let Err(problems) = &parsed {
        // Errors in profile files that were already there are not the fault of these options.
        if let Some(Problem { message, .. }) = problems.errors().find(|error| error.file == path) {
            bail!(Usage(message.clone()));
        }
    }
    eprint!("{}", inventory(&args, &survey, probes.as_deref())?);
    if args.print {
        return Ok(std::io::stdout().write_all(text.as_bytes())?);
    }
    let service_user = machine.user(SERVICE_USER).filter(|_| path == system);
    create(path, &text, service_user.as_ref().map(|user| user.gid)).map_err(|error| match error
        .kind()
    {
        ErrorKind::AlreadyExists => {
            anyhow!(
                "{} exists and was left alone; `eaves init --print` shows a new one",
                path.display()
            )
        }
        ErrorKind::PermissionDenied => {
            anyhow!("{} is not yours to write; use sudo, or name a file with -c", path.display())
        }
        _ => anyhow!("cannot write {}: {error}", path.display()),
    })?;
    let option = if path == here { String::new() } else { format!(" -c {}", path.display()) };
    let next = match path == system {
        true => "sudo systemctl start eaves\n  sudo eaves doctor".to_owned(),
        false => format!("eaves{option} doctor\n  eaves{option} run"),
    };
    writeln!(std::io::stdout(), "Wrote {}. Look it over, then:\n  {next}", path.display())?;
    // A token of root's would be of no use to a service whose user is yet to be made.
    let link = parsed.ok().filter(|_| path != system || service_user.is_some());
    match link.and_then(|loaded| login_link(&loaded.config, service_user)) {
        Some(link) => {
            writeln!(std::io::stdout(), "This link then logs you in to the page:\n  {link}")?
        }
        None if cfg!(feature = "web") => writeln!(std::io::stdout(), "  eaves{option} page")?,
        None => (),
    }
    Ok(())
}

/// Makes the page's token ahead of the first start, as a file of the user who will run the gateway.
fn login_link(config: &Config, owner: Option<User>) -> Option<String> {
    let link = config.web.as_ref()?.login_link(&config.state_dir).ok()?;
    if let Some(User { uid, gid, .. }) = owner {
        for path in [config.state_dir.join(WebSettings::TOKEN_FILE), config.state_dir.clone()] {
            lchown(path, Some(uid), Some(gid)).ok()?;
        }
    }
    Some(link)
}

/// Writes a new file, whole or not at all. Whatever the umask, its group can read it and others
/// cannot, as it may come to hold a webhook's secret URL.
fn create(path: &Path, text: &str, group: Option<u32>) -> std::io::Result<()> {
    let directory = std::path::absolute(path)?.with_file_name("");
    std::fs::create_dir_all(&directory)?;
    let mut file = tempfile::NamedTempFile::new_in(&directory)?;
    file.write_all(text.as_bytes())?;
    fchown(&file, None, group)?;
    file.as_file().set_permissions(Permissions::from_mode(0o640))?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    File::open(directory)?.sync_all()
}

/// What was found, for people.
fn inventory(args: &Args, survey: &Survey, probes: Option<&[String]>) -> anyhow::Result<String> {
    let mut lines = vec![("Board", survey.board.title.clone())];
    for port in &survey.ports {
        let given = args.serial.iter().find(|(path, _)| *path == port.path);
        let usage =
            given.map(|(_, device)| device.name.as_str()).or(survey.other_use(&port.device));
        let usage = usage.unwrap_or("free; its [[source]] waits for a format");
        lines.push(("Serial", format!("{} ({usage})", port.path.display())));
    }
    if survey.ports.is_empty() {
        lines.push(("Serial", "no port".to_owned()));
    }
    let advice = survey.header_advice();
    lines.extend(advice.map(|it| ("", format!("for a sensor on pins 8 and 10, {it}"))));
    let probes = match probes {
        None => format!("no bus; for probes, {}", survey.enabling_one_wire()),
        Some([]) => "no probe".to_owned(),
        Some(probes) => probes.join(", "),
    };
    lines.push(("1-Wire", probes));
    lines.push(("Broker", args.mqtt.clone().unwrap_or("embedded, on loopback".to_owned())));
    let mut text = String::new();
    for (label, line) in lines {
        writeln!(text, "{label:7} {}", printable(&line))?;
    }
    Ok(text)
}

/// Text as a TOML string on one line.
fn quoted(text: impl ToString) -> String {
    serde_json::Value::String(text.to_string()).to_string()
}

fn configuration(args: &Args, survey: &Survey, probes: &[String]) -> anyhow::Result<String> {
    let mut text = format!(
        "# For {}. `eaves check` finds errors here, and `eaves doctor` troubles around it.\n\
         # Most edits take effect when this file is saved. `eaves status` names any that need a restart.\n\n\
         [gateway]\nid = {}\nprofiles = [\"profiles/*.toml\"]\n",
        survey.board.title,
        quoted(args.id.clone().unwrap_or_else(crate::config::host_name)),
    );
    // The default limits suit a board with a gigabyte of memory, so smaller boards get lower ones.
    let small_memory = survey.board.memory_mb.filter(|megabytes| *megabytes < 1024);
    let limit = |key: &str, per_gigabyte: usize| {
        let scaled =
            |mb| format!("{key} = {}  # for {mb} MB of memory\n", per_gigabyte * mb / 1024);
        small_memory.map(scaled).unwrap_or_default()
    };
    writeln!(text, "{}\n[mqtt]", limit("max_occupant_profiles", 50_000))?;
    let outbox = limit("outbox_megabytes", 64);
    match &args.mqtt {
        Some(url) => writeln!(
            text,
            "url = {}\n# username = \"eaves\"  # if the broker has accounts\n\
             # password_file = \"broker.password\"\n{outbox}",
            quoted(url)
        )?,
        None => writeln!(
            text,
            "# url = \"mqtt://broker.example:1883\"  # instead of the embedded broker\n{outbox}\n\
             # For other machines: `eaves account add NAME` for each, and \"0.0.0.0:1883\" here.\n\
             [broker]\nlisten = \"127.0.0.1:1883\"\n"
        )?,
    }

    if cfg!(feature = "web") {
        text += "# The operator's page. `eaves page` prints the link that logs in.\n\
                 [web]\nlisten = \"127.0.0.1:8383\"\n\n";
    }
    if cfg!(feature = "webhooks") {
        writeln!(
            text,
            "# To a phone: subscribe in the ntfy app to a topic that nobody can guess.\n\
             # [webhook.{}]\n# url = \"https://ntfy.sh/YOUR-TOPIC\"\n\n\
             # An outside monitor, which tells you when the gateway's pings stop.\n\
             # [heartbeat]\n# url = \"https://checks.example/ping/YOUR-CHECK\"\n",
            quoted(&args.operator)
        )?;
    }
    writeln!(text, "# JSON such as {{\"temperature\":21.5}} on eaves/in/NAME needs no source.\n")?;
    let off = if args.discovery { "" } else { "# " };
    writeln!(
        text,
        "# Whatever announces itself for Home Assistant: ESPHome, Zigbee2MQTT, Z-Wave JS and others.\n\
         {off}[[source]]\n{off}format = \"discovery\"\n"
    )?;
    let source = |path: &Path, Device { key, name }: &Device, sensor: &str| {
        let path = quoted(path.display());
        format!("[[source]]\nserial = {path}\n{key} = \"{name}\"\nsensor = \"{sensor}\"")
    };
    for (number, (path, device)) in (1..).zip(&args.serial) {
        writeln!(text, "{}\n", source(path, device, &format!("{}-{number}", device.name)))?;
    }
    let is_given = |path: &Path| args.serial.iter().any(|(given, _)| given == path);
    // Nothing is sent to a port whose device is unknown: it may be a radio stick or a modem.
    for port in survey.ports.iter().filter(|port| !is_given(&port.path)) {
        if survey.other_use(&port.device).is_none() {
            let table =
                source(&port.path, &Format::Rg15.into(), &port.device).replace('\n', "\n# ");
            writeln!(text, "# To read this port, uncomment it and set its format.\n# {table}\n")?;
        }
    }
    if !probes.is_empty() {
        writeln!(text, "[[source]]\nonewire = \"{ONE_WIRE_DEVICES}\"\n")?;
    }
    for (number, id) in (1..).zip(probes) {
        let zone = "# zone = \"building/floor/room\"";
        writeln!(text, "[sensor.probe-{number}]\ndevice = {}\n{zone}\n", quoted(id))?;
    }
    Ok(text + &include_str!("init.toml").replace("\"operator\"", &quoted(&args.operator)))
}
