//! What a format states about itself. The rest of the gateway asks its [`Spec`], never its name.

use super::Scan;
use crate::decode::keys::Key;
use crate::decode::refusal::Fault;
use crate::decode::topic::Captures;
use crate::event::{Attribute, Kind, Schema, Unit};
use crate::time::Span;

/// A format's file has one of these, made with [`Spec::new`] and then whatever differs.
#[derive(Debug)]
pub struct Spec {
    /// As `format =` has it.
    pub name: &'static str,
    /// Which key is which attribute, and in which unit.
    pub(in crate::decode) keys: fn(&Schema) -> Vec<Key>,
    /// Attributes, each with its unit, that a source of this format needs no table to declare.
    pub(super) declares: &'static [(&'static str, &'static str)],
    /// Makes readings of a message that is not empty. An error refuses the whole message.
    pub(in crate::decode) decode: Decode,
    /// Where such devices publish unless they are told otherwise.
    pub topics: &'static [&'static str],
    /// Further topics that a source hears by default, and that its label leaves out.
    pub side_topics: &'static [&'static str],
    pub(in crate::decode) unit_statements: Option<&'static UnitStatements>,
    /// Whether the topic alone shows that a message is no reading, however large it is.
    pub(in crate::decode) ignores: fn(&Captures) -> bool,
    pub payload: Payload,
    /// The JSON path to the values, which `fields` may leave out.
    pub(in crate::decode) values_path: &'static str,
    /// Further places where a key of `fields` is looked for, as the starts of paths.
    pub(in crate::decode) key_prefixes: &'static [&'static str],
    pub naming: Naming,
    pub(in crate::decode) repeats: Repeats,
    /// Whether devices retain all that they send, so that a retained message is always the latest.
    pub(in crate::decode) retains_everything: bool,
    /// Whether rain is counted from the total, even where an increment comes with it.
    pub(in crate::decode) prefers_rain_total: bool,
    pub serial: SerialDefaults,
    /// Further topic patterns that `eaves decode` tries, since it has no configuration to ask.
    /// With none, it takes no line to begin with a topic.
    pub trial_topics: &'static [&'static str],
}

type Decode = fn(&mut Scan, &str) -> Result<(), Fault>;

/// The messages in which devices say which unit their bare numbers on another topic are in.
#[derive(Debug)]
pub(in crate::decode) struct UnitStatements {
    /// Its only wildcard is `+`.
    pub filter: &'static str,
    /// Takes a statement's topic and payload.
    pub read: fn(&str, &str) -> Option<TopicAndUnit>,
}

/// The topic of some values, and their unit if that is a known one.
type TopicAndUnit = (String, Option<Unit>);

/// What a message consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// UTF-8 text with a syntax of its own.
    Structured,
    /// The fields of an HTTP form, or JSON made of them.
    Form,
    /// Names and values as a sketch prints them, with degree signs in any encoding.
    FreeText,
    /// Free text whose values are named by a header, or by the source's `columns`.
    Row,
    /// One value, whose attribute is named by the topic or by the source's `attribute`.
    BareValue,
    /// The lines of a file. An empty one is a failed read, not a deleted retained message.
    File,
    /// No bytes at all: the source's task delivers typed points.
    Points,
    /// Whatever each device has announced that it sends.
    Announced,
}

/// How a message says which sensor it is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// It does not, so the source's `sensor` or its topic must.
    BySource,
    /// By a name that the user chose for this gateway. One that cannot be used is refused.
    ByUser,
    /// By a name that follows the maker's rules. What a sensor's name cannot hold becomes `-`.
    ByMaker,
    /// It is from the one station, which takes the format's name unless it is given another.
    Station,
    /// By a radio id. The neighbours are heard too, so a device counts once a `[sensor]` names it.
    Radio,
}

/// How a format sends one measurement more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::decode) enum Repeats {
    Never,
    /// A radio sends the same values under the same stamp again within this time. Copies are dropped.
    Within(Span),
    /// A bridge sends its cached state again, under the old stamp or after it has restarted. That is
    /// a last known value.
    FromCache,
}

/// How a device on a serial port is set up by its maker. Commands are given without their line end.
#[derive(Debug)]
pub struct SerialDefaults {
    pub baud: u32,
    pub line_end: &'static str,
    /// Sent after opening the port, if the device is to be polled.
    pub start: &'static [&'static str],
    /// Sent after opening the port, if the gateway only listens.
    pub start_unpolled: &'static [&'static str],
    /// Sent at each poll.
    pub request: &'static [&'static str],
    /// The factory address, if each request and reply begins with one.
    pub address: Option<char>,
    /// How the line begins by which a device says that it has restarted and lost its settings.
    pub restart_banner: Option<&'static str>,
}

impl Spec {
    /// Adds the attributes that it [declares](Spec::declares), where their names are free.
    pub fn declare_in(&self, schema: &mut Schema) {
        for (name, unit) in self.declares {
            _ = schema.declare(Attribute::new(name, Kind::Number, unit));
        }
    }

    pub(super) const fn new(
        name: &'static str,
        keys: fn(&Schema) -> Vec<Key>,
        decode: Decode,
    ) -> Spec {
        Spec {
            name,
            keys,
            decode,
            declares: &[],
            topics: &[],
            side_topics: &[],
            unit_statements: None,
            ignores: |_| false,
            payload: Payload::Structured,
            values_path: "",
            key_prefixes: &[],
            naming: Naming::ByMaker,
            repeats: Repeats::Never,
            retains_everything: false,
            prefers_rain_total: false,
            serial: SerialDefaults::PLAIN,
            trial_topics: &["#"],
        }
    }
}

impl SerialDefaults {
    pub(super) const PLAIN: SerialDefaults = SerialDefaults {
        baud: 9600,
        line_end: "\r\n",
        start: &[],
        start_unpolled: &[],
        request: &[],
        address: None,
        restart_banner: None,
    };
}
