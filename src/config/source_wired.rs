//! The keys of sources on a wire.

use std::ops::RangeInclusive;

use super::Table;
use crate::board::Machine;
use crate::decode::{Format, OneWire, Parity, Port, Serial, Source};
use crate::time::Span;

pub(super) fn serial(table: &mut Table, format: Format) -> Serial {
    let mut usual = Serial::usual(table.path("serial").unwrap_or_default(), format);
    let port = port(table, usual.port);
    if let Some(address) = (format == Format::Vaisala).then(|| address(table)).flatten() {
        usual.request.iter_mut().for_each(|it| *it = format!("{address}{}", &it[1..]));
    }
    let line_end = match format {
        Format::Rg15 | Format::Rg9 => "\n",
        _ => "\r\n",
    };
    let line_end = table.get::<String>("line_end").unwrap_or(line_end.to_owned());
    let mut commands = |key, usual| {
        let listed = table.list::<String>(key).into_iter();
        let ended =
            |text: String| if text.ends_with(['\r', '\n']) { text } else { text + &line_end };
        if table.has(key) { listed.map(ended).collect() } else { usual }
    };
    let (start, request): (Vec<_>, Vec<_>) =
        (commands("start", usual.start), commands("request", usual.request));
    let poll = poll(table);
    if request.is_empty() && poll.is_some() {
        table.error("poll", "`poll` needs a `request`: the command that asks for a reading");
    }
    let poll = (!request.is_empty()).then(|| poll.unwrap_or(Source::USUAL_POLL));
    // Told to wait for requests that never come, a Hydreon would be silent for ever.
    let is_usual_but_unpolled = poll.is_none() && !table.has("start");
    let start = start
        .into_iter()
        .map(|it| if is_usual_but_unpolled && it == "P\n" { "C\n".into() } else { it });
    Serial { port, start: start.collect(), request, poll }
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
