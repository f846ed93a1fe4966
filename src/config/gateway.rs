//! The tables `[gateway]` and `[attribute.NAME]`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{Problems, Table};
use crate::event::{Attribute, Kind, Name, Schema, Zone, is_printable, nearest};
use crate::gateway::Settings;
use crate::locale::Catalogue;
use crate::profile::Grant;
use crate::time::Span;

/// How many profiles of their own occupants may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub each: usize,
    pub total: usize,
}

/// File names with wildcards, as `profiles` lists them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patterns(Vec<String>);

pub(super) struct GatewayTable {
    pub settings: Settings,
    pub state_dir: PathBuf,
    pub patterns: Patterns,
    pub quota: Quota,
    pub catalogue: Catalogue,
    pub occupant_files: Vec<PathBuf>,
    pub sensor_files: Vec<PathBuf>,
}

pub(super) fn gateway(root: &mut Table, running: Option<&Schema>) -> GatewayTable {
    let schema = schema(root);
    let schema =
        Arc::new(running.and_then(|running| schema.numbered_like(running)).unwrap_or(schema));
    root.table_or_empty("gateway", |table| {
        let timezone = timezone(table);
        let stale_after = table.get("stale_after").unwrap_or(Span::hours(25));
        if stale_after == Span::ZERO {
            table.error("stale_after", "`stale_after` must be longer than no time at all");
        }
        let id = table.get("id").unwrap_or_else(host_name);
        GatewayTable {
            settings: Settings {
                id,
                schema: schema.clone(),
                timezone: timezone.unwrap_or_else(TimeZone::system),
                stale_after,
            },
            state_dir: table
                .path("state_dir")
                .unwrap_or_else(|| default_state_dir(table.directory())),
            patterns: Patterns::read(table),
            occupant_files: files(table, "occupants"),
            sensor_files: files(table, "sensors"),
            catalogue: super::translations::catalogue(table),
            quota: Quota {
                each: table.get("max_profiles_per_occupant").unwrap_or(100),
                total: table.get("max_occupant_profiles").unwrap_or(50_000),
            },
        }
    })
}

fn files(table: &mut Table, key: &'static str) -> Vec<PathBuf> {
    table.list::<PathBuf>(key).iter().map(|file| table.directory().join(file)).collect()
}

pub(super) fn timezone(table: &mut Table) -> Option<TimeZone> {
    let name: String = table.get("timezone")?;
    table.check("timezone", timezone_named(&name))
}

pub fn timezone_named(name: &str) -> Result<TimeZone, String> {
    let unknown = |_| format!("unknown time zone {name:?}; write one like \"Europe/Berlin\"");
    TimeZone::get(name).map_err(unknown)
}

pub(super) fn default_state_dir(config_dir: &Path) -> PathBuf {
    match is_same_directory(config_dir, Path::new("/etc/eaves")) {
        true => PathBuf::from("/var/lib/eaves"),
        false => config_dir.join("state"),
    }
}

/// Whether two paths lead to one directory. The empty path, which is the parent of a bare
/// `eaves.toml`, is the working directory.
fn is_same_directory(a: &Path, b: &Path) -> bool {
    let real = |path: &Path| path.join(".").canonicalize().ok();
    a == b || real(a).is_some_and(|a| Some(a) == real(b))
}

/// This machine's name, up to its first dot.
pub fn host_name() -> Name {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Name::lossy(host.trim().split('.').next().filter(|host| !host.is_empty()).unwrap_or("eaves"))
}

impl Patterns {
    fn read(table: &mut Table) -> Patterns {
        let base = glob::Pattern::escape(&table.directory().to_string_lossy());
        let patterns = table.list::<String>("profiles").into_iter().filter_map(|pattern| {
            table.check("profiles", glob::Pattern::new(&pattern))?;
            let plain = table.directory().join(&pattern);
            if !pattern.contains(['*', '?', '[']) && !plain.exists() {
                // A running gateway watches the files that errors name, and so sees this one come.
                let why = "there is no such file, and `profiles` under [gateway] names it";
                table.include(&plain, |it| *it = Problems::of_file(&plain, why.to_owned()));
            } else if let Some(meant) = plain.parent().and_then(similar_directory) {
                table.warn(
                    "profiles",
                    format!("there is no such directory; did you mean `{meant}`?"),
                );
            }
            let pattern = if plain.is_dir() { format!("{pattern}/*.toml") } else { pattern };
            Some(Path::new(&base).join(pattern).to_string_lossy().into_owned())
        });
        Patterns(patterns.collect())
    }

    /// The files that match now, in order, each once. Editors' hidden files are not among them.
    pub fn files(&self) -> Result<Vec<PathBuf>, glob::GlobError> {
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = self.0.iter().flat_map(|pattern| glob::glob_with(pattern, options)).flatten();
        let mut files = matches.collect::<Result<Vec<_>, _>>()?;
        files.retain(|file| !file.is_dir());
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// The directories in which a new name could add to [`Patterns::files`].
    pub fn directories(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for pattern in &self.0 {
            for above in Path::new(pattern).ancestors().skip(1) {
                if above.join(".").is_dir() {
                    found.push(above.to_owned());
                    break;
                }
                let matches = glob::glob(&above.to_string_lossy()).into_iter().flatten();
                found.extend(matches.flatten().filter(|it| it.is_dir()));
            }
        }
        found
    }
}

/// For a directory that does not exist, a sibling with nearly the same name. Without such a sibling
/// the directory is probably just not made yet, which deserves no warning.
fn similar_directory(absent: &Path) -> Option<String> {
    let name = absent.file_name().filter(|_| !absent.exists())?.to_str()?;
    let beside = absent.parent()?.join(".").read_dir().ok()?.flatten();
    let beside = beside.filter(|entry| entry.path().is_dir());
    let names: Vec<_> = beside.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    nearest(name, names.iter().map(String::as_str)).map(str::to_owned)
}

pub(super) fn schema(root: &mut Table) -> Schema {
    let mut schema = Schema::default();
    root.named("attribute", |name, table| {
        let kind = table.get("type").unwrap_or(Kind::Number);
        let symbol: String = table.get("unit").unwrap_or_default();
        if symbol.len() > 32 || !symbol.chars().all(is_printable) {
            table.error("unit", "a unit is a short label, such as \"µg/m³\"");
        }
        let mut attribute = Attribute::new(name, kind, &symbol);
        let mut limit = |key| table.get::<crate::event::Milli>(key).map(|limit| limit.to_f64());
        (attribute.min, attribute.max) =
            (limit("min").unwrap_or(attribute.min), limit("max").unwrap_or(attribute.max));
        if attribute.min > attribute.max {
            table.error("min", "`min` is above `max`");
        }
        for key in
            ["unit", "min", "max"].into_iter().filter(|key| kind != Kind::Number && table.has(key))
        {
            table.error(key, format!("only a number has a `{key}`"));
        }
        table.check("", schema.declare(attribute))
    });
    let formats = root.tables("source", |source| {
        // The sources are read in earnest once the attributes are known.
        drop(source.keys());
        source.entry::<toml::Value>("format")?.as_str()?.parse::<crate::decode::Format>().ok()
    });
    formats.into_iter().for_each(|format| format.declare_in(&mut schema));
    schema
}

/// A list of zones in which `"*"` is everywhere.
pub(super) fn grant(table: &mut Table, key: &'static str) -> Grant {
    let zones = table.list(key);
    grant_of(table, key, zones)
}

pub(super) fn grant_of(table: &Table, key: &str, zones: Vec<String>) -> Grant {
    let (all, zones): (Vec<_>, Vec<_>) = zones.into_iter().partition(|zone| zone == "*");
    let zones = zones.iter().filter_map(|zone| table.check(key, Zone::new(zone)));
    Grant { everywhere: !all.is_empty(), zones: zones.collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_known_from_inside_it_and_through_a_link() {
        let (here, outer) = (std::env::current_dir().unwrap(), tempfile::tempdir().unwrap());
        let link = outer.path().join("link");
        std::os::unix::fs::symlink(&here, &link).unwrap();
        for spelling in [Path::new(""), Path::new("."), &link] {
            assert!(is_same_directory(spelling, &here), "{spelling:?}");
        }
        assert!(!is_same_directory(outer.path(), &here));
        assert!(!is_same_directory(&link.join("absent"), &link.join("missing")));
    }
}
