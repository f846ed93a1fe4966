//! The keys of sources on a wire.

use std::ops::RangeInclusive;

use super::Table;
use crate::board::Machine;
use crate::decode::{Format, OneWire, Parity, Port, Serial, Source};
use crate::time::Span;

pub(super) fn serial(table: &mut Table, format: Format, own: &mut Option<char>) -> Serial {
    let usual = &format.serial;
    let path = table.path("serial").unwrap_or_default();
    let port = port(table, Port::new(path, usual.baud));
    let address = usual.address.map(|usual| address(table).unwrap_or(usual));
    let line_end = table.get::<String>("line_end");
    let commands = |table: &mut Table, key, defaults: &[&str]| -> Vec<String> {
        let line_end = line_end.as_deref().unwrap_or(usual.line_end);
        let ended =
            |text: String| if text.ends_with(['\r', '\n']) { text } else { text + line_end };
        let listed = table.list::<String>(key).into_iter().map(ended);
        let address = address.map(String::from).unwrap_or_default();
        let defaults = defaults.iter().map(|text| format!("{address}{text}{}", usual.line_end));
        if table.has(key) { listed.collect() } else { defaults.collect() }
    };
    let request = commands(table, "request", usual.request);
    let start = if request.is_empty() { usual.start_unpolled } else { usual.start };
    let start = commands(table, "start", start);
    let poll = poll(table);
    if request.is_empty() && poll.is_some() {
        table.error("poll", "`poll` needs a `request`: the command that asks for a reading");
    }
    let poll = (!request.is_empty()).then(|| poll.unwrap_or(Source::USUAL_POLL));
    // Requests that are written out say which address is meant, if they all go to one.
    let asked = request.first().and_then(|first| first.chars().next());
    let asked = asked.filter(|&asked| request.iter().all(|other| other.starts_with(asked)));
    *own = address.map(|address| asked.unwrap_or(address));
    Serial { port, start, request, poll }
}

/// The character that starts each command to a Vaisala transmitter.
fn address(table: &mut Table) -> Option<char> {
    let written = table.get::<toml::Value>("address")?;
    let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
    let address = text.parse().ok().filter(char::is_ascii_alphanumeric);
    table.check("address", address.ok_or("`address` is one digit or letter"))
}

pub(super) fn onewire(table: &mut Table) -> OneWire {
    let directory = table.path("onewire").unwrap_or("/sys/bus/w1/devices".into());
    OneWire { directory, poll: poll(table).unwrap_or(Span::seconds(30)) }
}

pub(super) fn poll(table: &mut Table) -> Option<Span> {
    let poll = table.get("poll");
    if poll.is_some_and(|poll| poll < Span(10)) {
        table.error("poll", "`poll` is at least \"10ms\"");
    }
    poll
}

pub(super) fn port(table: &mut Table, usual: Port) -> Port {
    let flow_control = table.get::<String>("flow_control");
    if flow_control.as_deref().is_some_and(|it| it != "none" && it != "hardware") {
        table.error("flow_control", "`flow_control` is \"none\" or \"hardware\"");
    }
    let parity = table.get("parity").unwrap_or(usual.parity);
    if parity != Parity::None
        && let Some(refusal) = Machine::this().refuses_parity(&usual.path)
    {
        table.error("parity", refusal);
    }
    Port {
        baud: within(table, "baud", 50..=4_000_000).map_or(usual.baud, |it| it as u32),
        data_bits: within(table, "data_bits", 5..=8).map_or(usual.data_bits, |it| it as u8),
        stop_bits: within(table, "stop_bits", 1..=2).map_or(usual.stop_bits, |it| it as u8),
        parity,
        hardware_flow_control: flow_control.as_deref() == Some("hardware"),
        dtr: table.get("dtr"),
        path: usual.path,
    }
}

pub(super) fn within(
    table: &mut Table,
    key: &'static str,
    range: RangeInclusive<i64>,
) -> Option<i64> {
    let number = table.get::<i64>(key)?;
    let wrong = || format!("`{key}` is a number from {} to {}", range.start(), range.end());
    table.check(key, range.contains(&number).then_some(number).ok_or_else(wrong))
}
