//! The messages of one language, ready to be filled in.

use std::sync::Arc;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource};

use super::language::Language;

pub(super) struct Translation {
    pub language: Language,
    bundle: FluentBundle<Arc<FluentResource>>,
    pub decimal_mark: String,
}

impl Translation {
    /// Later files override earlier ones.
    pub fn new(
        language: Language,
        files: impl Iterator<Item = Arc<FluentResource>>,
    ) -> Translation {
        let mut bundle = FluentBundle::new_concurrent(vec![language.0.clone()]);
        // Fluent's marks of writing direction would show as boxes in a text message or a terminal.
        bundle.set_use_isolating(false);
        files.for_each(|file| bundle.add_resource_overriding(file));
        let mut translation = Translation { language, bundle, decimal_mark: String::new() };
        translation.decimal_mark = translation.text("decimal-mark", None).unwrap_or_default();
        translation
    }

    /// A variable that `arguments` lacks is shown by its name.
    pub fn text(&self, id: &str, arguments: Option<&FluentArgs>) -> Option<String> {
        let pattern = self.bundle.get_message(id)?.value()?;
        Some(self.bundle.format_pattern(pattern, arguments, &mut Vec::new()).into_owned())
    }
}
