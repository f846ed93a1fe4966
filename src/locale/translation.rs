//! The messages of one language, ready to be filled in.

use std::sync::Arc;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource};
use foldhash::HashMap;

use super::language::Language;
use super::phrase::{self, Part};

type Bundle = FluentBundle<Arc<FluentResource>>;

pub(super) struct Translation {
    pub language: Language,
    bundle: Bundle,
    pub decimal_mark: String,
    pub phrases: Vec<Box<[Part]>>,
    /// The messages `attribute-NAME`, by that name.
    pub attributes: HashMap<Box<str>, AttributeWords>,
    /// The messages `profile-ID`, by that id.
    pub titles: HashMap<Box<str>, String>,
}

#[derive(Default)]
pub struct AttributeWords {
    pub name: Option<String>,
    /// What a sensor is or does while the attribute is true, such as "is open".
    pub when_true: Option<String>,
    pub when_false: Option<String>,
}

impl Translation {
    /// Later files override earlier ones.
    pub fn new(language: Language, files: &[Arc<FluentResource>]) -> Translation {
        let mut bundle = FluentBundle::new_concurrent(vec![language.0.clone()]);
        // Fluent's marks of writing direction would show as boxes in a text message or a terminal.
        bundle.set_use_isolating(false);
        files.iter().for_each(|file| bundle.add_resource_overriding(file.clone()));
        let ids = || files.iter().flat_map(|file| ids_in(file.source())).map(|(_, id)| id);
        let words = |id: &str| {
            let when = |key| {
                let pattern = bundle.get_message(id)?.get_attribute(key)?.value();
                Some(bundle.format_pattern(pattern, None, &mut Vec::new()).into_owned())
            };
            let name = format(&bundle, id, None);
            AttributeWords { name, when_true: when("true"), when_false: when("false") }
        };
        let attribute = |id: &str| Some((id.strip_prefix("attribute-")?.into(), words(id)));
        let title =
            |id: &str| Some((id.strip_prefix("profile-")?.into(), format(&bundle, id, None)?));
        Translation {
            language,
            decimal_mark: format(&bundle, "decimal-mark", None).unwrap_or_default(),
            phrases: phrase::prepare(|id, marks| {
                format(&bundle, id, Some(marks)).unwrap_or_default()
            }),
            attributes: ids().filter_map(attribute).collect(),
            titles: ids().filter_map(title).collect(),
            bundle,
        }
    }

    pub fn text(&self, id: &str, arguments: &FluentArgs) -> Option<String> {
        format(&self.bundle, id, Some(arguments))
    }
}

/// A variable that `arguments` lacks is shown by its name.
fn format(bundle: &Bundle, id: &str, arguments: Option<&FluentArgs>) -> Option<String> {
    let pattern = bundle.get_message(id)?.value()?;
    Some(bundle.format_pattern(pattern, arguments, &mut Vec::new()).into_owned())
}

/// The messages that a Fluent file defines, each with its line.
pub fn ids_in(source: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let lines = (1..).zip(source.lines());
    let beginnings = lines.filter(|(_, line)| line.starts_with(|c: char| c.is_ascii_alphabetic()));
    beginnings.filter_map(|(number, line)| Some((number, line.split_once('=')?.0.trim_end())))
}
