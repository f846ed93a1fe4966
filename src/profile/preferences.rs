//! How a person wants to be told: where, when, and in which language and units.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

use super::schedule::Schedule;
use crate::locale::{Language, Units};

/// They come in layers, each of which leaves open what it does not set: the occupant's own choices,
/// their table in the operator's files, and `[occupant."*"]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub email: Option<EmailAddress>,
    pub language: Option<Language>,
    /// Without any, values are in their attributes' own units.
    pub units: Option<Units>,
    pub quiet_hours: Option<QuietHours>,
    /// When the daily digest goes.
    pub digest_at: Option<civil::Time>,
    /// The kinds of channel that get only what is urgent.
    pub muted: BTreeSet<ChannelKind>,
}

/// A way to reach people. Its name begins a queue's name, so it is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    Webhook,
    Email,
    Push,
}

/// One mailbox, in ASCII and with its domain in lower case. It is safe in a header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct EmailAddress(String);

/// Windows of the week as in `during`, joined by `;`. Or `none`, which overrides a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct QuietHours(Option<Arc<Schedule>>);

impl Preferences {
    /// These, with what they leave open taken from `fallback`.
    pub fn or(self, fallback: &Preferences) -> Preferences {
        Preferences {
            email: self.email.or_else(|| fallback.email.clone()),
            language: self.language.or_else(|| fallback.language.clone()),
            units: self.units.or(fallback.units),
            quiet_hours: self.quiet_hours.or_else(|| fallback.quiet_hours.clone()),
            digest_at: self.digest_at.or(fallback.digest_at),
            muted: &self.muted | &fallback.muted,
        }
    }
}

impl ChannelKind {
    pub const ALL: [ChannelKind; 3] = [ChannelKind::Webhook, ChannelKind::Email, ChannelKind::Push];

    pub fn name(self) -> &'static str {
        match self {
            ChannelKind::Webhook => "webhook",
            ChannelKind::Email => "email",
            ChannelKind::Push => "push",
        }
    }
}

impl EmailAddress {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What stands before and after the `@`.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('@').unwrap_or_default()
    }
}

impl FromStr for EmailAddress {
    type Err = String;

    /// Also takes an address as mail programs copy it: `Ada <ada@example.org>`, or with `mailto:`.
    fn from_str(text: &str) -> Result<EmailAddress, String> {
        if text.matches('@').count() > 1 {
            return Err(format!("{text:?} has several addresses; name one"));
        }
        let bracketed = text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
        let plain = bracketed.map_or(text, |(_, address)| address).trim();
        let address = || {
            let (user, domain) = plain.strip_prefix("mailto:").unwrap_or(plain).split_once('@')?;
            let url::Host::Domain(domain) = url::Host::parse(domain).ok()? else { return None };
            let is_dotted = |text: &str, signs: &str| {
                let is_allowed = |c: char| c.is_ascii_alphanumeric() || signs.contains(c);
                text.split('.').all(|part| !part.is_empty() && part.chars().all(is_allowed))
            };
            let fits = user.len() <= 64 && user.len() + domain.len() < 254;
            (fits && is_dotted(user, "!#$%&'*+-/=?^_`{|}~") && is_dotted(&domain, "-"))
                .then(|| EmailAddress(format!("{user}@{domain}")))
        };
        address().ok_or_else(|| {
            format!("{text:?} is not an e-mail address; write one like \"ada@example.org\"")
        })
    }
}

impl TryFrom<String> for EmailAddress {
    type Error = String;
    fn try_from(text: String) -> Result<EmailAddress, String> {
        text.parse()
    }
}

impl fmt::Display for EmailAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl QuietHours {
    /// If `time` lies within them, when they end.
    pub fn end_after(&self, time: Timestamp, timezone: &TimeZone) -> Option<Timestamp> {
        let schedule = self.0.as_ref().filter(|schedule| schedule.contains(time, timezone))?;
        let next = |time: &Timestamp| schedule.next_edge(*time, timezone);
        std::iter::successors(next(&time), next).find(|edge| !schedule.contains(*edge, timezone))
    }
}

impl FromStr for QuietHours {
    type Err = String;

    fn from_str(text: &str) -> Result<QuietHours, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(QuietHours(None));
        }
        let windows = Vec::from_iter(text.split(';').map(|window| window.trim().to_owned()));
        let schedule = Schedule::parse(&windows).map_err(|error| error.to_string())?;
        match schedule.longest() {
            Some(_) => Ok(QuietHours(Some(Arc::new(schedule)))),
            None => Err("these quiet hours never end; write them like \"22:00-07:00\"".to_owned()),
        }
    }
}

impl TryFrom<String> for QuietHours {
    type Error = String;
    fn try_from(text: String) -> Result<QuietHours, String> {
        text.parse()
    }
}

impl From<QuietHours> for String {
    fn from(hours: QuietHours) -> String {
        hours.to_string()
    }
}

impl fmt::Display for QuietHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(schedule) => f.pad(&schedule.windows().join("; ")),
            None => f.pad("none"),
        }
    }
}
