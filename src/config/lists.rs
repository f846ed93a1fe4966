//! The files that `occupants` and `sensors` name: TOML with tables like those of the main file, or
//! sheets with a row in place of each table.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Document, Table};
use crate::event::Name;
use crate::table::{Columns, Sheet, read_text};

/// A kind of list.
pub(super) struct List {
    /// The heading of its tables, and of the column that has their names.
    pub key: &'static str,
    pub columns: Columns,
    /// The keys that a row without a name may have, as that of an empty room does.
    pub vacant: &'static [&'static str],
}

/// Where an entry is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    MainFile,
    List,
}

impl List {
    /// Calls `read` for each table `[KEY.NAME]` of the main file, and for each entry of `files`.
    pub fn read(
        &self,
        root: &mut Table,
        files: &[PathBuf],
        mut read: impl FnMut(&str, Place, &mut Table),
    ) {
        let mut first = HashMap::<Name, String>::new();
        let mut entry = |name: &str, place, table: &mut Table| {
            let here = || format!("{}:{}", table.file().display(), table.line());
            // Within one TOML file, the parser has seen to this.
            if let Some(name) = Name::new(name).ok().filter(|_| !files.is_empty())
                && let Some(other) = first.insert(name.clone(), here())
            {
                table.error(self.key, format!("{name} is also at {other}; keep one"));
            }
            read(name, place, table);
            None::<()>
        };
        root.named(self.key, |name, table| entry(name, Place::MainFile, table));
        for file in files {
            root.include(file, |problems| {
                if is_toml(file) {
                    let text = read_text(file, problems)?;
                    return Document::new(file, &text).read(problems, |root| {
                        root.named(self.key, |name, table| entry(name, Place::List, table))
                    });
                }
                Some(Sheet::read(file, &self.columns, problems, |row| {
                    let name = self.name_of(row)?;
                    entry(&name, Place::List, row)
                }))
            });
        }
    }

    fn name_of(&self, row: &mut Table) -> Option<String> {
        let name = row.get(self.key);
        if name.is_none() && row.keys().any(|key| !self.vacant.contains(&key)) {
            row.error(self.key, format!("this row has no `{}`", self.key));
        }
        name
    }
}

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
}
