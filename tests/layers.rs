//! Imports point one way: between the modules that `lib.rs` lists, and between the files in them.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names between `::`. A module's path starts below `crate`.
type Path = Vec<String>;

/// What one file mentions, wherever it stands: in a `use`, an expression or a macro.
#[derive(Default)]
struct Mentions {
    paths: Vec<Path>,
    /// The names that its `use` items bring in, which other files may import from it in turn.
    imported: BTreeMap<String, Path>,
}

struct Sources(BTreeMap<Path, Mentions>);

impl Mentions {
    fn of(code: &str) -> Mentions {
        let mut mentions = Mentions::default();
        mentions.scan(code.parse().unwrap(), &[], false);
        mentions
    }

    /// `prefix` is what stands before the braces, if these tokens are part of `a::{…}`.
    fn scan(&mut self, tokens: TokenStream, prefix: &[String], mut in_use: bool) {
        let (mut path, mut colons) = (Path::new(), 0);
        let mut tokens = tokens.into_iter();
        while let Some(token) = tokens.next() {
            let continues = std::mem::take(&mut colons);
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colons = continues + 1,
                TokenTree::Ident(name) if continues == 2 => path.push(name.to_string()),
                TokenTree::Group(group) if continues == 2 => {
                    self.scan(group.stream(), &[prefix, &path].concat(), in_use);
                    path.clear();
                }
                token => {
                    self.note(prefix, std::mem::take(&mut path), in_use);
                    match token {
                        // Unit tests may reach anywhere, and their `super` is the file itself.
                        TokenTree::Ident(word) if word == "mod" => _ = tokens.nth(1),
                        TokenTree::Ident(word) if word == "use" => in_use = true,
                        TokenTree::Ident(name) => path.push(name.to_string()),
                        TokenTree::Punct(punct) if punct.as_char() == ';' => in_use = false,
                        TokenTree::Group(group) if !is_visibility(&group) => {
                            self.scan(group.stream(), &[], false);
                        }
                        _ => {}
                    }
                }
            }
        }
        self.note(prefix, path, in_use);
    }

    fn note(&mut self, prefix: &[String], rest: Path, in_use: bool) {
        let path = [prefix, &rest].concat();
        if rest.is_empty() || path.len() < 2 {
            return;
        }
        if in_use {
            self.imported.insert(rest[rest.len() - 1].clone(), path.clone());
        }
        self.paths.push(path);
    }
}

fn is_visibility(group: &proc_macro2::Group) -> bool {
    group.delimiter() == Delimiter::Parenthesis && group.stream().to_string().starts_with("in ")
}

impl Sources {
    fn new<'a>(files: impl IntoIterator<Item = (&'a str, String)>) -> Sources {
        let module = |file: &str| {
            let names = file.trim_end_matches(".rs").split('/').skip(1);
            names.filter(|name| !["mod", "lib"].contains(name)).map(str::to_owned).collect()
        };
        Sources(files.into_iter().map(|(file, code)| (module(file), Mentions::of(&code))).collect())
    }

    fn of_this_crate() -> Sources {
        let files = glob::glob("src/**/*.rs").unwrap().map(|file| file.unwrap());
        let files: Vec<_> = files.filter(|file| !file.ends_with("tests.rs")).collect();
        Sources::new(files.iter().map(|it| (it.to_str().unwrap(), read_to_string(it).unwrap())))
    }

    /// The module that defines what `path` names in `module`, through any `pub use` on the way.
    fn definer(&self, module: &[String], path: &[String]) -> Path {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, std::slice::from_ref(first)].concat();
        match (first.as_str(), self.0.get(module).and_then(|file| file.imported.get(first))) {
            ("crate", _) => self.definer(&[], rest),
            ("super", _) => self.definer(&module[..module.len() - 1], rest),
            ("self", _) => self.definer(module, rest),
            _ if self.0.contains_key(&child) => self.definer(&child, rest),
            (_, Some(origin)) if origin[0] != *first => {
                self.definer(module, &[origin, rest].concat())
            }
            _ => module.to_vec(),
        }
    }

    /// The other modules whose items a module uses.
    fn used_by(&self, module: &Path) -> BTreeSet<Path> {
        let definers = self.0[module].paths.iter().map(|path| self.definer(module, path));
        definers.filter(|definer| definer != module).collect()
    }

    /// The groups of files in which each leads to every other. A file may use what its own
    /// folder's `mod.rs` defines, as a part uses the types of the whole.
    fn circles(&self) -> BTreeSet<Vec<String>> {
        let outward = |module: &Path| {
            let used = self.used_by(module).into_iter();
            (module.clone(), used.filter(|used| !module.starts_with(used)).collect())
        };
        let uses: BTreeMap<Path, Vec<Path>> = self.0.keys().map(outward).collect();
        let reached_from = |start| {
            let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
            while let Some(module) = next.pop() {
                next.extend(uses[module].iter().filter(|used| reached.insert(*used)));
            }
            (start, reached)
        };
        let reach: BTreeMap<_, _> = uses.keys().map(reached_from).collect();
        let circle = |(start, reached): (&&Path, &BTreeSet<&Path>)| {
            let returning = reached.iter().filter(|other| reach[*other].contains(start));
            returning.map(|module| module.join("::")).collect::<Vec<_>>()
        };
        reach.iter().map(circle).filter(|circle| !circle.is_empty()).collect()
    }
}

#[test]
fn no_module_imports_from_one_that_is_declared_after_it() {
    let lib = read_to_string("src/lib.rs").unwrap();
    let layers: Vec<_> = lib
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    assert!(layers.starts_with(&["time"]) && layers.ends_with(&["cli"]));
    let layer = |module: &Path| {
        layers.iter().position(|layer| module.first().is_some_and(|it| it == layer))
    };
    let sources = Sources::of_this_crate();
    for module in sources.0.keys().filter(|module| layer(module).is_some()) {
        for used in sources.used_by(module) {
            assert!(layer(&used) <= layer(module), "{module:?} uses {used:?}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(Sources::of_this_crate().circles(), BTreeSet::new());
}

#[test]
fn every_way_to_write_an_import_is_seen() {
    for code in [
        "use crate::late::inner::Thing;",
        "use crate::{early, late::{inner::{self}}};",
        "use super::super::late::Thing;",
        "use crate::late; fn f() { println!(\"{}\", late::Thing::new()) }",
        "fn f(_: Vec<crate::late::Thing>) {}",
    ] {
        let sources = Sources::new([
            ("src/early/mod.rs", "mod part; pub use part::Part;".to_owned()),
            ("src/early/part.rs", code.to_owned()),
            ("src/late/mod.rs", "mod inner; pub use inner::Thing;".to_owned()),
            ("src/late/inner.rs", "pub struct Thing(crate::early::Part);".to_owned()),
        ]);
        let circle = sources.circles().pop_first().unwrap_or_default();
        assert!(circle.contains(&"early::part".to_owned()), "{code}");
    }
}
