//! `eaves doctor`

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use serde::Serialize;

use super::client::NotRunning;
use super::print::{Format, Out, counted};
use super::runtime::block_on;
use super::{ConfigFile, client, system_user};
use crate::board::diagnose::{Finding, Level};
use crate::board::{Machine, Survey};
use crate::config::{Config, Endpoint, Loaded, Problem, Secret, SourceEndpoint};
use crate::daemon::control::Command;
use crate::daemon::{Status, will};
use crate::decode::{Arrival, Cause, Format as SourceFormat, Reach, Received, outages};
use crate::event::printable;
use crate::io::mqtt::{self, Options, Session, SessionEvent};
use crate::sources::{Device, Tasks};

/// How long the gateway and the broker each get to answer.
const TIMEOUT: Duration = Duration::from_secs(20);
/// The most errors or warnings of the configuration that are repeated here.
const MAX_SHOWN: usize = 5;

#[derive(Serialize)]
struct Diagnosis {
    board: &'static str,
    findings: Vec<Finding>,
}

pub fn run(file: &ConfigFile, format: Format) -> anyhow::Result<()> {
    system_user::assume_user(file)?;
    let machine = Machine::this();
    let survey = machine.survey(machine.board());
    let mut findings = survey.machine();
    match (file.path(), system_user::user_of(file)) {
        (Err(missing), _) => findings.push(Finding::problem("config", missing.0)),
        // Another user's rights would say nothing about the service's.
        (_, Some(user)) if user.uid != rustix::process::geteuid().as_raw() => findings
            .push(Finding::problem("service", "only root can examine it").fix("sudo eaves doctor")),
        (Ok(path), user) => {
            let status = ask_status(file);
            match Config::load(path) {
                Ok(loaded) => {
                    findings.extend(configuration(&loaded));
                    findings.extend(links(&loaded.config));
                    findings.extend(sources(&machine, &survey, &loaded.config));
                    let state_dir = &loaded.config.state_dir;
                    findings.push(survey.storage(state_dir, &machine.storage(state_dir)));
                    // A gateway that cannot be asked may still be running. Its embedded broker
                    // then holds the port, and a second login could throw it off another broker.
                    if status.as_ref().err().is_none_or(|error| error.is::<NotRunning>()) {
                        findings.push(broker(&loaded.config, status.as_ref().ok())?);
                    }
                    // A running gateway tries brokers and devices itself, and tells of failures.
                    if status.as_ref().is_err_and(|error| error.is::<NotRunning>()) {
                        for broker in &loaded.config.source_brokers {
                            findings.push(source_broker(broker)?);
                        }
                        findings.extend(networked_devices(&loaded.config)?);
                    }
                }
                Err(problems) => findings.extend(problems.errors().take(MAX_SHOWN).map(|error| {
                    Finding::problem("config", error.brief()).fix("`eaves check` shows the place")
                })),
            }
            findings.extend(gateway(status, user.is_some()));
        }
    }
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    format.print(&Diagnosis { board: survey.board.name, findings }, describe)?;
    ensure!(problems == 0, "found {}", counted(problems, "problem"));
    Ok(())
}

fn describe(out: &mut Out, diagnosis: &Diagnosis) -> io::Result<()> {
    for Finding { level, subject, text, fix } in &diagnosis.findings {
        let level = match level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        writeln!(out, "{level:8} {subject:8} {}", printable(text))?;
        if let Some(fix) = fix {
            writeln!(out, "{:17} fix: {}", "", printable(fix))?;
        }
    }
    Ok(())
}

fn configuration(Loaded { config, files, warnings, .. }: &Loaded) -> Vec<Finding> {
    let profiles = counted(files.profiles.len(), "profile");
    let valid = format!("{} is valid, with {profiles}", config.file.display());
    let warnings = warnings.0.iter().take(MAX_SHOWN).map(Problem::brief);
    let warnings = warnings.map(|warning| Finding::warning("config", warning));
    [Finding::ok("config", valid)].into_iter().chain(warnings).collect()
}

fn sources(machine: &Machine, survey: &Survey, config: &Config) -> Vec<Finding> {
    let (mut ports, mut findings) = (Vec::new(), Vec::new());
    for device in &config.devices {
        ports.extend(device.port().map(|port| &port.path));
        if let Device::OneWire(bus) = device {
            let named = config.sensors.iter().filter_map(|sensor| sensor.device.as_deref());
            let probes = machine.probes(&bus.directory);
            findings.extend(survey.one_wire(probes.as_deref(), named));
        }
    }
    ports.sort();
    ports.dedup();
    let serial = ports.into_iter().flat_map(|path| survey.port(path, machine.port(path).as_ref()));
    serial.chain(findings).collect()
}

fn broker(config: &Config, status: Option<&Status>) -> io::Result<Finding> {
    let running = status.map(|status| &status.mqtt);
    let Some(endpoint) = &config.mqtt.endpoint else {
        return Ok(embedded_broker(config, running.is_some_and(|mqtt| mqtt.connection.embedded)));
    };
    let running = running.filter(|mqtt| mqtt.connection.broker == endpoint.to_string());
    if running.is_some_and(|mqtt| mqtt.connection.connected) {
        return Ok(Finding::ok("broker", format!("the gateway is connected to {endpoint}")));
    }
    if let Some(finding) = credentials("broker", endpoint) {
        return Ok(finding);
    }
    let why = match running {
        // The gateway keeps trying by itself, and a second login could get in its way.
        Some(mqtt) => mqtt.connection.error.clone().unwrap_or("still connecting".to_owned()),
        None => match try_login(endpoint, &config.mqtt.client_id, Some(will(config)))? {
            Ok(()) => return Ok(Finding::ok("broker", format!("{endpoint} lets the gateway in"))),
            Err(why) => why,
        },
    };
    let fix = if why.contains("refused the login") {
        "set `username` and `password_file` under [mqtt] to an account of the broker that may \
         publish the gateway's status"
    } else {
        "compare [mqtt] with the broker's settings, and see that it runs and allows QoS 1 and \
         retained messages; Mosquitto needs a `listener` line to hear other machines"
    };
    Ok(Finding::problem("broker", format!("no connection to {endpoint}: {why}")).fix(fix))
}

fn source_broker(broker: &SourceEndpoint) -> io::Result<Finding> {
    let SourceEndpoint { name, endpoint, client_id } = broker;
    if let Some(finding) = credentials("source", endpoint) {
        return Ok(finding);
    }
    Ok(match try_login(endpoint, client_id, None)? {
        Ok(()) => Finding::ok("source", format!("{name} lets the gateway in")),
        Err(why) => Finding::problem("source", format!("no connection to {name}: {why}"))
            .fix("compare the source's `url`, `username` and password with the broker's settings"),
    })
}

/// Tries each device on the network once. A bus that is down is one finding for all on it.
fn networked_devices(config: &Config) -> io::Result<Vec<Finding>> {
    let wired = config.sources.iter().filter(|source| source.is_wired()).zip(&config.devices);
    let (sources, devices): (Vec<_>, Vec<_>) =
        wired.filter_map(|(source, device)| Some((source, device.for_trial()?))).unzip();
    let mut reaches = vec![Reach::default(); devices.len()];
    let mut awaited = BTreeSet::from_iter(0..devices.len());
    block_on(async {
        let (mut tasks, end) = (Tasks::start(&devices), tokio::time::Instant::now() + TIMEOUT);
        while !awaited.is_empty()
            && let Ok(Arrival { source: at, received }) =
                tokio::time::timeout_at(end, tasks.next()).await
        {
            match received {
                Received::Located(_) => reaches[at].note(&received),
                // A Modbus line may work though the device on it does not.
                Received::Connected if sources[at].format == SourceFormat::Modbus => {}
                _ if !awaited.remove(&at) => {}
                Received::Failed(Cause::Malformed, _) => {
                    reaches[at].error = Some("its replies make no sense".to_owned());
                }
                _ => reaches[at].note(&received),
            }
        }
    })?;
    awaited.into_iter().for_each(|at| reaches[at].error = Some("it does not answer".to_owned()));
    let answering = reaches.iter().filter(|reach| reach.error.is_none()).count();
    let sound = (answering > 0).then(|| {
        Finding::ok("bus", format!("{} on the network answered", counted(answering, "source")))
    });
    let fix = "see that it has power and a network, and compare its address with the source's";
    let problems = outages(sources.iter().copied().zip(&reaches))
        .into_iter()
        .map(|(cause, why)| Finding::problem("bus", format!("{}: {why}", cause.name)).fix(fix));
    Ok(sound.into_iter().chain(problems).collect())
}

fn links(config: &Config) -> impl Iterator<Item = Finding> {
    config.links.iter().filter_map(|link| credentials("link", link.endpoint.as_ref()?))
}

/// Why a password or certificate cannot be read, which keeps the gateway from starting.
fn credentials(subject: &'static str, endpoint: &Endpoint) -> Option<Finding> {
    if let Some(secret @ Secret::Environment(_)) = &endpoint.password
        && let Err(error) = secret.read()
    {
        let finding = Finding::warning(subject, format!("{endpoint} was not tried: {error}"));
        return Some(finding.fix("the service takes its variables from /etc/eaves/environment"));
    }
    let fix = "the gateway's user must be able to read the file: give it that group and mode 640";
    Some(Finding::problem(subject, mqtt::verify(endpoint).err()?.to_string()).fix(fix))
}

fn embedded_broker(config: &Config, is_running: bool) -> Finding {
    let listen = config.broker.listen;
    let mut addresses = [listen].into_iter().chain(config.broker.tls.as_ref().map(|it| it.listen));
    let unusable = |address| Some((address, TcpListener::bind(address).err()?));
    if !cfg!(feature = "broker") {
        Finding::problem("broker", "this build has none of its own").fix("set `url` under [mqtt]")
    } else if is_running {
        Finding::ok("broker", "the embedded one is running")
    } else if let Some((address, error)) = addresses.find_map(unusable) {
        Finding::problem("broker", format!("the embedded one cannot listen on {address}: {error}"))
            .fix("if another broker is there, set `url` under [mqtt]; or change [broker]")
    } else {
        Finding::ok("broker", format!("the embedded one can listen on {listen}"))
    }
}

/// Logs in as the gateway does. Closing the session properly keeps the will from being published.
fn try_login(
    endpoint: &Endpoint,
    client_id: &str,
    will: Option<(String, Vec<u8>)>,
) -> io::Result<Result<(), String>> {
    // Under the gateway's own client id, the broker would send what it has queued for the gateway.
    // A broker that takes the user name for the id does so anyway, and a clean start would wipe that.
    let options = Options::new(endpoint.clone(), &format!("{client_id}-doctor"));
    block_on(log_in(Options { persistent: true, will, ..options }))
}

async fn log_in(options: Options) -> Result<(), String> {
    let mut session = Session::new(options);
    match tokio::time::timeout(TIMEOUT, session.next()).await {
        Ok(SessionEvent::Down(why)) => return Err(why),
        Ok(_) => session.close().await,
        Err(_) => return Err("it does not answer".to_owned()),
    };
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("it is running, but does not answer")]
struct Stuck;

fn ask_status(file: &ConfigFile) -> anyhow::Result<Status> {
    let ((answer, answered), file) = (std::sync::mpsc::channel(), file.clone());
    std::thread::spawn(move || answer.send(client::ask(&file, &Command::Status)).ok());
    answered.recv_timeout(TIMEOUT).map_err(|_| anyhow!(Stuck))?
}

fn gateway(status: anyhow::Result<Status>, is_service: bool) -> Vec<Finding> {
    let Status { gateway, counts, troubles, .. } = match status {
        Ok(status) => status,
        Err(error) if error.is::<Stuck>() => {
            return vec![Finding::problem("gateway", error.to_string()).fix("restart it")];
        }
        Err(_) if is_service => {
            let fix = "sudo systemctl start eaves; if that fails, `journalctl -u eaves` says why";
            return vec![Finding::warning("gateway", "the service is not running").fix(fix)];
        }
        Err(error) => return vec![Finding::warning("gateway", error.to_string())],
    };
    let online = counted(counts.online, "sensor");
    let mut findings =
        vec![Finding::ok("gateway", format!("{gateway} is running, {online} online"))];
    findings.extend(troubles.into_iter().map(|trouble| Finding::problem("gateway", trouble)));
    if counts.silent + counts.faulty > 0 {
        let text = format!("{} silent, {} faulty", counted(counts.silent, "sensor"), counts.faulty);
        findings.push(Finding::warning("gateway", text).fix("`eaves status` names them"));
    }
    findings
}
