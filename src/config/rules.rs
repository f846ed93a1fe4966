//! The ready-made rules: profiles without an occupant or a scope, which the key `rule` includes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::event::{Name, nearest};
use crate::profile::Priority;
use crate::time::Span;

macro_rules! files {
    ($($name:literal),+) => {
        [$(RuleFile { name: $name, text: include_str!(concat!("../../config/rules/", $name, ".toml")) }),+]
    };
}

pub const RULE_FILES: &[RuleFile] = &files![
    "frost",
    "leak",
    "mould",
    "condensation",
    "stuffy-air",
    "heating-with-window-open",
    "off-setpoint",
    "legionella",
    "cold-store",
    "stuck-sensor",
    "guideline-36"
];

/// A file of profiles, which lack only `occupant`.
#[derive(Clone, Copy)]
pub struct RuleFile {
    pub name: &'static str,
    pub text: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(default, rename = "let")]
    names: BTreeMap<String, String>,
    profile: Vec<RuleKeys>,
}

/// What a rule says where the profile that includes it does not.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleKeys {
    pub id: Name,
    pub when: String,
    pub until: Option<String>,
    #[serde(default, rename = "while")]
    pub whiles: Vec<SameZoneEntry>,
    #[serde(rename = "for")]
    pub hold: Option<Span>,
    pub repeat: Option<Span>,
    pub message: Option<String>,
    pub pausable: Option<bool>,
    pub priority: Option<Priority>,
}

/// A rule knows no place but `{zone}`.
#[derive(Deserialize)]
pub(super) struct SameZoneEntry {
    pub when: String,
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub file: RuleFile,
    /// The file's `let` table.
    pub names: &'static BTreeMap<String, String>,
    pub keys: &'static RuleKeys,
}

/// They are parsed when the first is needed. A test includes each, so none fails here.
fn all() -> impl Iterator<Item = Rule> + Clone {
    static PARSED: LazyLock<Vec<Contents>> = LazyLock::new(|| {
        RULE_FILES.iter().map(|file| toml::from_str(file.text).unwrap_or_default()).collect()
    });
    RULE_FILES.iter().zip(&*PARSED).flat_map(|(file, Contents { names, profile })| {
        profile.iter().map(move |keys| Rule { file: *file, names, keys })
    })
}

impl Rule {
    /// The rules of its file, itself included.
    pub fn siblings(self) -> impl Iterator<Item = Rule> {
        all().filter(move |other| other.file.name == self.file.name)
    }

    /// The rule whose message this is, word for word, also in a profile that was copied from it.
    pub fn with_message(text: &str) -> Option<Rule> {
        // Searching the text first spares a site without rules their parsing.
        let line = format!("message = \"{text}\"");
        RULE_FILES.iter().find(|file| file.text.contains(&line))?;
        all().find(|rule| rule.keys.message.as_deref() == Some(text))
    }

    /// The rule that has this id, or all in the file of this name.
    pub fn named(name: &str) -> Result<Vec<Rule>, String> {
        let names = |rule: &Rule| [rule.file.name, rule.keys.id.as_str()];
        let is_named = |rule: &Rule| names(rule).iter().any(|it| it.eq_ignore_ascii_case(name));
        match Vec::from_iter(all().filter(is_named)) {
            rules if !rules.is_empty() => Ok(rules),
            _ => Err(match nearest(name, all().flat_map(|rule| names(&rule))) {
                Some(near) => format!("there is no rule {name:?}; did you mean `{near}`?"),
                None => format!("there is no rule {name:?}; `eaves rules` lists them"),
            }),
        }
    }
}

impl RuleFile {
    /// The file of this name, or the one that has a rule with this id.
    pub fn named(name: &str) -> Result<RuleFile, String> {
        Rule::named(name).map(|rules| rules[0].file)
    }

    /// What it watches for, in a sentence.
    pub fn summary(self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}
