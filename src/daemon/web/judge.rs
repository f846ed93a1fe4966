//! Judging a profile as it is typed: all that `eaves check` would say of it in a file, and what
//! only the running gateway knows.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::App;
use crate::config::{
    Config, Document, Problem, Problems, ProfileFiles, ProfileReader, Severity, Table,
};
use crate::daemon::service::Error;
use crate::event::{Name, nearest};
use crate::profile::{Profile, ProfileKey};
use crate::site::{MAX_PROFILE_BYTES, weight};

const MAX_ERRORS: usize = 10;
/// The most thresholds in a draft. Lists of zones and conditions multiply, so a short text could
/// otherwise take more memory than a small board has.
const MAX_WEIGHT: usize = 65_536;

/// The profile that is being edited.
#[derive(Deserialize)]
pub(super) struct Draft {
    occupant: String,
    id: String,
    pub text: String,
    /// The profile that saving it removes, as when it is renamed.
    pub replaces: Option<ProfileKey>,
}

/// An error or a warning.
#[derive(Serialize)]
pub(super) struct Remark {
    /// Counted from 1. It is 0 for a remark about the occupant or the name.
    line: usize,
    column: usize,
    pub message: String,
}

/// What a table that was copied from a file says of itself.
#[derive(Default)]
pub(super) struct Heading {
    pub id: Option<String>,
    pub occupants: Vec<String>,
    /// Whether it begins with `[[profile]]`.
    pub is_table: bool,
}

/// A draft as it was read, or its errors.
type Reading = Result<Read, Vec<Remark>>;

/// A draft without errors.
pub(super) struct Read {
    pub profile: Arc<Profile>,
    pub warnings: Vec<Remark>,
}

impl From<Problem> for Remark {
    fn from(Problem { line, column, message, .. }: Problem) -> Remark {
        Remark { line, column, message }
    }
}

impl Remark {
    fn unplaced(message: String) -> Remark {
        Remark { line: 0, column: 0, message }
    }

    /// A remark about the whole profile, at the first name or else the first key that it mentions.
    pub fn within(text: &str, message: String) -> Remark {
        // An empty scope is blamed on its spelling, whichever condition has noticed it.
        let advice = message.split_once("`when` has no sensor").map_or(&*message, |it| it.1);
        let words = || advice.split_whitespace().map(|it| it.trim_matches(['`', ',', ';', '?']));
        let name = |word| [format!("\"{word}\""), format!("'{word}'")];
        let key = |word| [format!("{word} ="), format!("{word}=")];
        let mut written = words().flat_map(name).chain(words().flat_map(key));
        let before = &text[..written.find_map(|it| text.find(&it)).unwrap_or_default()];
        let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
        Remark { line: before.matches('\n').count() + 1, column, message }
    }
}

impl Heading {
    /// Whether it is for several occupants, or for all.
    pub fn is_shared(&self) -> bool {
        self.occupants.len() > 1 || self.occupants.iter().any(|name| name == "*")
    }
}

impl Draft {
    pub fn heading(&self) -> Heading {
        if self.text.len() > MAX_PROFILE_BYTES {
            return Heading::default();
        }
        let read = |table: &mut Table| Heading {
            id: table.get("id"),
            occupants: table.list("occupant"),
            is_table: false,
        };
        let document = Document::new(Path::new("profile"), &self.text);
        let heading = document.read(&mut Problems::default(), |root| {
            let table = root.tables("profile", |table| Some(read(table))).pop();
            table.map_or_else(|| read(root), |table| Heading { is_table: true, ..table })
        });
        heading.unwrap_or_default()
    }

    /// An `id` or `occupant` in the text counts before the editor's fields, which then only choose
    /// among several occupants.
    fn key(&self) -> Result<ProfileKey, String> {
        let (Heading { id, occupants, .. }, chosen) = (self.heading(), self.occupant.trim());
        let admits_chosen = occupants.iter().any(|name| name == "*" || name == chosen);
        let occupant = occupants.first().filter(|_| !admits_chosen).map_or(chosen, |it| it);
        let name = |text: &str, what| match text.trim() {
            "" => Err(format!("fill in the {what}")),
            text => Name::new(text).map_err(|error| format!("the {what}: {error}")),
        };
        let id = id.as_deref().unwrap_or(&self.id);
        Ok(ProfileKey::new(&name(occupant, "occupant")?, &name(id, "name")?))
    }

    /// Parses it as if it were in the operator's files, where no grant limits a profile.
    pub async fn read(&self, app: &App, config: &Config) -> Result<Reading, Error> {
        let key = match self.key() {
            Ok(key) => key,
            Err(message) => return Ok(Err(vec![Remark::unplaced(message)])),
        };
        let asked = key.clone();
        let in_force =
            app.handle.view(move |view| view.gateway().view().profile(asked.as_str()).cloned());
        Ok(self.parse(&key, config.profile_reader().with_calendars_of(in_force.await?.as_deref())))
    }

    fn parse(&self, key: &ProfileKey, mut reader: ProfileReader) -> Reading {
        let unplaced = |message| vec![Remark::unplaced(message)];
        if self.text.len() > MAX_PROFILE_BYTES {
            return Err(unplaced(format!("a profile is at most {MAX_PROFILE_BYTES} bytes long")));
        }
        let (profile, Problems(problems)) = reader.judge_text(key, &self.text);
        let Some(profile) = profile else {
            let errors = problems.into_iter().filter(|it| it.severity == Severity::Error);
            return Err(errors.take(MAX_ERRORS).map(Remark::from).collect());
        };
        if weight(&profile) > MAX_WEIGHT {
            let limit = format!("more than {MAX_WEIGHT} thresholds, counted once for each zone");
            return Err(unplaced(format!("the profile has {limit}; split it into several")));
        }
        let warnings = problems.into_iter().map(Remark::from).collect();
        Ok(Read { profile: Arc::new(profile), warnings })
    }

    /// The warnings that take more than the draft's own text.
    pub async fn doubts(
        &self,
        app: &App,
        config: &Config,
        profile: &Arc<Profile>,
    ) -> Result<Vec<Remark>, Error> {
        let (asked, occupant) = (profile.clone(), profile.key.occupant());
        let live = app.handle.view(move |view| {
            let gateway = view.gateway().view();
            let theirs = Vec::from_iter(gateway.profiles_of(asked.key.occupant()).cloned());
            (theirs, gateway.notes(view.now(), &asked))
        });
        let (mut others, notes) = live.await?;
        let is_known = !others.is_empty()
            || config.occupants.named.contains_key(occupant)
            || config.webhooks.contains_key(occupant);
        let unknown = (!is_known).then(|| {
            let names = config.occupants.named.keys().map(|name| name.as_str());
            let advice = match nearest(occupant, names) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "only a subscriber to that name's topics would be told".to_owned(),
            };
            Remark::unplaced(format!("no occupant is called {occupant}; {advice}"))
        });
        others.retain(|it| it.key != profile.key && Some(&it.key) != self.replaces.as_ref());
        let of_check = ProfileFiles::warnings_of_draft(profile, others, config);
        let placed = of_check.into_iter().chain(notes).map(|it| Remark::within(&self.text, it));
        Ok(unknown.into_iter().chain(placed).collect())
    }
}
