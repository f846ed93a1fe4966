//! The sentences of every language: the built-in files, and those that the operator adds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use fluent_bundle::FluentResource;

use super::language::{Language, Units};
use super::translation::{Translation, ids_in};
use super::wording::Locale;

/// Fluent files by language. One with a region holds only what differs there. English has no
/// `rules.ftl`, as the rules' own files are in English.
const BUILT_IN: &[(&str, &[&str])] = &[
    ("en", &[include_str!("en/messages.ftl"), include_str!("en/portal.ftl")]),
    ("en-US", &[include_str!("en-US/messages.ftl")]),
    (
        "de",
        &[
            include_str!("de/messages.ftl"),
            include_str!("de/portal.ftl"),
            include_str!("de/rules.ftl"),
        ],
    ),
    (
        "fr",
        &[
            include_str!("fr/messages.ftl"),
            include_str!("fr/portal.ftl"),
            include_str!("fr/rules.ftl"),
        ],
    ),
    (
        "es",
        &[
            include_str!("es/messages.ftl"),
            include_str!("es/portal.ftl"),
            include_str!("es/rules.ftl"),
        ],
    ),
];

/// The built-in English, with values in their attributes' own units.
pub static ENGLISH: LazyLock<Locale> = LazyLock::new(|| Catalogue::default().locale(None, None));

#[derive(Default)]
pub struct Catalogue {
    added: Vec<(Language, Arc<FluentResource>)>,
    /// A language is parsed when someone first needs it.
    in_use: Mutex<BTreeMap<Language, Arc<Translation>>>,
    /// For all who have chosen none.
    english: OnceLock<Arc<Translation>>,
}

/// Where a file is not Fluent.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

impl Catalogue {
    /// Adds a file, whose messages replace earlier ones of the same id.
    pub fn add(&mut self, language: Language, source: String) -> Result<(), Vec<SyntaxError>> {
        let resource = FluentResource::try_new(source).map_err(|(resource, errors)| {
            let bytes = resource.source().as_bytes();
            let line =
                |at: usize| memchr::memchr_iter(b'\n', &bytes[..at.min(bytes.len())]).count();
            Vec::from_iter(errors.iter().map(|error| SyntaxError {
                line: line(error.pos.start) + 1,
                message: error.to_string(),
            }))
        })?;
        self.added.push((language, Arc::new(resource)));
        Ok(())
    }

    pub fn languages(&self) -> Vec<Language> {
        let added = self.added.iter().map(|(language, _)| language.clone());
        let built_in = BUILT_IN.iter().filter_map(|(tag, _)| tag.parse().ok());
        BTreeSet::from_iter(added.chain(built_in)).into_iter().collect()
    }

    /// The language that stands in for `wanted`: itself, or itself without its region.
    pub fn best_for(&self, wanted: &Language) -> Option<Language> {
        let known = self.languages();
        [wanted.clone(), wanted.base()].into_iter().find(|language| known.contains(language))
    }

    /// What a language lacks is in English.
    pub fn locale(&self, language: Option<&Language>, units: Option<Units>) -> Locale {
        let Some(wanted) = language else {
            let english = self.english.get_or_init(|| self.translate(&Language::default()));
            return Locale::new(english.clone(), units);
        };
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        let translation = in_use.get(wanted).cloned().unwrap_or_else(|| {
            let best = self.best_for(wanted).unwrap_or_default();
            in_use.entry(best).or_insert_with_key(|best| self.translate(best)).clone()
        });
        Locale::new(translation, units)
    }

    /// The ids that the gateway asks for, apart from those of declared attributes.
    pub fn ids() -> impl Iterator<Item = &'static str> + Clone {
        BUILT_IN[0].1.iter().flat_map(|source| ids_in(source)).map(|(_, id)| id)
    }

    fn translate(&self, language: &Language) -> Arc<Translation> {
        let mut layers = vec![Language::default(), language.base(), language.clone()];
        layers.dedup();
        let files = layers.iter().flat_map(|layer| {
            let built_in = BUILT_IN.iter().filter(|(tag, _)| layer.0 == *tag).flat_map(|it| it.1);
            let parsed = built_in.map(|source| FluentResource::try_new((*source).to_owned()));
            let added = self.added.iter().filter(move |(language, _)| language == layer);
            (parsed.map(|parsed| Arc::new(parsed.unwrap_or_else(|(most, _)| most))))
                .chain(added.map(|(_, resource)| resource.clone()))
        });
        Arc::new(Translation::new(language.clone(), &Vec::from_iter(files)))
    }
}

impl fmt::Debug for Catalogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.languages()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_language_parses_and_has_every_message() {
        let english = BTreeSet::from_iter(Catalogue::ids());
        for (tag, sources) in BUILT_IN {
            Catalogue::default().add(tag.parse().unwrap(), sources.join("\n")).unwrap();
            let but_rules = sources.iter().take(2).flat_map(|source| ids_in(source));
            let own = BTreeSet::from_iter(but_rules.map(|(_, id)| id));
            let is_regional = tag.contains('-') && own.is_subset(&english);
            assert!(is_regional || own == english, "{tag}: {:?}", &own ^ &english);
        }
    }
}
