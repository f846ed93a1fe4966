//! The messages that every notification is made of.
//!
//! Fluent allocates for each message that it formats, and a storm has thousands of notifications.
//! So these are formatted once, with marks for their variables, and kept in parts.

use fluent_bundle::FluentArgs;

/// Stands before a variable's index. No text has it, as it is a noncharacter.
const MARK: char = '\u{fdd0}';

#[derive(Debug)]
pub enum Part {
    Text(Box<str>),
    /// By its place in the phrase's list of variables.
    Variable(usize),
}

macro_rules! phrases {
    ($($phrase:ident $id:literal $($variable:ident)+;)+) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Phrase { $($phrase),+ }

        const PHRASES: &[(&str, &[&str])] = &[$(($id, &[$(stringify!($variable)),+])),+];
    };
}

phrases! {
    Raised "notification-raised" title statement;
    Reminder "notification-reminder" title statement;
    Escalated "notification-escalated" title statement;
    Acknowledged "notification-acknowledged" title statement;
    Cleared "notification-cleared" title statement;
    Lapsed "notification-lapsed" title statement;
    InZone "place-in-zone" sensor zone;
    AtGateway "place-at-gateway" place gateway;
    Statement "statement" place facts;
    And "facts-and" first last;
    Reports "fact-reports" reading;
    Reading "fact-reading" attribute value;
    True "fact-true" attribute;
    False "fact-false" attribute;
    Silent "lapse-silent" place;
    Stale "lapse-stale" place;
    Fault "lapse-fault" place;
    Schedule "lapse-schedule" place;
    Paused "lapse-paused" place;
    Silenced "lapse-silenced" place;
    Removed "lapse-removed" place;
}

/// The parts of each [`Phrase`], in order. `format` formats the message of an id.
pub(super) fn prepare(format: impl Fn(&str, &FluentArgs) -> String) -> Vec<Box<[Part]>> {
    let prepared = PHRASES.iter().map(|(id, variables)| {
        let marks =
            variables.iter().enumerate().map(|(at, name)| (*name, format!("{MARK}{at}{MARK}")));
        let text = format(id, &marks.collect());
        let parts = text.split(MARK).enumerate().filter_map(|(place, piece)| match place % 2 {
            0 => (!piece.is_empty()).then(|| Part::Text(piece.into())),
            _ => piece.parse().ok().filter(|at| *at < variables.len()).map(Part::Variable),
        });
        parts.collect()
    });
    prepared.collect()
}
