//! Reading a backup. All of it is unpacked and checked before anything is replaced.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tar::{Archive, Entries};
use tempfile::TempDir;

use super::format::{
    ACCOUNTS, ARCHIVE, CHECKSUMS, Checksums, IN_ARCHIVE, MANIFEST, Manifest, STATE, Summed,
};
use crate::io::store;

/// Of the manifest, and of the checksums.
const MAX_JSON_BYTES: u64 = 64 << 20;
const DAMAGED: &str = "the backup is damaged or cut off";

/// A backup that has been unpacked beside what it is to replace.
pub struct Staged {
    manifest: Manifest,
    state_dir: PathBuf,
    /// Where the new contents of the state directory, and of each directory in it, wait. Each has a
    /// place of its own, because it may be on another disk.
    stages: BTreeMap<PathBuf, TempDir>,
}

/// What a restore replaces even if the backup has nothing of the name, as paths within the state
/// directory.
fn gateways_own() -> impl Iterator<Item = PathBuf> {
    let outside = store::FILE_NAMES.into_iter().chain([ACCOUNTS]).map(PathBuf::from);
    outside.chain(IN_ARCHIVE.map(|name| Path::new(ARCHIVE).join(name)))
}

pub fn is_backup(file: &Path) -> bool {
    let has_manifest =
        |file| Archive::new(file).entries().is_ok_and(|mut it| manifest(&mut it).is_ok());
    file.is_file() && File::open(file).is_ok_and(has_manifest)
}

/// A file in a state directory that shows it to be in use, if there is one.
pub fn occupied(state_dir: &Path) -> Option<PathBuf> {
    gateways_own().map(|name| state_dir.join(name)).find(|path| path.exists())
}

fn manifest(entries: &mut Entries<impl Read>) -> anyhow::Result<Manifest> {
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|first| first.path().is_ok_and(|path| path == Path::new(MANIFEST)));
    let first = first.context("it is not a file that `eaves backup` has made")?;
    serde_json::from_reader(BufReader::new(first.take(MAX_JSON_BYTES))).context(DAMAGED)
}

fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

fn names_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().into())).collect()
}

impl Staged {
    pub fn unpack(backup: impl Read, state_dir: &Path) -> anyhow::Result<Staged> {
        let mut tar = Archive::new(backup);
        let mut entries = tar.entries()?;
        let manifest = manifest(&mut entries)?;
        let version = &manifest.version;
        ensure!(
            !manifest.is_from_later_release(),
            "it needs a later release of eaves, {version:?}"
        );
        let mut staged = Staged { manifest, state_dir: state_dir.into(), stages: BTreeMap::new() };
        // The archive's files are replaced also by a backup that has none.
        staged.stage(Path::new(""))?;
        staged.stage(Path::new(ARCHIVE))?;
        let mut found = Checksums::new();
        for entry in entries {
            let entry = entry.context(DAMAGED)?;
            let (path, mode) = (entry.path()?.into_owned(), entry.header().mode()?);
            if path == Path::new(CHECKSUMS) {
                let json = BufReader::new(entry.take(MAX_JSON_BYTES));
                let expected: Checksums = serde_json::from_reader(json).context(DAMAGED)?;
                ensure!(found == expected, DAMAGED);
                return Ok(staged);
            }
            let is_plain = entry.header().entry_type().is_file()
                && path.components().all(|part| matches!(part, Component::Normal(_)));
            let name = path.strip_prefix(STATE).ok().filter(|_| is_plain);
            let name = name.with_context(|| format!("{path:?} does not belong in a backup"))?;
            let sum = staged.add(name, mode, entry);
            found.insert(name.to_owned(), sum.with_context(|| format!("cannot unpack {name:?}"))?);
        }
        bail!(DAMAGED)
    }

    /// Puts the files in place, and deletes those that they replace.
    pub fn install(self) -> io::Result<Manifest> {
        // The store goes first and comes last, so that a restore that was cut off shows.
        let mut replaced = Vec::new();
        for (within, stage) in &self.stages {
            let directory = self.state_dir.join(within);
            let own = gateways_own().filter(|path| path.parent() == Some(within));
            let mut names = names_in(stage.path())?;
            names.extend(own.filter_map(|path| path.file_name().map(PathBuf::from)));
            let aside = TempDir::new_in(&directory)?.keep();
            for name in names.iter().filter(|name| directory.join(name).exists()) {
                fs::rename(directory.join(name), aside.join(name))?;
            }
            replaced.push(aside);
        }
        for (within, stage) in self.stages.iter().rev() {
            let directory = self.state_dir.join(within);
            for name in names_in(stage.path())? {
                fs::rename(stage.path().join(&name), directory.join(name))?;
            }
            File::open(directory)?.sync_all()?;
        }
        replaced.into_iter().try_for_each(fs::remove_dir_all)?;
        Ok(self.manifest)
    }

    /// Writes a file, and returns its checksum.
    fn add(&mut self, name: &Path, mode: u32, contents: impl Read) -> io::Result<u32> {
        let within = PathBuf::from_iter(name.parent().and_then(|parent| parent.iter().next()));
        let path = self.stage(&within)?.join(name.strip_prefix(&within).unwrap_or(name));
        path.parent().map_or(Ok(()), make_directory)?;
        let mut file =
            File::options().write(true).create_new(true).mode(mode & 0o644).open(path)?;
        let mut contents = Summed::new(contents);
        io::copy(&mut contents, &mut file)?;
        file.sync_data()?;
        Ok(contents.sum())
    }

    fn stage(&mut self, within: &Path) -> io::Result<&Path> {
        let stage = match self.stages.entry(within.to_owned()) {
            Entry::Occupied(stage) => stage.into_mut(),
            Entry::Vacant(place) => {
                let directory = self.state_dir.join(within);
                make_directory(&directory)?;
                place.insert(TempDir::new_in(directory)?)
            }
        };
        Ok(stage.path())
    }
}
