//! A profile's `let` table: names for parts of its conditions.

use std::collections::BTreeMap;

use super::scanner::is_word_char;

const MAX_DEFINITIONS: usize = 100;
const KEYWORDS: [&str; 7] = ["and", "or", "not", "in", "between", "true", "false"];

/// Each name stands for its text as if that were in parentheses, and hides an attribute of that name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Definitions(BTreeMap<Box<str>, Box<str>>);

impl Definitions {
    pub const NONE: &Definitions = &Definitions(BTreeMap::new());

    /// Adds a name, or gives it another text.
    pub fn define(&mut self, name: &str, text: &str) -> Result<(), String> {
        let name = name.to_ascii_lowercase();
        if !name.is_ascii()
            || !name.starts_with(char::is_alphabetic)
            || !name.chars().all(is_word_char)
        {
            return Err("a name is letters from a to z, digits and `_`, and starts with a letter"
                .to_owned());
        }
        if KEYWORDS.contains(&name.as_str()) {
            return Err(format!("`{name}` is a word of the condition language; choose another"));
        }
        self.0.insert(name.into(), text.into());
        match self.0.len() > MAX_DEFINITIONS {
            true => Err(format!("`let` has at most {MAX_DEFINITIONS} names")),
            false => Ok(()),
        }
    }

    /// These with `others` added, whose texts win.
    pub fn overlaid<'a>(
        mut self,
        others: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Definitions {
        self.0.extend(others.into_iter().map(|(name, text)| (name.into(), text.into())));
        self
    }

    /// The name as it is kept, and its text.
    pub fn find(&self, name: &str) -> Option<(&str, &str)> {
        self.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0.iter().map(|(name, text)| (&**name, &**text))
    }

    /// Whether `text` has `name` in it as a word.
    pub fn mentions(text: &str, name: &str) -> bool {
        text.split(|c| !is_word_char(c)).any(|word| word.eq_ignore_ascii_case(name))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
