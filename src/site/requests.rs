//! What occupants ask for, over MQTT, from a shell or on the page.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::core::Core;
use super::{Site, admission};
use crate::event::{Name, is_printable};
use crate::gateway::{Acknowledgement, AlertId, PauseEnd};
use crate::log::OPERATOR;
use crate::profile::{Profile, ProfileKey};
use crate::time::Now;
use crate::topics::Topic;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// Adds or replaces one of the occupant's own, from its keys as TOML or JSON.
    Put {
        profile: ProfileKey,
        text: String,
    },
    Remove {
        profile: ProfileKey,
    },
    /// Takes what the occupant was told of under this key, or one `alert` of that.
    Acknowledge {
        profile: ProfileKey,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        alert: Option<AlertId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    /// Pauses `occupant` or `occupant/profile`; an empty `end` resumes.
    Pause {
        subject: String,
        end: String,
    },
}

/// The answer to a request, as it is published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub ok: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

const MAX_NOTE_CHARS: usize = 500;
const OPERATORS: &str = "this profile is the operator's; it can be changed only in its file";

impl From<Result<(), String>> for Reply {
    fn from(result: Result<(), String>) -> Reply {
        Reply { ok: result.is_ok(), error: result.err() }
    }
}

#[derive(Default, Deserialize)]
struct AckPayload {
    alert: Option<AlertId>,
    note: Option<String>,
}

impl AckPayload {
    /// Only a JSON object has a meaning, since buttons send words such as `PRESS`.
    fn read(payload: &[u8]) -> Result<AckPayload, String> {
        if !payload.trim_ascii_start().starts_with(b"{") {
            return Ok(AckPayload::default());
        }
        let example = r#"{"alert":"…","note":"…"}"#;
        serde_json::from_slice(payload).map_err(|error| format!("expected {example}: {error}"))
    }
}

/// A person's remark as one line of bounded length, or nothing if it is blank.
pub(super) fn remark(text: Option<&str>) -> Result<Option<String>, String> {
    let words = text.unwrap_or_default().split(|c: char| c.is_whitespace() || !is_printable(c));
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    if line.chars().count() > MAX_NOTE_CHARS {
        return Err(format!("a note or a reason has at most {MAX_NOTE_CHARS} characters"));
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}

impl Request {
    /// Reads a message on `verb/subject`, where `verb` is one of [`Topic::REQUESTS`].
    pub fn from_message(verb: Topic, subject: &str, payload: &[u8]) -> Result<Request, String> {
        let text =
            || str::from_utf8(payload).map_err(|_| "the payload is not UTF-8 text".to_owned());
        Ok(match verb {
            Topic::Ack => {
                let AckPayload { alert, note } = AckPayload::read(payload)?;
                Request::Acknowledge { profile: subject.parse()?, alert, note }
            }
            Topic::Pause => Request::Pause { subject: subject.to_owned(), end: text()?.to_owned() },
            _ if payload.trim_ascii().is_empty() => Request::Remove { profile: subject.parse()? },
            _ => Request::Put { profile: subject.parse()?, text: text()?.to_owned() },
        })
    }
}

impl Site {
    /// Carries out the operator's request, or says why not.
    pub fn request(&mut self, now: Now, request: &Request) -> Result<(), String> {
        self.carry_out(now, OPERATOR, request)
    }

    fn carry_out(&mut self, now: Now, asker: &str, request: &Request) -> Result<(), String> {
        self.advance(now);
        let gateway = &mut self.core.gateway;
        match request {
            Request::Put { profile, text } => {
                let (profile, core) = (self.vet(profile, text)?, &mut self.core);
                let timezone = &core.config.gateway.timezone;
                let arrival = self.holders.tenancy(profile.key.occupant(), timezone).since;
                let profile =
                    admission::waiting_for_own_past(&profile, arrival, now).unwrap_or(profile);
                core.own.put(&profile, text, arrival, &core.config);
                core.gateway.edit_profiles(now, &[], [Arc::new(profile)]);
            }
            Request::Remove { profile } if self.core.own.text(profile.as_str()).is_some() => {
                self.core.own.delete(profile);
                gateway.edit_profiles(now, std::slice::from_ref(profile), []);
                gateway.drop_pause(profile);
            }
            Request::Remove { profile } if gateway.view().profile(profile.as_str()).is_some() => {
                return Err(OPERATORS.into());
            }
            Request::Remove { profile } if self.core.own.has_ended(profile.as_str()) => {
                self.core.own.delete(profile);
                gateway.drop_pause(profile);
            }
            Request::Remove { .. } => return Err("there is no such profile".into()),
            Request::Acknowledge { profile, alert, note } => {
                let (by, note) = (Name::lossy(asker), remark(note.as_deref())?);
                gateway
                    .acknowledge(now, profile, *alert, Acknowledgement { by, time: now.wall, note })
                    .map_err(|error| error.to_string())?;
            }
            Request::Pause { subject, end } => {
                let parse = || PauseEnd::parse(end, &gateway.settings().timezone);
                let end = (!end.trim().is_empty()).then(parse).transpose();
                end.and_then(|end| gateway.pause(now, subject, end))
                    .map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }

    /// Charges an occupant for a message of `bytes` that may be a request, and for its reply.
    /// Returns false if they have used up their share of the disk's writes.
    pub fn admit_request(
        &mut self,
        now: Now,
        occupant: &str,
        request: Option<&Request>,
        bytes: usize,
    ) -> bool {
        let is_calming =
            matches!(request, Some(Request::Acknowledge { .. } | Request::Remove { .. }));
        self.core.budgets.charge_request(now.tick, occupant, bytes, is_calming)
    }

    /// Like [`Site::request`], and charges `occupant` for the writes that it sets off.
    pub fn request_of(
        &mut self,
        now: Now,
        occupant: &str,
        request: &Request,
    ) -> Result<(), String> {
        self.advance(now);
        let is_new = matches!(request, Request::Put { profile, .. } if self.own_text(profile.as_str()).is_none());
        let waiting = self.core.gateway.waiting_notifications();
        self.carry_out(now, occupant, request)?;
        let Core { gateway, budgets, .. } = &mut self.core;
        let mut records = gateway.waiting_notifications().saturating_sub(waiting);
        match request {
            // What a pause ends may be raised again after it.
            Request::Pause { .. } => records *= 2,
            Request::Put { profile, .. } => {
                let areas =
                    gateway.view().profile(profile.as_str()).into_iter().flat_map(|it| it.areas());
                // Its sensors are saved with it, at about four to a kilobyte.
                records += gateway.view().ids_in(areas).len() / 4;
                if is_new {
                    budgets.charge_new_profile(now.tick, profile);
                }
            }
            Request::Remove { .. } | Request::Acknowledge { .. } => (),
        }
        budgets.charge_effects(now.tick, occupant, records);
        Ok(())
    }

    /// The profile that [`Request::Put`] would put in force, or why it would not.
    pub fn vet(&self, key: &ProfileKey, text: &str) -> Result<Profile, String> {
        let (config, core) = (&self.core.config, &self.core);
        if core.gateway.view().profile(key.as_str()).is_some()
            && self.own_text(key.as_str()).is_none()
        {
            return Err(OPERATORS.into());
        }
        if config.occupants.is_away(key.occupant()) {
            return Err(admission::away(key.occupant()));
        }
        core.own.check_room(key, config)?;
        let zone_of = |sensor: &Name| core.gateway.view().zone_of(sensor).cloned();
        let profile = admission::read(&mut config.profile_reader(), key, text)?;
        admission::check_grant(&profile, &config.occupants, &zone_of)?;
        admission::check_pace(&profile, &core.gateway)?;
        let view = core.gateway.view();
        let others = core.own.keys_of(key.occupant()).filter(|other| *other != key);
        let others = others.filter_map(|other| view.profile(other.as_str())).map(|it| &**it);
        super::computing_cost::check_total(&profile, others, view)?;
        Ok(profile)
    }

    /// The text of an occupant's own profile; `None` for one from the operator's files.
    pub fn own_text(&self, key: &str) -> Option<&str> {
        self.core.own.text(key)
    }
}
