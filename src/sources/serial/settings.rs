//! The keys of a source with `serial`.

use crate::decode::{Format, Source};
use crate::sources::fields::{USUAL_POLL, poll};
use crate::sources::port::Port;
use crate::table::Table;
use crate::time::Span;

/// A device that sends lines of text. Its commands include their line ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Serial {
    pub port: Port,
    pub(super) format: Format,
    /// Sent after opening the port, and again when the device says that it has restarted.
    pub(super) start: Vec<String>,
    /// Sent every `poll`.
    pub(super) request: Vec<String>,
    pub(in crate::sources) poll: Option<Span>,
}

pub(in crate::sources) fn read(table: &mut Table, source: &mut Source) -> Serial {
    let format = source.format;
    let usual = &format.serial;
    let port = Port::read(table, usual.baud);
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
    let poll = (!request.is_empty()).then(|| poll.unwrap_or(USUAL_POLL));
    // Requests that are written out say which address is meant, if they all go to one.
    let asked = request.first().and_then(|first| first.chars().next());
    let asked = asked.filter(|&asked| request.iter().all(|other| other.starts_with(asked)));
    source.address = address.map(|address| asked.unwrap_or(address));
    Serial { port, format, start, request, poll }
}

/// The character that starts each command to a device that has an address.
fn address(table: &mut Table) -> Option<char> {
    let written = table.get::<toml::Value>("address")?;
    let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
    let address = text.parse().ok().filter(char::is_ascii_alphanumeric);
    table.check("address", address.ok_or("`address` is one digit or letter"))
}
