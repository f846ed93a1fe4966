//! `translations` under `[gateway]`: Fluent files that add a language or reword one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Problem, Problems, Severity, Table};
use crate::event::nearest;
use crate::locale::{Catalogue, Language, ids_in};
use crate::profile::Occupants;
use crate::table::read_text;

pub(super) fn catalogue(gateway: &mut Table) -> Catalogue {
    let mut catalogue = Catalogue::default();
    for file in gateway.list::<PathBuf>("translations") {
        let file = gateway.directory().join(file);
        let language = file.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        let language = language.ok_or("name each file after its language, like \"it.ftl\"");
        if let Some(language) = gateway.check("translations", language) {
            gateway.include(&file, |problems| add(&mut catalogue, language, &file, problems));
        }
    }
    catalogue
}

fn add(catalogue: &mut Catalogue, language: Language, file: &Path, problems: &mut Problems) {
    let Some(source) = read_text(file, problems) else { return };
    // Fluent would take lines that end in a bare carriage return for one message.
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let mut report = |severity, line, message| {
        problems.0.push(Problem::of_file(severity, file, message).at_line(line));
    };
    let is_known = |id: &str| {
        ["attribute-", "profile-", "rule-"].iter().any(|kind| id.starts_with(kind))
            || Catalogue::ids().any(|it| it == id)
    };
    for (line, id) in ids_in(&source).filter(|(_, id)| !is_known(id)) {
        let near = nearest(id, Catalogue::ids()).map(|near| format!("; did you mean `{near}`?"));
        report(
            Severity::Warning,
            line,
            format!("no message is called `{id}`{}", near.unwrap_or_default()),
        );
    }
    for error in catalogue.add(language, source).err().unwrap_or_default() {
        report(Severity::Error, error.line, error.message);
    }
}

pub(super) fn warn_of_missing_languages(root: &Table, catalogue: &Catalogue, all: &Occupants) {
    let preferences = all.named.values().map(|it| &it.preferences).chain([&all.defaults]);
    let wanted = BTreeSet::from_iter(preferences.filter_map(|it| it.language.as_ref()));
    for language in wanted.into_iter().filter(|language| catalogue.best_for(language).is_none()) {
        let fix = format!("add `{language}.ftl` to `translations` under [gateway]");
        root.warn("occupant", format!("those with the language {language} get English; {fix}"));
    }
}
